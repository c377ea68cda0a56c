"""Exact coding of one tile and its fields, as formats/lossless.md specifies."""

from pccodec.tiles.exact.tile import decode_exact, encode_exact

__all__ = ["decode_exact", "encode_exact"]
