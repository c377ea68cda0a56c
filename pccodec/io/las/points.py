"""LAS point records. laspy describes the point formats; each of their dimensions is a field."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import laspy
import numpy as np
from laspy.point.dims import COMPOSED_FIELDS
from laspy.vlrs.known import ExtraBytesStruct

from pccodec.cloud.columns import Columns
from pccodec.cloud.metadata import LasRecord
from pccodec.errors import InputError
from pccodec.io.las.header import LasHeader

UNDESCRIBED = "ExtraBytes"  # laspy's name for what no record describes
BLOCK = 1 << 13  # rows that stay in the cache while each of their columns is copied
_DESCRIPTOR_BYTES = 192
_NAME_BYTES = 32


class Dimension(NamedTuple):
    name: str
    column: str  # of a record; several bit fields share one
    stored: np.dtype
    mask: int = 0  # of a bit field
    scaling: tuple[np.ndarray, np.ndarray] | None = None  # the field is `stored * scale + offset`
    descriptor: bytes = b""  # of an extra dimension

    @property
    def dtype(self) -> np.dtype:
        return np.dtype((np.float64, self.stored.shape)) if self.scaling else self.stored

    @property
    def shift(self) -> int:
        return (self.mask & -self.mask).bit_length() - 1


class Extent(NamedTuple):
    """The lowest and the highest X, Y, Z and GPS time of some records. Infinite where they have none."""

    low: np.ndarray
    high: np.ndarray

    @classmethod
    def around(cls, extents: Iterable["Extent"]) -> "Extent":
        lows, highs = zip((np.full(4, np.inf), np.full(4, -np.inf)), *extents)
        return cls(np.fmin.reduce(lows), np.fmax.reduce(highs))

    def corners(self, header: LasHeader) -> np.ndarray:
        """The lowest and the highest coordinates."""
        corners = np.sort(np.array(self)[:, :3] * header["scale"] + header["offset"], axis=0)
        return np.nan_to_num(corners, posinf=0, neginf=0)

    @property
    def times(self) -> tuple[float, float]:
        return (self.low[3], self.high[3]) if self.low[3] <= self.high[3] else (0.0, 0.0)


def extent_of(records: np.ndarray) -> Extent:
    columns = [np.ascontiguousarray(records[name]) for name in "XYZ"]  # several times as quick to search
    has_times = "classification_flags" in (records.dtype.names or ())  # no header asks for older formats' times
    columns.append(np.ascontiguousarray(records["gps_time"]) if has_times else np.array([np.nan]))
    return Extent(*(np.array([extreme.reduce(x) for x in columns], float) for extreme in (np.fmin, np.fmax)))


def standard_dimensions(point_format: int) -> list[Dimension]:
    """All but X, Y and Z."""
    row, dimensions = laspy.PointFormat(point_format).dtype(), []
    for column in row.names[3:]:
        parts = COMPOSED_FIELDS[point_format].get(column, [(column, 0)])
        dimensions += [Dimension(name, column, row[column], mask) for name, mask in parts]
    return dimensions


def reserved_names(standard: list[Dimension]) -> set[str]:
    return {*"xyzXYZ", *(name for dimension in standard for name in (dimension.name, dimension.column))}


def row_type(dimensions: Iterable[Dimension]) -> np.dtype:
    columns = dict.fromkeys("XYZ", np.dtype("<i4")) | {dimension.column: dimension.stored for dimension in dimensions}
    return np.dtype(list(columns.items()))


def descriptors_in(records: Iterable[LasRecord]) -> bytes:
    """Some writers add a record for each new dimension, where the specification wants one for all."""
    data = (record.data for record in records if record.describes_extra_bytes)
    return b"".join(part[: len(part) // _DESCRIPTOR_BYTES * _DESCRIPTOR_BYTES] for part in data)


def extra_dimensions(standard: list[Dimension], descriptors: bytes, room: int) -> list[Dimension]:
    """Those that fit in the `room` bytes after the standard ones, and one for whatever is left."""
    dimensions, taken = [], reserved_names(standard)
    for at in range(0, len(descriptors), _DESCRIPTOR_BYTES):
        entry = ExtraBytesStruct.from_buffer_copy(descriptors, at)
        if entry.data_type > 30 or not (entry.data_type or entry.options) or entry.dtype().itemsize > room:
            break
        name = re.sub("[\x00-\x1f\x7f-\x9f\u2028\u2029]", "_", entry.name.decode(errors="replace"))
        while name in taken or not name.strip():
            name += "_extra"
        dimensions.append(Dimension(name, name, entry.dtype(), 0, _scaling(entry), bytes(entry)))
        taken.add(name)
        room -= entry.dtype().itemsize
    if room:
        name = UNDESCRIBED + "_extra" * (UNDESCRIBED in taken)
        dimensions.append(Dimension(name, name, np.dtype(("u1", (room,) if room > 1 else ()))))
    return dimensions


def _scaling(entry: ExtraBytesStruct) -> tuple[np.ndarray, np.ndarray] | None:
    """Values stay as they are stored wherever scaling would round them."""
    base = entry.dtype().base
    if not entry.data_type or (entry.scale, entry.offset) == (None, None) or base.kind == "f" or base.itemsize > 4:
        return None
    scale, offset = np.array(entry.scale or [1.0]), np.array(entry.offset or [0.0])
    is_exact = (np.abs(offset) < np.abs(scale) * 2.0**50) & (np.abs(scale) < 1e290)
    return (scale, offset) if is_exact.all() else None


def new_dimension(name: str, values: np.ndarray) -> Dimension:
    if len(name.encode()) > _NAME_BYTES:
        raise InputError(f"the name of field {name!r} is longer than the {_NAME_BYTES} bytes that LAS allows")
    stored = np.dtype((values.dtype, values.shape[1:]))
    if stored.shape > (3,):
        return Dimension(name, name, stored, descriptor=bytes(ExtraBytesStruct(name.encode(), (0, stored.itemsize))))
    entry = ExtraBytesStruct(name.encode(), laspy.extradims.get_id_for_extra_dim_type(stored))
    entry.options = 0  # claim no minimum or maximum, since none is tracked
    return Dimension(name, name, stored, descriptor=bytes(entry))


def _coordinates(steps: np.ndarray, scale: float, offset: float) -> np.ndarray:
    values = steps * scale + offset
    if abs(offset) > abs(scale) * 2.0**50 and not np.array_equal(np.rint((values - offset) / scale), steps):
        raise InputError(f"its scale of {scale:g} is finer than float64 at its offset of {offset:g}; use a coarser one")
    return values


def values_in(
    blocks: Iterable[np.ndarray], count: int, dimensions: list[Dimension], grid: tuple
) -> tuple[np.ndarray, Columns]:
    """The coordinates and the fields of `count` records, which come as matrices of bytes."""
    row, start = row_type(dimensions), 0
    columns, xyz = {name: np.empty(count, row[name]) for name in (row.names or ())[3:]}, np.empty((count, 3))
    for raw in blocks:
        block, rows, start = raw.reshape(-1).view(row), slice(start, start + len(raw)), start + len(raw)
        for axis, (name, scale, offset) in enumerate(zip("XYZ", *grid)):
            xyz[rows, axis] = _coordinates(block[name], scale, offset)
        for name, values in columns.items():
            values[rows] = block[name]
    fields = {}
    for dimension in dimensions:
        values = columns[dimension.column]
        if dimension.mask:
            values = (values & dimension.mask) >> dimension.shift
        elif dimension.scaling:
            values = values * dimension.scaling[0] + dimension.scaling[1]
        fields[dimension.name] = values
    return xyz, fields
