"""Side information, and the way a stream stops when its bytes run out."""

from functools import cache

import numpy as np

from pccodec.entropy.bulk.coder import BulkCoder, normalise

_STOP_ODDS = 63
LARGEST_SIGNED = 255
_WIDTH_WEIGHTS = normalise(np.array([[64, 64, 64, 32, 16, 8, 4, 2, 1]]))


@cache
def _flag_weights(odds: int) -> np.ndarray:
    return normalise(np.array([[odds, 1]]))


def flag(coder: BulkCoder, odds: int, value: bool | None = None) -> bool:
    """A flag that is expected to be clear, by `odds` to one."""
    return bool(coder.symbols(_flag_weights(odds), None if value is None else np.array([value]))[0])


def code_count(coder: BulkCoder, size: int, count: int | None = None) -> int:
    """How many of a batch's items are coded. Fewer than all of them end the stream."""
    if not flag(coder, _STOP_ODDS, None if count is None else count < size):
        return size
    if size == 1 or not flag(coder, 1, None if count is None else count > 0):
        return 0
    return 1 + coder.number(size - 1, None if count is None else count - 1)


def code_signed(coder: BulkCoder, size: int, values: np.ndarray | None = None) -> np.ndarray:
    """Integers from -255 to 255 that are probably small."""
    widths = coder.symbols(_WIDTH_WEIGHTS.repeat(size, 0), None if values is None else np.frexp(np.abs(values))[1])
    top = 1 << widths >> 1
    low = coder.uniform(1 << widths, None if values is None else 2 * (np.abs(values) - top) + (values < 0))
    return (top + (low >> 1)) * (1 - 2 * (low & 1))
