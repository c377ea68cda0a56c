"""LAZ's compressed chunks of point records, through lazrs. Records are matrices of bytes here, a row for each point."""

import io
import multiprocessing
import os
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import repeat
from pathlib import Path
from typing import BinaryIO, NamedTuple

import laszip
import lazrs
import numpy as np

from pccodec.cloud.columns import check_holds
from pccodec.cloud.metadata import LasRecord
from pccodec.errors import InputError
from pccodec.io.las.header import COMPRESSED, LasHeader, record_bytes
from pccodec.io.records import regrouped

LARGEST_CHUNK = 1 << 24
_POINTS_A_BATCH = 1 << 20  # memory is taken only as points really arrive, whatever a header claims
USUAL_CHUNK, _VARIABLE = 50_000, 0xFFFFFFFF
_POINTWISE, _CHUNKED, _LAYERED = 1, 2, 3
_SETTINGS = struct.Struct("<H10sI16s")  # compressor, versions, chunk size, and where LAStools put an index
_NO_INDEX = b"\xff" * 16
_ITEM, _NEWER_ITEM = struct.Struct("<3H"), 4  # type, size and version; the version that LASzip gives LAS 1.5
_FIRST_PROCESS, _FORKED = os.getpid(), 0x40  # the second is PF_FORKNOEXEC, among a Linux process's flags
_LAYERS = {6: 9, 7: 10, 8: 11, 9: 10, 10: 12}  # by point format; each extra byte adds one
_UNREAD_AT_MOST = 3  # a decoder that has all the points has read all of a chunk but its padding


class Compression(NamedTuple):
    """The data of the "laszip encoded" record."""

    data: bytes

    @classmethod
    def usual(cls, point_format: int, extra_bytes: int, chunks_vary: bool = False) -> "Compression":
        data = bytes(lazrs.LazVlr.new_for_compression(point_format, extra_bytes, chunks_vary).record_data())
        # lazrs gives the wave packets of formats 4 and 5 a version that LASzip refuses; their coding is the same.
        return cls(data.replace(_ITEM.pack(9, 29, 2), _ITEM.pack(9, 29, 1)))

    @property
    def compressor(self) -> int:
        return int(_SETTINGS.unpack_from(self.data)[0])

    @property
    def is_newer(self) -> bool:
        """Than lazrs, so that only LASzip codes its points."""
        return self.compressor == _LAYERED and _ITEM.unpack_from(self.data, _SETTINGS.size + 2)[2] == _NEWER_ITEM

    @property
    def has_table(self) -> bool:
        """The first LASzip wrote one run of points, with no table."""
        return self.compressor != _POINTWISE

    @property
    def chunk_size(self) -> int | None:
        size = _SETTINGS.unpack_from(self.data)[2]
        return size if self.has_table and 0 < size < _VARIABLE else None

    def with_chunks(self, compressor: int, chunk_size: int) -> bytes:
        versions = _SETTINGS.unpack_from(self.data)[1]
        return _SETTINGS.pack(compressor, versions, chunk_size, _NO_INDEX) + self.data[_SETTINGS.size :]

    def in_chunks_of(self, size: int) -> lazrs.LazVlr:
        return lazrs.LazVlr(self.with_chunks(max(self.compressor, _CHUNKED), size))

    def as_one_run(self) -> bytes:
        return self.with_chunks(_POINTWISE, _VARIABLE - 1)

    def record(self) -> LasRecord:
        data = self.with_chunks(self.compressor, _SETTINGS.unpack_from(self.data)[2])
        return LasRecord("laszip encoded", 22204, "http://laszip.org", False, data)


class Chunk(NamedTuple):
    points: int
    size: int


class TablePlace(NamedTuple):
    end: int
    trailing: int  # bytes at the file's end that say where the table starts


def _may_use_threads() -> bool:
    """lazrs's threads do not survive a fork, and a worker process has only one core to itself."""
    with suppress(OSError):  # a fork before this module was imported matters too, if laspy had used the threads
        if int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]) & _FORKED:
            return False
    return os.getpid() == _FIRST_PROCESS and multiprocessing.parent_process() is None


def find_chunks(
    file: BinaryIO, header: LasHeader, compression: Compression, end: int
) -> tuple[list[Chunk], TablePlace]:
    """The chunks with points. lazrs allocates whatever a table claims, and a failed allocation ends the process."""
    start, count, table = header["points_start"], header.count, TablePlace(end, 0)
    if compression.in_chunks_of(USUAL_CHUNK).item_size() != header["point_size"]:
        raise InputError("the compressed points are not the size that the header gives")
    if not compression.has_table:
        chunks = [Chunk(count, end - start)] if end - start > header["point_size"] or count else []
    elif count or end - start > header["point_size"] + 16:
        chunks, table = _read_table(file, header, compression)
    else:
        chunks = []
    if chunks and compression.chunk_size and compression.compressor != _LAYERED:
        chunks[-1] = Chunk(count - compression.chunk_size * (len(chunks) - 1), chunks[-1].size)
    largest = (compression.chunk_size or max(count, LARGEST_CHUNK)) if compression.has_table else count
    if sum(chunk.points for chunk in chunks) < count or not all(0 < chunk.points <= largest for chunk in chunks):
        raise InputError(f"the compressed chunks do not match the {count:,} points of the header")
    return chunks, table


def _read_table(file: BinaryIO, header: LasHeader, compression: Compression) -> tuple[list[Chunk], TablePlace]:
    file_size, start = file.seek(0, io.SEEK_END), header["points_start"]
    file.seek(start)
    (table_start,) = struct.unpack("<q", file.read(8))
    if is_last := table_start == -1:  # the writer could not seek back, and put the position last
        file.seek(-8, io.SEEK_END)
        (table_start,) = struct.unpack("<q", file.read(8))
    check_holds(file_size, table_start + 8, "compressed points")
    file.seek(max(table_start, 0) + 4)
    check_holds(file_size, int.from_bytes(file.read(4), "little"), "its chunks")
    file.seek(start)
    chunks = list(map(Chunk._make, lazrs.read_chunk_table(file, lazrs.LazVlr(compression.data))))
    check_holds(file_size, sum(chunk.size for chunk in chunks), "its chunks")
    table = TablePlace(table_start + len(table_bytes(compression, chunks)), 8 * is_last)
    while chunks and (not chunks[-1].points or chunks[-1].size <= header["point_size"]):
        chunks.pop()  # writers may end with an empty chunk
    return _counted(file, header, chunks) if compression.compressor == _LAYERED else chunks, table


def _layer_sizes(header: LasHeader) -> struct.Struct:
    """A layered chunk starts with one raw point, its count, and the size of each layer, which lazrs allocates too."""
    extra_bytes = header["point_size"] - Compression.usual(header.point_format, 0).in_chunks_of(1).item_size()
    return struct.Struct(f"<{1 + _LAYERS[header.point_format] + extra_bytes}I")


def _counted(file: BinaryIO, header: LasHeader, chunks: list[Chunk]) -> list[Chunk]:
    sizes, start = _layer_sizes(header), header["points_start"] + 8
    counted: list[Chunk] = []
    for chunk in chunks:
        file.seek(start + header["point_size"])
        points, *layers = sizes.unpack(file.read(sizes.size))
        check_holds(chunk.size, sum(layers), "a chunk of points")
        # Some writers leave the count at 0, or at the full size in a last chunk that is shorter.
        is_sound = 0 < points < chunk.points
        left = header.count - sum(earlier.points for earlier in counted) if chunk is chunks[-1] else 0
        counted.append(Chunk(points if is_sound else left if 0 < left < chunk.points else chunk.points, chunk.size))
        start += chunk.size
    return counted


class _Window(io.RawIOBase):
    """Gives the last bytes of a chunk only once they are needed, which shows whether points were left unread."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self._file, self.left = file, size

    def read(self, size: int = -1) -> bytes:
        data = self._file.read(min(size, self.left - _UNREAD_AT_MOST - 1 if self.has_unread_points(1) else self.left))
        self.left -= len(data)
        return data

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = self.read(len(buffer))
        memoryview(buffer).cast("B")[: len(data)] = data
        return len(data)

    def seek(self, offset: int, whence: int = 0) -> int:
        return 0  # lazrs asks where it is, but has no use for the answer in a single run

    def has_unread_points(self, beyond: int = 0) -> bool:
        return self.left > _UNREAD_AT_MOST + beyond


def decompress(
    file: BinaryIO, header: LasHeader, compression: Compression, chunks: list[Chunk]
) -> Iterator[np.ndarray]:
    """The records of chunks that start at the file's position. The last is read alone, to check the header's count."""
    together = (
        chunks[:-1]
        if _may_use_threads() and not compression.is_newer and all(c.points <= _POINTS_A_BATCH for c in chunks)
        else []
    )
    batch: list[Chunk] = []
    for index, chunk in enumerate(together, 1):
        batch.append(chunk)
        points, size = map(sum, zip(*batch))
        if points >= _POINTS_A_BATCH // 4 or index == len(together):
            records = np.empty((points, header["point_size"]), np.uint8)
            table = list(map(tuple, batch))
            lazrs.decompress_points_with_chunk_table(file.read(size), compression.data, records.reshape(-1), table)
            yield records
            batch = []
    for chunk in chunks[len(together) :]:
        end, window = file.tell() + chunk.size, _Window(file, chunk.size)
        yield from decompress_run(file if compression.is_newer else window, header, compression, chunk.points)  # type: ignore[arg-type]
        if window.has_unread_points() and compression.compressor != _LAYERED and chunk is chunks[-1]:
            raise InputError(f"the file holds more than the {sum(c.points for c in chunks):,} points of its header")
        file.seek(end)


def decompress_run(file: BinaryIO, header: LasHeader, compression: Compression, count: int) -> Iterator[np.ndarray]:
    """The first records of the chunk that starts at the file's position."""
    if compression.is_newer:
        fill = _laszip_decompressor(file, header, compression)
    else:
        fill = lazrs.LasZipDecompressor(file, compression.as_one_run()).decompress_many
    for first in range(0, count, _POINTS_A_BATCH):
        records = np.empty((min(_POINTS_A_BATCH, count - first), header["point_size"]), np.uint8)
        fill(records.reshape(-1))
        yield records


def compress(
    blocks: Iterable[np.ndarray], header: LasHeader, compression: Compression
) -> Iterator[tuple[bytes, list[Chunk]]]:
    """Runs of compressed chunks. Each block is a chunk, unless the compression gives them all one size."""
    has_wave_packets, fixed = header.point_format in (9, 10), compression.chunk_size
    together = max(_POINTS_A_BATCH // 4 // fixed, 1) if fixed and not (has_wave_packets or compression.is_newer) else 1
    for records in regrouped(blocks, repeat(fixed * together)) if fixed else blocks:
        if not compression.is_newer:
            size = fixed or len(records)
            settings, parallel = compression.in_chunks_of(size), together > 1 and _may_use_threads()
            packed = io.BytesIO(lazrs.compress_points(settings, records.reshape(-1), parallel))
            sizes = [chunk_size for _, chunk_size in lazrs.read_chunk_table(packed, settings)]
            chunks = [Chunk(min(size, len(records) - at), n) for at, n in zip(range(0, len(records), size), sizes)]
            data = packed.getvalue()[8 : 8 + sum(chunk.size for chunk in chunks)]
        # lazrs 0.8 spoils wave packets where the scanner channel changes, though it reads them rightly.
        if compression.is_newer or (has_wave_packets and not _decodes_to(data, header, compression, records)):
            data = _compressed_by_laszip(records, header, compression)
            chunks = [Chunk(len(records), len(data))]
        yield data, chunks


def _decodes_to(data: bytes, header: LasHeader, compression: Compression, records: np.ndarray) -> bool:
    try:
        found = list(decompress_run(io.BytesIO(data), header, compression, len(records)))
    except lazrs.LazrsError:
        return False
    return np.array_equal(np.concatenate(found), records)


def _lone_header(header: LasHeader, compression: Compression, count: int) -> LasHeader:
    """Of a file with one chunk, since LASzip codes only whole files. It picks its items by the file's version."""
    lone = LasHeader.new(header.point_format, minor_version=5 if compression.is_newer else 4)
    lone.set(points_start=len(lone.data), point_size=header["point_size"], count=count)
    return lone


def _compressed_by_laszip(records: np.ndarray, header: LasHeader, compression: Compression) -> bytes:
    lone, file = _lone_header(header, compression, len(records)), io.BytesIO()
    zipper = laszip.LasZipper(file, bytes(lone.data))
    zipper.compress(records.reshape(-1))
    zipper.done()
    start = LasHeader(file.getvalue()[: len(lone.data)])["points_start"]
    data = file.getvalue()[start + 8 : struct.unpack_from("<q", file.getvalue(), start)[0]]
    if len(records) > USUAL_CHUNK or not _decodes_to(data, header, compression, records):
        raise InputError("these points cannot be compressed exactly; write .las instead")
    return data


def _laszip_decompressor(file: BinaryIO, header: LasHeader, compression: Compression) -> Callable[[np.ndarray], None]:
    """For the layered chunk that starts at the file's position."""
    sizes = _layer_sizes(header)
    chunk = file.read(header["point_size"] + sizes.size)
    count, *layers = sizes.unpack_from(chunk, header["point_size"])
    chunk += file.read(sum(layers))
    one_chunk = Compression(compression.with_chunks(_LAYERED, _VARIABLE - 1))
    lone, record = _lone_header(header, compression, count), record_bytes(one_chunk.record())
    start = len(lone.data) + len(record)
    lone.set(points_start=start, record_count=1, point_format=header.point_format | COMPRESSED)
    table = table_bytes(one_chunk, [Chunk(count, len(chunk))])
    whole = b"".join([lone.data, record, struct.pack("<q", start + 8 + len(chunk)), chunk, table])
    return laszip.LasUnZipper(io.BytesIO(whole)).decompress_into  # type: ignore[no-any-return]


def table_bytes(compression: Compression, chunks: list[Chunk]) -> bytes:
    file = io.BytesIO()
    if compression.has_table:
        lazrs.write_chunk_table(file, list(map(tuple, chunks)), lazrs.LazVlr(compression.data))
    return file.getvalue()
