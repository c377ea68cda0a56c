"""Coordinates as three columns of indices: exactly, or at the nearest points of the grid that meets `max_error`."""

import math
from dataclasses import replace

import numpy as np

from pccodec.codecs.scan.columns.arrays import split
from pccodec.codecs.scan.columns.column import Column
from pccodec.codecs.scan.columns.grids import Binary, Decimal
from pccodec.codecs.scan.columns.ordinals import bits_of, rounded_to
from pccodec.codecs.scan.model import Options
from pccodec.encoder.scan.columns.describing import describe, extent, on_grid, with_table

_FINEST_SHARE = 2.0**-23  # of the longest side: one step for the three axes keeps cells cubic


def describe_axes(xyz: np.ndarray, options: Options, tables: bool = True) -> list[Column]:
    """Their `values` are what the decoder will return."""
    axes = split(xyz)
    if options.max_error and (snapped := _snapped(axes, options)):
        return [with_table(axis) for axis in snapped] if tables else snapped  # the points may lie on a coarser grid
    finest = _FINEST_SHARE * max(map(extent, axes)) if xyz.dtype.itemsize < 8 else 0.0
    return [describe(values, finest, tables=tables) for values in axes]


def with_finer_cells(axis: Column) -> Column:
    """For float16: cells near a typical value's last place, not the largest one's, so that fewer bits are raw."""
    grid, sample = axis.mapping.grid, np.abs(axis.values[:: len(axis.values) // 1024 | 1])
    if axis.values.dtype != np.float16 or not isinstance(grid, Binary) or not np.isfinite(axis.values).all():
        return axis
    exponent = int(np.frexp(np.median(sample))[1]) - grid.precision + 1
    is_finer = grid.precision and exponent < grid.exponent
    return on_grid(axis.values, replace(grid, exponent=exponent)) if is_finer else axis


def _snapped(axes: list[np.ndarray], options: Options) -> list[Column] | None:
    """None where the coordinates' type cannot hold the grid's points closely enough."""
    if options.steps is None:
        return None
    dtype, columns = axes[0].dtype, []
    for values, step, offset in zip(axes, options.steps, options.offset):
        grid = Decimal(scale=step, offset=offset)
        if dtype.kind != "f":
            grid = Decimal(scale=max(2 * np.floor((step - 1) / 2) + 1, 1.0))  # an odd step errs least for its size
        reals = values.astype(np.float64, copy=False)
        if not (grid.storable and max(-reals.min(), reals.max()) + abs(offset) < 2.0**52 * min(step, 1e200)):
            return None
        moved = grid.values(grid.nearest(reals))
        columns.append(
            on_grid(rounded_to(moved, dtype), grid) if dtype.kind == "f" else on_grid(moved.astype(dtype), None)
        )
    return (
        columns
        if is_within(np.stack([each.values for each in columns], 1), np.stack(axes, 1), options.max_error)
        else None
    )


def is_within(decoded: np.ndarray, xyz: np.ndarray, max_error: float) -> bool:
    """Rows that are not finite must come back as they were."""
    if decoded.dtype == xyz.dtype and np.array_equal(bits_of(decoded), bits_of(xyz)):
        return True
    if not max_error or (xyz.dtype.kind != "f" and np.abs(xyz.astype(np.float64)).max() >= 2.0**53):
        return False
    error = (decoded.astype(np.float64, copy=False) - xyz) / max_error
    far = np.flatnonzero(~(np.einsum("ij,ij->i", error, error) <= 1 - 1e-9))
    return decoded[far].tobytes() == xyz[far].tobytes()


def _empty_point(sample: np.ndarray) -> np.ndarray | int | None:
    """What a driver writes for no return: zeros, which become the sensor's place if the cloud is moved."""
    if (sample == 0).all(1).sum() > 4:
        return 0
    _, first, counts = np.unique(sample.astype(np.float64) @ [1, math.e, np.pi], True, False, True)
    ordered = np.sort(np.append(counts, 0))
    return sample[first[counts.argmax()]] if ordered[-1] > max(len(sample) / 64, 8 * ordered[-2]) else None


def blank_rows(xyz: np.ndarray, exact: bool) -> np.ndarray | None:
    """Which rows hold no point, if some do and some do not: those that are not finite, and one point if it is common.

    If `exact`, a row with a finite coordinate is a point, and its others are patched.
    """
    blank = np.zeros(len(xyz), bool)
    if xyz.dtype.kind == "f" and not np.isfinite(xyz).all():
        x, y, z = np.isfinite(xyz).T
        blank = ~(x | y | z if exact else x & y & z)
    if (empty := _empty_point(xyz[:: len(xyz) // 1024 | 1])) is not None:
        x, y, z = (xyz == empty).T
        blank |= x & y & z
    return blank if 0 < np.count_nonzero(blank) < len(xyz) else None
