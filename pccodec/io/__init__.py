"""Read and write point cloud files. The suffix picks the format, whose module is imported only when needed."""

from __future__ import annotations

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, BinaryIO

from pccodec.errors import InputError, UnsupportedError
from pccodec.format.sources import is_url
from pccodec.format.virtual import is_virtual, start_of
from pccodec.io.atomic import replacing
from pccodec.io.source import Source

if TYPE_CHECKING:
    from pccodec.cloud.metadata import Metadata
    from pccodec.cloud.points import PointCloud

__all__ = ["READ_SUFFIXES", "Source", "open_cloud", "open_stream", "read", "suffix_of", "write", "write_chunks"]

_FORMATS = {
    ".ply": "ply",
    ".las": "las",
    ".laz": "las",
    ".pcd": "pcd",
    ".npy": "npy",
    ".npz": "npz",
    ".e57": "e57",
    ".parquet": "arrow",
    ".feather": "arrow",
    ".arrow": "arrow",
    ".ptx": "ptx",
    ".bin": "kitti",
    ".xyz": "text",
    ".csv": "text",
    ".tsv": "text",
    ".txt": "text",
    ".pts": "text",
    ".asc": "text",
}
READ_SUFFIXES = tuple(_FORMATS)
NUSCENES_SUFFIX, COPC_SUFFIX = ".pcd.bin", ".copc.laz"
_EXTRAS = ("las", "pcd", "e57", "arrow")
_HOLD_TEXT = ("text", "npy", "npz", "arrow")
_WRITE_CHUNK = 1 << 18


def suffix_of(path: str | os.PathLike[str]) -> str:
    """The end of a file's name that picks its format."""
    name = Path(path).name.lower()
    return next(filter(name.endswith, (NUSCENES_SUFFIX, COPC_SUFFIX)), Path(name).suffix)


def open_cloud(path: str | os.PathLike[str], *, columns: str | Sequence[str] | None = None) -> Source:
    """Open a file for reading in chunks. One with an unknown suffix is read as PLY.

    `columns` names the columns of a .bin or text file in order, x, y and z among them. Other formats name their own.
    """
    file = Path(path)
    with _naming(path):
        if is_url(path):
            raise InputError("only .vpc files are read from a URL; download this one first")
        stream = file.open("rb") if file.is_fifo() or file.is_char_device() else None
    if stream:
        with stream:
            return open_stream(stream, path)
    return _opened(file, path, columns)


def open_stream(stream: BinaryIO, name: object = "standard input") -> Source:
    """Open LAS, LAZ or PLY that can be read only once. A temporary copy lasts as long as the result."""
    with _naming(name), ExitStack() as cleanup:
        start = stream.read(4)
        with tempfile.NamedTemporaryFile(prefix="pccodec-", delete=False) as copy:
            cleanup.callback(os.unlink, copy.name)
            copy.write(start)
            shutil.copyfileobj(stream, copy)
        kept = cleanup.pop_all()
    with kept:
        source = _opened(Path(copy.name), name, None, "las" if start == b"LASF" else "ply")
        weakref.finalize(source.chunks, kept.pop_all().close)
    return source


def _opened(file: Path, path: object, columns: str | Sequence[str] | None, format: str | None = None) -> Source:
    from pccodec.io.signatures import is_vpc, why_unreadable  # slower to import than the names of the formats

    with _naming(path):
        if not file.stat().st_size and file.suffix.lower() != ".bin":
            raise InputError("the file is empty")
        if is_virtual(start := start_of(file)) or (start and is_vpc(file)):
            raise InputError(why_unreadable(start))
        format = format or _format(suffix_of(file)) or "ply"
        options = {"columns": column_names(columns)} if columns is not None and format in ("kitti", "text") else {}
        source: Source = _module(format).open_file(file.absolute(), **options)

    def chunks(size: int) -> Iterator[PointCloud]:
        with _naming(path):
            yield from source.chunks(size)

    return Source(source.count, source.template, chunks)


def read(path: str | os.PathLike[str], *, columns: str | Sequence[str] | None = None) -> PointCloud:
    """Read a whole file."""
    return open_cloud(path, columns=columns).read()


def write(path: str | os.PathLike[str], cloud: Any, *, ascii: bool = False) -> list[str]:
    """Write a `PointCloud` or an array, and replace any file atomically. Returns the notes of `write_chunks`."""
    from pccodec.cloud.points import PointCloud

    source = Source.of(cloud if isinstance(cloud, PointCloud) else PointCloud(cloud))
    with replacing(path, overwrite=True) as file, _naming(path):
        chunks = list(source.chunks(_WRITE_CHUNK))
        return write_chunks(file, suffix_of(path), source.template, source.count, chunks, ascii=ascii)


def write_chunks(
    file: BinaryIO, suffix: str, template: PointCloud, count: int, chunks: Iterable[PointCloud], *, ascii: bool = False
) -> list[str]:
    """Write `count` points, which have the types, fields and metadata of `template`. No suffix means PLY.

    Returns notes for the user on what the format made it leave out, rename or round.
    """
    from pccodec.cloud.packed_splats import is_packed, unpacked
    from pccodec.io.outgoing import Outgoing

    suffix = suffix.lower()
    if not (format := _format(suffix or ".ply")):
        raise InputError(f"{suffix} files cannot be written; the formats are {' '.join(READ_SUFFIXES)}")
    texts = [name for name, values in template.fields.items() if values.dtype.kind == "U"]
    if texts and format not in _HOLD_TEXT:
        raise InputError(f"{suffix or '.ply'} cannot hold the text in field {texts[0]!r}; write .csv or .npy instead")
    points = Outgoing.of(template, count, chunks)
    if is_packed(template) and format != "ply":
        points = points.mapped(unpacked)
    if template.metadata.scans and format == "las":  # which has no way to mark a point as invalid
        points = points.with_positions()
    _module(format).write(file, suffix, points, ascii)
    return [*points.notes, *_left_out(points.metadata, format)]


def _format(suffix: str) -> str | None:
    return _FORMATS.get(suffix[suffix.rfind(".") :])


def _module(format: str) -> ModuleType:
    try:
        return import_module(f"pccodec.io.{format}.file")
    except ModuleNotFoundError as error:
        if format not in _EXTRAS:
            raise
        kind = "Parquet and Feather" if format == "arrow" else format.upper()
        raise UnsupportedError(f"{kind} files need {error.name}: pip install 'pccodec[{format}]'") from error


def column_names(columns: str | Sequence[str]) -> list[str]:
    names = [name.strip() for name in columns.split(",")] if isinstance(columns, str) else list(columns)
    if not all(isinstance(name, str) and name for name in names) or len(set(names)) < len(names):
        raise InputError(f"`columns` must be different names, such as x,y,z,intensity, not {columns!r}")
    return names


def _left_out(metadata: Metadata, format: str) -> list[str]:
    from pccodec.cloud.scans import SCANNER_FRAMES

    parts = [(f"element {element.name}", "ply") for element in metadata.elements if element.count]
    if any(format not in ("text", "pcd") or not line.startswith("comment #") for line in metadata.comments):
        parts.append(("header comments", "ply"))
    if any(not record.is_crs and not record.describes_extra_bytes for record in metadata.las_records):
        parts.append(("LAS records", "las"))
    if any(record.is_crs for record in metadata.las_records):
        parts.append(("coordinate system", "las"))
    if metadata.image_size and format not in ("npy", "npz"):
        parts.append(("image layout", "pcd"))
    if metadata.viewpoint:
        parts.append(("viewpoint", "pcd"))
    if metadata.e57:
        parts.append(("scans' poses, descriptions and images", "e57"))
    if metadata.scan_grids:
        parts.append(("scans' poses and grids", "ptx"))
    if metadata.arrow and format != "arrow":
        parts.append(("the table's schema and metadata", "parquet"))
    if metadata.trailer.format:
        parts.append(("the bytes after the points", metadata.trailer.format))
    held = {"ptx": [SCANNER_FRAMES], "arrow": metadata.indexing_values if metadata.arrow else ()}.get(format, ())
    if values := [name for name in metadata.values if name not in held]:
        parts.append((f"{', '.join(values)} of the whole cloud", "npz"))
    return [f"{part} left out (kept in .{home})" for part, home in parts if home != format]


@contextmanager
def _naming(name: object) -> Iterator[None]:
    try:
        yield
    except (InputError, UnsupportedError) as error:
        raise type(error)(f"{name}: {' '.join(str(error).splitlines())}") from error
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}") from error
