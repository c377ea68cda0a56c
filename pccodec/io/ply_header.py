"""The PLY header, as real tools write it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

import numpy as np

from pccodec.errors import InputError
from pccodec.io import READ_SUFFIXES
from pccodec.io.columns import check_distinct
from pccodec.metadata import Element, check_name, type_code

_MAX_HEADER_BYTES = 1 << 20
_BYTE_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPE_NAMES = {
    **{"i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort", "i4": "int", "u4": "uint"},
    **{"f4": "float", "f8": "double"},
    **{"i8": "int64", "u8": "uint64", "b1": "bool"},  # beyond the specification, but in use
}
_TYPES = {name: np.dtype(code) for code, short in _TYPE_NAMES.items() for name in (short, np.dtype(code).name)}


class Declaration(NamedTuple):
    name: str
    dtype: np.dtype
    length_dtype: np.dtype | None = None  # set for lists


@dataclass
class Table:
    name: str
    count: int
    columns: list[Declaration]

    @property
    def has_lists(self) -> bool:
        return any(column.length_dtype is not None for column in self.columns)

    @property
    def rows(self) -> str:
        return f"{self.count:,} {self.name} rows"


class Header(NamedTuple):
    byte_order: str  # empty for ASCII
    comments: tuple[str, ...]
    tables: list[Table]
    size: int


def read_header(file: BinaryIO) -> Header:
    """Leaves the file at the first byte of data."""
    start = file.read(_MAX_HEADER_BYTES)
    magic = re.match(rb"(?:\xef\xbb\xbf)?\s*ply[ \t]*(\r\n|\r|\n)", start, re.IGNORECASE)
    if not magic:
        raise InputError(f"not a PLY file; other formats are known by their suffix ({' '.join(READ_SUFFIXES[1:])})")
    # After a lone CR, an LF byte is the first of the binary data.
    newline = rb"\r" if magic[1] == b"\r" else rb"\r?\n"
    end = re.search(rb"[\r\n][ \t]*end_header[ \t]*(?:" + newline + rb"|\Z)", start)
    if not end:
        raise InputError("the PLY header has no end_header line; the file is cut short or damaged")
    file.seek(end.end())
    # Comments come in any encoding: escaping gives their bytes back unchanged.
    lines = [line.decode(errors="surrogateescape") for line in start[magic.end() : end.start()].splitlines()]
    return Header(*_parse(lines), size=end.end())


def _parse(lines: list[str]) -> tuple[str, tuple[str, ...], list[Table]]:
    byte_order = None
    comments = []
    tables: list[Table] = []
    for number, line in enumerate(lines, 2):
        match line.split():
            case []:
                pass
            case [word, *_] if word.startswith(("comment", "obj_info")):
                comments.append(line.lstrip())
            case ["format", format, _] if format in _BYTE_ORDERS:
                byte_order = _BYTE_ORDERS[format]
            case ["element", name, count] if re.fullmatch("[0-9]{1,18}", count):
                check_name(name)
                tables.append(Table(name, int(count), []))
            case ["property", "list", length, item, name] if tables and item in _TYPES and _is_integer(length):
                tables[-1].columns.append(Declaration(name, _TYPES[item], _TYPES[length]))
            case ["property", item, name] if tables and item in _TYPES:
                tables[-1].columns.append(Declaration(name, _TYPES[item]))
            case _:
                raise InputError(f"line {number} of the PLY header is not valid: {line[:80]!r}")
    if byte_order is None:
        raise InputError("the PLY header has no format line")
    for table in tables:
        check_distinct(column.name for column in table.columns)
    return byte_order, tuple(comments), tables


def _is_integer(type_name: str) -> bool:
    return type_name in _TYPES and _TYPES[type_name].kind in "iu"


def format_header(comments: Iterable[str], elements: Iterable[tuple[Element, int]], ascii: bool) -> bytes:
    """The header for elements, each with its number of rows."""
    lines = ["ply", f"format {'ascii' if ascii else 'binary_little_endian'} 1.0", *comments]
    for element, count in elements:
        lines.append(f"element {element.name} {count}")
        for column in element.properties:
            prefix = "" if column.lengths is None else f"list {_TYPE_NAMES[type_code(column.lengths.dtype)]} "
            lines.append(f"property {prefix}{_TYPE_NAMES[type_code(column.values.dtype)]} {column.name}")
    return "\n".join([*lines, "end_header\n"]).encode(errors="surrogateescape")
