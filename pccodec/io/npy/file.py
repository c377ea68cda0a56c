"""NumPy's .npy: rows that start with x, y and z, or a structured array; either may be an image of points."""

import ast
import io
import math
import re
import struct
from dataclasses import replace
from pathlib import Path
from typing import IO, BinaryIO, NamedTuple

import numpy as np

from pccodec.cloud.columns import Columns, columns_in, default_names, record_type
from pccodec.cloud.metadata import Metadata, Verbatim, is_count
from pccodec.cloud.points import PointCloud, cloud_of, columns_of
from pccodec.errors import InputError
from pccodec.format.header import MOST_COLUMNS
from pccodec.io.outgoing import Outgoing
from pccodec.io.records import kept_trailer, padded_records, padding_of, read_records, stream_records, trailer
from pccodec.io.source import Source

_MAX_HEADER_BYTES = 1 << 18
_WIDEST_UNLESS_TRANSPOSED = 16
_GROWTH_DIGITS, _ALIGNMENT = 21, 64  # numpy leaves room in the header for the first dimension to grow


class NpyHeader(NamedTuple):
    dtype: np.dtype
    shape: tuple[int, ...]
    fortran_order: bool = False

    @property
    def grid(self) -> tuple[int, ...]:
        """The shape of the array of points."""
        return self.shape if self.dtype.names else self.shape[:-1]

    @property
    def row(self) -> np.dtype:
        if self.dtype.names:
            return _as_numbers(self.dtype)
        return np.dtype([(name, self.dtype) for name in default_names(self.shape[-1])])

    def check_is_cloud(self) -> None:
        is_plain = not self.dtype.names and len(self.shape) > 1
        width = self.shape[-1] if is_plain else 3
        is_transposed = is_plain and 3 in self.grid and width > _WIDEST_UNLESS_TRANSPOSED
        if len(self.grid) not in (1, 2) or not 3 <= width <= 3 + MOST_COLUMNS or is_transposed:
            raise InputError(f"the array has shape {self.shape}; it needs a row for each point, starting with x, y, z")

    def to_bytes(self) -> bytes:
        """What `numpy.save` writes, but that names outside ASCII are escaped, which suits every version."""
        descr = ascii(np.lib.format.dtype_to_descr(self.dtype))
        text = f"{{'descr': {descr}, 'fortran_order': False, 'shape': {self.shape}, }}"
        text += " " * (_GROWTH_DIGITS - len(str(self.shape[0])))
        version, length = (1, struct.Struct("<H")) if len(text) < 65000 else (2, struct.Struct("<I"))
        magic = np.lib.format.magic(version, 0)
        text += " " * (_ALIGNMENT - (len(magic) + length.size + len(text) + 1) % _ALIGNMENT) + "\n"
        return magic + length.pack(len(text)) + text.encode()


def _as_numbers(row: np.dtype) -> np.dtype:
    """The same bytes in types that a cloud has: times are int64, byte strings are rows of uint8, and xyz is split."""
    columns: list[tuple[str, np.dtype, int]] = []
    for name, (dtype, at, *_) in (row.fields or {}).items():
        if name not in (row.names or ()):
            continue  # a field's title
        if name == "xyz" and dtype.shape == (3,) and set("xyzXYZ").isdisjoint(row.names or ()):
            columns += [(axis, dtype.base, at + place * dtype.base.itemsize) for place, axis in enumerate("xyz")]
        elif dtype.kind in "Mm":
            columns.append((name, np.dtype(f"{dtype.byteorder}i8"), at))
        elif dtype.kind in "SV" and not (dtype.shape or dtype.names):
            columns.append((name, np.dtype(("u1", (dtype.itemsize,))), at))
        else:
            columns.append((name, dtype, at))
    names, formats, offsets = map(list, zip(*columns))
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": row.itemsize})


def read_header(file: IO[bytes]) -> NpyHeader:
    """NumPy has no public reader for version 3."""
    try:
        version, _ = np.lib.format.read_magic(file)
        size = int.from_bytes(file.read(2 if version == 1 else 4), "little")
        text = file.read(min(size, _MAX_HEADER_BYTES)).decode("latin-1" if version < 3 else "utf-8")
        stated = ast.literal_eval(re.sub(r"(?<=\d)L(?=[,)])", "", text))  # Python 2 wrote long integers as 5L
        header = NpyHeader(np.lib.format.descr_to_dtype(stated["descr"]), stated["shape"], stated["fortran_order"])
        if header.dtype.hasobject or not header.dtype.itemsize or not all(map(is_count, header.shape)):
            raise ValueError(f"it holds {header.dtype} in shape {header.shape}")
    except (ValueError, OverflowError, SyntaxError, TypeError, LookupError, RecursionError, MemoryError) as error:
        raise InputError(f"not a whole .npy file of numbers ({error})") from error
    return header._replace(shape=tuple(header.shape))


def open_file(path: Path) -> Source:
    with path.open("rb") as file:
        header, start = read_header(file), file.tell()
        file.seek(0)
        stated = file.read(start)
    header.check_is_cloud()
    row, count = header.row, math.prod(header.grid)
    metadata = Metadata(image_size=header.grid[::-1], origin="npy") if len(header.grid) == 2 else Metadata()
    declared = ((name, header.dtype[name].newbyteorder("<")) for name in header.dtype.names or ())
    metadata = replace(metadata, npy_types=tuple((name, x.str) for name, x in declared if x.kind in "MmS"))
    rest = trailer(path, start, row, count)
    blocks = read_records(path, start, row, count)
    if header.fortran_order:
        items = np.fromfile(path, np.uint8, count * row.itemsize, offset=start)
        whole = _transposed(items, header.shape[::-1], header.dtype).view(row)
        blocks = iter([whole] if count else [])
    padding = padding_of(row, blocks)
    usual = _usual_header(columns_in(np.empty(0, row)), count, metadata)
    if rest or stated != usual.to_bytes():
        metadata = replace(
            metadata, trailer=kept_trailer("npy", rest), verbatim=Verbatim("npy", (stated, rest, padding))
        )
    if header.fortran_order:
        return Source.of(cloud_in(whole, metadata))
    if header.dtype.names:
        return stream_records(path, start, row, count, lambda records: cloud_in(records, metadata))
    return stream_records(
        path,
        start,
        np.dtype([("row", header.dtype, header.shape[-1])]),
        count,
        lambda rows: cloud_in(rows["row"], metadata),
    )


def _transposed(raw: np.ndarray, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """As bytes, because numpy does not copy a structured type's padding."""
    return np.moveaxis(raw.reshape(*shape, dtype.itemsize).T, 0, -1).ravel()


def cloud_in(array: np.ndarray, metadata: Metadata) -> PointCloud:
    if array.dtype.names:
        return cloud_of(columns_in(array.reshape(-1)), metadata)
    return cloud_of(dict(zip(default_names(array.shape[-1]), array.reshape(-1, array.shape[-1]).T)), metadata)


def grid_of(count: int, metadata: Metadata) -> tuple[int, ...]:
    """A cloud that came as an image of points leaves as one."""
    is_image = metadata.origin.startswith("np") and metadata.image_size and math.prod(metadata.image_size) == count
    return metadata.image_size[::-1] if is_image else (count,)


def _usual_header(columns: Columns, count: int, metadata: Metadata) -> NpyHeader:
    held, declared = record_type(columns), [(name, code) for name, code in metadata.npy_types if name in columns]
    fitting = {name: code for name, code in declared if _as_numbers(np.dtype([(name, code)]))[name] == held[name]}
    row, grid = np.dtype([(name, fitting.get(name, held[name])) for name in columns]), grid_of(count, metadata)
    if list(columns) == default_names(len(columns)) and all(row[name] == row["x"] for name in columns):
        return NpyHeader(row["x"], (*grid, len(columns)))
    return NpyHeader(row, grid)


def write(file: BinaryIO, suffix: str, points: Outgoing, ascii: bool) -> None:
    metadata = points.metadata
    header = _usual_header(columns_of(points.template, metadata), points.count, metadata)
    stated, rest, padding = header.to_bytes(), b"".join(metadata.trailer.of("npy", 1)), b""
    if kept := metadata.verbatim.of("npy", 3):
        original = read_header(io.BytesIO(kept[0]))
        original.check_is_cloud()
        if original.grid == header.grid and record_type(columns_in(np.empty(0, original.row))) == header.row:
            header, (stated, rest, padding) = original, kept
    if metadata.image_size and len(header.grid) == 1:
        points.notes.append("image layout left out (kept in .pcd)")
    file.write(stated)
    chunks = (_fitting(columns_of(chunk, metadata), header.row) for chunk in points)
    blocks = padded_records(header.row, padding, points.count, chunks)
    if header.fortran_order and points.count:
        blocks = iter([_transposed(np.concatenate(list(blocks)), header.shape, header.dtype)])
    file.writelines(block.data for block in blocks)
    file.write(rest)


def _fitting(columns: Columns, row: np.dtype) -> Columns:
    if any(values.itemsize > row[name].base.itemsize for name, values in columns.items()):
        raise InputError("a chunk has longer text than the template's type holds")
    return columns
