"""The integers that give each row's direction, one part after another: two angles, or a unit vector's coordinates."""

from typing import Any, NamedTuple

import numpy as np

from pccodec.codecs.scan.memory import FrameMemory
from pccodec.codecs.scan.polar.choices import CANDIDATES, NONE, PATTERNS, code_candidate
from pccodec.entropy.serial.network import PARTS
from pccodec.entropy.serial.numbers import code_number
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.jit.compiling import compiled, inner
from pccodec.jit.maths import exp2, lean, log2, nearest
from pccodec.jit.vectors import F32, I64, FlatArray, Lanes, gather, vectorised

LARGEST = 1 << 50
SLOT_BITS = 14
EAGER_VALUES = 1 << 17
MOST_STRETCH = 64.0  # how many times as far as its last two steps a line is extended


class Guides(NamedTuple):
    """What is known of each row before a part is coded."""

    above: np.ndarray  # int32: the row before on its track
    progress: np.ndarray  # int64: anything that moves along a scan line in step with the part
    implied: np.ndarray  # float64: the part's magnitude, if the others settle it; or else empty
    known: np.ndarray  # bool: its direction is one from the frame before
    choices: np.ndarray  # uint8: the choice that the part before made, which gives way to this part's


def network(memory: FrameMemory, name: str, role: str, count: int) -> Any:
    """None was trained for these sensors, so it learns from every value, unless it has many to learn from."""
    net = memory.net(name, role)
    net["eager"] = net["coded"] + count <= EAGER_VALUES
    return net


def code_part(coder: SerialCoder, memory: FrameMemory, name: str, guides: Guides, recurs: bool, values: Any) -> None:
    """Fills in the int64 `values`. A part that `recurs` is first compared with earlier values."""
    count = len(values)
    net, counts = network(memory, name, name, count), memory.counts(f"{name} choices", count)
    lookups = np.zeros(PATTERNS, np.uint8), np.zeros(CANDIDATES, np.int64), np.zeros(recurs << SLOT_BITS, np.int64)
    history = np.zeros(count, np.int64), np.zeros((count, PARTS), np.float32), np.full(PARTS, 4, np.float32)
    coder.reserve(2 * count)
    _code(coder.state, net, counts, tuple(guides), lookups, history, values)
    coder.check()


@vectorised()
def _describe(net: Any, levels: FlatArray, residuals: FlatArray, row: Lanes, above: Lanes, best: Lanes) -> None:
    """The network's context features: how the four predictors differ, and what they left at the nearest rows."""
    least = levels[best]
    usual, bases = exp2.body(least) * 4, levels.load(PARTS)
    net.base.store(bases)
    net.x.store(lean.body(net.centre.load(PARTS) - net.centre[best], usual), 4)
    net.x.store((bases - least).at_most(16) * 0.25, 8)
    rows = [(row - 1).at_least(0), (row - 2).at_least(0), (row - 3).at_least(0), above.to(I64)]
    for place, other in enumerate(rows):
        net.x.store(lean.body(residuals.load(PARTS, other * PARTS), usual), 12 + PARTS * place)
    sizes = log2.body(abs(residuals.load(PARTS, rows[0] * PARTS)) + 0.25)
    net.x.store(((sizes - least) * 0.25).clip(-4, 4), 28)
    fraction = (net.centre[best] - nearest.body(net.centre[best]).to(net.centre[0].kind)).clip(-1, 1).to(F32)
    apart = log2.body(abs((net.centre[0] - net.centre[1]).to(F32)) + 0.25)
    net.x.store(gather([least * 0 + 1, least * 0.125, fraction, ((apart - least) * 0.25).clip(-4, 4)]))


@inner
def _extended(values: Any, progress: Any, row: int, span: int) -> float:
    """The line through the row before and one `span` rows before that, as far as this row has progressed."""
    before, start = max(row - 1, 0), max(row - 1 - span, 0)
    run = np.float64(progress[before] - progress[start])
    stretch = min(max((progress[row] - progress[before]) / run, -MOST_STRETCH), MOST_STRETCH) if run else 0.0
    return values[before] + (values[before] - values[start]) * stretch


@inner
def _slot(value: int) -> int:
    """A value's place in the table of successors."""
    return value * 0x1E3779B97F4A7C15 >> 64 - SLOT_BITS & (1 << SLOT_BITS) - 1


@compiled
def _code(coder: Any, net: Any, counts: Any, guides: Any, lookups: Any, history: Any, values: Any) -> None:
    """Each value as one that recurs, or else by a network that mixes predictors along its line and its track."""
    (rows_above, progress, implied, known, choices), (usual, candidates, successors) = guides, lookups
    (turns, residuals, levels), recent, older, oldest = history, 0, 0, 0
    for row in range(len(values)):
        value, choice, before, above = values[row], NONE, max(row - 1, 0), np.int64(rows_above[row])
        values[row] = 0  # row 0 is its own neighbour
        last, own = values[before], values[above]
        parallel = own + last - values[rows_above[before]]
        if len(successors) and not known[row]:
            candidates[0], candidates[1], candidates[2] = own, last, successors[_slot(own)]
            candidates[3], candidates[4], candidates[5], candidates[6] = parallel, own + turns[above], older, oldest
            other = np.int64(choices[row]) + 8 * min(abs(progress[row] - progress[before]), 2)
            earlier = np.int64(choices[above]) * 8 + np.int64(choices[rows_above[above]])
            choice = code_candidate(coder, counts, usual, candidates, value, recent, earlier, other)
            value, recent = value if choice == NONE else candidates[choice], recent * 8 + choice & 0xFFF
        if choice == NONE and not known[row]:
            net.centre[0], net.centre[1] = parallel, _extended(values, progress, row, 1)
            net.centre[2], net.centre[3] = own + turns[above], _extended(values, progress, row, 2)
            if len(implied):
                net.centre[3] = implied[row] if net.centre[1] >= 0 else -implied[row]
            best = 0
            for part in range(1, PARTS):
                best = part if levels[part] < levels[best] else best
            _describe(net, levels, residuals, row, above, best)
            value = code_number(coder, net, value)
            for part in range(PARTS):
                residual = min(max(value, -LARGEST), LARGEST) - net.centre[part]
                residuals[row, part] = residual if abs(residual) > 2.0**-8 else 0.0
                levels[part] += (log2(abs(residual) + 0.25) - levels[part]) * np.float32(1 / 16)
        value = values[row] = min(max(value, -LARGEST), LARGEST)
        choices[row], turns[row] = choice, value - own if value != own else turns[above]
        if len(successors) and value != own:
            successors[_slot(own)] = value
        if value != last:
            older, oldest = last, (older if value != older else oldest)
        if coder.overrun:
            return
