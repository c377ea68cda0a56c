"""The tile codecs, and the coders of their fields."""
