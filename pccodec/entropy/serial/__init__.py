"""One value at a time, through a compiled range coder, for models that learn as they code."""
