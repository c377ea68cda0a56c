"""The rows of a binary PLY element. plyfile finds the lists in them."""

import io
from dataclasses import replace
from typing import BinaryIO

import numpy as np
from plyfile import PlyElementParseError

from pccodec.errors import InputError
from pccodec.io.ascii_rows import Declaration, Table
from pccodec.io.columns import check_holds, records_of
from pccodec.io.ply_header import plyfile_element
from pccodec.metadata import Element, Property, type_code


def row_type(table: Table, byte_order: str) -> np.dtype:
    """The type of a row of a table without lists."""
    return np.dtype([(column.name, byte_order + type_code(column.dtype)) for column in table.columns])


def table_of(element: Element) -> Table:
    columns = [Declaration(p.name, p.values.dtype, getattr(p.lengths, "dtype", None)) for p in element.properties]
    return Table(element.name, element.count, columns)


def read_element(file: BinaryIO, end: int, table: Table, byte_order: str) -> Element:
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


def _rows(file: BinaryIO, start: int, table: Table, byte_order: str, widths: dict[str, int]) -> np.ndarray:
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
    if not element.count or not element.properties:
        return memoryview(b"")
    columns = {}
    for place, column in enumerate(element.properties):
        if column.lengths is not None:
            if (column.lengths != column.lengths[0]).any():
                return _uneven_rows(element, byte_order)
            columns[f"length {place}"] = column.lengths
        columns[str(place)] = column.values.reshape(element.count, -1)
    records = records_of(columns)
    return records.astype(records.dtype.newbyteorder(">" if byte_order == ">" else "<"), copy=False).view(np.uint8).data


def _uneven_rows(element: Element, byte_order: str) -> memoryview:
    theirs = plyfile_element(table_of(element))
    rows = np.empty(element.count, theirs.dtype())
    for place, column in enumerate(element.properties):
        values = column.values
        if column.lengths is not None:
            values = np.fromiter(np.split(values, np.cumsum(column.lengths[:-1], dtype=np.int64)), object)
        elif byte_order == ">":
            values = values.byteswap()  # plyfile writes scalars beside lists in the machine's order
        rows[str(place)] = values
    theirs.data, file = rows, io.BytesIO()
    theirs._write(file, False, byte_order)
    return file.getbuffer()
