"""What a frame's points must come back as: within a bound, or as whole numbers of the coarsest last place."""

import numpy as np

from pccodec.codecs.scan.columns.grids import Decimal
from pccodec.codecs.scan.columns.ordinals import bits_of, ordinals, rounded_to
from pccodec.codecs.scan.frames.corrections import COARSEST, FINEST, Bounded
from pccodec.codecs.scan.frames.places import DECADES, DIGITS, DOUBLES, GRID, MOST_DIGITS, SINGLES, Places
from pccodec.codecs.scan.frames.targets import Target
from pccodec.encoder.scan.columns.grid_search import find_grid


def find_target(xyz: np.ndarray, max_error: float, unrounded: bool = False) -> Target:
    return (bounded(xyz, max_error) if max_error else None) or find_places(xyz, unrounded)


def bounded(xyz: np.ndarray, max_error: float) -> Bounded | None:
    """None if the bound leaves no room for rounding to the cloud's type."""
    rounding = 2 * float(np.spacing(xyz.dtype.type(max(xyz.max(), -xyz.min()) + min(max_error, COARSEST))))
    if max_error < max(4 * rounding, 2 * FINEST):
        return None
    return Bounded(xyz.astype(np.float64), max_error, min((max_error - rounding) * 1.15, COARSEST))


def find_places(xyz: np.ndarray, unrounded: bool = False) -> Places:
    """The coarsest that gives every coordinate back. `xyz` has ones in its blank rows, which suit any.

    If the frame before was `unrounded`, no grid or decimals are looked for.
    """
    if not unrounded and (places := _find_rounded(xyz)):
        return places
    # Widening a denormal float32 gives zero on a processor that flushes them, so `rounded_to` refuses those.
    if xyz.itemsize == 4 or np.array_equal(bits_of(rounded_to(xyz, np.dtype("f4")).astype(xyz.dtype)), bits_of(xyz)):
        return Places(SINGLES, ordinals(xyz.astype(np.float32, copy=False)))
    return Places(DOUBLES, ordinals(xyz))


def _find_rounded(xyz: np.ndarray) -> Places | None:
    sample = xyz[:: len(xyz) // 256 | 1].ravel()
    grid = find_grid(sample, float(sample.min()), float(sample.max()), 0)
    if isinstance(grid, Decimal) and not grid.offset and 1e-9 < grid.step < 1e3:
        values = grid.nearest(xyz.astype(np.float64))
        negative = np.flatnonzero(np.signbit(xyz[values == 0]))
        if _gives(places := Places(GRID, values, grid.scale, grid.divisor, negative_zeros=negative), xyz):
            return places
    sample, most = sample[sample != 1], 6 if xyz.itemsize == 4 else MOST_DIGITS
    for digits in range(3, most + 1) if _gives(_in_digits(sample, most), sample) else ():
        if _gives(_in_digits(sample, digits), sample) and _gives(places := _in_digits(xyz, digits), xyz):
            return places
    return None


def _gives(places: Places, xyz: np.ndarray) -> bool:
    return np.array_equal(bits_of(places.coordinates(xyz.dtype)), bits_of(xyz))


def _in_digits(xyz: np.ndarray, digits: int) -> Places:
    size, least = np.abs(xyz).astype(np.float64), 10 ** (digits - 1)
    decade = np.maximum(np.searchsorted(DECADES, size, "right") - 1, 0)
    place = (np.rint(size / DECADES[decade] * least).astype(np.int64) + (9 * decade - 1) * least + 1) * (size > 0)
    return Places(DIGITS, np.where(np.signbit(xyz), ~place, place), digits=digits)
