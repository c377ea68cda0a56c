"""Coarse ranges rounded with an eye to their bits: noise near the edge of a step would make its counts flicker."""

from typing import Any

import numpy as np

from pccodec.codecs.scan.frames.calibration import Calibration
from pccodec.encoder.scan.frames.calibrating import Returns
from pccodec.jit.compiling import compiled

LAMBDA = 0.1  # of a bit, in squared counts
_BITS = np.log2(1 + 3 * np.arange(64))  # roughly, of a count that is so far from the one before


def rounded_ranges(returns: Returns, sensor: Calibration) -> tuple[np.ndarray, np.ndarray]:
    """Each point's count, and what that loses of its range, in counts."""
    model = returns.model(sensor)
    step = sensor.points(returns.beam, returns.tick, returns.count + 1) - model
    wanted = returns.count + (np.einsum("ij,ij->i", returns.xyz - model, step) / sensor.step**2).clip(-0.5, 0.5)
    order = np.argsort(pulse := returns.beam.astype(np.int64) * sensor.ticks + returns.tick, kind="stable")
    is_later_echo = np.diff(pulse[order], prepend=-1) == 0
    order, count = order[np.argsort(is_later_echo, kind="stable")], np.empty(len(order), np.int32)
    _cheapest_path(wanted.clip(0, None), order, LAMBDA * _BITS, np.empty((len(order), 2), np.bool_), count)
    return count, wanted - count


@compiled
def _cheapest_path(wanted: Any, order: Any, prices: Any, came_from_up: Any, count: Any) -> None:
    """Viterbi's algorithm along the beams, over rounding each range down or up."""
    down = up = 0.0
    before, most = 0, len(prices) - 1
    for at in range(len(order)):
        low = int(wanted[order[at]])
        rest, rise = wanted[order[at]] - low, low - before
        fall, level, climb = (
            prices[min(abs(rise - 1), most)],
            prices[min(abs(rise), most)],
            prices[min(abs(rise + 1), most)],
        )
        came_from_up[at, 0], came_from_up[at, 1] = up + fall < down + level, up + level < down + climb
        down, up = min(down + level, up + fall) + rest**2, min(down + climb, up + level) + (1 - rest) ** 2
        before = low
    is_up = int(up < down)
    for at in range(len(order) - 1, -1, -1):
        count[order[at]] = int(wanted[order[at]]) + is_up
        is_up = int(came_from_up[at, is_up])
