"""Whole arrays of symbols at a time, through constriction's range coder."""
