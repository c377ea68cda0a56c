"""Finding the simpler cloud behind a tile: narrower values, lattices, and rows that repeat."""
