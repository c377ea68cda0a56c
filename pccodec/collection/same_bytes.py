"""A cloud's file made again from its points, and whether that gives the original's bytes."""

import binascii
import re
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

from pccodec.errors import InputError
from pccodec.format.header import TILE_POINTS
from pccodec.io import Source, suffix_of, write_chunks
from pccodec.io.outgoing import LAID_OUT_ANEW

_PIECE_BYTES = 1 << 20
_ASCII = re.compile(rb"^(format|DATA)[ \t]+ascii", re.MULTILINE)


def pieces_in(file: BinaryIO) -> Iterator[bytes]:
    file.seek(0)
    return iter(partial(file.read, _PIECE_BYTES), b"")


def pieces_of(path: str | Path) -> Iterator[bytes]:
    try:
        with Path(path).open("rb") as file:
            yield from iter(partial(file.read, _PIECE_BYTES), b"")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def checksum_of(path: str | Path) -> int:
    checksum = 0
    for piece in pieces_of(path):
        checksum = binascii.crc32(piece, checksum)
    return checksum


def holds(path: str | Path, pieces: Iterable[bytes]) -> bool:
    """Whether a file is exactly these pieces."""
    try:
        with Path(path).open("rb") as file:
            return all(file.read(len(piece)) == piece for piece in pieces) and not file.read(1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def write_cloud(file: BinaryIO, name: str, source: Source, ascii: bool = False) -> list[str]:
    """In the format of the name's suffix. Returns the writer's notes."""
    return write_chunks(file, suffix_of(name), source.template, source.count, source.chunks(TILE_POINTS), ascii=ascii)


def is_ascii(path: str) -> bool:
    """Whether a PLY or PCD file is of the text form."""
    return suffix_of(path) in (".ply", ".pcd") and bool(_ASCII.search(next(pieces_of(path), b"")[: 1 << 16]))


def rebuilds(path: str, source: Source) -> bool:
    """Whether writing `source` gives the bytes of the file at `path`. Raises if that format cannot hold it."""
    with TemporaryFile() as file:  # some writers go back to fill in their headers
        notes = write_cloud(file, path, source, is_ascii(path))
        # Such bytes may be the same today, but not once the format's library has been upgraded.
        return LAID_OUT_ANEW not in notes and holds(path, pieces_in(file))
