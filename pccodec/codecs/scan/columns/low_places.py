"""The places of a float below its grid's step, which no model predicts."""

from typing import Any

import numpy as np

from pccodec.codecs.scan.columns.grids import TENS, Binary, Digits, times_ten_to
from pccodec.codecs.scan.lists import code_bits
from pccodec.entropy.serial.contexts import pack
from pccodec.entropy.serial.range_coder import code_flag, code_raw, code_uniform
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.jit.compiling import compiled

_WIDEST = 54  # bits below a step, and one more


def code_low_places(
    coder: SerialCoder, grid: Binary | Digits, counts: np.ndarray, reals: np.ndarray | None
) -> np.ndarray:
    """The float64 values, given their counts of steps."""
    widths, low = grid.low_widths(counts).astype(np.int64), np.zeros(len(counts), np.int64)
    if isinstance(grid, Digits):
        sizes = TENS[widths].astype(np.int64)
        if reals is not None:
            low = np.rint(times_ten_to(np.abs(reals), widths - grid.exponent)).astype(np.int64) % sizes
        coder.reserve(len(low))
        _code_digits(coder.state, sizes, low)
        coder.check()
        return times_ten_to(np.where(counts < 0, -1, 1) * (np.abs(counts) * sizes + low), grid.exponent - widths)
    if reals is not None:
        low = np.ldexp(np.abs(reals), (widths - grid.exponent).astype(np.int32)).astype(np.int64)
    if grid.sparse:
        coder.reserve(3 * len(low))
        _code_sparse(coder.state, np.zeros(_WIDEST * _WIDEST, np.int32), widths, low)
        coder.check()
    else:
        low = code_bits(coder, widths, low)
    significands = np.sign(counts) * (np.abs(counts) << widths | low)
    return np.ldexp(significands.astype(np.float64), (grid.exponent - widths).astype(np.int32))


@compiled
def _code_digits(coder: Any, sizes: Any, values: Any) -> None:
    """Each value as one of `sizes` equally likely ones, up to six digits at a time from the lowest."""
    for row in range(len(values)):
        value, unit = 0, 1
        while unit < sizes[row]:
            count = min(sizes[row] // unit, 1_000_000)
            value += unit * code_uniform(coder, count, values[row] // unit % count)
            unit *= count
        values[row] = value


@compiled
def _code_sparse(coder: Any, chances: Any, widths: Any, values: Any) -> None:
    """Each value's lowest set bit, from where that of earlier values of its width lay; the bits above it, raw."""
    for row in range(len(values)):
        width, value, place = widths[row], values[row], 0
        while place < width and not code_flag(coder, chances, pack(width, (place, _WIDEST)), value >> place & 1 == 1):
            place += 1
        values[row] = (code_raw(coder, width - place - 1, value >> place + 1) * 2 + 1) << place if place < width else 0
