"""Coordinates as whole numbers of their last places, whether they were rounded to floats, to a grid or to text."""

from dataclasses import dataclass, replace
from typing import Any, final

import numpy as np

from pccodec.codecs.scan.columns.ordinals import from_ordinals, rounded_to
from pccodec.codecs.scan.lists import code_choice
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.errors import CorruptStreamError
from pccodec.jit.compiling import inner
from pccodec.jit.maths import nearest

# What a place is: a float32, a float64, a step of a grid, or the last of so many significant decimal digits.
SINGLES, DOUBLES, GRID, DIGITS = range(4)
MOST_DIGITS = 9
DECADES = np.array([float(f"1e{power}") for power in range(-12, 8)])
TENS = np.array([float(10**power) for power in range(23)])


@final
@dataclass(frozen=True)
class Places:
    of: int
    values: np.ndarray  # int64
    scale: float = 1.0  # a grid's coordinate is value * scale / divisor
    divisor: float = 1.0
    digits: int = 1
    negative_zeros: np.ndarray | None = None  # which of a grid's zeros, counted row by row, are -0

    @property
    def unit(self) -> float:
        """A grid's step, or the least mantissa of so many digits."""
        return TENS[self.digits - 1] if self.of == DIGITS else self.scale / self.divisor

    @property
    def noise(self) -> float:
        """How far rounding to the grid moved a coordinate."""
        return 0.3 * self.unit if self.of == GRID else 0.0

    def reordered(self, order: np.ndarray) -> "Places":
        values = self.values[order]
        if self.of != GRID:
            return replace(self, values=values)
        signs = np.signbit(self.coordinates(np.dtype("f8")))[order]
        return replace(self, values=values, negative_zeros=np.flatnonzero(signs[values == 0]))

    def coordinates(self, dtype: np.dtype) -> np.ndarray:
        if self.of in (SINGLES, DOUBLES):
            return from_ordinals(self.values, np.dtype("f4" if self.of == SINGLES else "f8")).astype(dtype, copy=False)
        if self.of == DIGITS:
            place, least = np.where(self.values < 0, ~self.values, self.values), int(self.unit)
            decade, mantissa = np.divmod(place - 1, 9 * least)
            power = decade.clip(0, len(DECADES) - 1) - 12 - (self.digits - 1)
            size = (mantissa + least) * (place > 0) * TENS[np.maximum(power, 0)] / TENS[np.maximum(-power, 0)]
            return np.copysign(size, self.values).astype(dtype)
        xyz = rounded_to(self.values * self.scale / self.divisor, dtype)
        if self.negative_zeros is not None:
            xyz.ravel()[np.flatnonzero(self.values.ravel() == 0)[self.negative_zeros]] = -0.0
        return xyz


@inner
def locate(x: float, of: int, unit: float) -> tuple[int, float, float]:
    """The place nearest x, how many places x lies above it, and their spacing."""
    place: Any
    spacing: Any
    if of == GRID:
        place = nearest(x / unit)
        return place, min(max(x / unit - place, -0.5), 0.5), unit
    size = abs(x) if abs(x) > 2.0**-70 else 0.0
    if of == SINGLES:
        rounded = np.float32(size)
        place = np.int64(rounded.view(np.int32))
        spacing = np.int64(((place >> 23) + 1023 - 150) << 52).view(np.float64)
        above = (size - np.float64(rounded)) / spacing
    elif of == DOUBLES:
        place, above = np.float64(size).view(np.int64), 0.0
        spacing = np.int64(max((place >> 52) - 52, 800) << 52).view(np.float64)
    else:
        decade = len(DECADES) - 1
        while decade and size < DECADES[decade]:
            decade -= 1
        spacing = DECADES[decade] / unit
        exact = size / spacing + (9 * decade - 1) * unit + 1 if size >= DECADES[0] else 0.0
        place = nearest(exact)
        above = min(max(exact - place, -0.5), 0.5)
    return (~place, -above, spacing) if x < 0 else (place, above, spacing)


def code_spacing(coder: SerialCoder, given: Places | None) -> Places:
    """What the places are, with no values yet."""
    places = Places(code_choice(coder, DIGITS, given and given.of), np.zeros(0, np.int64))
    if places.of == DIGITS:
        return replace(places, digits=code_choice(coder, MOST_DIGITS - 1, given and given.digits - 1) + 1)
    if places.of == GRID:
        scale, divisor = coder.floats(2, given and [given.scale, given.divisor]).tolist()
        if not (divisor > 0 and 1e-9 <= scale / divisor <= 1e3):
            raise CorruptStreamError("a frame's grid has an impossible step")
        return replace(places, scale=scale, divisor=divisor)
    return places
