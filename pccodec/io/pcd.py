"""The Point Cloud Library's PCD. pypcd4 handles the header; its rows lose digits in ASCII, so they are read here."""

import re
import struct
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import lzf
import numpy as np
from pypcd4.pypcd4 import DEFAULT_VIEWPOINT, PCD_TYPE_TO_NUMPY_TYPE, Encoding, MetaData

from pccodec.cloud import PointCloud
from pccodec.errors import InputError
from pccodec.io import ascii_rows
from pccodec.io.ascii_rows import Declaration, Table
from pccodec.io.columns import (
    Columns,
    check_distinct,
    check_holds,
    cloud_of,
    columns_of,
    comment_of,
    hash_comments,
    one_word_names,
    records_of,
    refuse_text,
    widely_known,
)
from pccodec.io.source import Source
from pccodec.metadata import Element, Metadata, Property, type_code

_SIGNATURE = "# .PCD v0.7 - Point Cloud Data file format"
_PADDING = "pcd.padding"
_SHIFTS = {"red": 16, "green": 8, "blue": 0, "alpha": 24}
_MAX_VALUES_A_POINT = 1 << 16
_MOST_LZF_EXPANSION = 88


def open_file(path: Path) -> Source:
    content = path.read_bytes()
    end = re.search(rb"^DATA[ \t]+\w+[ \t]*(\r?\n|\Z)", content, re.MULTILINE)
    if not end:
        raise InputError("not a PCD file: its header has no DATA line")
    lines = [line.decode("utf-8-sig", "surrogateescape").strip() for line in content[: end.end()].splitlines()]
    header, types = _parse_header(lines)
    read_rows = {Encoding.ASCII: _ascii_rows, Encoding.BINARY: _binary_rows}.get(header.data, _compressed_rows)
    arrays = read_rows(content[end.end() :], types, header.points)
    named = [(name, values) for name, values in zip(header.fields, arrays) if name != _PADDING]
    check_distinct(name for name, _ in named)
    columns, packed_colour = _unpack_colour(dict(named))
    is_image = header.height > 1 and header.width * header.height == header.points
    metadata = Metadata(
        comments=tuple(comment_of(line) for line in lines if line.startswith("#") and not line.startswith("# .PCD")),
        image_size=(header.width, header.height) if is_image else (),
        viewpoint=() if header.viewpoint == DEFAULT_VIEWPOINT else header.viewpoint,
        packed_colour=packed_colour,
    )
    return Source.of(cloud_of(columns, metadata))


def _parse_header(lines: list[str]) -> tuple[MetaData, list[np.dtype]]:
    """The header, and each column's type with its shape."""
    entries = {words[0]: words[1:] for words in map(str.split, lines) if words and words[0] != "VERSION"}
    # pypcd4 gives padding a random name, and insists on two lines that are optional before version 0.7.
    entries["FIELDS"] = [_PADDING if name == "_" else name for name in entries.get("FIELDS", [])]
    entries.setdefault("COUNT", ["1"] * len(entries["FIELDS"]))
    entries.setdefault("WIDTH", entries.get("POINTS", []))
    try:
        header = MetaData.parse_header([" ".join([key, *words]) for key, words in entries.items()])
        columns = list(zip(header.fields, header.type, header.size, header.count, strict=True))
        if sum(header.count) > _MAX_VALUES_A_POINT:
            raise ValueError(f"more than {_MAX_VALUES_A_POINT:,} values a point")
        bases = [np.dtype(PCD_TYPE_TO_NUMPY_TYPE[kind, size]).newbyteorder("<") for _, kind, size, _ in columns]
    except (ValueError, KeyError, IndexError) as error:
        raise InputError(f"the PCD header is not valid: {' '.join(str(error).splitlines()[:3])}") from error
    return header, [base if count == 1 else np.dtype((base, (count,))) for base, count in zip(bases, header.count)]


def _ascii_rows(data: bytes, types: list[np.dtype], count: int) -> list[np.ndarray]:
    widths = [dtype.itemsize // dtype.base.itemsize for dtype in types]
    declared = [Declaration("value", dtype.base) for dtype, width in zip(types, widths) for _ in range(width)]
    (element,) = ascii_rows.read_elements(data, [Table("point", count, declared)])
    values = (column.values for column in element.properties)
    return [
        np.stack([next(values) for _ in range(width)], axis=1) if dtype.shape else next(values)
        for dtype, width in zip(types, widths)
    ]


def _binary_rows(data: bytes, types: list[np.dtype], count: int) -> list[np.ndarray]:
    row = np.dtype([(str(index), dtype) for index, dtype in enumerate(types)])
    check_holds(len(data), count * row.itemsize, f"{count:,} points")
    records = np.frombuffer(data, row, count)
    return [records[str(index)].copy() for index in range(len(types))]


def _compressed_rows(data: bytes, types: list[np.dtype], count: int) -> list[np.ndarray]:
    """After two sizes comes LZF of one whole column after another."""
    if not count:
        return _binary_rows(b"", types, 0)
    starts = [0]
    for dtype in types:
        starts.append(starts[-1] + count * dtype.itemsize)
    check_holds(len(data), 8 + starts[-1] // _MOST_LZF_EXPANSION, f"{count:,} points")
    packed_size, size = struct.unpack_from("<II", data)
    try:
        plain = lzf.decompress(data[8 : 8 + packed_size], size) if size == starts[-1] else None
    except ValueError as error:
        raise InputError("the compressed points are damaged or cut short") from error
    if plain is None or len(plain) != size:
        raise InputError(f"the compressed data is not the size of the {count:,} points that the header promises")
    return [np.frombuffer(plain, dtype, count, start).copy() for dtype, start in zip(types, starts)]


def _unpack_colour(columns: Columns) -> tuple[Columns, tuple[str, ...]]:
    """PCL packs colour into the bits of one number, which no codec could treat as colour."""
    names = [name for name in ("rgb", "rgba") if name in columns]
    if len(names) != 1 or columns.keys() & _SHIFTS or columns[names[0]].ndim > 1 or columns[names[0]].itemsize != 4:
        return columns, ()
    (packed,) = names
    channels = {name: (columns[packed].view(np.uint32) >> shift).astype(np.uint8) for name, shift in _SHIFTS.items()}
    if packed == "rgb" and not channels["alpha"].any():
        del channels["alpha"]
    unpacked: Columns = {}
    for name, values in columns.items():
        unpacked |= channels if name == packed else {name: values}
    return unpacked, (packed, type_code(columns[packed].dtype))


def _pack_colour(columns: Columns, packed_colour: tuple[str, ...], ascii: bool) -> Columns:
    channels = [name for name in _SHIFTS if name in columns and columns[name].dtype == "u1" and columns[name].ndim == 1]
    if channels[:3] != ["red", "green", "blue"] or columns.keys() & {"rgb", "rgba"}:
        return columns
    packed, code = packed_colour or (("rgba", "u4") if "alpha" in channels else ("rgb", "f4"))
    bits = np.bitwise_or.reduce([columns[name].astype(np.uint32) << _SHIFTS[name] for name in channels])
    # As a float, an opaque colour may be a NaN, whose bits text cannot hold. PCL writes integers too.
    colour = bits if ascii and code == "f4" else bits.view(code)
    kept = (name for name in columns if name not in channels[1:])
    return dict((packed, colour) if name == "red" else (name, columns[name]) for name in kept)


def write(
    file: BinaryIO, suffix: str, template: PointCloud, count: int, chunks: Iterable[PointCloud], ascii: bool
) -> list[str]:
    refuse_text(template, "PCD")
    metadata = template.metadata

    def columns_to_write(cloud: PointCloud) -> Columns:
        columns = _pack_colour(columns_of(cloud, metadata), metadata.packed_colour, ascii)
        return {name: widely_known(values) for name, values in columns.items()}

    columns = columns_to_write(template)
    names, notes = one_word_names(columns, unwanted=r"[^\w.\-]|^_$")
    fits_image = metadata.image_size and metadata.image_size[0] * metadata.image_size[1] == count
    width, height = metadata.image_size if fits_image else (count, 1)
    header = {
        "fields": names,
        "size": [values.itemsize for values in columns.values()],
        "type": [values.dtype.kind.upper() for values in columns.values()],
        "count": [values.shape[1] if values.ndim > 1 else 1 for values in columns.values()],
        "viewpoint": metadata.viewpoint or DEFAULT_VIEWPOINT,
    }
    text = MetaData(**header, points=count, width=width, height=height).compose_header(  # type: ignore[arg-type]
        Encoding.ASCII if ascii else Encoding.BINARY
    )
    file.write("\n".join([_SIGNATURE, *hash_comments(metadata), text]).encode(errors="surrogateescape"))
    for chunk in chunks:
        columns = columns_to_write(chunk)
        if ascii:
            parts = (Property("value", part) for values in columns.values() for part in np.atleast_2d(values.T))
            file.write(ascii_rows.element_bytes(Element("point", len(chunk), tuple(parts))))
        else:
            file.write(records_of(columns).view(np.uint8).data)
    return notes
