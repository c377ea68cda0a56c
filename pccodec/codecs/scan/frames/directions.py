"""A coordinate across a ray, as its known range times a slope that earlier rays predict."""

from typing import Any

import numpy as np

from pccodec.codecs.scan.frames.ranges import FIRST, LATER
from pccodec.codecs.scan.model import LAST, ROW
from pccodec.entropy.serial.network import PARTS
from pccodec.entropy.serial.numbers import code_number
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.jit.compiling import compiled, inner
from pccodec.jit.maths import exp2, lean, log2, nearest
from pccodec.jit.vectors import F32, F64, I64, FlatArray, Lanes, gather, vectorised

LARGEST = 1 << 40


def code_directions(
    coder: SerialCoder, net: Any, reach: np.ndarray, period: int, near: np.ndarray, kind: np.ndarray, like: np.ndarray,
    values: np.ndarray,
) -> None:  # fmt: skip
    """Fills in the int64 `values`. With a `period` of slope, they come back as any that are the same direction."""
    slopes, turns = np.zeros((2, len(kind)))
    residuals, levels = np.zeros((len(kind), PARTS), np.float32), np.full((2, PARTS), -8, np.float32)
    coder.reserve(len(kind))
    _code(coder.state, net, float(period), reach, near, kind, like, (slopes, turns, residuals, levels), values)
    coder.check()


@inner
def _wrapped(slope: float, period: float) -> float:
    """The same direction, within half a period of zero."""
    return slope - nearest(slope / period) * period if period else slope


@vectorised()
def _describe(
    net: Any,
    levels: FlatArray,
    residuals: FlatArray,
    reach: FlatArray,
    kind: Lanes,
    row: Lanes,
    last: Lanes,
    best: Lanes,
) -> None:
    """`net.centre` has the four slopes, and gets the coordinates that they give."""
    here, before = reach[row].to(F32), (row - 1).at_least(0)
    centres, later = net.centre.load(PARTS) * reach[row], kind.equals(LATER)
    bases = (levels.load(PARTS, later.to(I64) * PARTS) + log2.body(here)).at_least(-2)
    net.centre.store(centres)
    net.base.store(bases)
    least = net.base[best]
    usual = exp2.body(least)
    net.x.store(lean.body(centres - net.centre[best], usual * 2), 8)
    net.x.store((bases - least).at_most(16) * 0.25, 12)
    for start, other in ((16, before), (24, last.to(I64))):
        earlier = residuals.load(PARTS, other * PARTS) * here
        net.x.store(lean.body(earlier, usual * 2), start)
        net.x.store(((log2.body(abs(earlier) + 0.25) - least) * 0.25).clip(-4, 4), start + PARTS)
    jumps = [(log2.body(here) - log2.body(reach[other])).clip(-2, 2) for other in (before, last)]
    fraction = (net.centre[best] - nearest.body(net.centre[best]).to(F64)).clip(-1, 1).to(F32)
    flags = [later, kind.equals(FIRST), last.to(I64).equals(before)]
    net.x.store(gather([least * 0 + 1, least * 0.125, *jumps, fraction, *(flag.to(F32) for flag in flags)]))


@compiled
def _code(
    coder: Any, net: Any, period: float, reach: Any, near: Any, kind: Any, like: Any, history: Any, values: Any
) -> None:
    """Each coordinate, by a network that mixes four predictions of its ray's slope."""
    slopes, turns, residuals, levels = history
    for row in range(len(kind)):
        later, before, best = np.int64(kind[row] == LATER), max(row - 1, 0), 0
        last = near[row, ROW] if later else near[row, LAST]
        # The beam turns as it did, as the row before did, or not at all; or it keeps its angle to the row before.
        beside = slopes[before] + slopes[like[row]] - slopes[max(like[row] - 1, 0)]
        net.centre[0] = slopes[last] + (0 if later else turns[last])
        net.centre[1] = slopes[last] + _wrapped(slopes[before] - slopes[near[before, LAST]], period)
        net.centre[2] = slopes[last]
        net.centre[3] = slopes[last] + _wrapped(beside - slopes[last], period)
        for part in range(1, PARTS):
            best = part if levels[later, part] < levels[later, best] else best
        _describe(net, levels, residuals, reach, kind[row], row, last, best)
        guess, first, whole = net.centre[best], net.centre[0], period * reach[row]
        if coder.fast:
            net.centre[0], net.base[0] = guess, net.base[best]
        wanted = values[row] + (nearest((guess - values[row]) / whole) * np.int64(whole) if period else 0)
        value = values[row] = min(max(code_number(coder, net, wanted), -LARGEST), LARGEST)
        for part in range(PARTS):
            residual = value - (net.centre[part] if part else first)
            residuals[row, part] = residual / reach[row] if abs(residual) > 2.0**-8 else 0.0
            level = log2(abs(residual) + 0.125) - log2(reach[row])
            levels[later, part] += (level - levels[later, part]) * np.float32(1 / 32)
        # A near point's cell says little about its direction, so the guess stands if it lies inside.
        slope = (value + min(max(guess - value, -0.375), 0.375)) / reach[row]
        slopes[row] = _wrapped(slope, period) if abs(slope) > 2.0**-60 else 0.0
        turn = turns[last] if later else turns[last] + (slope - slopes[last] - turns[last]) * 0.25
        turn = slope - slopes[last] if not later and abs(slope - slopes[last]) < 0.25 * abs(turn) else turn
        turns[row] = turn if abs(turn) > 2.0**-60 else 0.0
        if coder.overrun:
            return
