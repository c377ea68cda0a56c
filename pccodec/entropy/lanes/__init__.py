"""A value from each of 32 lanes at a time, through rANS, so that the arithmetic of a model runs in vectors."""
