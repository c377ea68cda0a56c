"""Farthest-point sampling, compiled."""

import numpy as np
from numba import types

from pccodec.jit.compiling import compiled
from pccodec.jit.vectors import F32, I32, I64, FlatArray, Lanes, constant, vectorised
from pccodec.models.products import Total, loop

_LANES = 32


def farthest_points(xyz: np.ndarray, count: int) -> np.ndarray:
    """Rows of a centred cloud: the farthest from the origin, and then each the farthest from those before it."""
    columns = np.pad(np.ascontiguousarray(xyz.T, np.float32), ((0, 0), (0, -len(xyz) % _LANES)), "edge")
    chosen = np.full(count, np.square(xyz).sum(1).argmax())
    _choose(columns, np.full(columns.shape[1], np.inf, np.float32), chosen)
    return chosen


@vectorised(types.int64)
def _farthest_after(columns: FlatArray, count: Lanes, gaps: FlatArray, row: Lanes) -> Lanes:
    """Lower each point's squared distance from those chosen, now that `row` is one. Of equals, the first wins."""
    most, where = Total(constant(row, [0] * _LANES, F32)), Total(constant(row, [0] * _LANES, I32))
    with loop(count / _LANES) as block:
        start = block * _LANES
        x, y, z = (columns.load(_LANES, axis * count + start) - columns[axis * count + row] for axis in range(3))
        gaps.store(lowered := gaps.load(_LANES, start).at_most(x * x + y * y + z * z), start)
        where.lanes = (lowered > most.lanes).where(constant(row, range(_LANES), I32) + start.to(I32), where.lanes)
        most.lanes = lowered.at_least(most.lanes)
    return most.lanes.equals(most.lanes.fold(Lanes.at_least)).where(where.lanes, 1 << 30).fold(Lanes.at_most).to(I64)


@compiled
def _choose(columns: np.ndarray, gaps: np.ndarray, chosen: np.ndarray) -> None:
    """Fills `chosen` after its first entry, each with the point farthest from those before it."""
    for at in range(1, len(chosen)):
        chosen[at] = _farthest_after(columns, len(gaps), gaps, chosen[at - 1])
