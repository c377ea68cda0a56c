"""How a scanner's software made a point from integers: a count of range, and two angles or a unit vector."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import final

import numpy as np

from pccodec.codecs.scan.columns.grids import with_digits
from pccodec.codecs.scan.columns.ordinals import as_reals, from_ordinals, ordinals, rounded_to
from pccodec.codecs.scan.lists import code_choice, code_flag, code_list, code_real
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.errors import CorruptStreamError
from pccodec.jit.maths import cos_sin

SINGLE, DOUBLE = np.dtype("f4"), np.dtype("f8")
MOST_MANTISSA = 23
LEAST_RANGE = np.float64(2.0**-40).view(np.int64)  # of a floating count, as the bits of a double
LONGEST = (1 << 24) - 1  # of a unit vector, in its own steps
LARGEST_NUMBER = 1e6


class Rounding(IntEnum):
    """What was rounded to float32 on the way to a point. All but the first include the range."""

    NOTHING = 0
    RANGE = 1
    RADIUS = 2  # the range times the cosine of the elevation
    DIRECTION = 3


class Entries(IntEnum):
    """Of a table of sines: the scale's own, as they are or as float32; or any, in either type."""

    COMPUTED = 0
    ROUNDED = 1
    SINGLES = 2
    DOUBLES = 3


def single(values: np.ndarray) -> np.ndarray:
    return rounded_to(values, SINGLE).astype(DOUBLE)


@final
@dataclass(frozen=True)
class Scale:
    """An integer's value: of a range in the cloud's units, or of an angle in revolutions."""

    step: float
    origin: float = 0.0

    @property
    def is_possible(self) -> bool:
        return 1e-100 <= self.step <= LARGEST_NUMBER and abs(self.origin) <= LARGEST_NUMBER

    def values(self, indices: np.ndarray) -> np.ndarray:
        return indices * self.step + self.origin

    def nearest(self, values: np.ndarray) -> np.ndarray:
        return np.rint((values - self.origin) / self.step).astype(np.int64)


@final
@dataclass(frozen=True)
class Floating:
    """Ranges that keep to no step are counted as floats with so many bits after the leading one."""

    mantissa: int

    def values(self, counts: np.ndarray) -> np.ndarray:
        bits = np.minimum(counts.astype(np.int64), 80 << self.mantissa) << 52 - self.mantissa
        return (bits + LEAST_RANGE).view(DOUBLE)

    def nearest(self, ranges: np.ndarray) -> np.ndarray:
        return (ranges.view(np.int64) - LEAST_RANGE >> 51 - self.mantissa) + 1 >> 1


@final
@dataclass(frozen=True)
class Scanner:
    ranges: Scale | Floating
    angles: tuple[Scale, ...]  # azimuth and elevation; or none
    length: int  # of the unit vectors, if there are no angles
    axes: tuple[int, int, int]  # the cloud's, that are the scanner's x, y and z. Azimuth turns about z.
    rounding: Rounding = Rounding.NOTHING
    digits: int = 0  # if any, that the radius has: a line scanner's points were printed, and then tilted

    def distances(self, counts: np.ndarray) -> np.ndarray:
        ranges = self.ranges.values(counts)
        return single(ranges) if self.rounding else ranges

    def radii(self, distances: np.ndarray, cosines: np.ndarray) -> np.ndarray:
        radii = with_digits(distances * cosines, self.digits) if self.digits else distances * cosines
        return single(radii) if self.rounding == Rounding.RADIUS else radii

    def factors(self, indices: np.ndarray, tables: "list[SineTable]", ranks: list[np.ndarray]) -> np.ndarray:
        """Each row's unit vector, or the cosines and sines of its angles, whose `ranks` are places in the tables."""
        if not self.angles:
            return indices / self.length
        return np.vstack([table.entries.take(rank, 1) for table, rank in zip(tables, ranks)])

    def points(self, counts: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """In the scanner's own axes."""
        distances = self.distances(counts)
        if self.angles and self.rounding != Rounding.DIRECTION:
            radii = self.radii(distances, factors[2])
            return np.stack([radii * factors[0], radii * factors[1], distances * factors[3]], 1)
        directions = unit_vectors(factors)
        return np.stack(distances * (single(directions) if self.rounding == Rounding.DIRECTION else directions), 1)


def unit_vectors(factors: np.ndarray) -> np.ndarray:
    return factors if len(factors) == 3 else np.stack([factors[2] * factors[0], factors[2] * factors[1], factors[3]])


def code_scanner(coder: SerialCoder, given: Scanner | None) -> Scanner:
    ranges: Scale | Floating = given.ranges if given else Scale(1.0)
    if code_flag(coder, isinstance(ranges, Floating)):
        ranges = Floating(code_choice(coder, MOST_MANTISSA, isinstance(ranges, Floating) and ranges.mantissa))
    else:
        ranges = _code_scale(coder, ranges if isinstance(ranges, Scale) else None)
    length = code_choice(coder, LONGEST, given and given.length)
    angles = () if length else tuple(_code_scale(coder, given.angles[k] if given else None) for k in range(2))
    z = code_choice(coder, 2, given and given.axes[2])
    x = (z + 1 + code_flag(coder, given and given.axes[0] != (z + 1) % 3)) % 3
    rounding, digits = code_choice(coder, 3, given and given.rounding), code_choice(coder, 15, given and given.digits)
    return Scanner(ranges, angles, length, (x, 3 - x - z, z), Rounding(rounding), digits)


def _code_scale(coder: SerialCoder, given: Scale | None) -> Scale:
    scale = Scale(code_real(coder, given and given.step), code_real(coder, given and given.origin))
    if not scale.is_possible:
        raise CorruptStreamError("a scanner has an impossible step of range or angle")
    return scale


@final
@dataclass(frozen=True)
class SineTable:
    """An angle's distinct indices, in rising order, and what each stands for. Drivers keep such tables too."""

    indices: np.ndarray
    entries: np.ndarray  # [2, k] float64: cosines and sines
    stored: Entries = Entries.COMPUTED
    bits: float = 0.0  # the encoder's estimate of its cost


def plain_table(scale: Scale, indices: np.ndarray) -> SineTable:
    turns = scale.values(indices)
    return SineTable(indices, np.stack(cos_sin(turns - np.rint(turns))))


def code_table(
    coder: SerialCoder, scale: Scale, indices: np.ndarray, earlier: SineTable | None, given: SineTable | None
) -> SineTable:
    """The lesser of each pair is predicted by the scale or the frame before, and the greater by the lesser."""
    table = plain_table(scale, indices)
    if (stored := code_choice(coder, Entries.DOUBLES, given and given.stored)) <= Entries.ROUNDED:
        return replace(table, entries=single(table.entries)) if stored else table
    dtype = DOUBLE if stored == Entries.DOUBLES else SINGLE
    entries, places, known = table.entries, np.arange(len(indices)), np.zeros(len(indices), bool)
    if earlier is not None:
        found = np.searchsorted(earlier.indices, indices).clip(0, len(earlier.indices) - 1)
        known = earlier.indices[found] == indices
        entries[:, known] = earlier.entries[:, found[known]]
    lesser = (np.abs(entries[1]) <= np.abs(entries[0])).astype(np.intp)

    def code(which: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        values = ordinals(rounded_to(as_reals(predicted), dtype))
        wanted = given and ordinals(rounded_to(given.entries[which, places], dtype))
        for part in (known, ~known):
            values[part] += code_list(coder, int(part.sum()), None if wanted is None else (wanted - values)[part])
        entries[which, places] = result = as_reals(from_ordinals(values, dtype)).clip(-2, 2)
        return result

    first, second = code(lesser, entries[lesser, places]), entries[1 - lesser, places]
    code(1 - lesser, np.where(known, second, np.copysign(np.sqrt(np.maximum(1 - first * first, 0)), second)))
    return table
