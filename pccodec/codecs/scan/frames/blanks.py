"""Rows with no return. Drivers write zeros, NaN or the sensor's position there, and those bits come back."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pccodec.codecs.scan.columns.ordinals import bits_of
from pccodec.codecs.scan.lists import code_choice
from pccodec.codecs.scan.model import LAST, NEIGHBOURS, SECOND, SIDE, SIDE_AFTER, Setup
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.entropy.serial.symbols import code_symbol
from pccodec.errors import CorruptStreamError
from pccodec.jit.compiling import compiled

MOST_PATTERNS = 63


@dataclass(frozen=True)
class Blanks:
    patterns: np.ndarray  # [k, 3], of the cloud's type
    which: np.ndarray  # [n] uint8: 0 for a point, or else its pattern, counted from 1

    def without(self, xyz: np.ndarray) -> np.ndarray:
        """The cloud with ones in its blank rows, so that arithmetic need not avoid them."""
        if not len(self.patterns):
            return np.ascontiguousarray(xyz)
        xyz = xyz.copy()
        xyz[np.flatnonzero(self.which)] = 1
        return xyz

    def fill(self, xyz: np.ndarray) -> None:
        for number, pattern in enumerate(bits_of(self.patterns), 1):
            rows = np.flatnonzero(self.which == number)
            for axis in range(3):  # quicker than whole rows
                bits_of(xyz)[:, axis][rows] = pattern[axis]


def code_patterns(coder: SerialCoder, dtype: np.dtype, blanks: Blanks | None) -> np.ndarray:
    count = code_choice(coder, MOST_PATTERNS, blanks and len(blanks.patterns))
    words = blanks.patterns.view("<u4").ravel().tolist() if blanks else [0] * (count * 3 * dtype.itemsize // 4)
    return np.array([coder.raw(32, word) for word in words], "<u4").view(dtype).reshape(count, 3)


def code_blanks(coder: SerialCoder, setup: Setup, near: np.ndarray, past: np.ndarray, blanks: Blanks | None) -> Blanks:
    """`past` is, for each row, 0 to 15: what the frame before had there."""
    count = len(patterns := code_patterns(coder, setup.dtype, blanks))
    which = blanks.which if blanks else np.zeros(setup.count, np.uint8)
    if count:
        coder.reserve(setup.count)
        _code(coder.state, setup.memory.counts("blanks", setup.count), count.bit_length(), near, past, which)
        coder.check()
        if which.max() > count:
            raise CorruptStreamError("a frame names an empty row's pattern that it does not have")
    return Blanks(patterns, which)


@compiled
def _code(coder: Any, counts: Any, width: int, near: np.ndarray, past: np.ndarray, which: np.ndarray) -> None:
    """Each row's pattern, predicted from which of its neighbours are blank, and from the frame before."""
    which[0] = code_symbol(coder, counts, 0, width, which[0], -1, -1, -1, -1)
    for row in range(1, len(which)):
        around = 0
        for place in range(NEIGHBOURS):
            around = 2 * around + (which[near[row, place]] != 0)
        second, side, after = near[row, SECOND], near[row, SIDE], near[row, SIDE_AFTER]
        wider = around
        for other in (near[second, LAST], near[second, SIDE], near[after, SIDE], near[side, SIDE]):
            wider = 2 * wider + (which[other] != 0)
        wider = 2 * wider + (which[min(after + 1, row - 1)] != 0)
        before, predicted = np.int64(past[row]), which[near[row, LAST]]
        by_around, by_side, by_nearest = around * 16 + before, np.int64(which[side]) * 16 + before, around >> 3
        which[row] = code_symbol(coder, counts, predicted, width, which[row], by_around, wider, by_side, by_nearest)
