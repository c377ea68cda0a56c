"""Read and write point cloud files. The suffix picks the format, whose module is imported only when needed."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, BinaryIO

from pccodec.errors import InputError, UnsupportedError
from pccodec.io.atomic import replacing
from pccodec.io.source import Source

if TYPE_CHECKING:
    from pccodec.cloud import PointCloud
    from pccodec.metadata import Metadata

__all__ = ["READ_SUFFIXES", "Source", "open_cloud", "read", "read_ply_stream", "write", "write_chunks"]

_FORMATS = {
    ".ply": "ply",
    ".las": "las",
    ".laz": "las",
    ".pcd": "pcd",
    ".npy": "npy",
    ".bin": "kitti",
    ".xyz": "text",
    ".csv": "text",
    ".tsv": "text",
    ".txt": "text",
    ".pts": "text",
    ".asc": "text",
}
READ_SUFFIXES = tuple(_FORMATS)
_WRITE_CHUNK = 1 << 18


def open_cloud(path: str | os.PathLike[str]) -> Source:
    """Open a file for reading in chunks. One with an unknown suffix is read as PLY, as it is written."""
    file = Path(path)
    with _naming(path):
        if file.is_fifo() or file.is_char_device():  # can be read only once
            with file.open("rb") as stream:
                return _module(".ply").open_stream(stream)
        if not file.stat().st_size and file.suffix.lower() != ".bin":
            raise InputError("the file is empty")
        source: Source = _module(file.suffix).open_file(file.absolute())

    def chunks(size: int) -> Iterator[PointCloud]:
        with _naming(path):
            yield from source.chunks(size)

    return Source(source.count, source.template, chunks)


def read(path: str | os.PathLike[str]) -> PointCloud:
    """Read a whole file."""
    return open_cloud(path).read()


def read_ply_stream(file: BinaryIO, name: str = "standard input") -> PointCloud:
    """Read PLY from a stream that need not be seekable."""
    with _naming(name):
        return _module(".ply").open_stream(file).read()


def write(path: str | os.PathLike[str], cloud: PointCloud, *, ascii: bool = False) -> list[str]:
    """Write or replace a file atomically. Returns the notes of `write_chunks`."""
    source = Source.of(cloud)
    with replacing(path, overwrite=True) as file, _naming(path):
        chunks = source.chunks(_WRITE_CHUNK)
        return write_chunks(file, Path(path).suffix, source.template, source.count, chunks, ascii=ascii)


def write_chunks(
    file: BinaryIO, suffix: str, template: PointCloud, count: int, chunks: Iterable[PointCloud], *, ascii: bool = False
) -> list[str]:
    """Write `count` points, which have the types, fields and metadata of `template`. An unknown suffix writes PLY.

    Returns notes for the user on what the format made it leave out, rename or round.
    """
    suffix = suffix.lower()
    notes = _module(suffix).write(file, suffix, template, count, _as_promised(chunks, template, count), ascii)
    return [*notes, *_left_out(template.metadata, _FORMATS.get(suffix, "ply"))]


def _module(suffix: str) -> ModuleType:
    name = _FORMATS.get(suffix.lower(), "ply")
    try:
        return import_module(f"pccodec.io.{name}")
    except ModuleNotFoundError as error:
        if name not in ("las", "pcd"):
            raise
        raise UnsupportedError(f"{suffix} files need {error.name}: pip install 'pccodec[{name}]'") from error


def _as_promised(chunks: Iterable[PointCloud], template: PointCloud, count: int) -> Iterator[PointCloud]:
    """Headers are written first, so chunks that differ from the template would make a corrupt file."""

    def layout(cloud: PointCloud) -> list[object]:
        columns = {"xyz coordinates": cloud.xyz, **cloud.fields}.items()
        return [(name, "text" if v.dtype.kind == "U" else v.dtype.name, v.shape[1:]) for name, v in columns]

    written = 0
    for chunk in chunks:
        if layout(chunk) != layout(template):
            raise InputError(f"a chunk has the columns {layout(chunk)}, but the template has {layout(template)}")
        written += len(chunk)
        if len(chunk):
            yield chunk
    if written != count:
        raise InputError(f"{count:,} points were promised, but {written:,} were given")


def _left_out(metadata: Metadata, format: str) -> list[str]:
    parts = [(f"element {element.name}", "ply") for element in metadata.elements if element.count]
    if any(format not in ("text", "pcd") or not line.startswith("comment #") for line in metadata.comments):
        parts.append(("header comments", "ply"))
    if any(not record.is_crs and not record.describes_extra_bytes for record in metadata.las_records):
        parts.append(("LAS records", "las"))
    if any(record.is_crs for record in metadata.las_records):
        parts.append(("coordinate system", "las"))
    if metadata.image_size:
        parts.append(("image layout", "pcd"))
    if metadata.viewpoint:
        parts.append(("viewpoint", "pcd"))
    return [f"{part} left out (kept in .{home})" for part, home in parts if home != format]


@contextmanager
def _naming(name: object) -> Iterator[None]:
    try:
        yield
    except (InputError, UnsupportedError) as error:
        raise type(error)(f"{name}: {' '.join(str(error).splitlines())}") from error
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}") from error
