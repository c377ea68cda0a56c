"""Coordinates within a bound: the model's point where that is near enough, or else with a correction."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pccodec.codecs.scan import lists
from pccodec.codecs.scan.columns.ordinals import rounded_to
from pccodec.codecs.scan.frames.ranges import BLANK
from pccodec.codecs.scan.model import LAST, ROW, Setup
from pccodec.entropy.serial.range_coder import code_flag
from pccodec.entropy.serial.residuals import code_residual
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.errors import CorruptStreamError
from pccodec.jit.compiling import compiled
from pccodec.jit.maths import bit_length, nearest

LEVELS = 8
FINEST, COARSEST = 1e-12, 1e6


@dataclass(frozen=True)
class Bounded:
    xyz: np.ndarray  # float64
    max_error: float
    step: float  # of the corrections' cubic grid
    drifting: bool = False  # the model's error changes slowly along a beam, so each correction stays in force

    def reordered(self, order: np.ndarray) -> "Bounded":
        return replace(self, xyz=self.xyz[order])


def code_within(
    coder: SerialCoder, setup: Setup, model: np.ndarray, near: np.ndarray, kind: np.ndarray, given: Bounded | None
) -> np.ndarray:
    """Changes `model`."""
    step = float(coder.floats(1, given and given.step)[0])
    if not FINEST <= step <= COARSEST:
        raise CorruptStreamError("a frame's corrections have an impossible step")
    drifting = lists.code_flag(coder, given and given.drifting)
    wanted, limit = (given.xyz, given.max_error**2 * (1 - 1e-9)) if given else (model, 0.0)
    moves, far = np.zeros((setup.count, 3), np.int64), np.zeros(setup.count, np.uint8)
    learners = setup.memory.chances("corrections", 4 * LEVELS), setup.memory.tables("corrections", 6 * LEVELS)
    coder.reserve(4 * setup.count)
    _code(
        coder.state, learners, (step, drifting, limit, setup.dtype.itemsize == 4), wanted, model, near, kind, moves, far
    )
    coder.check()
    return rounded_to(model, setup.dtype)


@compiled
def _code(
    coder: Any, learners: Any, bound: Any, wanted: Any, model: Any, near: Any, kind: Any, moves: Any, far: Any
) -> None:
    """Whether each point needs a correction, predicted from its range and its neighbours; and then the correction."""
    (chances, tables), (step, drifting, limit, single) = learners, bound
    usual = 0  # sixteen times the recent corrections' bit length
    for row in range(len(kind)):
        last, error = near[row, LAST], 0.0
        for axis in range(3):
            moves[row, axis] = moves[last, axis] if drifting else 0
            moved = model[row, axis] + moves[row, axis] * step
            gap = (np.float64(np.float32(moved)) if single else moved) - wanted[row, axis]
            error += gap * gap
        if kind[row] == BLANK:
            continue
        reach = min(bit_length(nearest(abs(model[row, 0]) + abs(model[row, 1]))), LEVELS - 1)
        context = reach * 4 + 2 * np.int64(far[last]) + np.int64(far[near[row, ROW]])
        far[row] = code_flag(coder, chances, context, error > limit)
        moving = 0
        for axis in range(3):
            if far[row]:
                move = nearest((wanted[row, axis] - model[row, axis]) / step) - moves[row, axis]
                table = (axis * 2 + moving) * LEVELS + min(usual >> 3, LEVELS - 1)
                move = code_residual(coder, tables[table], min(max((usual >> 4) - 2, 0), 56), move)
                moves[row, axis] += move
                usual += (16 * bit_length(abs(move)) - usual) >> 3
                moving |= move != 0
            model[row, axis] += moves[row, axis] * step
