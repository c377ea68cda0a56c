"""Writing LAS and LAZ: as the original file if the points turn out to be its own, and otherwise with true counts."""

import shutil
import struct
import sys
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import BinaryIO

import numpy as np

from pccodec.cloud.metadata import LasRecord
from pccodec.io import COPC_SUFFIX, conversions
from pccodec.io.las import copc, laz
from pccodec.io.las import header as las_header
from pccodec.io.las import points as las_points
from pccodec.io.las.errors import plain_errors
from pccodec.io.las.header import LasHeader, record_bytes
from pccodec.io.las.layout import LasLayout
from pccodec.io.las.original import SAMPLE, Original, compression_in, metadata_crc
from pccodec.io.las.upgrade import fit_for_copc
from pccodec.io.outgoing import Outgoing
from pccodec.io.records import regrouped


def write(file: BinaryIO, suffix: str, points: Outgoing, ascii: bool) -> None:
    has_header, needs_copc = bool(points.metadata.las_header), suffix == COPC_SUFFIX
    if not has_header:
        points = conversions.with_16_bit_colour(conversions.with_usual_names(points, "las"))
    with _rewritable(file) as draft, plain_errors("LAS cannot hold this cloud"):
        points = fit_for_copc(points) if needs_copc and has_header else points
        layout = LasLayout(points.template, islice(points.preview(), 1 if has_header else None))
        original, records = _original(points, layout), layout.records_of(points)
        if needs_copc:
            writer = _write_copc(draft, layout, original, copc.Records(records))
        else:
            compress = original.parsed()[0].is_compressed if original and original.is_misnamed else suffix == ".laz"
            writer = _Writer(draft, layout, original, compress)
            writer.write(records)
    points.notes.extend([*layout.notes(), *writer.notes])
    if points.metadata.origin == "copc" and not writer.is_indexed:
        points.notes.append("no longer COPC: its index was left out")


@contextmanager
def _rewritable(file: BinaryIO) -> Iterator[BinaryIO]:
    """The header is known last, so a pipe gets a copy of a temporary file."""
    if file.seekable() and not file.tell() and file is not getattr(sys.stdout, "buffer", None):  # which may append
        yield file
        return
    with tempfile.TemporaryFile() as draft:
        yield draft
        draft.seek(0)
        shutil.copyfileobj(draft, file)


def _write_copc(file: BinaryIO, layout: LasLayout, original: Original | None, records: copc.Records) -> "_Writer":
    """In the original's octree if that holds the points, since it keeps their order; otherwise in a new one."""
    if original and copc.has_info(original):
        writer = _Writer(file, layout, original, compress=True)
        writer.write(records)
        if writer.is_indexed:
            return writer
        file.seek(0)
        file.truncate()
    octree, nodes = copc.sorted_into_octree(records, layout.header)
    writer = _Writer(file, layout, None, compress=True, octree=octree)
    writer.write(nodes)
    return writer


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
        self.extents: list[las_points.Extent] = []  # of each block
        self._by_return = np.zeros(16, np.int64)

    def counted(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """The records as matrices of bytes."""
        for records in blocks:
            raw = records.view(np.uint8).reshape(len(records), -1)
            self.sample_crc = zlib.crc32(raw[: max(self._sample - self.count, 0)].data, self.sample_crc)
            self.count, self.crc = self.count + len(records), zlib.crc32(raw.data, self.crc)
            self.extents.append(las_points.extent_of(records))
            returns = records["bit_fields"] & (15 if self._header.point_format >= 6 else 7)
            self._by_return += np.bincount(returns, minlength=16)
            yield raw

    @property
    def extent(self) -> las_points.Extent:
        return las_points.Extent.around(self.extents)

    def lies_within(self, header: LasHeader) -> bool:
        (high, low), step = np.reshape(header["bounds"], (3, 2)).T, np.abs(header["scale"])
        corners = self.extent.corners(self._header)
        return bool(((low - step <= corners) & (corners <= high + step)).all())

    def summary(self) -> dict[str, object]:
        by_return = self._by_return[1:].tolist()
        has_legacy = not self._header.has("count") or (self._header.point_format < 6 and self.count < 1 << 32)
        legacy = {"legacy_count": self.count, "legacy_by_return": by_return[:5]} if has_legacy else {}
        bounds, times = self.extent.corners(self._header)[::-1].T.ravel().tolist(), self.extent.times[::-1]
        return {"count": self.count, "by_return": by_return, "bounds": bounds, "times": times} | legacy


class _Writer:
    def __init__(
        self,
        file: BinaryIO,
        layout: LasLayout,
        original: Original | None,
        compress: bool,
        octree: copc.CopcOctree | None = None,
    ) -> None:
        """With an `octree`, each block of records must be one of its nodes."""
        self._file, self._layout, self._original = file, layout, original
        self._header = LasHeader(bytes(layout.header.data))
        self.notes: list[str] = []
        self.is_indexed = False  # as the original was, or as COPC
        self._stated, self._placed = original.parsed() if original else (self._header, [])
        self._as_original = bool(original) and self._stated.is_compressed == compress
        self._compression = stated = compression_in(self._placed) if self._stated.is_compressed else None
        counts = original.chunk_points if original else []  # the sample lies within the first chunk
        self._sample = min(SAMPLE, counts[0] if counts else (stated and stated.chunk_size) or SAMPLE)
        if self._compression and original and compress:
            largest = max(original.chunk_points, default=self._compression.chunk_size or 0)
            # A chunk is compressed in memory, and LASzip's interface has no way to set its size.
            if min(largest, original.points) > (laz.USUAL_CHUNK if self._compression.is_newer else laz.LARGEST_CHUNK):
                self._as_original = False
                self.notes.append("every record and header field is the original's, but the LAZ chunks are smaller")
        if not self._as_original:
            standard = las_points.row_type(las_points.standard_dimensions(self._header.point_format))
            usual = laz.Compression.usual(
                self._header.point_format, layout.row.itemsize - standard.itemsize, bool(octree)
            )
            self._compression = usual if compress else None
        self._octree = copc.CopcOctree.of(original) if original and self._as_original and compress else octree

    def write(self, blocks: Iterable[np.ndarray]) -> None:
        original, tally = self._original, _PointTotals(self._header, self._sample)
        if original and self._as_original and original.chunk_points:
            blocks = regrouped(blocks, original.chunk_points)
        start = self._file.write(original.front if original and self._as_original else self._front())
        crc, chunks = self._write_points(tally.counted(blocks))
        if original and self._as_original and (crc if self._compression else tally.crc) == original.block_crc:
            self._file.writelines(original.back(self._layout.records))
            self.is_indexed = True
            return
        if self._octree and not self._octree.holds(tally.extents, self._header):
            self._octree = None
        self._summarise(tally)
        table_start, extended = self._file.tell(), [record for record in self._layout.records if record.extended]
        if self._compression:
            self._file.write(laz.table_bytes(self._compression, chunks))
        hierarchy = self._octree.hierarchy(start, chunks) if self._octree else None
        page_start = self._write_extended_records(extended, hierarchy)
        end, self.is_indexed = self._file.tell(), bool(hierarchy)
        self._file.seek(0)
        self._file.write(
            self._front(table_start, (page_start, len(hierarchy.data) if hierarchy else 0), tally.extent.times)
        )
        self._file.seek(end)

    def _front(
        self, table_start: int = 0, page: tuple[int, int] = (0, 0), times: tuple[float, float] = (0, 0)
    ) -> bytes:
        """All that precedes the points. Its length does not depend on what is known only after them."""
        own = [record for record in self._layout.records if not record.extended]
        records = [record_bytes(record) for record in own if not las_header.is_loose(record)]
        gap = b"".join(record.data for record in own if las_header.is_loose(record))
        gap = gap or las_header.POINTS_SIGNATURE * (self._header["version"] == (1, 0))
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
        records = [*([record_bytes(self._octree.info(page, times))] if self._octree else []), *records, *compression]
        body = b"".join([*records, gap])
        if self._as_original:  # the points are written before it is known whether the original's indices hold
            body = body.ljust(self._stated["points_start"] - len(self._header.data), b"\0")
        self._header.set(points_start=len(self._header.data) + len(body), record_count=len(records))
        self._header.set(point_format=self._header.point_format | las_header.COMPRESSED * bool(self._compression))
        table = struct.pack("<q", table_start) if self._compression and self._compression.has_table else b""
        return bytes(self._header.data) + body + table

    def _write_points(self, blocks: Iterator[np.ndarray]) -> tuple[int, list[laz.Chunk]]:
        """The checksum and the sizes of the compressed chunks."""
        crc, chunks = 0, []
        if not self._compression:
            self._file.writelines(raw.data for raw in blocks)
        else:
            for data, more in laz.compress(blocks, self._header, self._compression):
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

    def _write_extended_records(self, records: list[LasRecord], hierarchy: LasRecord | None) -> int:
        """Returns the place of the hierarchy's data. Readers need the true records side by side."""
        true = [record for record in records if not las_header.is_loose(record)]
        if hierarchy:
            records.insert(records.index(true[0]) if true else 0, hierarchy)
        starts, page_start = [], 0
        for record in records:
            starts += [] if las_header.is_loose(record) else [self._file.tell()]
            if las_header.holds_waveforms(record):
                self._header.set(waveforms_start=self._file.tell())
            self._file.write(record_bytes(record))
            page_start = self._file.tell() - len(record.data) if record is hierarchy else page_start
        self._header.set(extended_start=min(starts, default=0), extended_count=len(starts))
        encoding = self._header["global_encoding"]
        claims_waveforms = self._header.has("waveforms_start") and encoding & las_header.INTERNAL_WAVEFORMS
        if claims_waveforms and not self._header["waveforms_start"]:
            self._header.set(global_encoding=encoding & ~las_header.INTERNAL_WAVEFORMS)
            self.notes.append("waveforms left out")
        return page_start
