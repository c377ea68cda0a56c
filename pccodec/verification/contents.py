"""What a cloud's file holds, as its format's own library reads it.

pccodec's readers cannot notice what they themselves pass over, so a restored file is compared here too.
"""

import hashlib
import re
from collections.abc import Callable, Iterator
from decimal import Decimal, InvalidOperation
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from pccodec.errors import MismatchError

Contents = Iterator[tuple[str, object]]  # each thing's name in a message, and its value
_POINTS, _ROWS_AT_ONCE = "points", 1 << 16
_TEXT = (".csv", ".tsv", ".xyz", ".txt", ".pts", ".asc", ".ptx")
_WORD = re.compile(r"[^\s,;|\"'\ufeff]+")
_NO_NUMBER = {"nan", "-nan", "na", "n/a", "null"}  # like an empty cell
# Records that describe how one file is laid out: its compression, its spatial index and its extra columns.
_LAS_LAYOUT = {("laszip encoded", 22204), ("copc", 1), ("copc", 1000), ("LAStools", 30), ("LASF_Spec", 4)}
_E57_FOLLOWS_POINTS = re.compile(r"/data3D/\d+/(points|\w+Bounds|\w+Limits|pointGroupingSchemes)")


def check_contents(
    original: Path, restored: Path, *, is_ascii: bool, is_whole: bool, merges_scans: bool = False
) -> None:
    """For files whose bytes differ. Unless `is_whole`, the points were allowed to, and only the rest is compared."""
    suffix = original.suffix.lower()
    if not is_ascii and (reader := _READERS.get(suffix)):
        kept = set(reader(restored, is_whole))
        lost = [name for name, value in reader(original, is_whole) if (name, value) not in kept]
        if lost := [name for name in lost if not (merges_scans and name.startswith("/data3D/"))]:
            raise MismatchError(f"decoding would not give back the original's {', '.join(lost[:3])}")
    elif is_whole and (is_ascii or suffix in _TEXT):
        for ours, theirs in zip_longest(_words(original), _words(restored), fillvalue=""):
            if ours != theirs and _value(ours) != _value(theirs):
                raise MismatchError(f"decoding would give {theirs!r:.40} where the original has {ours!r:.40}")
    elif is_whole:
        raise MismatchError("the points are equal, but decoding would not give back the original's bytes")


def _digest(data: Any) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(data).tobytes()).digest()


def _words(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8", errors="surrogateescape") as file:
        for line in file:
            has_decimal_commas = "." not in line and (";" in line or "\t" in line)
            words = _WORD.findall(line.replace(",", ".") if has_decimal_commas else line)
            yield from (word for word in words if word.lower() not in _NO_NUMBER)


def _value(word: str) -> Decimal | str:
    try:
        return Decimal(word)
    except InvalidOperation:
        return word


def _las(path: Path, with_points: bool) -> Contents:
    import laspy

    with laspy.open(path, laz_backend=[laspy.LazBackend.Lazrs, laspy.LazBackend.Laszip]) as file:
        header = file.header
        for record in [*header.vlrs, *(header.evlrs or ())]:
            if (record.user_id, record.record_id) not in _LAS_LAYOUT:
                yield f"record {record.user_id} {record.record_id}", bytes(record.record_data_bytes())
        for name in ("file_source_id", "uuid", "system_identifier", "creation_date", "extra_header_bytes"):
            yield name.replace("_", " "), getattr(header, name)
        if with_points:
            yield "scale and offset", _digest([header.scales, header.offsets])
            yield _POINTS, tuple(_digest(chunk.array) for chunk in file.chunk_iterator(_ROWS_AT_ONCE))


def _e57(path: Path, with_points: bool) -> Contents:
    from pye57 import libe57

    def columns(node: Any) -> Iterator[Any]:
        if isinstance(node, libe57.StructureNode | libe57.VectorNode):
            yield from (leaf for index in range(len(node)) for leaf in columns(node[index]))
        elif not isinstance(node, libe57.StringNode):
            yield node

    def table(node: Any) -> Contents:
        arrays, buffers = {}, libe57.VectorSourceDestBuffer()
        for column in columns(libe57.StructureNode(node.prototype())):
            name, code = column.pathName().lstrip("/"), "d" if isinstance(column, libe57.FloatNode) else "q"
            arrays[name] = np.zeros(_ROWS_AT_ONCE, code)
            buffers.append(libe57.SourceDestBuffer(file, name, arrays[name], _ROWS_AT_ONCE, True, False))
        digests = {name: hashlib.sha256() for name in arrays}
        if left := node.childCount():
            reader = node.reader(buffers)
            while count := min(reader.read(), left):
                left -= count
                for name, values in arrays.items():
                    digests[name].update(values[:count].tobytes())
            reader.close()
        return ((f"{node.pathName()}/{name}", digest.digest()) for name, digest in digests.items())

    def walk(node: Any) -> Contents:
        if not with_points and _E57_FOLLOWS_POINTS.match(node.pathName()):
            return
        if isinstance(node, libe57.StructureNode | libe57.VectorNode):
            yield from (leaf for index in range(len(node)) for leaf in walk(node[index]))
        elif isinstance(node, libe57.CompressedVectorNode):
            yield from table(node)
        elif isinstance(node, libe57.BlobNode):
            yield node.pathName(), _digest(node.read_buffer())
        else:
            yield (
                node.pathName(),
                repr(node.scaledValue() if isinstance(node, libe57.ScaledIntegerNode) else node.value()),
            )

    file = libe57.ImageFile(str(path), "r")
    try:
        yield from walk(file.root())
    finally:
        file.close()


def _npz(path: Path, with_points: bool) -> Contents:
    with np.load(path) as arrays:
        for name in arrays if with_points else ():
            values = np.asarray(arrays[name])
            yield (
                f"array {name}",
                (values.dtype.name, values.shape, _digest(values.astype(values.dtype.newbyteorder("<")))),
            )


def _pcd(path: Path, with_points: bool) -> Contents:
    from pypcd4 import PointCloud

    if with_points:
        cloud = PointCloud.from_path(path)
        yield "header", cloud.metadata.compose_header()
        yield _POINTS, _digest(cloud.pc_data)


def _arrow(path: Path, with_points: bool) -> Contents:
    import pyarrow as pa
    from pyarrow import parquet

    def values(array: Any) -> object:
        """By their bits or their text, so that a NaN equals itself."""
        if pa.types.is_struct(array.type):
            return values(array.is_null()), *map(values, array.flatten())
        if isinstance(array, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
            return values(array.value_lengths()), values(array.flatten())
        if pa.types.is_primitive(array.type) and 8 <= array.type.bit_width <= 64:
            bits = array.view(pa.type_for_alias(f"uint{array.type.bit_width}"))
            return _digest(bits.drop_null()), _digest(bits.is_null())
        return hashlib.sha256(repr(array.to_pylist()).encode()).digest()

    with pa.OSFile(str(path)) as file:
        is_parquet = path.suffix.lower() == ".parquet"
        table = parquet.ParquetFile(file).read() if is_parquet else pa.ipc.open_file(file).read_all()
    yield from ((f"metadata {key!r}", value) for key, value in (table.schema.metadata or {}).items())
    for place, (field, column) in enumerate(zip(table.schema, table.columns)) if with_points else ():
        yield f"column {field.name}", (place, str(field), repr(field.metadata), values(column.combine_chunks()))


_READERS: dict[str, Callable[[Path, bool], Contents]] = {
    ".las": _las,
    ".laz": _las,
    ".e57": _e57,
    ".npz": _npz,
    ".pcd": _pcd,
    **dict.fromkeys((".parquet", ".feather", ".arrow"), _arrow),
}
