"""NumPy's .npz: one array has the points, those as long are fields, and the others are values for the whole cloud."""

import math
import zipfile
import zlib
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from pccodec.cloud.columns import POINT_NAMES, check_distinct, check_holds, default_names, records_of
from pccodec.cloud.metadata import Metadata
from pccodec.cloud.points import PointCloud, columns_of, concatenate
from pccodec.cloud.values import Values
from pccodec.errors import InputError
from pccodec.io.npy import file as npy
from pccodec.io.outgoing import LAID_OUT_ANEW, Outgoing
from pccodec.io.source import Source

_MOST_OWN_NUMBERS = 16  # a pose's. So few say nothing of single points.
# The metadata's origin is one of these, and after the last two the name of the array.
_APART, _MATRIX, _RECORDS = "npz apart", "npz matrix ", "npz records "


def open_file(path: Path) -> Source:
    arrays = _arrays(path)
    if arrays.keys() >= set("xyz"):
        axes = [arrays.pop(axis) for axis in "xyz"]
        if len({values.shape for values in axes}) > 1 or len({values.dtype for values in axes}) > 1:
            raise InputError("the arrays x, y and z differ in shape or type")
        origin, main = _APART, np.stack(axes, -1)
    else:
        name = _points_name(arrays)
        main = arrays.pop(name)
        origin = (_RECORDS if main.dtype.names else _MATRIX) + name
    header = npy.NpyHeader(main.dtype, main.shape)
    header.check_is_cloud()
    grid, fields = header.grid, {}
    for name, values in list(arrays.items()):
        is_field = values.shape[: len(grid)] == grid and values.ndim <= len(grid) + 1 and values.dtype.kind in "biufU"
        if is_field and not main.dtype.names and name not in default_names(main.shape[-1] + 1):
            fields[name] = arrays.pop(name).reshape(math.prod(grid), *values.shape[len(grid) :])
    metadata = Metadata(
        image_size=grid[::-1] if len(grid) == 2 else (),
        values=Values(arrays),
        indexing_values=tuple(name for name, values in arrays.items() if _indexes_points(values, math.prod(grid))),
        origin=origin,
    )
    cloud = npy.cloud_in(main, metadata)
    return Source.of(PointCloud(cloud.xyz, cloud.fields | fields, cloud.metadata))


def _indexes_points(values: np.ndarray, count: int) -> bool:
    """Whether an array that is no field may hold something for each point, or the places of points, as faces do."""
    if values.size <= _MOST_OWN_NUMBERS:
        return False
    return count in values.shape or (values.dtype.kind in "iu" and bool(values.min() >= -1 and values.max() <= count))


def _arrays(path: Path) -> dict[str, np.ndarray]:
    arrays = {}
    try:
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                with archive.open(member) as file:
                    dtype, shape, fortran_order = npy.read_header(file)
                    data = bytearray(file.read())
                check_holds(len(data), math.prod(shape) * dtype.itemsize, f"the array {member.filename!r}")
                array = np.ndarray(shape, dtype, data, order="F" if fortran_order else "C")
                arrays[member.filename.removesuffix(".npy")] = array
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"not a whole .npz file ({error})") from error
    return arrays


def _points_name(arrays: dict[str, np.ndarray]) -> str:
    named = [name for usual in POINT_NAMES for name in arrays if name.lower() == usual]
    shaped = [name for name, a in arrays.items() if a.dtype.names or (a.ndim > 1 and a.shape[-1] >= 3)]
    if not named and len(shaped) != 1:
        raise InputError(f"it is not clear which of the arrays {list(arrays)[:12]} has the points; call it xyz")
    return (named or shaped)[0]


def write(file: BinaryIO, suffix: str, points: Outgoing, ascii: bool) -> None:
    metadata = points.metadata
    cloud, origin = concatenate([points.template, *points]), metadata.origin
    if origin.startswith(_RECORDS):
        per_point = {origin.removeprefix(_RECORDS): records_of(columns_of(cloud, metadata))}
    elif origin == _APART:
        per_point = dict(zip("xyz", cloud.xyz.T)) | cloud.fields
    else:
        fields = dict(cloud.fields)
        usual = default_names(3 + len(fields))[3:] if origin.startswith(_MATRIX) else []
        further = takewhile(lambda name: name in fields and fields[name].dtype == cloud.xyz.dtype, usual)
        name = origin.removeprefix(_MATRIX) if origin.startswith(_MATRIX) else "xyz"
        matrix = np.column_stack([cloud.xyz, *map(fields.pop, further)])
        check_distinct([name, *fields])
        per_point = {name: matrix, **fields}
    grid = npy.grid_of(points.count, replace(metadata, origin="npz"))
    arrays = {name: values.reshape(*grid, *values.shape[1:]) for name, values in per_point.items()}
    check_distinct([*arrays, *metadata.values])
    points.notes.extend([LAID_OUT_ANEW] if origin.startswith("npz") else [])
    with zipfile.ZipFile(file, "w") as archive:
        for name, value in {**arrays, **metadata.values}.items():
            if (array := _as_array(value)) is None:
                points.notes.append(f"value {name!r} left out, since it is no array")
                continue
            if name.encode(errors="ignore").decode() != name:
                raise InputError(f".npz cannot hold the name {name!r}, which is not UTF-8")
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def _as_array(value: Any) -> np.ndarray | None:
    try:
        array = np.asarray(value)
    except ValueError:
        return None
    return None if array.dtype.hasobject else array
