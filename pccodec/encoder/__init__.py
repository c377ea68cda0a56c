"""Clouds to files: tiling, rate control, the searches and the choice of a mode. All of it is free to change."""
