"""PLY: the vertex element is the cloud, and every other element is metadata."""

import io
import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pccodec.cloud.columns import Columns, check_holds, columns_in, find_axes
from pccodec.cloud.metadata import Element, Metadata, Verbatim, type_code
from pccodec.cloud.packed_splats import is_packed, unpacked
from pccodec.cloud.points import PointCloud, cloud_of, columns_of, concatenate
from pccodec.errors import InputError
from pccodec.io import ascii_rows, conversions
from pccodec.io.ascii_rows import AsciiElement
from pccodec.io.ascii_style import RowStyle, pack_styles, unpack_styles
from pccodec.io.decimals import LongNumbers
from pccodec.io.outgoing import Outgoing
from pccodec.io.ply import binary as ply_binary
from pccodec.io.ply.header import PlyHeader, format_header, read_header
from pccodec.io.ply.packed import has_packed_splats, packed_cloud, packed_tables
from pccodec.io.ply.vertices import vertex_columns, vertex_element
from pccodec.io.records import checked_trailer, is_blank_or_text, kept_trailer, stream_records
from pccodec.io.source import Source

# Types outside the specification, which most readers refuse, and what may take their place.
_STANDARD_TYPES = {"b1": ("u1",), "i8": ("i4", "u4", "f8"), "u8": ("u4", "f8")}


def open_file(path: Path) -> Source:
    with path.open("rb") as file:
        header = read_header(file)
        index = _vertex_index(header)
        points = header.tables[index]
        if not header.byte_order or points.has_lists or has_packed_splats(points):
            return _read_whole(header, file)
        row, end = ply_binary.row_type(points, header.byte_order), path.stat().st_size
        leading = [ply_binary.read_element(file, end, table, header.byte_order) for table in header.tables[:index]]
        start = file.tell()
        check_holds(end - start, points.count * row.itemsize, points.rows)
        file.seek(start + points.count * row.itemsize)
        following, rest = _last_elements(file, header.tables[index + 1 :], header)
    metadata = _metadata(header, leading + following, rest, columns_in(np.empty(0, row)))
    return stream_records(path, start, row, points.count, lambda records: cloud_of(columns_in(records), metadata))


def _vertex_index(header: PlyHeader) -> int:
    for index, table in enumerate(header.tables):
        if table.name.lower() == "vertex":
            if not has_packed_splats(table):
                find_axes([column.name for column in table.columns])
            return index
    raise InputError("the PLY header has no vertex element")


def _metadata(header: PlyHeader, elements: list[Element], rest: bytes, columns: Columns) -> Metadata:
    """`rest` is what follows a binary file's rows, or the styles of an ASCII file's."""
    template = {name: values[:0] for name, values in columns.items()}
    would_convert = columns and (
        conversions.would_convert(cloud_of(template, Metadata()), "ply") or _replacement_types(columns)
    )
    is_usual = not rest and header.text == format_header(header.comments, header.tables, not header.byte_order)
    return Metadata(
        header.comments,
        elements=tuple(elements),
        elements_before_points=_vertex_index(header),
        trailer=kept_trailer("ply", rest if header.byte_order else b""),
        origin="ply" if would_convert else "",
        verbatim=Verbatim() if is_usual else Verbatim("ply", (header.text, rest)),
    )


def _read_whole(header: PlyHeader, file: BinaryIO) -> Source:
    index, long_numbers = _vertex_index(header), tuple[tuple[str, bytes], ...]()
    if header.byte_order:
        elements, rest = _last_elements(file, header.tables, header)
    else:
        elements, styles, long_numbers = ascii_rows.read_elements(file.read(), header.tables)
        usual = format_header(header.comments, map(ply_binary.table_of, elements), True)
        rest = b"" if usual == header.text and set(styles) == {RowStyle()} else pack_styles(styles, usual)
    columns = vertex_columns(elements.pop(index))
    if has_packed_splats(header.tables[index]):
        return Source.of(packed_cloud(columns, _metadata(header, elements, rest, {})))
    return Source.of(cloud_of(columns, replace(_metadata(header, elements, rest, columns), long_numbers=long_numbers)))


def _last_elements(file: BinaryIO, tables: list[AsciiElement], header: PlyHeader) -> tuple[list[Element], bytes]:
    """The elements that end a binary file, and the bytes after them."""
    end = os.fstat(file.fileno()).st_size
    elements = [ply_binary.read_element(file, end, table, header.byte_order) for table in tables]
    rest = file.read()
    if not is_blank_or_text(rest):
        row_sizes = [sum(column.dtype.itemsize for column in table.columns) for table in header.tables]
        # Beside lists, whose rows have no one size, any remainder as long as a row may be rows.
        has_lists = any(table.has_lists for table in header.tables)
        checked_trailer(rest, [1] if has_lists and len(rest) >= row_sizes[_vertex_index(header)] else row_sizes)
    return elements, rest


def _replacement_types(columns: Columns) -> dict[str, tuple[str, ...]]:
    codes = {name: type_code(values.dtype) for name, values in columns.items()}
    return {name: _STANDARD_TYPES[code] for name, code in codes.items() if code in _STANDARD_TYPES}


def _converted(points: Outgoing) -> tuple[Outgoing, dict[str, str]]:
    """The points as other tools take them, and the types to write some columns in."""
    points = conversions.with_8_bit_colour(conversions.with_usual_names(points, "ply"))
    candidates = _replacement_types(columns_of(points.template, points.metadata))
    types = conversions.first_exact_types(
        candidates, (columns_of(chunk, points.metadata) for chunk in points.preview())
    )
    if left := [name for name in candidates if name not in types]:
        points.notes.append(f"{', '.join(left)} written as 64-bit integers, which most other PLY readers refuse")
    return points, types


def write(file: BinaryIO, suffix: str, points: Outgoing, ascii: bool) -> None:
    if is_packed(points.template):
        cloud = concatenate([points.template, *points.preview()])
        if tables := packed_tables(cloud):
            vertices = vertex_element(tables[0])[0]
            return _write_elements(file, tables[1], vertices, [vertices], points.count, ascii)
        points = points.mapped(unpacked)
    points, types = (points, {}) if points.metadata.origin == "ply" else _converted(points)
    metadata = points.metadata
    if not points.count and any(element.indexes_points for element in metadata.elements):
        metadata = metadata.for_selection(lambda _: None)

    def vertices_of(chunk: PointCloud) -> tuple[Element, list[str]]:
        return vertex_element(conversions.in_types(columns_of(chunk, metadata), types))

    vertices, notes = vertices_of(points.template)
    points.notes.extend(notes)
    return _write_elements(file, metadata, vertices, (vertices_of(chunk)[0] for chunk in points), points.count, ascii)


def _write_elements(
    file: BinaryIO, metadata: Metadata, vertices: Element, parts: Iterable[Element], count: int, ascii: bool
) -> None:
    """`vertices` has the properties of the `parts`, which have `count` rows in all."""
    before, after = (
        metadata.elements[: metadata.elements_before_points],
        metadata.elements[metadata.elements_before_points :],
    )
    tables = list(map(ply_binary.table_of, [*before, vertices, *after]))
    tables[len(before)].count = count
    text, rest, encoders = _form(metadata, tables, ascii)
    file.write(text)
    for encoder, element in zip(encoders, [*before, vertices, *after]):
        file.writelines(encoder(parts if element is vertices else [element]))
    file.write(rest)


def _form(metadata: Metadata, tables: list[AsciiElement], ascii: bool) -> tuple[bytes, bytes, list[Callable]]:
    """The header, the bytes after the rows, and an encoder for each table: the original's, if they still apply."""
    text, byte_order, styles = format_header(metadata.comments, tables, ascii), "<", None
    rest = b"".join(metadata.trailer.of("ply", 1))
    if kept := metadata.verbatim.of("ply", 2):
        original = read_header(io.BytesIO(kept[0]))
        if not original.byte_order:
            styles = unpack_styles(kept[1], format_header(metadata.comments, tables, True), len(tables))
            ascii = ascii or any(style.breaks for style in styles or ())  # a layout that only text has
            text = kept[0] if styles and ascii else text
        elif not ascii and (original.comments, original.tables) == (metadata.comments, tables):
            (text, rest), byte_order = kept, original.byte_order
    if ascii:
        rows_text = partial(ascii_rows.rows_text, long_numbers=LongNumbers(metadata))
        return text, b"", [partial(rows_text, style=s) for s in styles or [RowStyle()] * len(tables)]
    return text, rest, [partial(map, partial(ply_binary.element_bytes, byte_order=byte_order))] * len(tables)
