"""Lossy coding of per-point fields within a budget. formats/fields.md specifies the stream."""

from pccodec.fields.codec import decode_fields, encode_fields, smallest_size
from pccodec.fields.nearest import transfer
from pccodec.fields.quality import field_errors
from pccodec.fields.tree import Tree

__all__ = ["Tree", "decode_fields", "encode_fields", "field_errors", "smallest_size", "transfer"]
