"""How an ASCII PLY or PCD file prints its rows, so that they can be printed the same again."""

import json
import zlib
from typing import NamedTuple

from pccodec.errors import InputError


class RowStyle(NamedTuple):
    line_end: str = "\n"  # with the spaces before it
    printf: tuple[str, ...] = ()  # for each column, unless all take the shortest text
    breaks: tuple[int, ...] = ()  # the columns that start a further line of the row


def pack_styles(styles: list[RowStyle], header: bytes) -> bytes:
    """`header` is the one that we would write, whose checksum stands for the tables."""
    stated = (style if style.breaks else style[:2] for style in styles)
    return json.dumps([zlib.crc32(header), *stated], separators=(",", ":")).encode()


def unpack_styles(packed: bytes, header: bytes, count: int) -> list[RowStyle] | None:
    """None if they were for other tables."""
    try:
        checksum, *stated = json.loads(packed)
        styles = [
            RowStyle(line_end, tuple(map(str, printf)), tuple(map(int, breaks)))
            for line_end, printf, breaks in (RowStyle(*style) for style in stated)
        ]
        if any(style.line_end.strip(" \t\r\n") for style in styles):
            raise ValueError("a line's end")
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError(f"the style kept from the original file is damaged: {error}") from error
    return styles if (checksum, len(styles)) == (zlib.crc32(header), count) else None
