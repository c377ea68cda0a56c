"""PLY headers through plyfile.

plyfile takes only distinct ASCII names and the specification's types, and real files have others. So it is shown
quoted names, tagged after a colon with what it must not see, and stand-in types.
"""

import io
import re
from collections.abc import Iterable
from typing import BinaryIO, NamedTuple
from urllib.parse import quote, unquote

import numpy as np
from plyfile import PlyData, PlyElement, PlyHeaderParseError, PlyListProperty, PlyProperty

from pccodec.cloud.columns import check_distinct
from pccodec.cloud.metadata import check_name, type_code
from pccodec.errors import InputError
from pccodec.io.ascii_rows import AsciiElement, Declaration
from pccodec.io.signatures import why_unreadable

_MAX_HEADER_BYTES = 1 << 20
_STAND_INS = {"bool": "uint8", "int64": "float64", "uint64": "float64"}


class PlyHeader(NamedTuple):
    byte_order: str  # empty for ASCII
    comments: tuple[str, ...]
    tables: list[AsciiElement]
    text: bytes


def read_header(file: BinaryIO) -> PlyHeader:
    """Leaves the file at the first byte of data."""
    start = file.read(_MAX_HEADER_BYTES)
    magic = re.match(rb"(?:\xef\xbb\xbf)?\s*ply[ \t]*(\r\n|\r|\n)", start, re.IGNORECASE)
    if not magic:
        raise InputError(why_unreadable(start))
    # After a lone CR, an LF byte is the first of the binary data.
    newline = rb"\r" if magic[1] == b"\r" else rb"\r?\n"
    end = re.search(rb"[\r\n][ \t]*end_header[ \t]*(?:" + newline + rb"|\Z)", start)
    if not end:
        raise InputError("the PLY header has no end_header line; the file is cut short or damaged")
    file.seek(end.end())
    # Comments come in any encoding: escaping gives their bytes back unchanged.
    lines = [line.decode(errors="surrogateescape") for line in start[magic.end() : end.start()].splitlines()]
    return PlyHeader(*_parse(lines), text=start[: end.end()])


def _parse(lines: list[str]) -> tuple[str, tuple[str, ...], list[AsciiElement]]:
    comments = tuple(filter(_is_comment, map(str.lstrip, lines)))
    text = "\n".join(["ply", *(_for_plyfile(line, index) for index, line in enumerate(lines)), "end_header\n"])
    try:
        ply = PlyData._parse_header(io.StringIO(text))  # `read` would go on to allocate what the counts claim
    except PlyHeaderParseError as error:
        raise InputError(
            f"line {error.line} of the PLY header is not valid: {unquote(error.message)[:80]!r}"
        ) from error
    except ValueError as error:
        raise InputError("two columns of one element have the same name") from error
    tables = [AsciiElement(_name(part.name), part.count, list(map(_declaration, part.properties))) for part in ply]
    for table in tables:
        check_name(table.name)
        check_distinct(column.name for column in table.columns)
    return "" if ply.text else ply.byte_order, comments, tables


def _is_comment(line: str) -> bool:
    return line.startswith(("comment", "obj_info"))


def _for_plyfile(line: str, index: int) -> str:
    words = [] if _is_comment(line.lstrip()) else [quote(word, errors="surrogateescape") for word in line.split()]
    match words:
        case ["format", _, _]:
            words[2] = "1.0"
        case ["element", name, count]:
            words[1:] = f"{name}:{index}", count if len(count) <= 18 and count.isdecimal() else "invalid"
        case ["property", *types, name]:
            words[1:] = *(_STAND_INS.get(word, word) for word in types), ":".join([name, *types])
    return " ".join(words) or " "  # to plyfile, an empty line is the end of the file


def _name(tagged: str) -> str:
    return unquote(tagged.split(":")[0], errors="surrogateescape")


def _declaration(column: PlyProperty) -> Declaration:
    codes = [column.val_dtype, column.len_dtype] if isinstance(column, PlyListProperty) else [column.val_dtype]
    types = [np.dtype(word if word in _STAND_INS else code) for word, code in zip(column.name.split(":")[::-1], codes)]
    if any(dtype.kind not in "iu" for dtype in types[1:]):
        raise InputError(f"the lengths of list {_name(column.name)!r} are not of an integer type")
    return Declaration(_name(column.name), *types)


class _AnyScalar(PlyProperty):
    val_dtype = ""  # in place of the setter that refuses other types


class _AnyList(PlyListProperty):
    val_dtype = len_dtype = ""


def plyfile_element(table: AsciiElement) -> PlyElement:
    """For reading rows: the true types, and the columns' places for names."""
    columns = [
        _AnyScalar(str(place), type_code(dtype))
        if length is None
        else _AnyList(str(place), type_code(length), type_code(dtype))
        for place, (_, dtype, length) in enumerate(table.columns)
    ]
    return PlyElement("table", columns, table.count)


def format_header(comments: Iterable[str], tables: Iterable[AsciiElement], ascii: bool) -> bytes:
    lines = ["ply", f"format {'ascii' if ascii else 'binary_little_endian'} 1.0", *comments]
    for table in tables:
        lines.append(f"element {table.name} {table.count}")
        for name, dtype, length in table.columns:
            prefix = "" if length is None else f"list {_type_name(length)} "
            lines.append(f"property {prefix}{_type_name(dtype)} {name}")
    return "\n".join([*lines, "end_header\n"]).encode(errors="surrogateescape")


def _type_name(dtype: np.dtype) -> str:
    return dtype.name if dtype.name in _STAND_INS else str(PlyProperty("name", dtype.name)).split()[1]
