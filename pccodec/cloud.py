"""The point cloud that every other module passes around."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from pccodec.errors import InputError
from pccodec.metadata import Metadata, check_name


class PointCloud:
    """Coordinates, named per-point values, and what their file said besides.

    `xyz` is (N, 3). Each field is (N,) or (N, k), of numbers, booleans or text. Arrays, lists and torch tensors are
    accepted; arrays keep their type and are not copied.
    """

    def __init__(self, xyz: Any, fields: Mapping[str, Any] | None = None, metadata: Metadata | None = None) -> None:
        if not isinstance(fields, Mapping | None):
            raise InputError("fields must map names to values, as in fields={'intensity': values}")
        self.xyz: np.ndarray = _coordinates(xyz)
        self.metadata: Metadata = metadata or Metadata()
        self.fields: dict[str, np.ndarray] = {name: self._field(name, v) for name, v in (fields or {}).items()}

    def _field(self, name: str, values: Any) -> np.ndarray:
        check_name(name)
        if name in ("x", "y", "z") or any(name == axis.name for axis in self.metadata.axes):
            raise InputError(f"a field cannot be called {name!r}, which is the name of a coordinate")
        array = _array(values, f"field {name!r}", "biufU")
        if array.ndim not in (1, 2) or len(array) != len(self) or array.shape[1:] == (0,):
            raise InputError(f"field {name!r} has shape {array.shape}, not ({len(self)},) or ({len(self)}, k)")
        return array

    def __len__(self) -> int:
        return len(self.xyz)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.xyz, dtype=dtype, copy=copy)

    def __getitem__(self, which: Any) -> "PointCloud":
        """The points that a slice, a mask or a list of indices selects, with the same metadata."""
        if not isinstance(which, slice):
            which = _array(which, "a selection", "biuf")
            if which.ndim != 1:
                raise InputError("select points with a slice, a mask or a list of indices; .xyz holds the coordinates")
            if not which.size:
                which = slice(0)
        return PointCloud(self.xyz[which], {name: values[which] for name, values in self.fields.items()}, self.metadata)

    def __repr__(self) -> str:
        return f"PointCloud({len(self)} points, {self.xyz.dtype}, fields={list(self.fields)})"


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
    return PointCloud(np.concatenate([part.xyz for part in parts]), fields, parts[0].metadata)


def _coordinates(values: Any) -> np.ndarray:
    xyz = _array(values, "coordinates", "iuf")
    if xyz.shape == (0,):
        return xyz.reshape(0, 3)
    if xyz.ndim == 2 and xyz.shape[1] == 3:
        return xyz
    advice = ""
    if xyz.ndim == 2 and xyz.shape[1] > 3:
        advice = "; pass other columns as fields: PointCloud(a[:, :3], fields={'intensity': a[:, 3]})"
    if xyz.ndim == 2 and xyz.shape[0] == 3:
        advice += "; if each row is an axis, transpose the array"
    raise InputError(f"coordinates must have shape (N, 3), not {xyz.shape}{advice}")


def _array(values: Any, what: str, kinds: str) -> np.ndarray:
    if hasattr(values, "detach"):  # a torch tensor, recognised without importing torch
        values = values.detach().cpu()
        if str(values.dtype) == "torch.bfloat16":  # numpy has no such type
            values = values.float()
    try:
        array = np.asarray(values)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be a rectangular array: {error}") from error
    if array.dtype.kind not in kinds or (array.dtype.kind == "f" and array.itemsize > 8):
        raise InputError(f"{what} cannot be of type {array.dtype}; use integers, or floats of up to 64 bits")
    return array.astype(array.dtype.newbyteorder("="), copy=False)
