"""Compiling with numba: the cache, explicit vectors, and arithmetic that is the same on every machine."""
