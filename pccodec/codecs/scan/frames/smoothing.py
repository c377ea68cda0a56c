"""Coarse ranges brought nearer to the true ones, by a Wiener filter that the encoder fits and sends.

Rounding turns a smooth surface into a staircase, and the edges of its steps show where the surface runs.
"""

from typing import Any

import numpy as np

from pccodec.codecs.scan.frames.ranges import BLANK
from pccodec.codecs.scan.lists import code_list
from pccodec.codecs.scan.model import LAST, SIDE
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.jit.compiling import compiled, inner
from pccodec.jit.maths import bit_length

PARTS = 64  # of a count, in which features and results are given
_FILTERS, _TAPS = 4, 7  # a row's filter depends on the length of its step
_WEIGHT_BITS, _MOST_WEIGHT, _MOST_COUNT = 7, 1 << 10, 1 << 24


def code_smoothing(
    coder: SerialCoder, near: np.ndarray, kind: np.ndarray, count: np.ndarray, lost: np.ndarray | None
) -> np.ndarray:
    """The counts in `PARTS`. An encoder passes what rounding `lost` of each."""
    features, filters = np.empty((len(count), _TAPS), np.int32), np.empty(len(count), np.uint8)
    _describe(near, count, np.empty((len(count), 6), np.int32), features, filters)
    fitted = None if lost is None else _fitted(features, np.where(kind == BLANK, _FILTERS, filters), lost)
    weights = code_list(coder, _FILTERS * _TAPS, fitted).clip(-_MOST_WEIGHT, _MOST_WEIGHT).astype(np.int32)
    sums = np.einsum("ij,ij->i", features, weights.reshape(_FILTERS, _TAPS).take(filters, 0))
    shift = (sums + (1 << _WEIGHT_BITS - 1) >> _WEIGHT_BITS).clip(-PARTS // 2, PARTS // 2)
    return np.minimum(count, _MOST_COUNT) * PARTS + shift


def _fitted(features: np.ndarray, filters: np.ndarray, lost: np.ndarray) -> np.ndarray:
    """Least squares, with a ridge that keeps an idle tap's weight at 0."""
    weights = []
    for number in range(_FILTERS):
        taps = features.take(rows := np.flatnonzero(filters == number), 0) / PARTS
        weights.append(np.linalg.solve(taps.T @ taps + np.eye(_TAPS), taps.T @ lost[rows]))
    return np.rint(np.concatenate(weights) * (1 << _WEIGHT_BITS)).astype(np.int64)


@inner
def _within(difference: int, most: int) -> int:
    """A larger difference is an edge, and tells nothing."""
    return difference if abs(difference) <= most else 0


@inner
def _extend(count: Any, notes: Any, row: int, other: int, column: int) -> None:
    """How many rows the step lasts from `row` towards `other`, and whether it then rises or falls by one."""
    rise = np.int64(count[other]) - count[row]
    goes_on = other != row and rise == 0
    notes[row, column] = notes[other, column] + 1 if goes_on else 1
    notes[row, column + 1] = notes[other, column + 1] if goes_on else _within(rise, 1)


@compiled
def _describe(near: Any, count: Any, notes: Any, features: Any, filters: Any) -> None:
    """`notes` take the latest rows whose LAST and SIDE each row is, and then its step backwards and forwards."""
    for row in range(len(count)):
        notes[row, 0] = notes[row, 1] = row
        notes[near[row, LAST], 0] = notes[near[row, SIDE], 1] = row
        _extend(count, notes, row, near[row, LAST], 2)
    for row in range(len(count) - 1, -1, -1):
        last, following, here = near[row, LAST], notes[row, 0], np.int64(count[row])
        _extend(count, notes, row, following, 4)
        behind, before, ahead, after = notes[row, 2], notes[row, 3], notes[row, 4], notes[row, 5]
        left, right = count[last] - here, count[following] - here
        above, below = count[near[row, SIDE]] - here, count[notes[row, 1]] - here
        length = behind + ahead - 1
        filters[row] = min(bit_length(length), _FILTERS) - 1
        features[row, 0] = PARTS // 2 * (before * (2 * ahead - 1) + after * (2 * behind - 1)) // length
        features[row, 1] = PARTS * (before + after) * (before == after)
        features[row, 2] = PARTS * (_within(left, 1) + _within(right, 1))
        features[row, 3] = PARTS * (_within(above, 1) + _within(below, 1))
        features[row, 4] = PARTS * _within(left + right, 2)
        features[row, 5] = PARTS * _within(above + below, 2)
        features[row, 6] = PARTS * _within(count[near[last, LAST]] - here + count[notes[following, 0]] - here, 2)
