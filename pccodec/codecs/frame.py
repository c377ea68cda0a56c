"""Between a cloud's own coordinates and those of its cells. Points are float64 *columns*, [3, n], throughout."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from pccodec.format.header import ZERO, Triple
from pccodec.format.modes import Frame, Grid

_LEAST_NORMAL = 2.0**-1022


class Box(NamedTuple):
    low: Triple
    high: Triple

    @classmethod
    def around(cls, columns: np.ndarray) -> "Box":
        return cls(tuple(columns.min(1).tolist()), tuple(columns.max(1).tolist()))

    @classmethod
    def of_points(cls, xyz: np.ndarray) -> "Box":
        return cls(*(tuple(float(end(axis)) for axis in xyz.T) for end in (np.min, np.max)))

    @property
    def extent(self) -> float:
        return max(high - low for low, high in zip(self.low, self.high))

    @property
    def bounds(self) -> tuple[Triple, Triple] | None:
        """As a tile's header can have them: only if they are finite, and widened past the denormal numbers."""
        if not np.isfinite(self).all():
            return None
        low = tuple(-_LEAST_NORMAL if 0 < abs(x) < _LEAST_NORMAL else x for x in self.low)
        return low, tuple(_LEAST_NORMAL if 0 < abs(x) < _LEAST_NORMAL else x for x in self.high)

    def widened(self, margin: float) -> "Box":
        return Box(tuple(x - margin for x in self.low), tuple(x + margin for x in self.high))


def columns_of(xyz: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(xyz.T, np.float64)


def shortened(value: float, bits: int) -> float:
    """Rounded down to this many significant bits, which is all that a header then spends on it."""
    fraction, exponent = math.frexp(value)
    return math.ldexp(math.floor(fraction * 2**bits), exponent - bits)


def frame_around(box: Box, side: float, phase: tuple[int, ...], offset: Triple = ZERO) -> Frame:
    """The frame on the shifted grid whose first cell holds the box's lowest corner."""
    quarters = (4 * (Fraction(low) - Fraction(shift)) // Fraction(side) for low, shift in zip(box.low, offset))
    return Frame(side, tuple(q - (q - p) % 4 for q, p in zip(quarters, phase)), offset)


def corner_of(frame: Frame) -> np.ndarray:
    """[3, 1]"""
    above, below = frame.side.as_integer_ratio()  # integers divide to the nearest double, however long they are
    return np.array([[origin * above / (4 * below) + shift] for origin, shift in zip(frame.origin, frame.offset)])


def stored_as(xyz: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Doubles, which are changed, as the nearest finite values of a float type."""
    largest = float(np.finfo(dtype).max)
    return xyz.clip(-largest, largest, out=xyz).astype(dtype, order="C", copy=False)


@np.errstate(over="ignore")
def off_grid(integers: np.ndarray, grid: Grid, dtype: np.dtype) -> np.ndarray:
    return stored_as(integers * np.array(grid.steps) + np.array(grid.offset), dtype)
