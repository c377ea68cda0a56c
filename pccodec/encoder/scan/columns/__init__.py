"""Finding the integers behind a column of values."""
