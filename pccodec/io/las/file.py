"""Reading LAS and LAZ."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pccodec.cloud.columns import check_holds
from pccodec.cloud.metadata import Metadata
from pccodec.cloud.points import PointCloud
from pccodec.errors import InputError
from pccodec.io.las import laz
from pccodec.io.las import points as las_points
from pccodec.io.las.errors import plain_errors
from pccodec.io.las.header import LasHeader, PlacedRecord, describes_layout, loose_bytes, read_extended, read_front
from pccodec.io.las.original import SAMPLE, Original, compression_in, crc_of, metadata_crc
from pccodec.io.las.writer import write
from pccodec.io.records import is_blank_or_text, read_records, regrouped
from pccodec.io.source import Source

__all__ = ["open_file", "write"]


def open_file(path: Path) -> Source:
    with path.open("rb") as file, plain_errors("the file is damaged"):
        header, records = read_front(file, path.stat().st_size)
        records += read_extended(file, header, path.stat().st_size)
        block = _PointData(path, file, header, records)
        records = sorted([*records, *block.loose(file, records)], key=lambda placed: placed.start)
        kept = tuple(placed.record for placed in records if not describes_layout(placed.record))
        is_copc = any(placed.record.user_id == "copc" for placed in records)
        metadata = Metadata(las_header=header.without_summary(), las_records=kept, origin="copc" * is_copc)
        dimensions = las_points.standard_dimensions(header.point_format)
        room = header["point_size"] - las_points.row_type(dimensions).itemsize
        dimensions += las_points.extra_dimensions(dimensions, las_points.descriptors_in(kept), room)
        metadata = replace(metadata, verbatim=block.original(file, records, metadata).verbatim())

    def cloud_of(blocks: Iterable[np.ndarray], count: int) -> PointCloud:
        grid = header["scale"], header["offset"]
        return PointCloud(*las_points.values_in(blocks, count, dimensions, grid), metadata)

    def chunks(size: int) -> Iterator[PointCloud]:
        """A chunk's records are never all held, since fresh memory costs more than taking them apart."""
        size = min(size, block.count) or 1
        cuts = [min(las_points.BLOCK, size - start) for start in range(0, size, las_points.BLOCK)]
        blocks = regrouped(block.records(), cycle(cuts))
        with plain_errors("the points are damaged or cut short"):
            for start in range(0, block.count, size):
                yield cloud_of(islice(blocks, len(cuts)), min(size, block.count - start))
            deque(blocks, 0)  # the last chunk of a LAZ file is checked for more points

    return Source(block.count, cloud_of([], 0), chunks)


class _PointData:
    """The points of a file: where they lie, and how many there really are."""

    def __init__(self, path: Path, file: BinaryIO, header: LasHeader, records: list[PlacedRecord]) -> None:
        self._path, self._header, self._width, self._start = path, header, header["point_size"], header["points_start"]
        if self._width < las_points.row_type(las_points.standard_dimensions(header.point_format)).itemsize:
            raise InputError(f"points of format {header.point_format} do not fit in {self._width} bytes")
        places = [header["waveforms_start"], *(placed.start for placed in records)]
        limit = min([path.stat().st_size, *(place for place in places if place >= self._start)])
        self._compression = compression_in(records) if header.is_compressed else None
        if self._compression:
            self._chunks, self._table = laz.find_chunks(file, header, self._compression, limit)
            self._start = min(self._start + 8 * self._compression.has_table, limit)
            self.count = sum(chunk.points for chunk in self._chunks)
            self._end = self._start + sum(chunk.size for chunk in self._chunks)
        elif header.is_compressed:
            raise InputError("the points are compressed, but no record says how")
        else:
            check_holds(path.stat().st_size - self._start, header.count * self._width, f"{header.count:,} points")
            self.count = header.count + _uncounted(file, header, limit)
            self._end = self._start + self.count * self._width
            self._table = laz.TablePlace(self._end, 0)

    def loose(self, file: BinaryIO, records: list[PlacedRecord]) -> list[PlacedRecord]:
        """The bytes before and after the points that belong to no record."""
        front = max([self._header["size"], *(placed.end for placed in records if not placed.record.extended)])
        found, start = loose_bytes(file, front, self._header["points_start"], extended=False), self._table.end
        for placed in (placed for placed in records if placed.record.extended):
            found += loose_bytes(file, start, placed.start, extended=True)
            start = max(start, placed.end)
        return found + loose_bytes(file, start, self._path.stat().st_size - self._table.trailing, extended=True)

    def records(self) -> Iterator[np.ndarray]:
        if not self._compression:
            yield from read_records(
                self._path, self._start, np.dtype(("u1", (self._width,))), self.count, las_points.BLOCK
            )
            return
        with self._path.open("rb") as file:
            file.seek(self._start)
            yield from laz.decompress(file, self._header, self._compression, self._chunks)

    def original(self, file: BinaryIO, records: list[PlacedRecord], metadata: Metadata) -> Original:
        file.seek(0)
        front, chunk_points = file.read(self._start), []
        if self._compression and self._chunks:
            sample = next(
                laz.decompress_run(file, self._header, self._compression, min(SAMPLE, self._chunks[0].points))
            )
            chunk_points = [] if self._compression.chunk_size else [chunk.points for chunk in self._chunks]
        else:
            sample = np.frombuffer(file.read(min(SAMPLE, self.count) * self._width), np.uint8)
        block = read_records(self._path, self._start, np.dtype("u1"), self._end - self._start, 1 << 18)
        checks = crc_of(part.data for part in block), crc_of([sample.data])
        file.seek(self._end)
        gaps = []
        for placed in records:
            if placed.record.extended and not describes_layout(placed.record):
                if placed.start < self._end:
                    raise InputError("the header's count of points runs into the records that follow them")
                gaps.append(file.read(placed.data_start - file.tell()))
                file.seek(placed.end)
        identity = metadata_crc(metadata.las_header, metadata.las_records)
        is_misnamed = self._path.suffix.lower() == (".las" if self._compression else ".laz")
        return Original(front, self.count, *checks, identity, is_misnamed, chunk_points, (*gaps, file.read()))


def _uncounted(file: BinaryIO, header: LasHeader, limit: int) -> int:
    """The points after those that the header counts, as a writer that was stopped leaves them."""
    width = header["point_size"]
    start = file.seek(header["points_start"] + header.count * width)
    rows, left_over = divmod(limit - start, width)
    if rows < 1 or is_blank_or_text(data := file.read(min(rows, SAMPLE) * width)):
        return 0
    first = np.frombuffer(data, "<i4", 3) * np.array(header["scale"]) + header["offset"]
    high, low = np.reshape(header["bounds"], (3, 2)).T
    reach = 10 * (high - low).max() + 1000 * np.abs(header["scale"])
    if not header.count or ((low - reach <= first) & (first <= high + reach)).all():
        return int(rows)
    if not left_over:
        raise InputError(f"{rows:,} more points may follow the {header.count:,} of the header, but outside its bounds")
    return 0
