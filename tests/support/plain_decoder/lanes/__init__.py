"""lanes.md"""
