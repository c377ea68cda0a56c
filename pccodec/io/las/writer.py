"""Writing LAS and LAZ: as the original file if the points turn out to be its own, and otherwise with true counts."""

import struct
import zlib
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import BinaryIO

import numpy as np

from pccodec.errors import InputError
from pccodec.io import COPC_SUFFIX, conversions
from pccodec.io.las import header as las_header
from pccodec.io.las import laz
from pccodec.io.las import points as las_points
from pccodec.io.las.errors import plain_errors
from pccodec.io.las.header import LasHeader, record_bytes
from pccodec.io.las.layout import LasLayout
from pccodec.io.las.original import SAMPLE, Original, compression_in, metadata_crc
from pccodec.io.outgoing import Outgoing


def write(file: BinaryIO, suffix: str, points: Outgoing, ascii: bool) -> None:
    if not file.seekable():
        raise InputError("LAS and LAZ cannot be written to a pipe")
    has_header = bool(points.metadata.las_header)
    if not has_header:
        points = conversions.with_16_bit_colour(conversions.with_usual_names(points, "las"))
    with plain_errors("LAS cannot hold this cloud"):
        layout = LasLayout(points.template, islice(points.preview(), 1 if has_header else None))
        original = _original(points, layout)
        compress = original.parsed()[0].is_compressed if original and original.is_misnamed else suffix.endswith(".laz")
        writer = _Writer(file, layout, original, compress)
        is_identical = writer.write(map(layout.records_of, points))
    points.notes.extend([*layout.notes(), *writer.notes])
    if points.metadata.origin == "copc" and not is_identical:
        points.notes.append("no longer COPC: its index was left out")
    elif suffix == COPC_SUFFIX and not is_identical:
        points.notes.append("plain LAZ, whatever its name: only a COPC original comes back as COPC")


def _original(points: Outgoing, layout: LasLayout) -> Original | None:
    """The original file, unless the count, the fields or the metadata have changed."""
    original = Original.of(points.metadata)
    now = points.count, metadata_crc(bytes(layout.header.data), layout.records)
    return original if original and (original.points, original.metadata_crc) == now else None


class _PointTotals:
    """What a header says of the points, and the checksums that tell whether they are the original's."""

    def __init__(self, header: LasHeader, sample: int) -> None:
        self._header, self._sample = header, sample
        self.count = self.crc = self.sample_crc = 0
        self._low, self._high = np.full(3, 2**31), np.full(3, -(2**31))
        self._by_return = np.zeros(16, np.int64)

    def counted(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """The records as matrices of bytes."""
        for records in blocks:
            raw = records.view(np.uint8).reshape(len(records), -1)
            self.sample_crc = zlib.crc32(raw[: max(self._sample - self.count, 0)].data, self.sample_crc)
            self.count, self.crc = self.count + len(records), zlib.crc32(raw.data, self.crc)
            axes = np.stack([records[name] for name in "XYZ"])
            self._low, self._high = np.minimum(self._low, axes.min(1)), np.maximum(self._high, axes.max(1))
            returns = records["bit_fields"] & (15 if self._header.point_format >= 6 else 7)
            self._by_return += np.bincount(returns, minlength=16)
            yield raw

    def _bounds(self) -> np.ndarray:
        """The lowest and the highest coordinates."""
        corners = np.stack([self._low, self._high]) * self._header["scale"] + self._header["offset"]
        return np.sort(corners, axis=0) if self.count else np.zeros((2, 3))

    def lies_within(self, header: LasHeader) -> bool:
        (high, low), step = np.reshape(header["bounds"], (3, 2)).T, np.abs(header["scale"])
        return bool(((low - step <= self._bounds()) & (self._bounds() <= high + step)).all())

    def summary(self) -> dict[str, object]:
        by_return = self._by_return[1:].tolist()
        has_legacy = not self._header.has("count") or (self._header.point_format < 6 and self.count < 1 << 32)
        legacy = {"legacy_count": self.count, "legacy_by_return": by_return[:5]} if has_legacy else {}
        return {"count": self.count, "by_return": by_return, "bounds": self._bounds()[::-1].T.ravel().tolist()} | legacy


class _Writer:
    def __init__(self, file: BinaryIO, layout: LasLayout, original: Original | None, compress: bool) -> None:
        self._file, self._layout, self._original = file, layout, original
        self._header = LasHeader(bytes(layout.header.data))
        self.notes: list[str] = []
        self._stated, self._placed = original.parsed() if original else (self._header, [])
        self._as_original = bool(original) and self._stated.is_compressed == compress
        self._compression = compression_in(self._placed) if self._stated.is_compressed else None
        if self._compression and original and compress:
            largest = max(original.chunk_points, default=self._compression.chunk_size or 0)
            if min(largest, original.points) > laz.LARGEST_CHUNK:  # a chunk is compressed in memory
                self._as_original = False
                self.notes.append("every record and header field is the original's, but the LAZ chunks are smaller")
        if not self._as_original:
            standard = las_points.row_type(las_points.standard_dimensions(self._header.point_format))
            usual = laz.Compression.usual(self._header.point_format, layout.row.itemsize - standard.itemsize)
            self._compression = usual if compress else None

    def write(self, blocks: Iterable[np.ndarray]) -> bool:
        """Whether the file is the original, byte for byte."""
        original, front = self._original, self._front()
        tally = _PointTotals(self._header, min(SAMPLE, self._first_chunk()))
        self._file.write(original.front if original and self._as_original else front)
        crc, chunks = self._write_points(tally.counted(blocks))
        crc = crc if self._compression else tally.crc
        if original and self._as_original and crc == original.block_crc:
            self._file.writelines(original.back(self._layout.records))
            return True
        self._summarise(tally)
        if self._compression and self._compression.has_table:
            front = front[:-8] + struct.pack("<q", self._file.tell())
            self._file.write(laz.table_bytes(self._compression, chunks))
        self._write_extended_records()
        end = self._file.tell()
        self._file.seek(0)
        self._file.write(self._header.data + front[len(self._header.data) :])
        self._file.seek(end)
        return False

    def _first_chunk(self) -> int:
        stated = compression_in(self._placed) if self._stated.is_compressed else None
        counts = self._original.chunk_points if self._original else []
        return counts[0] if counts else (stated and stated.chunk_size) or SAMPLE

    def _front(self) -> bytes:
        """All that precedes the points, with room for the place of the chunk table."""
        records = [record_bytes(record) for record in self._layout.records if not record.extended]
        gap = b"\xdd\xcc" if self._header["version"] == (1, 0) else b""  # LAS 1.0's signature before the points
        compression = [record_bytes(self._compression.record())] if self._compression else []
        if self._original:
            records, front = [], self._original.front
            for record, start, data_start, end in self._placed:
                if not las_header.describes_layout(record):
                    records.append(front[start:end])
                elif las_header.describes_compression(record) and self._compression and self._as_original:
                    records.append(front[start:data_start] + self._compression.record().data)
                    compression = []
            gap = front[self._placed[-1].end if self._placed else len(self._header.data) : self._stated["points_start"]]
        records += compression
        body = b"".join([*records, gap])
        if self._as_original:  # the points are written before it is known whether the original's indices hold
            body = body.ljust(self._stated["points_start"] - len(self._header.data), b"\0")
        self._header.set(points_start=len(self._header.data) + len(body), record_count=len(records))
        self._header.set(point_format=self._header.point_format | las_header.COMPRESSED * bool(self._compression))
        return bytes(self._header.data) + body + bytes(8 * bool(self._compression and self._compression.has_table))

    def _write_points(self, blocks: Iterator[np.ndarray]) -> tuple[int, list[laz.Chunk]]:
        """The checksum and the sizes of the compressed chunks."""
        crc, chunks = 0, []
        if not self._compression:
            self._file.writelines(raw.data for raw in blocks)
        else:
            counts = self._original.chunk_points if self._original else []
            for data, more in laz.compress(blocks, self._header, self._compression, counts):
                self._file.write(data)
                crc = zlib.crc32(data, crc)
                chunks += more
        return crc, chunks

    def _summarise(self, tally: _PointTotals) -> None:
        """The original's counts and bounds if these are its points, and otherwise true ones."""
        original, stated = self._original, self._stated
        if original and stated.is_compressed:  # whose records were not all seen when the checksums were taken
            is_same = tally.sample_crc == original.sample_crc and tally.lies_within(stated)
        else:
            is_same = bool(original and tally.crc == original.block_crc)
        if is_same and stated.count == tally.count:
            self._header.set(**{name: stated[name] for name in las_header.SUMMARY})
        else:
            self._header.set(**tally.summary())
        if original and self._as_original and self._compression and tally.sample_crc == original.sample_crc:
            equal = "every record and header field is kept" if is_same else "every record is kept, with true bounds"
            self.notes.append(f"{equal}, but the LAZ-compressed bytes are not the original's")

    def _write_extended_records(self) -> None:
        extended = [record for record in self._layout.records if record.extended]
        self._header.set(extended_start=self._file.tell() if extended else 0, extended_count=len(extended))
        for record in extended:
            if las_header.holds_waveforms(record):
                self._header.set(waveforms_start=self._file.tell())
            self._file.write(record_bytes(record))
        encoding = self._header["global_encoding"]
        claims_waveforms = self._header.has("waveforms_start") and encoding & las_header.INTERNAL_WAVEFORMS
        if claims_waveforms and not self._header["waveforms_start"]:
            self._header.set(global_encoding=encoding & ~las_header.INTERNAL_WAVEFORMS)
            self.notes.append("waveforms left out")
