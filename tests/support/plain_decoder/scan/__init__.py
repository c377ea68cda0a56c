"""Scan tiles: formats/scan.md, scan-coding.md, scan-surveys.md and scan-frames.md.

An int is a 64-bit integer, a float is a float64, and whatever is in float32 has numpy's type. A Python number that
meets a float32 is rounded to one, as the specification's constants are.
"""
