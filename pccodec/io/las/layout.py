"""Where a cloud's coordinates and fields go in a LAS file."""

from collections.abc import Iterable, Iterator

import numpy as np

from pccodec.cloud.columns import Columns, cast_if_exact, check_distinct, exactly, flattened, widely_known
from pccodec.cloud.metadata import LasRecord
from pccodec.cloud.points import PointCloud
from pccodec.errors import InputError
from pccodec.io.las import points as las_points
from pccodec.io.las.header import LasHeader
from pccodec.io.las.points import BLOCK, Dimension

_LARGEST_INTEGER = 2**31 - 2
_MOST_DECIMALS = 9
_RECORDS_AT_ONCE = 1 << 16  # which then stay in the cache until they are written


class LasLayout:
    """The header of the cloud's own LAS file as far as `preview`'s points fit it, or else a new one."""

    def __init__(self, template: PointCloud, preview: Iterable[PointCloud]) -> None:
        self.header = _base_header(template)
        self._largest_move = 0.0
        self._standard = las_points.standard_dimensions(self.header.point_format)
        self._filled = {dimension.name: dimension for dimension in self._standard if dimension.name in template.fields}
        self._survey(template, preview)
        descriptors = las_points.descriptors_in(template.metadata.las_records)
        known = las_points.extra_dimensions(self._standard, descriptors, room=(1 << 16) - 1)
        self._known = {dimension.name: dimension for dimension in known if dimension.descriptor}
        self._extra = self._extra_dimensions(template)
        self.row = las_points.row_type([*self._standard, *self._extra.values()])
        self.records = self._described(template.metadata.las_records)
        self.header.set(point_size=self.row.itemsize)

    def _survey(self, template: PointCloud, preview: Iterable[PointCloud]) -> None:
        """Keep the standard dimensions that can hold their fields, and choose the grid."""
        low, high, decimals, has_grid = np.full(3, np.inf), np.full(3, -np.inf), 0, bool(template.metadata.las_header)
        for chunk in preview:
            low = np.minimum(low, [axis.min() for axis in chunk.xyz.T])
            high = np.maximum(high, [axis.max() for axis in chunk.xyz.T])
            _require_finite(np.stack([low, high]))
            self._filled = {n: d for n, d in self._filled.items() if _in_dimension(chunk.fields[n], d) is not None}
            if has_grid and np.abs(self._steps(np.stack([low, high]).T)).max() <= 2**31:
                continue
            has_grid, xyz = False, chunk.xyz.astype(np.float64, copy=False)
            while decimals < _MOST_DECIMALS and _move(chunk.xyz, np.round(xyz, decimals)):
                decimals += 1
        if not has_grid and (low <= high).all():
            offset = np.round(low / 2 + high / 2)
            reach = max(np.abs(np.stack([low, high]) - offset).max(), 1.0)
            scale = 10.0 ** -min(decimals, np.floor(np.log10(_LARGEST_INTEGER / reach)))
            self.header.set(scale=[scale] * 3, offset=offset.tolist())

    def _extra_dimensions(self, template: PointCloud) -> dict[str, Dimension]:
        """A dimension for each other field: the one that it came from, if that still fits."""
        taken, dimensions = las_points.reserved_names(self._standard), {}
        for name, values in self._extra_columns(template).items():
            stored = f"{name}_extra" if name in taken else name
            fits = stored in self._known and self._known[stored].dtype == np.dtype((values.dtype, values.shape[1:]))
            if fits:
                dimensions[name] = self._known[stored]
            elif stored == las_points.UNDESCRIBED and values.dtype == np.uint8 and template.metadata.las_header:
                dimensions[name] = Dimension(stored, stored, np.dtype(("u1", values.shape[1:])))
            else:
                dimensions[name] = las_points.new_dimension(stored, values)
        check_distinct(dimension.name for dimension in dimensions.values())
        return dimensions

    def _described(self, records: tuple[LasRecord, ...]) -> tuple[LasRecord, ...]:
        """The records as they are if they describe the extra dimensions, and otherwise with one that does."""
        extra = list(self._extra.values())
        descriptors = b"".join(dimension.descriptor for dimension in extra)
        has_gap = not all(dimension.descriptor for dimension in extra[:-1])
        same_size = self.row.itemsize == self.header["point_size"]
        if same_size and not has_gap and las_points.descriptors_in(records).startswith(descriptors):
            return records
        if has_gap:  # only the last bytes can go undescribed
            unnamed = (
                las_points.new_dimension(d.name, np.empty(0, d.stored)) if not d.descriptor else d for d in extra
            )
            descriptors = b"".join(dimension.descriptor for dimension in unnamed)
        others = [record for record in records if not record.describes_extra_bytes]
        place = next((index for index, record in enumerate(records) if record.describes_extra_bytes), len(records))
        new = [LasRecord("LASF_Spec", 4, "Extra bytes", False, descriptors)] if descriptors else []
        return (*others[:place], *new, *others[place:])

    def _extra_columns(self, cloud: PointCloud) -> Columns:
        columns: list[tuple[str, np.ndarray]] = []
        for name, values in cloud.fields.items():
            if name not in self._filled:
                width = values.shape[1] if values.ndim > 1 else 0
                # Wider bytes keep their width among a descriptor's options, where laspy takes 8 and 16 for a scaling.
                whole = width in (0, 2, 3) or (values.dtype == np.uint8 and 3 < width < 256 and not width & 24)
                whole = whole or name in self._known or name == las_points.UNDESCRIBED
                column = {name: widely_known(values)}
                columns += (column if whole else flattened(column)).items()
        check_distinct(name for name, _ in columns)
        return dict(columns)

    def _grid(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array(self.header["scale"])[:, None], np.array(self.header["offset"])[:, None]

    def _steps(self, axes: np.ndarray) -> np.ndarray:
        scale, offset = self._grid()
        with np.errstate(over="ignore"):
            return np.rint((axes - offset) / scale)

    def _integers(self, xyz: np.ndarray) -> np.ndarray:
        """A row for each axis."""
        axes, (scale, offset) = np.ascontiguousarray(xyz.T), self._grid()
        steps = self._steps(axes)
        if not -(2**31) <= steps.min() <= steps.max() < 2**31:
            _require_finite(xyz)
            raise InputError("some points lie outside the range of the LAS header's scale and offset")
        if not np.array_equal(rounded := steps * scale + offset, axes):
            self._largest_move = max(self._largest_move, _move(axes, rounded))
        return steps

    def _stored_columns(self, chunk: PointCloud) -> Columns:
        columns: Columns = {}
        for dimension in self._standard:
            name = dimension.name
            if name in self._filled:
                values = _in_dimension(chunk.fields[name], dimension)
            elif name in ("return_number", "number_of_returns"):
                values = np.ones(len(chunk), np.uint8)  # LAS has no return number 0
            else:
                continue
            if values is None:
                raise InputError(f"{name!r} has values that LAS point format {self.header.point_format} cannot hold")
            if dimension.mask:
                values = values * np.uint8(1 << dimension.shift) | columns.get(dimension.column, 0)
            columns[dimension.column] = values
        for name, values in self._extra_columns(chunk).items():
            dimension = self._extra[name]
            if dimension.scaling:
                values = np.rint((values - dimension.scaling[1]) / dimension.scaling[0])
            columns[dimension.column] = exactly(values, dimension.stored.base, name)
        return columns

    def records_of(self, chunks: Iterable[PointCloud]) -> Iterator[np.ndarray]:
        for chunk in chunks:
            for start in range(0, len(chunk), _RECORDS_AT_ONCE):
                yield self._records_of(chunk.rows(slice(start, start + _RECORDS_AT_ONCE), chunk.metadata))

    def _records_of(self, chunk: PointCloud) -> np.ndarray:
        records, columns = np.zeros(len(chunk), self.row), self._stored_columns(chunk)
        for start in range(0, len(chunk), BLOCK):
            block = records[start : start + BLOCK]
            block["X"], block["Y"], block["Z"] = self._integers(chunk.xyz[start : start + BLOCK])
            for name, values in columns.items():
                block[name] = values[start : start + BLOCK]
        return records

    def notes(self) -> list[str]:
        notes = [f"{name!r} written as {extra.name}" for name, extra in self._extra.items() if name != extra.name]
        if self._largest_move:
            notes.append(f"coordinates rounded to the LAS grid, by up to {self._largest_move:.3g}")
        return notes


def _base_header(template: PointCloud) -> LasHeader:
    if template.metadata.las_header:
        return LasHeader(template.metadata.las_header)
    has_colour = template.fields.keys() >= {"red", "green", "blue"}
    return LasHeader.new(8 if "nir" in template.fields else 7 if has_colour else 6)


def _in_dimension(values: np.ndarray, dimension: Dimension) -> np.ndarray | None:
    """The values in a standard dimension's type, if it holds them all."""
    cast = cast_if_exact(values, dimension.stored)
    if cast is None or cast.ndim > 1 or (dimension.mask and cast.max(initial=0) > dimension.mask >> dimension.shift):
        return None
    return cast


def _require_finite(xyz: np.ndarray) -> None:
    if not np.isfinite(xyz).all():
        raise InputError("LAS cannot hold points whose coordinates are not finite; write .ply instead")


def _move(xyz: np.ndarray, rounded: np.ndarray) -> float:
    """The largest change of a coordinate, or 0 if none changes by more than its own type's precision."""
    change = np.abs(rounded - xyz)
    slack = 4 * np.spacing(float(np.abs(rounded).max()))  # of `integer * scale + offset`
    if xyz.dtype.kind == "f":
        slack = slack + np.spacing(np.abs(xyz)) / 2
    return float(change.max()) if (change > slack).any() else 0.0
