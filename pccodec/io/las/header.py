"""A LAS file's header and records as bytes. laspy rewrites dates and the records that it knows, and trusts counts."""

import datetime
import struct
from typing import Any, BinaryIO, NamedTuple

from pccodec.cloud.columns import check_holds
from pccodec.cloud.metadata import LasRecord
from pccodec.cloud.metadata_bytes import MAX_UNPACKED_BYTES
from pccodec.errors import InputError

COMPRESSED = 0x80  # in the point format
# In the global encoding. The first has the kind of GPS time, and whether return numbers are synthetic.
DESCRIBES_POINTS, INTERNAL_WAVEFORMS, WKT, TIME_OFFSET = 1 | 1 << 3, 1 << 1, 1 << 4, 1 << 6
POINTS_SIGNATURE = b"\xdd\xcc"  # comes before the points in LAS 1.0
_SHORTEST_HEADER = 227
_SIZES = {3: 235, 4: 375, 5: 393}  # of the part that is known here, by minor version
_FIELDS = {
    "source_id": (4, "H"),
    "global_encoding": (6, "H"),
    "project_id": (8, "16s"),
    "version": (24, "2B"),
    "system": (26, "32s"),
    "software": (58, "32s"),
    "day_and_year": (90, "2H"),
    "size": (94, "H"),
    "points_start": (96, "I"),
    "record_count": (100, "I"),
    "point_format": (104, "B"),
    "point_size": (105, "H"),
    "legacy_count": (107, "I"),
    "legacy_by_return": (111, "5I"),
    "scale": (131, "3d"),
    "offset": (155, "3d"),
    "bounds": (179, "6d"),  # the highest x, the lowest x, and so on
    "waveforms_start": (227, "Q"),
    "extended_start": (235, "Q"),
    "extended_count": (243, "I"),
    "count": (247, "Q"),
    "by_return": (255, "15Q"),
    "times": (375, "2d"),  # the latest GPS time, and the earliest
    "time_offset": (391, "H"),
}
SUMMARY = ("legacy_count", "legacy_by_return", "bounds", "count", "by_return", "times")
_RECORD, _EXTENDED_RECORD = struct.Struct("<2x16sHH32s"), struct.Struct("<2x16sHQ32s")
_LOOSE = "", 0, "bytes outside any record"  # the names of a record that a file holds as its data alone


class LasHeader:
    """The public header block. A field that its version lacks reads as 0, and is not written."""

    def __init__(self, data: bytes) -> None:
        self.data = bytearray(data)
        self._known = min(len(data), _SIZES.get(data[25], _SHORTEST_HEADER))

    @classmethod
    def new(cls, point_format: int, minor_version: int = 4) -> "LasHeader":
        size, today = _SIZES[minor_version], datetime.date.today()
        header = cls((b"LASF".ljust(24, b"\0") + bytes([1, minor_version])).ljust(size, b"\0"))
        header.set(size=size, point_format=point_format, global_encoding=WKT, scale=(0.01,) * 3)
        header.set(software=b"pccodec", day_and_year=(today.timetuple().tm_yday, today.year))
        return header

    def has(self, name: str) -> bool:
        return _FIELDS[name][0] + struct.calcsize("<" + _FIELDS[name][1]) <= self._known

    def __getitem__(self, name: str) -> Any:
        at, code = _FIELDS[name]
        values = struct.unpack_from("<" + code, self.data, at) if self.has(name) else (0,)
        return values if len(values) > 1 else values[0]

    def set(self, **values: Any) -> None:
        for name, value in values.items():
            if self.has(name):
                at, code = _FIELDS[name]
                struct.pack_into("<" + code, self.data, at, *(value if isinstance(value, tuple | list) else [value]))

    @property
    def point_format(self) -> int:
        return int(self["point_format"] & 0x3F)

    @property
    def is_compressed(self) -> bool:
        return bool(self["point_format"] & COMPRESSED)

    @property
    def count(self) -> int:
        return int(self["count"] or self["legacy_count"])

    def without_summary(self) -> bytes:
        """What is the same for LAS and LAZ, and for any subset of the points."""
        header = LasHeader(bytes(self.data))
        header.set(points_start=self["size"], record_count=0, point_format=self.point_format)
        header.set(legacy_count=0, legacy_by_return=[0] * 5)
        bounds_at = _FIELDS["bounds"][0]
        end = min(self._known, _FIELDS["time_offset"][0])
        header.data[bounds_at:end] = bytes(end - bounds_at)
        return bytes(header.data)


class PlacedRecord(NamedTuple):
    """A record, and where in its file it starts, its data starts, and it ends."""

    record: LasRecord
    start: int
    data_start: int
    end: int


def read_front(file: BinaryIO, file_size: int) -> tuple[LasHeader, list[PlacedRecord]]:
    """The header, and the records before the points. Writers miscount those, so only the ones that fit are taken."""
    start = file.read(_SHORTEST_HEADER)
    if len(start) < _SHORTEST_HEADER or not start.startswith(b"LASF"):
        raise InputError("not a LAS or LAZ file")
    size, points_start = LasHeader(start)["size"], LasHeader(start)["points_start"]
    check_holds(file_size, max(size, points_start), "its records")
    if not _SHORTEST_HEADER <= size <= points_start:
        raise InputError(f"the header gives its size as {size:,} bytes and the points' start as {points_start:,}")
    header = LasHeader(start + file.read(size - _SHORTEST_HEADER))
    return header, _read_records(file, header["record_count"], points_start, extended=False)


def read_extended(file: BinaryIO, header: LasHeader, file_size: int) -> list[PlacedRecord]:
    """The records after the points. In LAS 1.3 the only one holds the waveforms."""
    start, count = header["extended_start"], header["extended_count"]
    if count and start >= header["points_start"]:
        file.seek(min(start, file_size))
        found = _read_records(file, count, file_size, extended=True)
        if len(found) < count and (not found or found[-1].end < file_size):
            raise InputError(f"the header promises {count:,} extended records; the file is cut short or damaged")
        return found
    if not header["points_start"] <= header["waveforms_start"] < file_size:
        return []
    file.seek(header["waveforms_start"])
    return [placed for placed in _read_records(file, 1, file_size, extended=True) if holds_waveforms(placed.record)]


def _read_records(file: BinaryIO, count: int, end: int, extended: bool) -> list[PlacedRecord]:
    layout = _EXTENDED_RECORD if extended else _RECORD
    found: list[PlacedRecord] = []
    while len(found) < count and (start := file.tell()) + layout.size <= end:
        user_id, record_id, size, description = layout.unpack(file.read(layout.size))
        if size > end - file.tell():
            break
        if size > MAX_UNPACKED_BYTES:
            raise InputError(f"a record, such as waveforms, takes {size:,} bytes; the limit is {MAX_UNPACKED_BYTES:,}")
        record = LasRecord(_text(user_id), record_id, _text(description), extended, file.read(size))
        found.append(PlacedRecord(record, start, start + layout.size, file.tell()))
    return found


def loose_bytes(file: BinaryIO, start: int, end: int, extended: bool) -> list[PlacedRecord]:
    """What lies between the known parts of a file, as a record, unless it is padding or an appended index."""
    file.seek(start)
    if extended and file.read(10).endswith(b"LAStools"):
        file.seek(start)
        start = max([start, *(x.end for x in _read_records(file, 1, end, True) if describes_layout(x.record))])
    if end - start > MAX_UNPACKED_BYTES:
        raise InputError(f"{end - start:,} bytes belong to no point or record; the limit is {MAX_UNPACKED_BYTES:,}")
    file.seek(start)
    data = file.read(max(end - start, 0))
    if data.strip(b"\0") in (b"", POINTS_SIGNATURE):
        return []
    return [PlacedRecord(LasRecord(*_LOOSE, extended, data), start, start, end)]


def is_loose(record: LasRecord) -> bool:
    return record[:3] == _LOOSE


def _text(padded: bytes) -> str:
    return padded.split(b"\0")[0].decode("ascii", "surrogateescape")


def record_bytes(record: LasRecord) -> bytes:
    if is_loose(record):
        return record.data
    user_id, description = (text.encode(errors="surrogateescape") for text in (record.user_id, record.description))
    layout = _EXTENDED_RECORD if record.extended else _RECORD
    return layout.pack(user_id, record.record_id, len(record.data), description) + record.data


def holds_waveforms(record: LasRecord) -> bool:
    return record.extended and record.record_id == 65535


def describes_compression(record: LasRecord) -> bool:
    return record.user_id == "laszip encoded"


def describes_layout(record: LasRecord) -> bool:
    """Compression and spatial indices are untrue of any other file."""
    is_index = record.user_id == "copc" or (record.user_id, record.record_id) == ("LAStools", 30)
    return is_index or describes_compression(record)
