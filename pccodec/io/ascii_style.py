"""How an ASCII PLY or PCD file prints its rows, so that they can be printed the same again."""

import json
import zlib
from itertools import islice
from typing import NamedTuple

import numpy as np

from pccodec.cloud.metadata import Element
from pccodec.errors import InputError
from pccodec.io.decimals import printf_of

_SAMPLE = 200  # rows


class RowStyle(NamedTuple):
    line_end: str = "\n"  # with the spaces before it
    printf: tuple[str, ...] = ()  # for each column, unless all take the shortest text


def style_of(lines: list[bytes], element: Element) -> RowStyle:
    if not lines:
        return RowStyle()
    cells: list[list[str]] = [[] for _ in element.properties]
    # Only a whole number tells %g from the shortest text, which ends it with ".0".
    floats = (p.values for p in element.properties if p.lengths is None and p.values.dtype.kind == "f")
    whole = [lines[int((values == np.rint(values)).argmax())] for values in floats]
    for line in lines[:: len(lines) // _SAMPLE + 1] + whole:
        words = iter(line.decode("latin-1").split())
        for column, found in zip(element.properties, cells):
            found += islice(words, 1 if column.lengths is None else int(float(next(words))))
    printf = tuple(
        printf_of(found, np.array(found, float).astype(column.values.dtype)) if column.values.dtype.kind == "f" else ""
        for column, found in zip(element.properties, cells)
    )
    line_end = lines[0][len(lines[0].rstrip(b" \t\r\n")) :].decode()
    return RowStyle(line_end if line_end.strip(" \t") else "\n", printf if any(printf) else ())


def pack_styles(styles: list[RowStyle], header: bytes) -> bytes:
    """`header` is the one that we would write, whose checksum stands for the tables."""
    return json.dumps([zlib.crc32(header), *styles], separators=(",", ":")).encode()


def unpack_styles(packed: bytes, header: bytes, count: int) -> list[RowStyle] | None:
    """None if they were for other tables."""
    try:
        checksum, *stated = json.loads(packed)
        styles = [RowStyle(line_end, tuple(map(str, printf))) for line_end, printf in stated]
        if any(style.line_end.strip(" \t\r\n") for style in styles):
            raise ValueError("a line's end")
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"the style kept from the original file is damaged: {error}") from error
    return styles if (checksum, len(styles)) == (zlib.crc32(header), count) else None
