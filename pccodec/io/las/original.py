"""What it takes to write a LAS or LAZ file again byte for byte, and to know whether that worked."""

import io
import struct
import zlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pccodec.cloud.metadata import LasRecord, Metadata, Verbatim, require_valid
from pccodec.io.las.header import LasHeader, PlacedRecord, describes_compression, read_front, record_bytes
from pccodec.io.las.laz import Compression

SAMPLE = 1000  # points
_CHECKS = struct.Struct("<QIII?")


class Original(NamedTuple):
    front: bytes  # all that precedes the records of points, or the first chunk
    points: int
    block_crc: int  # of the points as the file stores them
    sample_crc: int  # of the first records, uncompressed
    metadata_crc: int
    is_misnamed: bool  # compressed but called .las, or the reverse
    chunk_points: list[int]  # unless the chunks have one size
    gaps: tuple[bytes, ...]  # all that follows the points, around the data of the metadata's extended records

    def verbatim(self) -> Verbatim:
        checks = _CHECKS.pack(self.points, self.block_crc, self.sample_crc, self.metadata_crc, self.is_misnamed)
        return Verbatim("las", (self.front, checks, np.array(self.chunk_points, "<u8").tobytes(), *self.gaps))

    @classmethod
    def of(cls, metadata: Metadata) -> "Original | None":
        if metadata.verbatim.format != "las":
            return None
        front, checks, counts, *gaps = metadata.verbatim.parts
        points, block_crc, sample_crc, metadata_crc, is_misnamed = _CHECKS.unpack(checks)
        chunk_points = np.frombuffer(counts, "<u8").tolist()
        require_valid(not chunk_points or (sum(chunk_points) == points and all(chunk_points)), "the LAZ chunks")
        return cls(front, points, block_crc, sample_crc, metadata_crc, is_misnamed, chunk_points, tuple(gaps))

    def parsed(self) -> tuple[LasHeader, list[PlacedRecord]]:
        return read_front(io.BytesIO(self.front), len(self.front))

    def back(self, records: Iterable[LasRecord]) -> Iterable[bytes]:
        extended = [record.data for record in records if record.extended]
        return [part for pair in zip(self.gaps, [*extended, b""], strict=True) for part in pair]


def compression_in(records: Iterable[PlacedRecord]) -> Compression | None:
    return next((Compression(placed.record.data) for placed in records if describes_compression(placed.record)), None)


def metadata_crc(header: bytes, records: Iterable[LasRecord]) -> int:
    return crc_of([header, *map(record_bytes, records)])


def crc_of(parts: Iterable[bytes | memoryview]) -> int:
    crc = 0
    for part in parts:
        crc = zlib.crc32(part, crc)
    return crc
