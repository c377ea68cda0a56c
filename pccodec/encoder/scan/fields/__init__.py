"""Choosing how each exact field is predicted."""
