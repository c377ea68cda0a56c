"""Everything in a cloud's file that is not a per-point value, and its form as bytes."""

import json
import lzma
import re
import struct
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from pccodec.errors import CorruptStreamError, InputError

MAX_UNPACKED_BYTES = 1 << 30  # about 80 million triangles
NUMBER_TYPES = ("b1", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8")

_LONGEST_OUTLINE = 1 << 23  # parsed JSON can take over 20 times the memory of its text
_LAS_HEADER_BYTES = 227
_LAS_GRID_AT = 131
_LZMA = {"id": lzma.FILTER_LZMA2, "dict_size": 1 << 22}
_COMMENT = re.compile("(comment|obj_info)[^\r\n\ud800-\udc7f\udd00-\udfff]*")  # other surrogates escape raw bytes
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def check_name(name: object) -> None:
    """Names end up in line-based headers and on terminals, so they must be plain text."""
    if not isinstance(name, str) or not name.strip() or _UNPRINTABLE.search(name):
        raise InputError(f"{name!r} cannot be a name: use non-empty UTF-8 text without control characters")


def type_code(dtype: np.dtype) -> str:
    return f"{dtype.kind}{dtype.itemsize}"


class Axis(NamedTuple):
    """How a file stores a coordinate. `type` is a code such as "f4" where the three differ, and otherwise empty."""

    name: str
    position: int
    type: str = ""


PLAIN_AXES = (Axis("x", 0), Axis("y", 1), Axis("z", 2))


@dataclass(frozen=True, eq=False)
class Property:
    """A column of a PLY element. In a list property, row i has the next `lengths[i]` of the flat `values`."""

    name: str
    values: np.ndarray
    lengths: np.ndarray | None = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Property) and self._identity() == other._identity()

    def _identity(self) -> list[object]:
        return [self.name, *((a.dtype, a.tobytes()) for a in (self.values, self.lengths) if a is not None)]


@dataclass(frozen=True)
class Element:
    """A table of a PLY file: faces, edges, a camera."""

    name: str
    count: int
    properties: tuple[Property, ...]

    def __post_init__(self) -> None:
        _require(_is_count(self.count), "an element's count")
        for name in (self.name, *(column.name for column in self.properties)):
            check_name(name)
            _require(" " not in name, "the name of an element or property")
        for column in self.properties:
            lengths, total = column.lengths, len(column.values)
            _require(type_code(column.values.dtype) in NUMBER_TYPES, "a property's type")
            if lengths is None:
                _require(total == self.count, "a property's length")
            else:
                _require(lengths.dtype.kind in "iu" and len(lengths) == self.count, "a list's lengths")
                _require(lengths.min(initial=0) >= 0 and lengths.sum(dtype=float) == total, "a list's lengths")

    @property
    def indexes_points(self) -> bool:
        # PLY does not mark indices, so any integer might be one unless the element is known to describe the scene.
        describes_scene = self.name.lower() in ("camera", "material", "sensor")
        return not describes_scene and any(p.values.dtype.kind in "iu" and p.values.size for p in self.properties)


class LasRecord(NamedTuple):
    """A variable-length record; an extended one follows the points."""

    user_id: str
    record_id: int
    description: str
    extended: bool
    data: bytes

    @property
    def is_crs(self) -> bool:
        return self.user_id == "LASF_Projection" or (self.user_id, self.record_id) == ("liblas", 2112)

    @property
    def describes_extra_bytes(self) -> bool:
        return (self.user_id, self.record_id) == ("LASF_Spec", 4)


@dataclass(frozen=True)
class Metadata:
    """The default describes a bare array."""

    comments: tuple[str, ...] = ()  # whole PLY header lines, each starting with "comment" or "obj_info"
    axes: tuple[Axis, ...] = PLAIN_AXES
    elements: tuple[Element, ...] = ()
    elements_before_points: int = 0
    las_header: bytes = b""  # LAS's public header block, with counts and bounds zeroed
    las_records: tuple[LasRecord, ...] = ()
    image_size: tuple[int, ...] = ()  # width and height of an organised PCD cloud
    viewpoint: tuple[float, ...] = ()  # PCD's sensor pose, unless it is the identity
    packed_colour: tuple[str, ...] = ()  # name and type of the PCD column that held red, green, blue and alpha

    def __post_init__(self) -> None:
        _require(all(map(_COMMENT.fullmatch, self.comments)), "a comment")
        _require(len(self.axes) == len({axis.name for axis in self.axes}) == 3, "the axes")
        for axis in self.axes:
            check_name(axis.name)
            _require(_is_count(axis.position) and axis.type in ("", "f2", *NUMBER_TYPES), "an axis")
        _require(_is_count(self.elements_before_points), "the order of elements")
        _require(not self.las_header or len(self.las_header) >= _LAS_HEADER_BYTES, "the LAS header")
        if grid := self.grid:  # every 32-bit integer must give a finite coordinate
            _require(bool((np.abs(grid) < 1e290).all() and grid[0].all()), "the LAS scale or offset")
        for record in self.las_records:
            _require(isinstance(record.user_id, str) and isinstance(record.description, str), "a LAS record")
            _require(_is_count(record.record_id) and record.record_id < 1 << 16, "a LAS record")
        _require(len(self.image_size) in (0, 2) and all(map(_is_count, self.image_size)), "the image size")
        _require(len(self.viewpoint) in (0, 7) and all(isinstance(v, float) for v in self.viewpoint), "the viewpoint")
        packings = [(), *((name, code) for name in ("rgb", "rgba") for code in ("f4", "u4", "i4"))]
        _require(self.packed_colour in packings, "the packing of colour")

    @property
    def grid(self) -> tuple[np.ndarray, np.ndarray] | None:
        """LAS's scale and offset for each axis: a coordinate is exactly `integer * scale + offset` in float64."""
        if not self.las_header:
            return None
        scale, offset = np.reshape(struct.unpack_from("<6d", self.las_header, _LAS_GRID_AT), (2, 3))
        return scale, offset

    @property
    def indexing_elements(self) -> tuple[str, ...]:
        """The names of the parts that refer to points by their place in the file."""
        names = tuple(element.name for element in self.elements if element.indexes_points)
        return (*names, "image layout") if self.image_size else names

    @property
    def indexes_points(self) -> bool:
        return bool(self.indexing_elements)

    def for_moved_points(self) -> "Metadata":
        """What is still true once points have been moved and reordered."""
        before = self.elements[: self.elements_before_points]
        return replace(
            self,
            axes=tuple(axis._replace(type="") for axis in self.axes),
            elements=tuple(element for element in self.elements if not element.indexes_points),
            elements_before_points=sum(not element.indexes_points for element in before),
            image_size=(),
        )

    def essential(self) -> "Metadata":
        """Only what gives the values their meaning: LAS's header, coordinate system and extra dimensions."""
        records = tuple(record for record in self.las_records if record.is_crs or record.describes_extra_bytes)
        return Metadata(las_header=self.las_header, las_records=records)

    def to_bytes(self) -> bytes:
        """Empty for the default. Otherwise raw LZMA2 of a line of JSON and then the arrays that it describes."""
        if self == Metadata():
            return b""
        arrays: list[bytes] = []

        def describe(value: Any) -> Any:
            if isinstance(value, Element):
                return [value.name, value.count, value.properties]
            if isinstance(value, Property):
                return [value.name, value.values, value.lengths]
            if isinstance(value, bytes):
                arrays.append(value)
                return len(value)
            differenced = _gains_from_differences(value)
            arrays.append(_difference_planes(value) if differenced else _little_endian(value).tobytes())
            return [type_code(value.dtype), len(value), int(differenced)]

        default = vars(Metadata())
        stated = {name: value for name, value in vars(self).items() if value != default[name]}
        outline = json.dumps(stated, default=describe, separators=(",", ":")).encode()
        if len(outline) > _LONGEST_OUTLINE:
            raise InputError(f"comments and names take {len(outline):,} bytes; the limit is {_LONGEST_OUTLINE:,}")
        plain = b"".join([outline, b"\n", *arrays])
        if len(plain) > MAX_UNPACKED_BYTES:
            raise InputError(f"faces and other metadata take {len(plain):,} bytes; the limit is {MAX_UNPACKED_BYTES:,}")
        return _compress(plain)

    @classmethod
    def from_bytes(cls, data: bytes, limit: int = MAX_UNPACKED_BYTES) -> "Metadata":
        """The inverse of `to_bytes`. Refuses data that unpacks to more than `limit` bytes."""
        if not data:
            return cls()
        try:
            decompressor = lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=[_LZMA])
            plain = decompressor.decompress(data, limit + 1)
            if len(plain) > limit:
                raise ValueError(f"it unpacks to more than {limit:,} bytes")
            _require(decompressor.eof and not decompressor.unused_data, "its length")
            end = plain.find(b"\n", 0, _LONGEST_OUTLINE + 1)
            _require(end >= 0, "the length of its outline")
            return _Unpacker(memoryview(plain)[end + 1 :]).metadata(json.loads(plain[:end]))
        except (lzma.LZMAError, ValueError, TypeError, AttributeError, RecursionError) as error:
            raise CorruptStreamError(f"the metadata is damaged: {error}") from error


class _Unpacker:
    """Takes arrays from the bytes in the order in which the outline mentions them."""

    def __init__(self, arrays: memoryview) -> None:
        self.rest = arrays

    def metadata(self, outline: dict[str, Any]) -> Metadata:
        parts = {name: self.part(name, value) for name, value in outline.items()}
        _require(not self.rest, "its length")
        return Metadata(**parts)

    def part(self, name: str, value: Any) -> Any:
        match name:
            case "axes":
                return tuple(Axis(*axis) for axis in value)
            case "elements":
                return tuple(Element(n, count, tuple(self.column(*c) for c in columns)) for n, count, columns in value)
            case "elements_before_points":
                return value
            case "las_header":
                return self.take(value)
            case "las_records":
                return tuple(LasRecord._make([*record, self.take(size)]) for *record, size in value)
        return tuple(value)

    def column(self, name: str, values: list[Any], lengths: list[Any] | None) -> Property:
        return Property(name, self.array(*values), None if lengths is None else self.array(*lengths))

    def array(self, code: str, count: int, differenced: int) -> np.ndarray:
        _require(code in NUMBER_TYPES and _is_count(count), "an array")
        dtype = np.dtype(code)
        data = self.take(count * dtype.itemsize)
        return _from_difference_planes(data, dtype) if differenced else np.frombuffer(data, f"<{code}").astype(dtype)

    def take(self, size: int) -> bytes:
        _require(_is_count(size) and size <= len(self.rest), "its length")
        taken, self.rest = self.rest[:size], self.rest[size:]
        return bytes(taken)


def _compress(plain: bytes) -> bytes:
    preset = 6 if len(plain) < 1 << 20 else 1  # the thorough preset takes seconds on a large mesh
    return lzma.compress(plain, lzma.FORMAT_RAW, filters=[{**_LZMA, "preset": preset}])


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


def _is_count(value: object) -> bool:
    return isinstance(value, int) and 0 <= value < 1 << 63


def _require(condition: bool, what: str) -> None:
    if not condition:
        raise InputError(f"invalid value for {what}")
