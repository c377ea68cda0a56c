"""A cloud's file made again from its points, and whether that gives the original's bytes."""

import binascii
import re
from collections.abc import Iterable, Iterator
from functools import partial
from io import BytesIO
from itertools import islice
from mmap import ACCESS_READ, mmap
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

from pccodec.errors import InputError
from pccodec.format.header import TILE_POINTS
from pccodec.io import COPC_SUFFIX, Source, suffix_of, write_chunks
from pccodec.io.outgoing import LAID_OUT_ANEW

_PIECE_BYTES = 1 << 20
_IN_MEMORY = 1 << 28  # bytes of a file that is rebuilt there
_FORM = re.compile(rb"(?:^|.*\r)(?:format|DATA)[ \t]+(ascii)?")
_HEAD_BYTES, _MOST_HEAD_LINES = 512, 1024


def pieces_in(file: BinaryIO) -> Iterator[bytes]:
    file.seek(0)
    return iter(partial(file.read, _PIECE_BYTES), b"")


def pieces_of(path: str | Path, size: int = _PIECE_BYTES) -> Iterator[bytes]:
    try:
        with Path(path).open("rb") as file:
            yield from iter(partial(file.read, size), b"")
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


def restore_cloud(file: BinaryIO, name: str, source: Source, ascii: bool = False) -> list[str]:
    """Under its own name. A LAZ file whose name only claimed that it is COPC comes back as it was."""
    is_original = suffix_of(name) == COPC_SUFFIX and source.template.metadata.verbatim.format == "las"
    return write_cloud(file, "a.laz" if is_original else name, source, ascii)


def is_ascii(path: str) -> bool:
    """Whether a PLY or PCD file is of the text form."""
    if suffix_of(path) not in (".ply", ".pcd"):
        return False
    with Path(path).open("rb", buffering=_HEAD_BYTES) as file:
        form = next(filter(None, map(_FORM.match, islice(file, _MOST_HEAD_LINES))), None)
    return bool(form and form[1])


def rebuilt_checksum(path: str, source: Source, ascii: bool) -> int | None:
    """The file's CRC-32, if writing `source` gives its very bytes. Raises if its format cannot hold the cloud.

    Bytes that are laid out anew do not count. They may be the same today, but not once a library has been upgraded.
    """
    if not 0 < Path(path).stat().st_size <= _IN_MEMORY:
        with TemporaryFile() as file:  # some writers go back to fill in their headers
            is_lasting = LAID_OUT_ANEW not in restore_cloud(file, path, source, ascii)
            return checksum_of(path) if is_lasting and holds(path, pieces_in(file)) else None
    if LAID_OUT_ANEW in restore_cloud(rebuilt := BytesIO(), path, source, ascii):
        return None
    # The system still has the pages that the points were read from, so they are compared there and not read again.
    with Path(path).open("rb") as own, mmap(own.fileno(), 0, access=ACCESS_READ) as original:
        data = rebuilt.getvalue()
        return binascii.crc32(data) if len(data) == len(original) and data.startswith(original) else None
