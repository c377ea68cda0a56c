"""The kinds of grid that turn integers back into floats."""

from dataclasses import dataclass

import numpy as np

from pccodec.codecs.scan.lists import code_choice, code_flag, code_real
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.errors import UnsupportedError

DIVISORS = (*(float(10**digits) for digits in range(16)), 127.0, 255.0, 32767.0, 65535.0)
TENS = np.array([float(10**power) for power in range(23)])  # all that float64 holds exactly
_DECADES = np.concatenate([1 / TENS[:0:-1], TENS])
MOST_DIGITS = 15
_SPARSE, _DIGITS = 54, 55  # in place of a binary grid's precision
LOWEST_EXPONENT, HIGHEST_EXPONENT = -960, 960  # with any count and low bits, a float64 is then normal and finite


@dataclass(frozen=True)
class Decimal:
    """Each way that software makes a float from a count: k / 100, k * 0.01 or k * 0.01 + offset."""

    divisor: float = 1.0
    scale: float = 1.0
    offset: float = 0.0

    def nearest(self, values: np.ndarray) -> np.ndarray:
        steps = values - self.offset
        steps *= self.divisor / self.scale
        return np.rint(steps, out=steps).astype(np.int64)

    def values(self, counts: np.ndarray) -> np.ndarray:
        values = counts * self.scale
        if self.divisor != 1:
            values /= self.divisor
        values += self.offset
        return values

    @property
    def step(self) -> float:
        return self.scale / self.divisor

    @property
    def storable(self) -> bool:
        return 1e-100 <= abs(self.scale) <= 1e100 and (not self.offset or 1e-100 <= abs(self.offset) <= 1e100)


@dataclass(frozen=True)
class Binary:
    """Floats of `precision` significant bits: a count of 2**exponent, then the bits below that."""

    exponent: int
    precision: int  # 0: fixed point, with no low bits
    sparse: bool = False  # the low bits often end in zeros, whose number is then learned

    def nearest(self, values: np.ndarray) -> np.ndarray:
        """Towards zero, so that the low bits always add to the magnitude."""
        return (values * 2.0**-self.exponent).astype(np.int64)

    def values(self, counts: np.ndarray) -> np.ndarray:
        """With their low bits all zero."""
        return counts * self.step

    def low_widths(self, counts: np.ndarray) -> np.ndarray:
        lengths = np.frexp(counts.astype(np.float64))[1]
        return np.where(counts == 0, 0, np.maximum(self.precision - lengths, 0))

    @property
    def step(self) -> float:
        return 2.0**self.exponent


def times_ten_to(values: np.ndarray, powers: np.ndarray | int) -> np.ndarray:
    """Rounded once. A whole number then comes out as a parser would read it from text with that exponent."""
    return values * TENS.take(powers, mode="clip") / TENS.take(-powers, mode="clip")


def decades(values: np.ndarray) -> np.ndarray:
    """The exponent of each one's first digit, from -23 to 22."""
    return _DECADES.searchsorted(np.abs(values), "right") - len(TENS)


def with_decimals(values: np.ndarray, decimals: np.ndarray | int) -> np.ndarray:
    """Doubles as they are parsed after being printed with so many decimals."""
    return times_ten_to(np.rint(times_ten_to(values, decimals)), -decimals)


def with_digits(values: np.ndarray, digits: np.ndarray | int) -> np.ndarray:
    """The same, for significant digits."""
    return with_decimals(values, digits - 1 - decades(values))


@dataclass(frozen=True)
class Digits:
    """Text of `precision` significant digits, as %g prints it: a count of 10**exponent, then the digits below that."""

    exponent: int
    precision: int

    def nearest(self, values: np.ndarray) -> np.ndarray:
        """Towards zero, but for the error of parsing."""
        return (times_ten_to(values, -self.exponent) * (1 + 0.4 / TENS[self.precision])).astype(np.int64)

    def values(self, counts: np.ndarray) -> np.ndarray:
        return times_ten_to(counts, self.exponent)

    def low_widths(self, counts: np.ndarray) -> np.ndarray:
        """In digits."""
        lengths = TENS.searchsorted(np.abs(counts.astype(np.float64)), "right")
        return np.where(counts == 0, 0, np.maximum(self.precision - lengths, 0))

    @property
    def step(self) -> float:
        return float(times_ten_to(np.ones(1), self.exponent)[0])


Grid = Decimal | Binary | Digits


def _code_floating(coder: SerialCoder, grid: Binary | Digits | None) -> Binary | Digits:
    exponent = code_choice(coder, HIGHEST_EXPONENT - LOWEST_EXPONENT, grid and grid.exponent - LOWEST_EXPONENT)
    exponent += LOWEST_EXPONENT
    code = code_choice(
        coder, 63, grid and (_DIGITS if isinstance(grid, Digits) else _SPARSE * grid.sparse or grid.precision)
    )
    if code > _DIGITS:
        raise UnsupportedError("a column's grid needs a newer release of pccodec")
    if code == _DIGITS:
        return Digits(exponent, code_choice(coder, MOST_DIGITS - 1, grid and grid.precision - 1) + 1)
    return (
        Binary(exponent, code_choice(coder, 53, grid and grid.precision), True)
        if code == _SPARSE
        else Binary(exponent, code)
    )


def code_grid(coder: SerialCoder, grid: Grid | None) -> Grid:
    floating = None if isinstance(grid, Decimal) else grid
    if code_flag(coder, floating):
        return _code_floating(coder, floating)
    place = DIVISORS.index(grid.divisor) if isinstance(grid, Decimal) else None
    divisor = DIVISORS[code_choice(coder, len(DIVISORS) - 1, place)]
    if not code_flag(coder, grid != Decimal(divisor)):
        return Decimal(divisor)
    # Most scales are the reciprocal of a divisor.
    scales, scale = [1 / each for each in DIVISORS], grid.scale if isinstance(grid, Decimal) else 0.0
    place = code_choice(coder, len(scales), scales.index(scale) if scale in scales else len(scales))
    scale = scales[place] if place < len(scales) else code_real(coder, scale)
    return Decimal(divisor, scale, code_real(coder, isinstance(grid, Decimal) and grid.offset))
