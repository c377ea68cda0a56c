"""Two families of entropy coder, and their adaptive models."""
