"""Rows of one size in a binary file, with the bytes between and after their values."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from pccodec.cloud.columns import Columns, check_holds
from pccodec.cloud.metadata import Verbatim
from pccodec.cloud.points import PointCloud
from pccodec.errors import InputError
from pccodec.io.source import Source

_ROWS_A_READ = 1 << 18
_LONGEST_BINARY_TRAILER = 1024
_BLANK, _TEXT = b"\0\t\r\n \x1a", bytes(range(32, 127))


def read_records(path: Path, start: int, dtype: np.dtype, count: int, size: int = _ROWS_A_READ) -> Iterator[np.ndarray]:
    """It reads, because mapped pages would count towards the process's memory."""
    with path.open("rb") as file:
        file.seek(start)
        for first in range(0, count, size):
            wanted = min(size, count - first)
            records = np.fromfile(file, dtype, wanted)
            if len(records) < wanted:
                raise InputError("the file shrank while it was being read")
            yield records


def stream_records(
    path: Path, start: int, dtype: np.dtype, count: int, convert: Callable[[np.ndarray], PointCloud]
) -> Source:
    check_holds(path.stat().st_size - start, count * dtype.itemsize, f"{count:,} points")

    def chunks(size: int) -> Iterator[PointCloud]:
        return map(convert, read_records(path, start, dtype, count, size))

    return Source(count, convert(np.empty(0, dtype)), chunks)


def regrouped(blocks: Iterable[np.ndarray], sizes: Iterable[int]) -> Iterator[np.ndarray]:
    """The same rows in blocks of the given sizes, but for a shorter last one."""
    wanted, parts, missing = iter(sizes), [], 0
    for block in blocks:
        while len(block):
            missing = missing or next(wanted)
            parts.append(block[:missing])
            block, missing = block[missing:], missing - len(parts[-1])
            if not missing:
                yield np.concatenate(parts) if len(parts) > 1 else parts[0]
                parts = []
    if parts:
        yield np.concatenate(parts)


def is_blank_or_text(data: bytes) -> bool:
    return not data.translate(None, _BLANK + _TEXT)


def kept_trailer(format: str, data: bytes) -> Verbatim:
    """For `Metadata.trailer`."""
    return Verbatim(format, (data,)) if data.strip(_BLANK) else Verbatim()


def trailer(path: Path, start: int, row: np.dtype, count: int) -> bytes:
    """What follows the rows."""
    check_holds(path.stat().st_size - start, count * row.itemsize, f"{count:,} points")
    with path.open("rb") as file:
        file.seek(start + count * row.itemsize)
        return checked_trailer(file.read(), [row.itemsize])


def checked_trailer(data: bytes, row_sizes: list[int]) -> bytes:
    """Refuse what may be rows that the header did not count, since they would be lost."""
    may_be_rows = len(data) > _LONGEST_BINARY_TRAILER or any(size and not len(data) % size for size in row_sizes)
    if may_be_rows and not is_blank_or_text(data):
        raise InputError(f"{len(data):,} bytes follow the rows that the header declares; its counts are wrong")
    return data


def _gaps(row: np.dtype) -> np.ndarray:
    """Which of a row's bytes belong to no column."""
    unused = np.ones(row.itemsize, bool)
    for dtype, offset, *_ in (row.fields or {}).values():
        unused[offset : offset + dtype.itemsize] = False
    return unused


def padding_of(row: np.dtype, blocks: Iterable[np.ndarray]) -> bytes:
    """Empty if it is all zeros, one row's if it never changes, and otherwise all of it, byte column by byte column."""
    gaps = _gaps(row)
    parts = []
    for records in blocks if gaps.any() else ():
        part = records.view(np.uint8).reshape(-1, row.itemsize)[:, gaps]
        parts.append(np.broadcast_to(part[:1].copy(), part.shape) if (part == part[:1]).all() else part)
    if not any(part.any() for part in parts):
        return b""
    is_constant = all((part == parts[0][0]).all() for part in parts)
    return parts[0][0].tobytes() if is_constant else np.concatenate(parts).T.tobytes()


def padded_records(row: np.dtype, padding: bytes, count: int, chunks: Iterable[Columns]) -> Iterator[np.ndarray]:
    """Each chunk's rows as a matrix of bytes, with the padding that `padding_of` found."""
    gaps, done = _gaps(row), 0
    if len(padding) not in (0, gaps.sum(), gaps.sum() * count):
        raise InputError("the padding kept from the original file does not fit its rows")
    filler = np.frombuffer(padding, np.uint8).reshape(gaps.sum(), -1).T if padding else np.zeros((1, 1), "u1")
    for columns in chunks:
        size = len(next(iter(columns.values())))
        raw = np.empty((size, row.itemsize), np.uint8)
        raw[:, gaps] = filler if len(filler) == 1 else filler[done : done + size]
        records = raw.reshape(-1).view(row)
        for name, values in columns.items():
            records[name] = values
        done += size
        yield raw
