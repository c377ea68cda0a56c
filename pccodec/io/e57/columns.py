"""Between the columns of an E57 scan and a cloud's coordinates and fields."""

import re

import numpy as np

from pccodec.cloud.columns import cast_if_exact, exactly
from pccodec.errors import InputError
from pccodec.io.e57.tree import Node

CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
OURS = "pccodec"  # the prefix of fields that E57 does not define
EXTENSIONS = {"nor": "http://www.libe57.org/E57_NOR_surface_normals.txt", OURS: "urn:pccodec:fields"}
_RENAMED = {"red": "colorRed", "green": "colorGreen", "blue": "colorBlue"} | {
    f"n{axis}": f"nor:normal{axis.upper()}" for axis in "xyz"
}
_STANDARD = re.compile(
    "intensity|timeStamp|(row|column|return)Index|returnCount|is(Color|Intensity|TimeStamp)Invalid"
    "|(cartesian|spherical)InvalidState|spherical(Range|Azimuth|Elevation)"
)


def field_name(column: str) -> str:
    return next((name for name, theirs in _RENAMED.items() if theirs == column), column.removeprefix(f"{OURS}:"))


def column_name(field: str) -> str:
    if field in _RENAMED or _STANDARD.fullmatch(field):
        return _RENAMED.get(field, field)
    return f"{OURS}:" + re.sub(r"^(?=[^A-Za-z_])|[^A-Za-z0-9_.\-]", "_", field)


def dtype_of(column: Node) -> np.dtype:
    kind, _, low, high, *rest = column
    if kind != "integer":
        return np.dtype("f4" if kind == "float" and rest[0] else "f8")
    fitting = (
        code for code in ("u1", "i1", "u2", "i2", "u4", "i4") if np.iinfo(code).min <= low <= high <= np.iinfo(code).max
    )
    return np.dtype(next(fitting, "i8"))


def values_of(stored: np.ndarray, name: str, column: Node, dtype: np.dtype) -> np.ndarray:
    """A column in the type that it has in the cloud, which must not lose a digit."""
    values = scaled(stored, column)
    if column[0] == "scaled" and not np.array_equal(np.rint((values - column[5]) / column[4]).astype("i8"), stored):
        raise InputError(f"the column {name!r} has a scale too fine for float64")
    return exactly(values, dtype, name)


def scaled(stored: np.ndarray, column: Node) -> np.ndarray:
    return stored * column[4] + column[5] if column[0] == "scaled" else stored.astype(dtype_of(column), copy=False)


@np.errstate(invalid="ignore", over="ignore", divide="ignore")
def as_stored(values: np.ndarray, column: Node, slack: float = 0.0) -> np.ndarray | None:
    """What the column stores for the values, if it holds them all to within `slack`."""
    kind, _, low, high, *rest = column
    if kind == "float":
        stored = (np.where(np.abs(values) <= slack, 0, values) if slack else values).astype(dtype_of(column))
        is_inside = True  # a float's limits do not affect how it is stored, and real files overstep them
    else:
        steps = np.rint((values - rest[1]) / rest[0]) if kind == "scaled" else np.rint(values) if slack else values
        if (whole := cast_if_exact(steps, np.dtype(np.int64))) is None:
            return None
        stored, is_inside = whole, bool(((low <= whole) & (whole <= high)).all())
    back = scaled(stored, column)
    is_close = np.allclose(back, values, 0, slack, True) if slack else np.array_equal(back, values, equal_nan=True)
    return stored if is_inside and is_close else None


def new_column(dtype: np.dtype) -> Node:
    if dtype.kind == "f":
        largest = float(np.finfo(np.result_type(dtype, "f4")).max)
        return ["float", 0.0, -largest, largest, dtype.itemsize <= 4]
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return ["integer", 0, low, min(high, 2**63 - 1)]
