"""The .vpc container. It needs only the standard library, so that `pccodec info` starts at once."""
