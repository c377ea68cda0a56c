"""The rows of a binary PLY element. plyfile finds the lists in them."""

from dataclasses import replace
from typing import BinaryIO

import numpy as np
from plyfile import PlyElementParseError

from pccodec.cloud.columns import check_holds, records_of
from pccodec.cloud.metadata import Element, Property, type_code
from pccodec.errors import InputError
from pccodec.io.ascii_rows import AsciiElement, Declaration
from pccodec.io.ply.header import plyfile_element


def row_type(table: AsciiElement, byte_order: str) -> np.dtype:
    """The type of a row of a table without lists."""
    return np.dtype([(column.name, byte_order + type_code(column.dtype)) for column in table.columns])


def table_of(element: Element) -> AsciiElement:
    columns = [Declaration(p.name, p.values.dtype, getattr(p.lengths, "dtype", None)) for p in element.properties]
    return AsciiElement(element.name, element.count, columns)


def read_element(file: BinaryIO, end: int, table: AsciiElement, byte_order: str) -> Element:
    """The element at the file's position, which moves past it."""
    shortest_row = sum((c.dtype if c.length_dtype is None else c.length_dtype).itemsize for c in table.columns)
    check_holds(end - file.tell(), table.count * shortest_row, table.rows)
    start = file.tell()
    try:
        first = _rows(file, start, replace(table, count=min(table.count, 1)), byte_order, {})
        widths = {name: len(row[name]) for row in first for name in row.dtype.names if row.dtype[name].hasobject}
        try:  # most meshes have one kind of face, which plyfile maps at once
            rows = _rows(file, start, table, byte_order, widths)
        except PlyElementParseError:
            rows = _rows(file, start, table, byte_order, {})
    except PlyElementParseError as error:
        raise InputError(f"the header promises {table.rows}, but the file is cut short or damaged") from error
    properties = tuple(_property(rows[str(place)], column) for place, column in enumerate(table.columns))
    return Element(table.name, table.count, properties)


def _rows(file: BinaryIO, start: int, table: AsciiElement, byte_order: str, widths: dict[str, int]) -> np.ndarray:
    element = plyfile_element(table)
    file.seek(start)
    if not table.count or not table.columns:
        return np.empty(0, element.dtype())
    element._read(file, False, byte_order, "r", widths)  # `PlyData.read` can only read a whole file
    return element.data


def _property(values: np.ndarray, column: Declaration) -> Property:
    lengths = None
    if values.dtype.hasobject:
        lengths = np.fromiter(map(len, values), np.int64).astype(column.length_dtype)
        values = np.concatenate([np.empty(0, column.dtype), *values])
    elif column.length_dtype is not None:
        lengths = np.full(len(values), values.shape[1], column.length_dtype)
    return Property(column.name, np.array(values, column.dtype).ravel(), lengths)


def element_bytes(element: Element, byte_order: str) -> memoryview:
    """plyfile writes lists row by row, 30 times slower, and scalars beside them in the machine's byte order."""
    if not element.count or not element.properties:
        return memoryview(b"")
    parts: list[tuple[np.ndarray, np.ndarray | None]] = []  # values, and how many each row has if that varies
    for column in element.properties:
        lengths = column.lengths
        if lengths is not None:
            parts.append((lengths, None))
        parts.append((column.values, lengths if lengths is not None and (lengths != lengths[0]).any() else None))
    if all(counts is None for _, counts in parts):
        records = records_of({str(place): part.reshape(element.count, -1) for place, (part, _) in enumerate(parts)})
        return records.astype(records.dtype.newbyteorder(">" if byte_order == ">" else "<"), copy=False).view("u1").data
    sizes = np.empty((element.count, len(parts)), np.int64)
    for place, (part, counts) in enumerate(parts):
        sizes[:, place] = part.nbytes // element.count if counts is None else counts.astype(np.int64) * part.itemsize
    owners = np.tile(np.arange(len(parts), dtype=np.min_scalar_type(len(parts))), element.count).repeat(sizes.ravel())
    rows = np.empty(len(owners), np.uint8)
    for place, (part, _) in enumerate(parts):
        rows[owners == place] = part.astype(byte_order + type_code(part.dtype)).view(np.uint8)
    return rows.data
