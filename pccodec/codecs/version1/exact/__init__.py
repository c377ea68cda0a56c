"""The streams of version 1's exact and grid tiles, as formats/version1.md specifies."""
