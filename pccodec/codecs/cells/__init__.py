"""Lossy geometry: an octree of occupied cells, then ordered latents for each cell."""
