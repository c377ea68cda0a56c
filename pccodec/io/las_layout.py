"""Where a cloud's coordinates and fields go in a LAS file."""

import io
from collections.abc import Iterable

import laspy
import numpy as np
from laspy.point.dims import DimensionInfo
from laspy.vlrs.known import ExtraBytesStruct, ExtraBytesVlr

from pccodec.cloud import PointCloud
from pccodec.errors import InputError
from pccodec.io.columns import Columns, cast_if_exact, check_distinct, exactly, flattened, widely_known
from pccodec.metadata import LasRecord

_LARGEST_INTEGER = 2**31 - 2
_MOST_DECIMALS = 9
_NAME_BYTES = 32


def is_scaled(dimension: DimensionInfo) -> bool:
    """Whether the field holds `stored * scale + offset`. Wider types stay as stored, since scaling would round them."""
    return dimension.scales is not None and dimension.dtype.base.kind in "iu" and dimension.dtype.base.itemsize <= 4


class Layout:
    """The header of the cloud's own LAS file as far as `preview`'s points fit it, or else a new one."""

    def __init__(self, template: PointCloud, preview: Iterable[PointCloud]) -> None:
        self.header = _base_header(template)
        self._largest_move = 0.0
        self._standard = {d.name: d for d in self.header.point_format.dimensions[3:] if d.name in template.fields}
        self._survey(template, preview)
        self._stored_names: dict[str, str] = {}
        records = self._with_extra_dimensions(template)
        self.header.vlrs[:] = [_laspy_record(record) for record in records if not record.extended]
        self.extended_records = [_laspy_record(record) for record in records if record.extended]

    def _survey(self, template: PointCloud, preview: Iterable[PointCloud]) -> None:
        """Choose the grid, and keep the standard dimensions that can hold their fields."""
        low, high, decimals = np.full(3, np.inf), np.full(3, -np.inf), 0
        for chunk in preview:
            xyz = _finite_coordinates(chunk)
            low, high = np.minimum(low, xyz.min(axis=0)), np.maximum(high, xyz.max(axis=0))
            while decimals < _MOST_DECIMALS and _move(chunk.xyz, np.round(xyz, decimals)):
                decimals += 1
            self._standard = {n: d for n, d in self._standard.items() if _in_dimension(chunk.fields[n], d) is not None}
        if (low > high).any() or (template.metadata.grid and self._integers(np.stack([low, high])) is not None):
            return
        self.header.offsets = np.round(low / 2 + high / 2)
        reach = max(np.abs(np.stack([low, high]) - self.header.offsets).max(), 1.0)
        self.header.scales = np.full(3, 10.0 ** -min(decimals, np.floor(np.log10(_LARGEST_INTEGER / reach))))

    def _with_extra_dimensions(self, template: PointCloud) -> list[LasRecord]:
        """Add a dimension for each other field, and return the file's records with their description."""
        records = list(template.metadata.las_records)
        place = next((i for i, r in enumerate(records) if r.describes_extra_bytes and not r.extended), len(records))
        record = records.pop(place) if place < len(records) else LasRecord("LASF_Spec", 4, "Extra bytes", False, b"")
        old = ExtraBytesVlr()
        old.parse_record_data(record.data)
        known = {p.name: (p, bytes(entry)) for p, entry in zip(old.type_of_extra_dims(), old.extra_bytes_structs)}
        point_format = self.header.point_format
        taken = {*point_format.dimension_names, *point_format.dtype().names}
        descriptions = []
        for name, values in self._extra_columns(template).items():
            stored = self._stored_names[name] = f"{name}_extra" if name in taken else name
            if stored in known and _describes(DimensionInfo.from_extra_bytes_param(known[stored][0]), values):
                parameters, description = known[stored]
            else:
                parameters, description = _new_dimension(stored, values)
            point_format.add_extra_dimension(parameters)
            descriptions.append(description)
        check_distinct(self._stored_names.values())
        if descriptions:
            records.insert(place, record._replace(data=b"".join(descriptions)))
        return records

    def _extra_columns(self, cloud: PointCloud) -> Columns:
        columns: list[tuple[str, np.ndarray]] = []
        for name, values in cloud.fields.items():
            if name not in self._standard:
                width = values.shape[1] if values.ndim > 1 else 0
                whole = width in (0, 2, 3) or (values.dtype == np.uint8 and 3 < width < 256)
                column = {name: widely_known(values)}
                columns += (column if whole else flattened(column)).items()
        check_distinct(name for name, _ in columns)
        return dict(columns)

    def _integers(self, xyz: np.ndarray) -> np.ndarray | None:
        with np.errstate(over="ignore"):
            return cast_if_exact(np.rint((xyz - self.header.offsets) / self.header.scales), np.dtype(np.int32))

    def records_of(self, chunk: PointCloud) -> laspy.PackedPointRecord:
        points = laspy.PackedPointRecord.zeros(len(chunk), self.header.point_format)
        integers = self._integers(_finite_coordinates(chunk))
        if integers is None:
            raise InputError("some points lie outside the range of the LAS header's scale and offset")
        for axis, name in enumerate("XYZ"):
            points.array[name] = integers[:, axis]
        move = _move(chunk.xyz, integers * self.header.scales + self.header.offsets)
        self._largest_move = max(self._largest_move, move)
        for name in {"return_number", "number_of_returns"} - self._standard.keys():
            points[name] = np.ones(len(chunk), np.uint8)  # LAS has no return number 0
        for name, dimension in self._standard.items():
            values = _in_dimension(chunk.fields[name], dimension)
            if values is None:
                raise InputError(f"{name!r} has values that LAS point format {self.header.point_format.id} cannot hold")
            points[name] = values
        for name, values in self._extra_columns(chunk).items():
            dimension = self.header.point_format.dimension_by_name(self._stored_names[name])
            if is_scaled(dimension):
                values = np.rint((values - dimension.offsets) / dimension.scales)
            points.array[dimension.name] = exactly(values, dimension.dtype.base, name)
        return points

    def notes(self) -> list[str]:
        notes = [f"{name!r} written as {stored}" for name, stored in self._stored_names.items() if name != stored]
        if self._largest_move:
            notes.append(f"coordinates rounded to the LAS grid, by up to {self._largest_move:.3g}")
        return notes


def _base_header(template: PointCloud) -> laspy.LasHeader:
    """A header with no extra dimensions and no records."""
    if template.metadata.las_header:
        header = laspy.LasHeader.read_from(io.BytesIO(template.metadata.las_header))
        version = max(header.version, laspy.header.Version(1, 1))  # laspy does not write 1.0, which is laid out alike
        header.set_version_and_point_format(version, laspy.PointFormat(header.point_format.id))
        return header
    has_colour = template.fields.keys() >= {"red", "green", "blue"}
    header = laspy.LasHeader(version="1.4", point_format=8 if "nir" in template.fields else 7 if has_colour else 6)
    header.generating_software = "pccodec"
    header.global_encoding.wkt = True  # required of these point formats
    return header


def _new_dimension(name: str, values: np.ndarray) -> tuple[laspy.ExtraBytesParams, bytes]:
    if len(name.encode()) > _NAME_BYTES:
        raise InputError(f"the name of field {name!r} is longer than the {_NAME_BYTES} bytes that LAS allows")
    parameters = laspy.ExtraBytesParams(name, np.dtype((values.dtype, values.shape[1:])))
    scratch = laspy.LasHeader()
    scratch.add_extra_dim(parameters)
    (entry,) = scratch.vlrs[0].extra_bytes_structs
    if entry.data_type:  # claim no minimum or maximum, since none is tracked
        entry.options &= ~(ExtraBytesStruct.MIN_BIT_MASK | ExtraBytesStruct.MAX_BIT_MASK)
    return parameters, bytes(entry)


def _describes(dimension: DimensionInfo, values: np.ndarray) -> bool:
    dtype = np.float64 if is_scaled(dimension) else dimension.dtype.base
    return values.dtype == dtype and values.shape[1:] == dimension.dtype.shape


def _in_dimension(values: np.ndarray, dimension: DimensionInfo) -> np.ndarray | None:
    """The values in a standard dimension's type, if it holds them all."""
    is_bit_field = dimension.dtype is None
    cast = cast_if_exact(values, np.dtype(np.uint8) if is_bit_field else dimension.dtype)
    if cast is None or cast.ndim > 1 or (is_bit_field and cast.max(initial=0) > dimension.max):
        return None
    return cast


def _finite_coordinates(cloud: PointCloud) -> np.ndarray:
    if not np.isfinite(cloud.xyz).all():
        raise InputError("LAS cannot hold points whose coordinates are not finite; write .ply instead")
    return cloud.xyz.astype(np.float64, copy=False)


def _move(xyz: np.ndarray, rounded: np.ndarray) -> float:
    """The largest change of a coordinate, or 0 if none changes by more than its own type's precision."""
    change = np.abs(rounded - xyz)
    slack = 4 * np.spacing(float(np.abs(rounded).max()))  # of `integer * scale + offset`
    if xyz.dtype.kind == "f":
        slack = slack + np.spacing(np.abs(xyz)) / 2
    return float(change.max()) if (change > slack).any() else 0.0


def _laspy_record(record: LasRecord) -> laspy.VLR:
    # laspy writes extended records' descriptions in strict ASCII.
    description = record.description.encode("ascii", "replace").decode() if record.extended else record.description
    return laspy.VLR(record.user_id, record.record_id, description, record.data)
