"""NumPy's .npz files."""
