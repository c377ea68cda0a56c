"""Everything in a cloud's file that is not a per-point value."""

import re
import struct
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pccodec.errors import InputError

NUMBER_TYPES = ("b1", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8")

_LAS_HEADER_BYTES = 227
_LAS_GRID_AT = 131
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
        require_valid(is_count(self.count), "an element's count")
        for name in (self.name, *(column.name for column in self.properties)):
            check_name(name)
            require_valid(" " not in name, "the name of an element or property")
        for column in self.properties:
            lengths, total = column.lengths, len(column.values)
            require_valid(type_code(column.values.dtype) in NUMBER_TYPES, "a property's type")
            if lengths is None:
                require_valid(total == self.count, "a property's length")
            else:
                require_valid(lengths.dtype.kind in "iu" and len(lengths) == self.count, "a list's lengths")
                require_valid(lengths.min(initial=0) >= 0 and lengths.sum(dtype=float) == total, "a list's lengths")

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
        require_valid(all(map(_COMMENT.fullmatch, self.comments)), "a comment")
        require_valid(len(self.axes) == len({axis.name for axis in self.axes}) == 3, "the axes")
        for axis in self.axes:
            check_name(axis.name)
            require_valid(is_count(axis.position) and axis.type in ("", "f2", *NUMBER_TYPES), "an axis")
        require_valid(is_count(self.elements_before_points), "the order of elements")
        require_valid(not self.las_header or len(self.las_header) >= _LAS_HEADER_BYTES, "the LAS header")
        if grid := self.grid:  # every 32-bit integer must give a finite coordinate
            require_valid(bool((np.abs(grid) < 1e290).all() and grid[0].all()), "the LAS scale or offset")
        for record in self.las_records:
            require_valid(isinstance(record.user_id, str) and isinstance(record.description, str), "a LAS record")
            require_valid(is_count(record.record_id) and record.record_id < 1 << 16, "a LAS record")
        require_valid(len(self.image_size) in (0, 2) and all(map(is_count, self.image_size)), "the image size")
        require_valid(
            len(self.viewpoint) in (0, 7) and all(isinstance(v, float) for v in self.viewpoint), "the viewpoint"
        )
        packings = [(), *((name, code) for name in ("rgb", "rgba") for code in ("f4", "u4", "i4"))]
        require_valid(self.packed_colour in packings, "the packing of colour")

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


def is_count(value: object) -> bool:
    return isinstance(value, int) and 0 <= value < 1 << 63


def require_valid(condition: bool, what: str) -> None:
    if not condition:
        raise InputError(f"invalid value for {what}")
