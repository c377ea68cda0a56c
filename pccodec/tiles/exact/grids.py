"""The two kinds of grid that turn integers back into floats."""

from dataclasses import dataclass

import numpy as np

from pccodec.entropy.adaptive import bit_length
from pccodec.entropy.coder import Coder
from pccodec.tiles.exact.scalars import code_flag, code_real, member

DIVISORS = (*(float(10**digits) for digits in range(16)), 127.0, 255.0, 32767.0, 65535.0)
LOWEST_EXPONENT = -1074


@dataclass(frozen=True)
class Decimal:
    """Each way that software makes a float from a count: k / 100, k * 0.01 or k * 0.01 + offset."""

    divisor: float = 1.0
    scale: float = 1.0
    offset: float = 0.0

    def nearest(self, values: np.ndarray) -> np.ndarray:
        return np.rint((values - self.offset) * (self.divisor / self.scale)).astype(np.int64)

    def values(self, counts: np.ndarray) -> np.ndarray:
        return counts * self.scale / self.divisor + self.offset


@dataclass(frozen=True)
class Binary:
    """Floats of `precision` significant bits: a count of 2**exponent, then the bits below that."""

    exponent: int
    precision: int

    def nearest(self, values: np.ndarray) -> np.ndarray:
        """Towards zero, so that the low bits always add to the magnitude."""
        return np.ldexp(values, -self.exponent).astype(np.int64)

    def low_widths(self, counts: np.ndarray) -> np.ndarray:
        return np.where(counts == 0, 0, np.maximum(self.precision - bit_length(np.abs(counts).view(np.uint64)), 0))

    def code_low_bits(self, coder: Coder, counts: np.ndarray, values: np.ndarray | None) -> np.ndarray:
        """Returns the whole values."""
        widths = self.low_widths(counts).astype(np.int32)
        wanted = None if values is None else np.ldexp(np.abs(values), widths - self.exponent).astype(np.uint64)
        significands = np.abs(counts) << widths | coder.bits(widths, wanted).view(np.int64)
        return np.ldexp((np.sign(counts) * significands).astype(np.float64), self.exponent - widths)


Grid = Decimal | Binary


def code_grid(coder: Coder, grid: Grid | None) -> Grid:
    if code_flag(coder, isinstance(grid, Binary)):
        exponent = coder.number(2098, grid.exponent - LOWEST_EXPONENT if isinstance(grid, Binary) else None)
        return Binary(exponent + LOWEST_EXPONENT, coder.number(54, member(grid, "precision")))
    divisor = DIVISORS[coder.number(len(DIVISORS), DIVISORS.index(grid.divisor) if isinstance(grid, Decimal) else None)]
    if not code_flag(coder, grid != Decimal(divisor)):
        return Decimal(divisor)
    return Decimal(divisor, *(code_real(coder, member(grid, name)) for name in ("scale", "offset")))
