"""Encoding lossy fields within a budget."""
