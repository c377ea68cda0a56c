"""A tolerance for each field. Values move to a grid, which the exact coder then finds and codes as small integers."""

import math
import re
from collections.abc import Mapping
from numbers import Real

import numpy as np

from pccodec.cloud.field_patterns import matched, meant
from pccodec.cloud.metadata import Metadata
from pccodec.cloud.points import PointCloud
from pccodec.codecs.frame import shortened
from pccodec.errors import InputError
from pccodec.format.header import Header

Scaling = tuple[np.ndarray, np.ndarray]  # a field is its stored integers times the first, plus the second
_STEP_BITS = 7  # significant ones: a step is then within 2% of twice the tolerance
_SMALLEST, _LARGEST = 1e-200, 1e200
_CHANNELS = re.compile(r"(scalar_|packed_?)?[ax]?(rgb|bgr)[ax]?(8|32|_?packed)?", re.IGNORECASE)
_MAY_BE_PACKED = re.compile(r"(.*_)?(colou?rs?|[ax]?(rgb|bgr)[ax]?\d*)|.*packed.*", re.IGNORECASE)
_FLAGS = re.compile(r"\w+InvalidState|is\w+Invalid|.+\.length")  # E57's, and the lengths of PLY's uneven lists
_INDICES = re.compile(r"scan|(row|column)Index|wavepacket_(index|offset|size)")  # into the rest of a cloud's file


def checked_tolerances(given: object) -> dict[str, float]:
    if not isinstance(given, Mapping) or not all(isinstance(pattern, str) for pattern in given):
        raise InputError(f"`tolerance` must map names to bounds, as in {{'nx': 0.01}}, not {given!r:.100}")
    for pattern, bound in given.items():
        if (
            isinstance(bound, bool)
            or not isinstance(bound, Real)
            or (bound and not _SMALLEST < float(bound) < _LARGEST)
        ):
            raise InputError(f"the `tolerance` of {pattern!r} must be a finite number from 0 up, not {bound!r}")
    return {pattern: float(bound) for pattern, bound in given.items()}


def tolerances_of(fields: Mapping[str, np.ndarray], patterns: Mapping[str, float]) -> dict[str, float]:
    """A field's own name overrides wildcards, of which the tightest holds. Text, booleans and flags stay exact."""
    for pattern in patterns:
        if not any(fields[name].dtype.kind in "iuf" for name in matched(list(fields), [pattern])):
            raise InputError(f"{pattern!r} does not hold numbers, so it cannot have a `tolerance`")
    bounds = {name: _bound(name, patterns) for name, values in fields.items() if _can_move(name, values)}
    return {name: bound for name, bound in bounds.items() if bound}


def _can_move(name: str, values: np.ndarray) -> bool:
    """Bits that may be packed in an unknown way have no distance that means anything."""
    if _MAY_BE_PACKED.fullmatch(name) and values.ndim == 1 and values.itemsize > 1:
        return _is_packed_colour(name, values)
    return values.dtype.kind in "iuf" and not _FLAGS.fullmatch(name)


def _bound(name: str, patterns: Mapping[str, float]) -> float:
    """An index that moved would point at something else, so only its own name moves it."""
    wildcards = (x for pattern, x in patterns.items() if meant([name], pattern) and not _INDICES.fullmatch(name))
    return patterns.get(name, min(wildcards, default=0))


def changed_columns(original: PointCloud, header: Header) -> set[str]:
    """The names of the coordinates and fields that a file does not hold exactly."""
    exact = {field.name for field in header.fields if not field.tolerance}
    moved = [] if header.promise == "lossless" else [axis.name for axis in original.metadata.axes]
    return {*moved, *original.fields.keys() - exact}


def las_scalings(metadata: Metadata) -> dict[str, Scaling]:
    """Of the extra dimensions that LAS stores as scaled integers."""
    if not any(record.describes_extra_bytes for record in metadata.las_records):
        return {}
    from pccodec.io.las.points import descriptors_in, extra_dimensions

    dimensions = extra_dimensions([], descriptors_in(metadata.las_records), 1 << 16)
    return {dimension.name: dimension.scaling for dimension in dimensions if dimension.scaling}


def snapped(name: str, values: np.ndarray, tolerance: float, scaling: Scaling | None = None) -> np.ndarray:
    """Values of the same type, each within `tolerance` of its original. Any that the grid fails stay as they were."""
    if not (tolerance and values.size):
        return values
    numbers = _numbers(name, values)
    with np.errstate(all="ignore"):
        if numbers.dtype.kind in "iu":
            return _snap_integers(numbers, math.floor(tolerance)).view(values.dtype).reshape(values.shape)
        near = (_snap_scaled(numbers, tolerance, scaling) if scaling else _snap_floats(numbers, tolerance)).astype(
            values.dtype
        )
    return np.where(beyond_tolerance(name, values, near, tolerance, each=True) | np.isnan(values), values, near)


def beyond_tolerance(
    name: str, original: np.ndarray, decoded: np.ndarray, tolerance: float, *, each: bool = False
) -> np.ndarray:
    """Whether each point, or `each` value, breaks the bound. NaN and infinities must be where they were."""
    first, second = _numbers(name, original), _numbers(name, decoded)
    with np.errstate(all="ignore"):
        if first.dtype.kind in "iu" and second.dtype == first.dtype:
            apart = (np.maximum(first, second) - np.minimum(first, second)).view(f"u{first.itemsize}")
            within = apart <= min(math.floor(tolerance), np.iinfo(apart.dtype).max)
        else:
            within = np.abs(np.subtract(first, second, dtype=np.float64)) <= tolerance
            within |= (first == second) | (np.isnan(first) & np.isnan(second))
    return ~within if each or within.ndim == 1 else ~within.all(1)


def _is_packed_colour(name: str, values: np.ndarray) -> bool:
    return bool(_CHANNELS.fullmatch(name)) and values.ndim == 1 and values.dtype.str[1:] in ("f4", "u4", "i4")


def _numbers(name: str, values: np.ndarray) -> np.ndarray:
    """PCL packs a colour in one 32-bit value, whose four bytes are the numbers."""
    if _is_packed_colour(name, values):
        return np.ascontiguousarray(values).view(np.uint8).reshape(-1, 4)
    return values


def _snap_integers(values: np.ndarray, reach: int) -> np.ndarray:
    """The grid starts at the lowest value and stops at the highest, so a bit field's values still fit their bits."""
    unsigned = np.dtype(f"u{values.itemsize}")
    low = values.min(0)
    above = (values - low).view(unsigned).astype(np.uint64)
    reach = min(reach, 1 << 62)
    rest = above % (2 * reach + 1)
    moved = above - rest + (rest > reach) * np.minimum(2 * reach + 1, above.max(0) - (above - rest))
    return moved.astype(unsigned).view(values.dtype) + low


def _snap_floats(values: np.ndarray, tolerance: float) -> np.ndarray:
    """The step has few enough bits that the type holds its multiples exactly."""
    wide = values.astype(np.float64)
    largest = np.abs(wide).max(initial=0, where=np.isfinite(wide))
    spare = np.finfo(values.dtype).nmant + 1 - math.frexp(min(largest / tolerance / 2 + 1, _LARGEST))[1]
    step = shortened(2 * tolerance, min(max(spare, 1), _STEP_BITS))
    return np.rint(wide / step) * step + 0.0  # the sum turns -0 into 0


def _snap_scaled(values: np.ndarray, tolerance: float, scaling: Scaling) -> np.ndarray:
    """Onto values that LAS can store, so that writing them adds no error."""
    scale, offset = scaling
    stored = np.nan_to_num(np.rint((values - offset) / scale)).clip(-(2.0**33), 2.0**33).astype(np.int64)
    reach = math.floor(min(tolerance / np.abs(scale).max() * (1 - 1e-9), 2.0**33))
    return _snap_integers(stored, reach) * scale + offset
