"""The streams of version 1's exact and grid tiles, as formats/version1/lossless.md specifies."""
