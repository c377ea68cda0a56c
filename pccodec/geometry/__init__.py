"""The streams that describe where points are."""
