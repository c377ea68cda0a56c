"""Arrays of any type, shape and byte order, as native columns or as plain bytes."""

from math import prod

import numpy as np

from pccodec.errors import CorruptStreamError


def column_count(array: np.ndarray) -> int:
    return prod(array.shape[1:]) if array.itemsize else 0


def split(array: np.ndarray) -> list[np.ndarray]:
    table, native = array.reshape(len(array), prod(array.shape[1:])), array.dtype.newbyteorder("=")
    return [np.ascontiguousarray(table[:, number], native) for number in range(column_count(array))]


def join(columns: list[np.ndarray], count: int, template: np.ndarray) -> np.ndarray:
    if template.ndim == 1 and columns:
        return columns[0].astype(template.dtype, copy=False)
    table = np.zeros((count, prod(template.shape[1:])), template.dtype)
    for number, column in enumerate(columns):
        table[:, number] = column
    return table.reshape(count, *template.shape[1:])


def stored_size(count: int, template: np.ndarray) -> int:
    return count * column_count(template) * template.itemsize


def store(array: np.ndarray) -> bytes:
    return array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()


def check_characters(codes: np.ndarray) -> None:
    if codes.max(initial=0) > 0x10FFFF:
        raise CorruptStreamError("a string holds something other than characters")


def restore(data: bytes, count: int, template: np.ndarray) -> np.ndarray:
    if len(data) != stored_size(count, template):
        raise CorruptStreamError("a stored field has the wrong length")
    if template.dtype.kind == "U":
        check_characters(np.frombuffer(data, "<u4"))
    return np.ndarray((count, *template.shape[1:]), template.dtype.newbyteorder("<"), data).astype(template.dtype)
