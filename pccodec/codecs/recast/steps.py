"""What software may have done to an array of numbers. Each step makes doubles from an [n, k] inner array of `dtype`."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from pccodec.codecs.scan.columns.grids import TENS, Grid, code_grid, with_decimals, with_digits
from pccodec.codecs.scan.columns.ordinals import as_reals, rounded_to
from pccodec.codecs.scan.lists import code_choice, code_flag, code_real
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.errors import UnsupportedError

HALF, SINGLE = np.dtype("f2"), np.dtype("f4")
SURE_DIGITS = 6  # of a decimal, that float32 keeps: one with fewer comes out the same when printed with these
Style = IntEnum("Style", "CAST DECIMALS DIGITS SHORTEST", start=0)


def _doubles(inner: np.ndarray) -> np.ndarray:
    """With one NaN and no denormals, since processors differ in what they make of the others."""
    return np.where(np.isnan(inner), np.nan, np.where(np.isinf(inner), inner, np.copysign(as_reals(inner), inner)))


@dataclass(frozen=True)
class Widening:
    """Narrower floats were cast, or printed and parsed."""

    dtype: np.dtype
    style: Style = Style.CAST
    places: int = 0  # decimals, or significant digits

    def apply(self, inner: np.ndarray) -> np.ndarray:
        values = _doubles(inner)
        if self.style == Style.CAST:
            return values
        if self.style != Style.SHORTEST:
            return (with_decimals if self.style == Style.DECIMALS else with_digits)(values, self.places)
        shortest = with_digits(values, 9)
        for digits in range(8, SURE_DIGITS - 1, -1):
            shorter = with_digits(values, digits)
            shortest = np.where(rounded_to(shorter, self.dtype) == values, shorter, shortest)
        return shortest


@dataclass(frozen=True)
class Counting:
    """Integers were put on a grid."""

    grids: tuple[Grid, ...]
    dtype = np.dtype("i8")

    def apply(self, inner: np.ndarray) -> np.ndarray:
        return np.stack([grid.values(counts) for grid, counts in zip(self.grids, inner.T)], 1)


@dataclass(frozen=True)
class Transform:
    """Doubles were scaled, turned and shifted."""

    matrix: np.ndarray  # [k, k + 1]: the last column is the shift
    dtype = np.dtype("f8")

    def apply(self, inner: np.ndarray) -> np.ndarray:
        values, total = _doubles(inner), np.zeros(inner.shape)
        for column, factors in zip(values.T, self.matrix.T):
            total += column[:, None] * factors  # not a matrix product, whose rounding differs between libraries
        return total + self.matrix[:, -1]


Step = Widening | Counting | Transform
_KINDS = Widening, Counting, Transform


def predict(step: Step, inner: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The outer array, but for its patches."""
    values = step.apply(inner)
    if dtype.kind != "f":
        return np.rint(as_reals(values).clip(-(2.0**62), 2.0**62)).astype(np.int64).astype(dtype)
    return np.where(np.isnan(values), dtype.type("nan"), rounded_to(values, dtype))


def code_step(coder: SerialCoder, columns: int, step: Step | None) -> Step:
    kind = code_choice(coder, 7, step and _KINDS.index(type(step)))
    if kind >= len(_KINDS):
        raise UnsupportedError("a tile's recipe needs a newer release of pccodec")
    if _KINDS[kind] is Counting:
        grids = step.grids if isinstance(step, Counting) else [None] * columns
        return Counting(tuple(code_grid(coder, grid) for grid in grids))
    if _KINDS[kind] is Transform:
        numbers = step.matrix.ravel() if isinstance(step, Transform) else np.zeros(columns * (columns + 1))
        return Transform(np.array([code_real(coder, each) for each in numbers]).reshape(columns, -1))
    given = step if isinstance(step, Widening) else Widening(SINGLE)
    dtype, style = HALF if code_flag(coder, given.dtype == HALF) else SINGLE, Style(code_choice(coder, 3, given.style))
    has_places = style in (Style.DECIMALS, Style.DIGITS)
    return Widening(dtype, style, code_choice(coder, len(TENS) - 1, given.places) if has_places else 0)
