"""The two kinds of grid that turn integers back into floats."""

from dataclasses import dataclass

import numpy as np

from pccodec.codecs.scan.lists import code_choice, code_flag, code_real
from pccodec.entropy.serial.streams import SerialCoder

DIVISORS = (*(float(10**digits) for digits in range(16)), 127.0, 255.0, 32767.0, 65535.0)
LOWEST_EXPONENT, HIGHEST_EXPONENT = -960, 960  # with any count and low bits, a float64 is then normal and finite


@dataclass(frozen=True)
class Decimal:
    """Each way that software makes a float from a count: k / 100, k * 0.01 or k * 0.01 + offset."""

    divisor: float = 1.0
    scale: float = 1.0
    offset: float = 0.0

    def nearest(self, values: np.ndarray) -> np.ndarray:
        return np.rint((values - self.offset) * (self.divisor / self.scale)).astype(np.int64)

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


Grid = Decimal | Binary


def code_grid(coder: SerialCoder, grid: Grid | None) -> Grid:
    if code_flag(coder, isinstance(grid, Binary)):
        exponent = grid.exponent - LOWEST_EXPONENT if isinstance(grid, Binary) else None
        exponent = code_choice(coder, HIGHEST_EXPONENT - LOWEST_EXPONENT, exponent) + LOWEST_EXPONENT
        return Binary(exponent, code_choice(coder, 53, isinstance(grid, Binary) and grid.precision))
    place = DIVISORS.index(grid.divisor) if isinstance(grid, Decimal) else None
    divisor = DIVISORS[code_choice(coder, len(DIVISORS) - 1, place)]
    if not code_flag(coder, grid != Decimal(divisor)):
        return Decimal(divisor)
    # Most scales are the reciprocal of a divisor.
    scales, scale = [1 / each for each in DIVISORS], grid.scale if isinstance(grid, Decimal) else 0.0
    place = code_choice(coder, len(scales), scales.index(scale) if scale in scales else len(scales))
    scale = scales[place] if place < len(scales) else code_real(coder, scale)
    return Decimal(divisor, scale, code_real(coder, isinstance(grid, Decimal) and grid.offset))
