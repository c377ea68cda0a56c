"""Lossy coding of per-point fields within a budget. formats/fields.md specifies the stream."""

from pccodec.tiles.fields.decoding import decode_fields
from pccodec.tiles.fields.encoding import encode_fields, smallest_size
from pccodec.tiles.fields.nearest import recolour
from pccodec.tiles.fields.quality import field_errors
from pccodec.tiles.fields.tree import RahtTree

__all__ = ["RahtTree", "decode_fields", "encode_fields", "field_errors", "recolour", "smallest_size"]
