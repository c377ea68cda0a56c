"""PLY: the vertex element is the cloud, and every other element is metadata."""

import os
import shutil
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

import numpy as np

from pccodec.cloud import PointCloud
from pccodec.errors import InputError
from pccodec.io import ascii_rows, ply_binary
from pccodec.io.ascii_rows import Table
from pccodec.io.columns import (
    Columns,
    check_holds,
    cloud_of,
    columns_in,
    columns_of,
    find_axes,
    one_word_names,
    refuse_text,
    stream_records,
)
from pccodec.io.ply_header import Header, format_header, read_header
from pccodec.io.source import Source
from pccodec.metadata import Element, Metadata, Property

_LENGTH_SUFFIX = ".length"
_MOST_PADDING = 256


def open_file(path: Path) -> Source:
    with path.open("rb") as file:
        header = read_header(file)
        index = _vertex_index(header)
        points = header.tables[index]
        if not header.byte_order or points.has_lists:
            return _read_whole(header, file)
        row, end = ply_binary.row_type(points, header.byte_order), path.stat().st_size
        leading = [ply_binary.read_element(file, end, table, header.byte_order) for table in header.tables[:index]]
        start = file.tell()
        check_holds(end - start, points.count * row.itemsize, points.rows)
        file.seek(start + points.count * row.itemsize)
        metadata = _metadata(header, leading + _last_elements(file, header.tables[index + 1 :], header))
    return stream_records(path, start, row, points.count, lambda records: cloud_of(columns_in(records), metadata))


def open_stream(stream: BinaryIO) -> Source:
    with TemporaryFile() as file:  # plyfile is quick only on what it can map
        shutil.copyfileobj(stream, file)
        file.seek(0)
        return _read_whole(read_header(file), file)


def _vertex_index(header: Header) -> int:
    for index, table in enumerate(header.tables):
        if table.name.lower() == "vertex":
            find_axes([column.name for column in table.columns])
            return index
    raise InputError("the PLY header has no vertex element")


def _metadata(header: Header, elements: list[Element]) -> Metadata:
    return Metadata(header.comments, elements=tuple(elements), elements_before_points=_vertex_index(header))


def _read_whole(header: Header, file: BinaryIO) -> Source:
    file.seek(header.size)
    index = _vertex_index(header)
    if header.byte_order:
        elements = _last_elements(file, header.tables, header)
    else:
        elements = ascii_rows.read_elements(file.read(), header.tables)
    columns = _vertex_columns(elements.pop(index))
    axes, declared = find_axes(list(columns)), {column.name: column.dtype for column in header.tables[index].columns}
    if not header.byte_order and any(columns[name].dtype != declared[name] for name in axes):
        # One axis outgrew its type, as a survey's northings do. The others are parsed again so that all match.
        wide = np.result_type(*(columns[name] for name in axes))
        table = header.tables[index]
        table.columns = [column._replace(dtype=wide) if column.name in axes else column for column in table.columns]
        return _read_whole(header, file)
    return Source.of(cloud_of(columns, _metadata(header, elements)))


def _last_elements(file: BinaryIO, tables: list[Table], header: Header) -> list[Element]:
    end = os.fstat(file.fileno()).st_size
    elements = [ply_binary.read_element(file, end, table, header.byte_order) for table in tables]
    if (rest := file.read()).strip(b"\0\r\n \x1a"):
        raise InputError(f"{len(rest):,} bytes follow the rows that the header declares; its counts are wrong")
    return elements


def _vertex_columns(element: Element) -> Columns:
    """A list becomes an (N, k) column. Uneven lists are padded with zeros, and a second column has their lengths."""
    columns = {}
    for column in element.properties:
        if column.lengths is None:
            columns[column.name] = column.values
            continue
        width = max(int(column.lengths.max(initial=0)), 1)
        if element.count * width > _MOST_PADDING * (element.count + len(column.values)):
            raise InputError(f"the lists in vertex property {column.name!r} are too uneven: one has {width:,} items")
        columns[column.name] = np.zeros((element.count, width), column.values.dtype)
        columns[column.name][np.arange(width) < column.lengths[:, None]] = column.values
        if (column.lengths != width).any() or column.lengths.dtype != np.min_scalar_type(width):
            columns[column.name + _LENGTH_SUFFIX] = column.lengths
    return columns


def _vertex_element(columns: Columns) -> tuple[Element, list[str]]:
    """The inverse of `_vertex_columns`, and notes on names that had to change."""
    count = len(next(iter(columns.values())))
    list_lengths = {}
    for name, values in list(columns.items()):
        if values.ndim == 2:
            width, stated = values.shape[1], columns.get(name + _LENGTH_SUFFIX)
            if stated is not None and stated.ndim == 1 and stated.dtype.kind in "iu":
                list_lengths[name] = np.clip(columns.pop(name + _LENGTH_SUFFIX), 0, width)
            else:
                list_lengths[name] = np.full(count, width, np.min_scalar_type(width))
    words, notes = one_word_names(columns)
    properties = []
    for word, (name, values) in zip(words, columns.items()):
        lengths = list_lengths.get(name)
        if lengths is not None:
            values = values[np.arange(values.shape[1]) < lengths[:, None]]
        properties.append(Property(word, values.astype(np.float32) if values.dtype == np.float16 else values, lengths))
    return Element("vertex", count, tuple(properties)), notes


def write(
    file: BinaryIO, suffix: str, template: PointCloud, count: int, chunks: Iterable[PointCloud], ascii: bool
) -> list[str]:
    refuse_text(template, "PLY")
    metadata = template.metadata
    element_bytes = ascii_rows.element_bytes if ascii else ply_binary.element_bytes
    points, notes = _vertex_element(columns_of(template, metadata))
    counted = [(element, element.count) for element in metadata.elements]
    counted.insert(metadata.elements_before_points, (points, count))
    tables = [replace(ply_binary.table_of(element), count=rows) for element, rows in counted]
    file.write(format_header(metadata.comments, tables, ascii))
    for element, _ in counted:
        if element is points:
            for chunk in chunks:
                file.write(element_bytes(_vertex_element(columns_of(chunk, metadata))[0]))
        else:
            file.write(element_bytes(element))
    return notes
