"""Whole files to clouds: tile by tile, as a preview, or from what is intact."""
