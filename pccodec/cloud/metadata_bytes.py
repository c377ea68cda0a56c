"""A cloud's metadata as the bytes of a .vpc file's part, and back."""

import json
import lzma
import re
import zlib
from itertools import groupby
from typing import Any

import numpy as np

from pccodec.cloud.metadata import (
    NUMBER_TYPES,
    Axis,
    Element,
    LasRecord,
    Metadata,
    Property,
    Scan,
    Verbatim,
    is_count,
    require_valid,
    type_code,
)
from pccodec.cloud.metadata_outline import DAMAGE, LONGEST_OUTLINE, LZMA
from pccodec.cloud.values import Values
from pccodec.errors import CorruptStreamError, InputError

MAX_UNPACKED_BYTES = 1 << 30  # about 80 million triangles
_STORED_CHUNK = 1 << 16  # LZMA2's largest
_VALUE_TYPE = re.compile(r"[<|][biufUSMm]\d+(\[\w+\])?")  # what else NumPy would parse changes with its version


def pack_metadata(metadata: Metadata) -> bytes:
    """Empty for the default. Otherwise raw LZMA2 of a line of JSON and then the arrays that it describes."""
    if metadata == Metadata():
        return b""
    arrays: list[bytes] = []

    def describe(value: Any) -> Any:
        if isinstance(value, Element):
            return [value.name, value.count, value.properties]
        if isinstance(value, Property):
            return [value.name, value.values, value.lengths]
        if isinstance(value, Values):
            return _tagged(dict(value))["dict"]
        if isinstance(value, bytes):
            arrays.append(value)
            return len(value)
        differenced = _gains_from_differences(value)
        arrays.append(_difference_planes(value) if differenced else _little_endian(value).tobytes())
        return [type_code(value.dtype), len(value), int(differenced)]

    default = vars(Metadata())
    stated = {name: value for name, value in vars(metadata).items() if value != default[name]}
    outline = json.dumps(stated, default=describe, separators=(",", ":")).encode()
    if len(outline) > LONGEST_OUTLINE:
        raise InputError(f"comments and names take {len(outline):,} bytes; the limit is {LONGEST_OUTLINE:,}")
    parts = [outline, b"\n", *arrays]
    if (size := sum(map(len, parts))) > MAX_UNPACKED_BYTES:
        raise InputError(f"faces and other metadata take {size:,} bytes; the limit is {MAX_UNPACKED_BYTES:,}")
    runs = ((is_dense, b"".join(run)) for is_dense, run in groupby(parts, _is_compressed_already))
    # Each run starts LZMA2's dictionary afresh, so they make one stream once their end marks are cut off.
    return b"".join([*(_stored(run) if is_dense else _compress(run)[:-1] for is_dense, run in runs), b"\0"])


def unpack_metadata(data: bytes, limit: int = MAX_UNPACKED_BYTES) -> Metadata:
    """The inverse of `pack_metadata`. Refuses data that unpacks to more than `limit` bytes."""
    if not data:
        return Metadata()
    try:
        decompressor = lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=[LZMA])
        plain = decompressor.decompress(data, limit + 1)
        if len(plain) > limit:
            raise ValueError(f"it unpacks to more than {limit:,} bytes")
        require_valid(decompressor.eof and not decompressor.unused_data, "its length")
        end = plain.find(b"\n", 0, LONGEST_OUTLINE + 1)
        require_valid(end >= 0, "the length of its outline")
        return _Unpacker(memoryview(plain)[end + 1 :]).metadata(json.loads(plain[:end]))
    except DAMAGE as error:
        raise CorruptStreamError(f"the metadata is damaged: {error}") from error


class _Unpacker:
    """Takes arrays from the bytes in the order in which the outline mentions them."""

    def __init__(self, arrays: memoryview) -> None:
        self.rest = arrays

    def metadata(self, outline: dict[str, Any]) -> Metadata:
        parts = {name: self.part(name, value) for name, value in outline.items()}
        require_valid(not self.rest, "its length")
        return Metadata(**parts)

    def part(self, name: str, value: Any) -> Any:
        match name:
            case "axes":
                return tuple(Axis(*axis) for axis in value)
            case "elements":
                return tuple(Element(n, count, tuple(self.column(*c) for c in columns)) for n, count, columns in value)
            case "scans":
                return tuple(Scan(tuple(pose), bool(is_spherical)) for pose, is_spherical in value)
            case "scan_grids" | "npy_types":
                return tuple(map(tuple, value))
            case "e57":
                return tuple(map(self.take, value))
            case "values":
                return Values(self.untagged({"dict": value}))
            case "long_numbers":
                return tuple((column, self.take(size)) for column, size in value)
            case "verbatim" | "trailer":
                return Verbatim(value[0], tuple(map(self.take, value[1])))
            case "elements_before_points" | "origin":
                return value
            case "las_header" | "arrow":
                return self.take(value)
            case "las_records":
                return tuple(LasRecord._make([*record, self.take(size)]) for *record, size in value)
        return tuple(value)

    def untagged(self, value: Any) -> Any:
        """The inverse of `_tagged`."""
        match value:
            case {"dict": items}:
                return {name: self.untagged(item) for name, item in items.items()}
            case {"tuple": items}:
                return tuple(map(self.untagged, items))
            case {"array": [str(code), shape, size]}:
                require_valid(bool(_VALUE_TYPE.fullmatch(code)), "a value's type")
                return np.frombuffer(self.take(size), code).reshape(shape)
            case {"scalar": [code, size]}:
                return self.untagged({"array": [code, [], size]})[()]
            case {"bytes": size}:
                return self.take(size)
            case [*items]:
                return list(map(self.untagged, items))
        require_valid(not isinstance(value, dict), "a value")
        return value

    def column(self, name: str, values: list[Any], lengths: list[Any] | None) -> Property:
        return Property(name, self.array(*values), None if lengths is None else self.array(*lengths))

    def array(self, code: str, count: int, differenced: int) -> np.ndarray:
        require_valid(code in NUMBER_TYPES and is_count(count), "an array")
        dtype = np.dtype(code)
        data = self.take(count * dtype.itemsize)
        return _from_difference_planes(data, dtype) if differenced else np.frombuffer(data, f"<{code}").astype(dtype)

    def take(self, size: int) -> bytes:
        require_valid(is_count(size) and size <= len(self.rest), "its length")
        taken, self.rest = self.rest[:size], self.rest[size:]
        return bytes(taken)


def _tagged(value: Any) -> Any:
    """A value of the whole cloud in JSON's terms, with blobs for what JSON would change."""
    if isinstance(value, np.ndarray | np.generic):
        array = np.asarray(value)
        code, data = array.dtype.newbyteorder("<").str, _little_endian(array).tobytes()
        return {"array": [code, array.shape, data]} if isinstance(value, np.ndarray) else {"scalar": [code, data]}
    if isinstance(value, dict):
        return {"dict": {name: _tagged(item) for name, item in value.items()}}
    if isinstance(value, list | tuple):
        items = list(map(_tagged, value))
        return items if isinstance(value, list) else {"tuple": items}
    return {"bytes": value} if isinstance(value, bytes) else value


def _compress(plain: bytes) -> bytes:
    preset = 6 if len(plain) < 1 << 20 else 1  # the thorough preset takes seconds on a large mesh
    window = min(max(len(plain), 4096), LZMA["dict_size"])  # setting up a large one takes milliseconds
    return lzma.compress(plain, lzma.FORMAT_RAW, filters=[{**LZMA, "preset": preset, "dict_size": window}])


def _is_compressed_already(data: bytes) -> bool:
    """As a scan's photographs are, on which LZMA would spend a second for each 5 MB."""
    if len(data) < 4 * _STORED_CHUNK:
        return False
    samples = (data[start : start + 4096] for start in range(len(data) // 16, len(data), len(data) // 8))
    return all(len(zlib.compress(sample, 1)) > 0.95 * len(sample) for sample in samples)


def _stored(plain: bytes) -> bytes:
    """LZMA2's uncompressed chunks."""
    chunks = (plain[start : start + _STORED_CHUNK] for start in range(0, len(plain), _STORED_CHUNK))
    return b"".join(b"\1" + (len(chunk) - 1).to_bytes(2, "big") + chunk for chunk in chunks)


def _little_endian(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(values, values.dtype.newbyteorder("<"))


def _gains_from_differences(values: np.ndarray) -> bool:
    """In most meshes, but not all, neighbouring faces use nearby indices."""
    if values.dtype.kind not in "iu" or values.itemsize == 1 or len(values) < 16:
        return False
    sample = values[len(values) // 2 :][:8192]
    return len(_compress(_difference_planes(sample))) < len(_compress(_little_endian(sample).tobytes()))


def _difference_planes(values: np.ndarray) -> bytes:
    """Wrapping differences, zigzagged; every lowest byte comes first, then every next byte."""
    signed = values.view(f"i{values.itemsize}")
    steps = np.diff(signed, prepend=signed.dtype.type(0))
    zigzag = (steps << 1) ^ (steps >> (8 * values.itemsize - 1))
    return _little_endian(zigzag).view(np.uint8).reshape(-1, values.itemsize).T.tobytes()


def _from_difference_planes(data: bytes, dtype: np.dtype) -> np.ndarray:
    zigzag = np.frombuffer(np.frombuffer(data, np.uint8).reshape(dtype.itemsize, -1).T.tobytes(), f"<u{dtype.itemsize}")
    return np.cumsum((zigzag >> 1) ^ -(zigzag & 1), dtype=f"u{dtype.itemsize}").view(dtype)
