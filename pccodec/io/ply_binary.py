"""The rows of a binary PLY element."""

import struct

import numpy as np

from pccodec.errors import InputError
from pccodec.io.columns import check_holds, records_of
from pccodec.io.ply_header import Table
from pccodec.metadata import Element, Property, type_code


def row_type(table: Table, byte_order: str) -> np.dtype:
    """The type of a row of a table without lists."""
    return np.dtype([(column.name, _stored(column.dtype, byte_order)) for column in table.columns])


def _stored(dtype: np.dtype, byte_order: str) -> np.dtype:
    return np.dtype(byte_order + type_code(dtype))


def read_element(data: memoryview, table: Table, byte_order: str) -> tuple[Element, int]:
    """The element at the start of `data`, and its size in bytes."""
    shortest_row = sum((c.dtype if c.length_dtype is None else c.length_dtype).itemsize for c in table.columns)
    check_holds(len(data), table.count * shortest_row, table.rows)
    if not table.columns:
        return Element(table.name, table.count, ()), 0
    lengths = _measure_lists(data, table, byte_order)
    sizes = []
    for column in table.columns:
        if column.length_dtype is None:
            sizes.append(np.broadcast_to(column.dtype.itemsize, table.count))
        else:
            sizes.append(np.broadcast_to(column.length_dtype.itemsize, table.count))
            sizes.append(lengths[column.name].astype(np.int64) * column.dtype.itemsize)
    total = sum(int(size.sum()) for size in sizes)
    raw = np.frombuffer(data, np.uint8, total)
    rows, selections = _byte_selections(raw, sizes)
    properties = []
    for column in table.columns:
        if column.length_dtype is not None:
            selections.pop(0)
        values = rows[selections.pop(0)].ravel().view(_stored(column.dtype, byte_order)).astype(column.dtype)
        properties.append(Property(column.name, values, lengths.get(column.name)))
    return Element(table.name, table.count, tuple(properties)), total


def element_bytes(element: Element) -> memoryview:
    """The rows, little-endian."""
    if not element.count or not element.properties:
        return memoryview(b"")
    if all(column.lengths is None for column in element.properties):
        return records_of({column.name: column.values for column in element.properties}).view(np.uint8).data
    parts, sizes = [], []
    for column in element.properties:
        first = column.values if column.lengths is None else column.lengths
        parts.append(first)
        sizes.append(np.broadcast_to(first.itemsize, element.count))
        if column.lengths is not None:
            parts.append(column.values)
            sizes.append(column.lengths.astype(np.int64) * column.values.itemsize)
    raw = np.empty(sum(part.nbytes for part in parts), np.uint8)
    rows, selections = _byte_selections(raw, sizes)
    for part, selection in zip(parts, selections):
        rows[selection] = part.astype(part.dtype.newbyteorder("<")).view(np.uint8).reshape(*rows.shape[:-1], -1)
    return raw.data


def _byte_selections(raw: np.ndarray, sizes: list[np.ndarray]) -> tuple[np.ndarray, list]:
    """A view of the bytes, and the index into it of each part of the rows, given each part's size in each row."""
    if len(raw) and all((size == size[0]).all() for size in sizes):
        ends = np.cumsum([size[0] for size in sizes])
        return raw.reshape(-1, ends[-1]), [np.s_[:, end - size[0] : end] for size, end in zip(sizes, ends)]
    row_sizes = sum(sizes, np.int64(0))
    starts = np.cumsum(row_sizes) - row_sizes
    selections = []
    for size in sizes:
        selections.append(spans(starts, size))
        starts = starts + size
    return raw, selections


def spans(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The indices of each run in turn."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())


def _measure_lists(data: memoryview, table: Table, byte_order: str) -> dict[str, np.ndarray]:
    """Each list's length in each row. Most meshes have one kind of face, so the first row's lengths are tried first."""
    lists = [(column.name, column.length_dtype) for column in table.columns if column.length_dtype is not None]
    if not lists:
        return {}

    def lengths_at(offsets: np.ndarray) -> dict[str, np.ndarray]:
        found = {}
        for index, (name, dtype) in enumerate(lists):
            at_any_byte = np.ndarray(max(len(data) - dtype.itemsize + 1, 0), _stored(dtype, byte_order), data, 0, 1)
            found[name] = at_any_byte[offsets[:, index]].astype(dtype)
        return found

    offsets, row_size = _walk(data, table, byte_order, min(table.count, 1))
    if row_size * table.count <= len(data):
        lengths = lengths_at(offsets + row_size * np.arange(table.count)[:, None])
        if all((values == values[:1]).all() for values in lengths.values()):
            return lengths
    return lengths_at(_walk(data, table, byte_order, table.count)[0])


def _walk(data: memoryview, table: Table, byte_order: str, rows: int) -> tuple[np.ndarray, int]:
    """Where the length of each list lies in the first rows, and where those rows end."""
    steps, gap = [], 0
    for column in table.columns:
        if column.length_dtype is None:
            gap += column.dtype.itemsize
        else:
            # Read as unsigned, a negative length is so large that it fails the checks below.
            length = struct.Struct(byte_order + {1: "B", 2: "H", 4: "I", 8: "Q"}[column.length_dtype.itemsize])
            longest = np.iinfo(column.length_dtype).max
            steps.append((gap, length.unpack_from, length.size, column.dtype.itemsize, longest))
            gap = 0
    offsets, at = [], 0
    for _ in range(rows):
        for before, unpack, length_size, item_size, longest in steps:
            at += before
            if at + length_size > len(data):
                check_holds(len(data), at + length_size, table.rows)
            (items,) = unpack(data, at)
            if items > longest:
                raise InputError(f"a list in element {table.name} has a negative length")
            offsets.append(at)
            at += length_size + items * item_size
        at += gap
    check_holds(len(data), at, table.rows)
    return np.array(offsets, np.int64).reshape(rows, len(steps)), at
