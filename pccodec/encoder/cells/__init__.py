"""Encoding the cells mode."""
