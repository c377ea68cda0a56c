"""PTX files."""
