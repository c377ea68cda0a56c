"""The lanes mode: the scan mode's models and columns, with 32 runs of a tile coded side by side, for speed."""
