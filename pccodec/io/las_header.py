"""A LAS file's header and records as bytes. laspy rewrites the records that it knows, and trusts their counts."""

import struct
from typing import BinaryIO

from pccodec.errors import InputError
from pccodec.io.columns import check_holds
from pccodec.metadata import LasRecord, Metadata

_SHORTEST_HEADER = 227
_LAYOUT_AT, _LAYOUT = 94, struct.Struct("<HIIB")  # header size, start of points, number of records, point format
_EXTENDED_AT, _EXTENDED = 235, struct.Struct("<QI")  # start and number of extended records
_COUNTS_AND_BOUNDS = [(107, 131), (179, 375)]
_RECORD, _EXTENDED_RECORD = struct.Struct("<2x16sHH32s"), struct.Struct("<2x16sHQ32s")


def read_metadata(file: BinaryIO, file_size: int) -> Metadata:
    header = bytearray(file.read(_SHORTEST_HEADER))
    if len(header) < _SHORTEST_HEADER or not header.startswith(b"LASF"):
        raise InputError("not a LAS or LAZ file")
    size, points_start, record_count, point_format = _LAYOUT.unpack_from(header, _LAYOUT_AT)
    check_holds(file_size, max(size, points_start), "its records")
    header += file.read(max(size - _SHORTEST_HEADER, 0))
    records = _read_records(file, record_count, points_start, extended=False)
    if header[25] >= 4 and size >= _EXTENDED_AT + _EXTENDED.size:
        start, extended_count = _EXTENDED.unpack_from(header, _EXTENDED_AT)
        file.seek(min(start, file_size))
        records += _read_records(file, extended_count, file_size, extended=True)
    # What remains is the same for LAS and LAZ, and for any subset of the points.
    _LAYOUT.pack_into(header, _LAYOUT_AT, size, size, 0, point_format & 0x3F)
    known_size = {3: 235, 4: 375, 5: 375}.get(header[25], _SHORTEST_HEADER)
    for start, end in _COUNTS_AND_BOUNDS:
        end = min(end, known_size, len(header))
        header[start:end] = bytes(end - start)
    kept = tuple(record for record in records if not _describes_layout(record))
    return Metadata(las_header=bytes(header), las_records=kept)


def _describes_layout(record: LasRecord) -> bool:
    """Compression and spatial indices are untrue of any other file."""
    return record.user_id in ("laszip encoded", "copc") or (record.user_id, record.record_id) == ("LAStools", 30)


def _read_records(file: BinaryIO, count: int, end: int, extended: bool) -> list[LasRecord]:
    layout = _EXTENDED_RECORD if extended else _RECORD
    records = []
    for _ in range(count):
        check_holds(end - file.tell(), layout.size, "another record")
        user_id, record_id, size, description = layout.unpack(file.read(layout.size))
        check_holds(end - file.tell(), size, "a record")
        records.append(LasRecord(_text(user_id), record_id, _text(description), extended, file.read(size)))
    return records


def _text(padded: bytes) -> str:
    return padded.split(b"\0")[0].decode("ascii", "surrogateescape")
