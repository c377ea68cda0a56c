"""The point cloud that every other module passes around."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from io import IOBase
from typing import Any

import numpy as np

from pccodec.cloud.columns import Columns, check_distinct, columns_in, exactly, find_axes
from pccodec.cloud.mesh import among
from pccodec.cloud.metadata import Axis, Metadata, check_name, type_code
from pccodec.cloud.values import Values, without_torch
from pccodec.errors import InputError

_NO_METADATA = Metadata()


class PointCloud:
    """Coordinates, named per-point values, and what their file said besides.

    `xyz` is (N, 3), an (H, W, 3) image of points, or a structured array with x, y, z and fields. Each field is (N,) or
    (N, k), of numbers, booleans or text. Arrays, lists and torch tensors are accepted; arrays keep their type, and
    plain ones are not copied. `metadata` may be a dict of values for the whole cloud.
    """

    stored: np.ndarray | None = None  # what `scans.placed` made `xyz` from; `scans.stored_xyz` checks that it still is

    def __init__(
        self, xyz: Any, fields: Mapping[str, Any] | None = None, metadata: Metadata | Mapping[str, Any] | None = None
    ) -> None:
        if not isinstance(fields, Mapping | None):
            raise InputError("fields must map names to values, as in fields={'intensity': values}")
        self.metadata = metadata
        if isinstance(xyz, np.ndarray) and xyz.dtype.names:
            xyz, fields = self._from_records(xyz, fields or {})
        xyz = _array(xyz, "coordinates", "iuf")
        if xyz.ndim == 3 and xyz.shape[2] == 3:
            xyz, fields = self._from_image(xyz, fields or {})
        self.xyz: np.ndarray = _coordinates(xyz)
        self.fields: dict[str, np.ndarray] = {name: self._field(name, v) for name, v in (fields or {}).items()}

    @property
    def metadata(self) -> Metadata:
        return self._metadata

    @metadata.setter
    def metadata(self, given: Metadata | Mapping[str, Any] | None) -> None:
        if not isinstance(given, Metadata):
            given = _NO_METADATA if given is None else Metadata(values=Values(given))
        self._metadata = given

    def _from_records(self, records: np.ndarray, fields: Mapping[str, Any]) -> tuple[np.ndarray, dict[str, Any]]:
        if records.ndim not in (1, 2):
            raise InputError(f"a structured array must have shape (N,) or (H, W), not {records.shape}")
        cloud = cloud_of(columns_in(records.reshape(-1)), self.metadata)
        if twice := cloud.fields.keys() & fields.keys():
            raise InputError(f"field {min(twice)!r} is in both the structured array and fields")
        self.metadata = cloud.metadata
        return cloud.xyz.reshape(*records.shape, 3), {**cloud.fields, **fields}

    def _from_image(self, xyz: np.ndarray, fields: Mapping[str, Any]) -> tuple[np.ndarray, dict[str, Any]]:
        height, width, _ = xyz.shape
        self.metadata = replace(self.metadata, image_size=(width, height), origin="npy")
        arrays = {name: _array(values, f"field {name!r}", "biufU") for name, values in fields.items()}
        return xyz.reshape(-1, 3), {
            name: array.reshape(height * width, *array.shape[2:]) if array.shape[:2] == (height, width) else array
            for name, array in arrays.items()
        }

    def _field(self, name: str, values: Any) -> np.ndarray:
        check_name(name)
        if name in ("x", "y", "z") or any(name == axis.name for axis in self.metadata.axes):
            raise InputError(f"a field cannot be called {name!r}, which is the name of a coordinate")
        array = _array(values, f"field {name!r}", "biufU")
        if array.ndim > 2:
            raise InputError(f"field {name!r} has shape {array.shape[1:]} for each point; flatten that to one row")
        if not array.ndim or len(array) != len(self) or array.shape[1:] == (0,):
            raise InputError(f"field {name!r} has shape {array.shape}, not ({len(self)},) or ({len(self)}, k)")
        return array

    def __len__(self) -> int:
        return len(self.xyz)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.xyz, dtype=dtype, copy=copy)

    def __getitem__(self, which: Any) -> "PointCloud":
        """The points that a slice, a mask or a list of indices selects.

        Faces and edges among them are renumbered; whatever else refers to the points by place is left out.
        `cloud[:0]` is a template, and keeps all the metadata.
        """
        if not isinstance(which, slice):
            which = _array(which, "a selection", "biuf")
            if which.ndim != 1:
                raise InputError("select points with a slice, a mask or a list of indices; .xyz holds the coordinates")
            if not which.size:
                which = which.astype(np.intp)
        return self.rows(which, self._metadata_for(which))

    def rows(self, which: slice | np.ndarray, metadata: Metadata) -> "PointCloud":
        cloud = PointCloud(self.xyz[which], {name: values[which] for name, values in self.fields.items()}, metadata)
        cloud.stored = self.stored[which] if self.stored is not None and len(self.stored) == len(self) else None
        return cloud

    def _metadata_for(self, which: slice | np.ndarray) -> Metadata:
        is_template = isinstance(which, slice) and which == slice(0)
        if is_template or not self.metadata.needs_every_point:
            return self.metadata
        places = np.arange(len(self))
        selected = places[which]
        if np.array_equal(selected, places):
            return self.metadata
        new_places = np.full(len(self), -1)
        new_places[selected] = np.arange(len(selected))
        return self.metadata.for_selection(lambda element: among(element, new_places))

    def __repr__(self) -> str:
        return f"PointCloud({len(self)} points, {self.xyz.dtype}, fields={list(self.fields)})"


def cloud_of(columns: Columns, metadata: Metadata, axis_names: list[str] | None = None) -> PointCloud:
    """A cloud whose metadata records the names, places and types of the coordinate columns."""
    names = list(columns)
    axis_names = axis_names or find_axes(names)
    coordinates = [columns[name] for name in axis_names]
    if any(values.ndim != 1 or values.dtype.kind not in "iuf" for values in coordinates):
        raise InputError("x, y and z must each be one number a point")
    codes = [type_code(values.dtype) for values in coordinates]
    mixed = len(set(codes)) > 1
    xyz = np.empty((len(coordinates[0]), 3), np.result_type(*codes))
    for index, values in enumerate(coordinates):
        xyz[:, index] = exactly(values, xyz.dtype, axis_names[index]) if mixed else values
    axes = tuple(Axis(name, names.index(name), code if mixed else "") for name, code in zip(axis_names, codes))
    fields = {name: np.ascontiguousarray(values) for name, values in columns.items() if name not in axis_names}
    return PointCloud(xyz, fields, replace(metadata, axes=axes))


def columns_of(cloud: PointCloud, metadata: Metadata, *, aliases: bool = False) -> Columns:
    """The inverse of `cloud_of`. Only with `aliases` do axes keep names such as "Easting"."""
    columns = list(cloud.fields.items())
    types = [axis.type for axis in metadata.axes]
    typed = all(types) and np.result_type(*types) == cloud.xyz.dtype
    for index, axis in sorted(enumerate(metadata.axes), key=lambda pair: pair[1].position):
        name = axis.name if aliases or axis.name.lower() == "xyz"[index] else "xyz"[index]
        values = cloud.xyz[:, index]
        columns.insert(axis.position, (name, exactly(values, np.dtype(axis.type), name) if typed else values))
    check_distinct(name for name, _ in columns)
    return dict(columns)


def is_finite(xyz: np.ndarray) -> np.ndarray:
    x, y, z = np.isfinite(xyz).T
    return x & y & z


def concatenate(clouds: Iterable[PointCloud]) -> PointCloud:
    """The points of clouds that have the same fields, in order, with the first one's metadata."""
    parts = list(clouds)
    if not parts:
        raise InputError("there are no clouds to concatenate")
    if len(parts) == 1:
        return parts[0]
    shapes = [{name: values.shape[1:] for name, values in part.fields.items()} for part in parts]
    if any(shape != shapes[0] for shape in shapes):
        raise InputError("clouds can be concatenated only if they have the same fields")
    fields = {name: np.concatenate([part.fields[name] for part in parts]) for name in shapes[0]}
    cloud = PointCloud(np.concatenate([part.xyz for part in parts]), fields, parts[0].metadata)
    stored = [part.stored for part in parts if part.stored is not None]
    cloud.stored = np.concatenate(stored) if len(stored) == len(parts) else None
    return cloud


def _coordinates(xyz: np.ndarray) -> np.ndarray:
    if xyz.shape == (0,):
        return xyz.reshape(0, 3)
    if xyz.ndim == 2 and xyz.shape[1] == 3:
        return xyz
    advice = ""
    if xyz.ndim == 2 and xyz.shape[1] > 3:
        advice = "; pass other columns as fields: PointCloud(a[:, :3], fields={'intensity': a[:, 3]})"
    if xyz.ndim == 2 and xyz.shape[0] == 3:
        advice += "; if each row is an axis, transpose the array"
    raise InputError(f"coordinates must have shape (N, 3) or (H, W, 3), not {xyz.shape}{advice}")


def _array(values: Any, what: str, kinds: str) -> np.ndarray:
    if type(values) is np.ndarray and values.dtype.kind in kinds and values.dtype.isnative and values.itemsize <= 8:
        return values  # the checks below are most of the cost of making a small cloud
    if isinstance(values, Mapping | bytes | IOBase):
        raise InputError(f"{what} must be an array, not {type(values).__name__}; for a file, give its path")
    values = without_torch(values)
    if isinstance(values, np.ndarray) and getattr(values, "mask", np.False_).any():
        if values.dtype.kind != "f":
            raise InputError(f"{what} has masked values, which only floats can hold, as NaN; fill or remove them")
        values = np.ma.filled(values, np.nan)
    try:
        array = np.asarray(values)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be a rectangular array: {error}") from error
    if "U" in kinds and array.dtype.kind in "OT" and all(isinstance(value, str) for value in array.flat):
        array = np.array(array.tolist(), str)  # text as pandas holds it
    if array.dtype.kind not in kinds or (array.dtype.kind == "f" and array.itemsize > 8):
        raise InputError(f"{what} cannot be of type {array.dtype}; use integers, or floats of up to 64 bits")
    return array.astype(array.dtype.newbyteorder("="), copy=False)
