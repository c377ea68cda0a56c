"""Lossy coding of per-point fields within a budget. formats/fields.md specifies the stream."""
