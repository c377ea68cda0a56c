"""Gaussian splats at a rate: each stays one splat, as precise as it is visible. formats/splats.md has the streams."""
