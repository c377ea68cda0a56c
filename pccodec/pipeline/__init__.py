"""Whole clouds to files and back: tiling, the three promises, decoding and truncation."""
