"""Everything in a cloud's file that is not a per-point value."""

import re
import struct
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from pccodec.cloud.crs import CoordinateSystem, coordinate_system, is_crs_record
from pccodec.cloud.values import Values
from pccodec.errors import InputError

NUMBER_TYPES = ("b1", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8")
MATRIX_POSE = 12  # numbers in a PTX scan's pose: the rows of a rotation, then a translation

_LAS_HEADER_BYTES = 227
_LAS_GRID_AT = 131
_COMMENT = re.compile("(comment|obj_info)[^\r\n\ud800-\udc7f\udd00-\udfff]*")  # other surrogates escape raw bytes
_NPY_TYPE = re.compile(r"<[Mm]8(\[\d{0,9}([YMWDhm]|[munpfa]?s)\])?|\|S\d{1,9}")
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
        return is_crs_record(self.user_id, self.record_id)

    @property
    def describes_extra_bytes(self) -> bool:
        return (self.user_id, self.record_id) == ("LASF_Spec", 4)


class Scan(NamedTuple):
    """Where one of an E57 or PTX file's scans was taken, and whether it stores range, azimuth and elevation."""

    pose: tuple[float, ...] = (1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)  # a quaternion w, x, y, z, then a translation
    is_spherical: bool = False


class Verbatim(NamedTuple):
    """Bytes of the original file that its format's writer would not produce. The writer checks that they apply."""

    format: str = ""
    parts: tuple[bytes, ...] = ()

    def of(self, format: str, count: int) -> tuple[bytes, ...]:
        """The `count` parts, if they are this format's."""
        require_valid(self.format != format or len(self.parts) == count, "the original file's parts")
        return self.parts if self.format == format else ()


@dataclass(frozen=True)
class Metadata:
    """The default describes a bare array."""

    comments: tuple[str, ...] = ()  # whole PLY header lines, each starting with "comment" or "obj_info"
    axes: tuple[Axis, ...] = PLAIN_AXES
    elements: tuple[Element, ...] = ()
    elements_before_points: int = 0
    las_header: bytes = b""  # LAS's public header block, with counts and bounds zeroed
    las_records: tuple[LasRecord, ...] = ()
    image_size: tuple[int, ...] = ()  # width and height of an organised cloud
    viewpoint: tuple[float, ...] = ()  # PCD's sensor pose, unless it is the identity
    packed_colour: tuple[str, ...] = ()  # name and type of the PCD column that held red, green, blue and alpha
    scans: tuple[Scan, ...] = ()
    scan_grids: tuple[tuple[int, ...], ...] = ()  # the columns and rows of each PTX scan
    e57: tuple[bytes, ...] = ()  # an E57 file's tree as JSON, then its images and tables
    values: Values = Values()  # noqa: RUF009 (it is read-only)
    indexing_values: tuple[str, ...] = ()  # the names of those that refer to points by place, as a .npz file's faces do
    arrow: bytes = b""  # a Parquet or Feather table's schema and dictionaries, as an Arrow stream of no rows
    npy_types: tuple[tuple[str, str], ...] = ()  # of a .npy file's times and byte strings, which fields hold as numbers
    # For a column of a text file, its numbers that have more digits than their floats, with spaces between them.
    long_numbers: tuple[tuple[str, bytes], ...] = ()
    trailer: Verbatim = Verbatim()  # noqa: RUF009 (what follows a binary file's rows, unless it is blank)
    origin: str = ""  # the format read, only where its writer would otherwise change names, types or shape
    verbatim: Verbatim = Verbatim()  # noqa: RUF009

    def __post_init__(self) -> None:
        if not isinstance(self.values, Values):
            object.__setattr__(self, "values", Values(self.values))
        require_valid(isinstance(self.origin, str) and isinstance(self.verbatim.format, str), "the original format")
        require_valid(all(isinstance(x, str) and x in self.values for x in self.indexing_values), "a value's name")
        require_valid(all(isinstance(name, str) for name, _ in self.long_numbers), "a column's name")
        require_valid(all(isinstance(x, str) and _NPY_TYPE.fullmatch(code) for x, code in self.npy_types), "a type")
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
        for pose, _ in self.scans:
            require_valid(len(pose) in (7, MATRIX_POSE) and all(isinstance(v, float) for v in pose), "a scan's pose")
        require_valid(all(len(x) == 2 and all(map(is_count, x)) for x in self.scan_grids), "a scan's grid")
        packings = [(), *((name, code) for name in ("rgb", "rgba") for code in ("f4", "u4", "i4"))]
        require_valid(self.packed_colour in packings, "the packing of colour")

    def __getitem__(self, name: str) -> Any:
        """One of the values for the whole cloud."""
        return self.values[name]

    def __contains__(self, name: str) -> bool:
        return name in self.values

    @property
    def crs(self) -> CoordinateSystem | None:
        return coordinate_system({record.record_id: record.data for record in self.las_records if record.is_crs})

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
        names += self.indexing_values
        return (*names, "image layout") if self.image_size or self.scan_grids else names

    @property
    def indexes_points(self) -> bool:
        return bool(self.indexing_elements)

    @property
    def own_values(self) -> Values:
        """Those that hold whatever becomes of the points."""
        return Values({name: value for name, value in self.values.items() if name not in self.indexing_values})

    @property
    def needs_every_point(self) -> bool:
        """Whether any of it is lost with some of the points."""
        return bool(self.indexes_points or self.verbatim.format or self.trailer.format or self.long_numbers)

    def for_changed_points(self, columns: Collection[str] = ()) -> "Metadata":
        """What is still true once points have been reordered, or these `columns` have changed or gone."""
        long_numbers = tuple(column for column in self.long_numbers if column[0] not in columns)
        return replace(self, verbatim=Verbatim(), long_numbers=long_numbers)

    def for_moved_points(self) -> "Metadata":
        """What is still true once points have been moved and reordered."""
        axes = tuple(axis._replace(type="") for axis in self.axes)
        return replace(self.for_selection(lambda _: None), axes=axes)

    def for_selection(self, renumbered: Callable[[Element], Element | None]) -> "Metadata":
        """What is true of some of the points, given what becomes of an element that indexes them."""
        if not self.needs_every_point:
            return self
        elements = [renumbered(element) if element.indexes_points else element for element in self.elements]
        return replace(
            self,
            elements=tuple(filter(None, elements)),
            elements_before_points=sum(map(bool, elements[: self.elements_before_points])),
            image_size=(),
            scan_grids=(),
            values=self.own_values,
            indexing_values=(),
            long_numbers=(),
            trailer=Verbatim(),
            verbatim=Verbatim(),
        )

    def essential(self) -> "Metadata":
        """The whole cloud's values, and what gives the points theirs: LAS's header, CRS and extra dimensions."""
        records = tuple(record for record in self.las_records if record.is_crs or record.describes_extra_bytes)
        # Without it, a wide .bin could not be written back, and COPC would lose its index unremarked.
        origin = self.origin if self.origin in ("bin", "copc") else ""
        return Metadata(las_header=self.las_header, las_records=records, values=self.values, origin=origin)


def is_count(value: object) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and 0 <= value < 1 << 63


def require_valid(condition: bool, what: str) -> None:
    if not condition:
        raise InputError(f"invalid value for {what}")
