"""Rows of any type as bytes, ordered so that ordinary values end in zeros, which need not be sent."""

import numpy as np

from pccodec.errors import CorruptStreamError


def _stored(dtype: np.dtype) -> np.dtype:
    if dtype.kind == "U":
        return np.dtype(f"S{dtype.itemsize}")
    return dtype.newbyteorder(">" if dtype.kind == "f" else "<")


def width_of(dtype: np.dtype, columns: int) -> int:
    return columns * dtype.itemsize


def to_literals(rows: np.ndarray) -> np.ndarray:
    """[n, k] values to [n, k * itemsize] bytes."""
    encoded = np.strings.encode(rows, "utf-8", "surrogatepass") if rows.dtype.kind == "U" else rows
    return encoded.astype(_stored(rows.dtype), order="C").view(np.uint8)


def from_literals(literals: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if dtype.kind == "b":
        return literals != 0
    rows = np.ascontiguousarray(literals).view(_stored(dtype))
    try:
        return (np.strings.decode(rows, "utf-8", "surrogatepass") if dtype.kind == "U" else rows).astype(dtype)
    except UnicodeDecodeError as error:
        raise CorruptStreamError("a text field is not UTF-8") from error


def lengths(literals: np.ndarray) -> np.ndarray:
    """Without the trailing zeros."""
    return ((literals != 0) * np.arange(1, literals.shape[1] + 1)).max(1, initial=0)


def longest(rows: np.ndarray) -> int:
    """A bound on the length of every row, without encoding them all."""
    if not rows.size:
        return 0
    if rows.dtype.kind == "U":
        bytes_each = len(chr(rows.view(np.uint32).max()).encode("utf-8", "surrogatepass"))
        return (rows.shape[1] - 1) * rows.itemsize + bytes_each * int(np.strings.str_len(rows[:, -1]).max())
    if rows.dtype.kind in "biuf" and rows.itemsize <= 8:
        union = np.bitwise_or.reduce(rows[:, -1].view(f"u{rows.itemsize}"), keepdims=True).view(rows.dtype)
        return (rows.shape[1] - 1) * rows.itemsize + int(lengths(to_literals(union[None]))[0])
    return rows.shape[1] * rows.itemsize


def read_rows(data: bytes, count: int, dtype: np.dtype, columns: int) -> np.ndarray:
    """`count` rows from their literals, the last of which may lack its trailing zeros."""
    width = width_of(dtype, columns)
    if not (count - 1) * width <= len(data) <= count * width:
        raise CorruptStreamError("a field's values have the wrong length")
    return from_literals(np.frombuffer(data.ljust(count * width, b"\0"), np.uint8).reshape(count, width), dtype)
