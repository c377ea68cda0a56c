"""The geometry model for coordinates on a grid: surveys, scan lines, and points in no order."""
