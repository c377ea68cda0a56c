"""Encoding Gaussian splats at a rate."""
