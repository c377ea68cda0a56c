"""Exact points as a set, through the learned octree coder."""
