"""Check a file's own promise against the original that it was made from."""
