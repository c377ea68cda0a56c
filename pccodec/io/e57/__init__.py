"""E57 files."""
