"""Each point's range, or a pixel's depth level, by a network that sees its neighbours and the frame before."""

from typing import Any

import numpy as np

from pccodec.codecs.scan.model import EXTRA, HINTS, LAST, NEIGHBOURS, OTHER, ROW, SECOND, SIDE, SIDE_AFTER, SIDE_BEFORE
from pccodec.entropy.serial.numbers import code_number
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.jit.compiling import compiled
from pccodec.jit.maths import exp2, lean, log2, size
from pccodec.jit.vectors import F32, F64, I64, FlatArray, Lanes, constant, gather, vectorised

# A row's kind: its pulse's only echo, the first of several, a later one, or no return.
SINGLE, FIRST, LATER, BLANK = range(4)
MOST_COUNT = (1 << 30) - 1
MOST_TEMPERED = 4  # counts by which the neighbours may move a standing sensor's last range

# Where `_neighbourhood` puts the values that `near` does not name.
THIRD, FOURTH, OTHER_BEFORE, SIDE_SECOND, PAST, PAST_BEFORE, PAST_AFTER = range(NEIGHBOURS, NEIGHBOURS + 7)
# The differences that the network sees the sign of, and those that it sees the size of.
SIGNED = [
    *((each, LAST) for each in (LAST, SECOND, THIRD, FOURTH, SIDE, OTHER, ROW, EXTRA, PAST)),
    *((SIDE, SIDE_BEFORE), (SIDE_AFTER, SIDE), (SIDE_BEFORE, SIDE_SECOND), (OTHER, OTHER_BEFORE)),
    *((PAST, PAST_BEFORE), (PAST_AFTER, PAST), (LAST, LAST)),
]
SIZED = [
    *((each, LAST) for each in (SECOND, SIDE, SIDE_BEFORE, PAST_BEFORE)),
    *((SIDE, SIDE_BEFORE), (SIDE_AFTER, SIDE), (LAST, LAST), (LAST, LAST)),
]
RESIDUALS = [LAST, SECOND, THIRD, FOURTH, SIDE, SIDE_BEFORE, SIDE_AFTER, OTHER]
RESIDUAL_SHARES = [0.25, 0.1875, 0.125, 0.0625, 0.125, 0.0625, 0.125, 0.0625]


def code_ranges(
    coder: SerialCoder, net: Any, near: np.ndarray, kind: np.ndarray, gaps: np.ndarray, past: np.ndarray, given: Any
) -> tuple[np.ndarray, np.ndarray]:
    """The counts, with a blank row's taken from LAST; and hints for the fields.

    `gaps` is how many steps lie between a row and LAST. `past` has the frame before's count here and a step on, or -1.
    """
    counts = np.zeros(len(kind), np.int32) if given is None else given.astype(np.int32)
    residuals, hints = np.zeros(len(kind), np.float32), np.zeros((len(kind), HINTS), np.float32)
    coder.reserve(len(kind))
    _code(coder.state, net, near, kind, gaps, past, counts, residuals, hints)
    coder.check()
    return counts, hints


def _rows(near: FlatArray, row: Lanes) -> list[Lanes]:
    def of(row: Lanes, place: int) -> Lanes:
        return near[row * NEIGHBOURS + place].to(I64)

    rows = [of(row, place) for place in range(NEIGHBOURS)]
    return [*rows, of(rows[SECOND], LAST), of(rows[SECOND], SECOND), of(rows[LAST], OTHER), of(rows[SIDE_BEFORE], LAST)]


def _neighbourhood(rows: list[Lanes], past: FlatArray, counts: FlatArray, row: Lanes) -> list[Lanes]:
    values = [counts[each] for each in rows]
    here, before, after = past[2 * row], past[2 * rows[LAST]], past[2 * row + 1]
    known = here >= 0
    here = known.where(here, values[LAST])
    return [*values, here, (known & (before >= 0)).where(before, here), (after >= 0).where(after, here)]


def _differences(values: list[Lanes], pairs: list[tuple[int, int]]) -> Lanes:
    return (gather([values[a] for a, _ in pairs]) - gather([values[b] for _, b in pairs])).to(F32)


def _median(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    return a.at_most(b).at_least(a.at_least(b).at_most(c))


def _first_guess(values: list[Lanes], later: Lanes) -> Lanes:
    """A later echo repeats the first if the pulse before had no second surface."""
    last = values[LAST]
    step = _median(last - values[SECOND], values[SIDE] - values[SIDE_BEFORE], values[PAST] - values[PAST_BEFORE])
    return (later & values[EXTRA].equals(last)).where(values[ROW], last + step)


def _level(residuals: Lanes) -> Lanes:
    return (log2.body(abs(residuals) + 0.5) * RESIDUAL_SHARES).fold()


@vectorised()
def _predict_plainly(
    net: Any, near: FlatArray, kind: FlatArray, past: FlatArray, counts: FlatArray, residuals: FlatArray, row: Lanes
) -> None:
    """A count's centre and scale without a network: from the median of three slopes, and the nearby residuals."""
    rows = _rows(near, row)
    values, later = _neighbourhood(rows, past, counts, row), kind[row].equals(LATER)
    guess = _first_guess(values, later)
    # Without a network, the frame before is given only if the sensor stands. The neighbours then just temper its noise.
    standing = values[PAST] + (guess - values[PAST] >> 1).clip(-MOST_TEMPERED, MOST_TEMPERED)
    repeats = later & values[EXTRA].equals(values[LAST])
    net.centre.store(repeats.where(guess, (past[2 * row] >= 0).where(standing, guess)).to(F64))
    net.base.store(_level(gather([residuals[rows[each]] for each in RESIDUALS])))


@vectorised()
def _predict(
    net: Any,
    near: FlatArray,
    kind: FlatArray,
    gaps: FlatArray,
    past: FlatArray,
    counts: FlatArray,
    residuals: FlatArray,
    row: Lanes,
) -> None:
    """The network's context features and four predictors of a count, from its neighbours and the frame before."""
    rows = _rows(near, row)
    values, nearby = _neighbourhood(rows, past, counts, row), gather([residuals[rows[each]] for each in RESIDUALS])
    level, last, later, known = _level(nearby), values[LAST], kind[row].equals(LATER), past[2 * row] >= 0
    usual, places = exp2.body(level), constant(row, range(16), I64)
    signed = places.equals(15).where(nearby[0], _differences(values, SIGNED))
    net.x.store(places.equals(0).where(1, lean.body(signed, usual * 2)))
    sized = (places[:8] < 6).where(_differences(values, SIZED), nearby.pick([0] * 7 + [4]))
    net.x.store(size.body(sized) - level * 0.25, 16)
    unseen = [kind[rows[each]].equals(BLANK) for each in (LAST, SIDE)]
    flags = [kind[row].equals(FIRST), later, known, unseen[0], unseen[1] | rows[SIDE].equals(rows[LAST])]
    scales = [level * 0.25, size.body(last) * 0.5 - 1, size.body(gaps[row])]
    net.x.store(gather([*scales, *(flag.to(F32) for flag in flags)]), 24)
    centres = [
        _first_guess(values, later),
        later.where(values[ROW], last + values[SIDE] - values[SIDE_BEFORE]),
        known.where(values[PAST], values[EXTRA].equals(last).where(values[SECOND], values[EXTRA])),
        values[SIDE],
    ]
    net.centre.store(gather(centres).to(F64))
    net.base.store(gather([level, level, level, log2.body(usual + abs(values[SIDE] - last).to(F32) * 0.25)]))


@vectorised()
def _hint(hints: FlatArray, near: FlatArray, counts: FlatArray, residuals: FlatArray, row: Lanes) -> None:
    """What the fields' networks see of a row: its range, its jumps from two neighbours, and its residual."""
    last, side = (near[row * NEIGHBOURS + place] for place in (LAST, SIDE))
    sizes = size.body(
        gather(
            [
                each.to(F32)
                for each in (counts[row], counts[row] - counts[last], counts[row] - counts[side], residuals[row])
            ]
        )
    )
    signed = lean.body(residuals[row], abs(residuals[last]) + 1)
    hints.store(gather([sizes[0] - 3, sizes[1] - 0.5, sizes[2] - 1, signed]), row * HINTS)


@compiled
def _code(
    coder: Any, net: Any, near: Any, kind: Any, gaps: Any, past: Any, counts: Any, residuals: Any, hints: Any
) -> None:
    """Each row's count, predicted from earlier ones."""
    for row in range(len(kind)):
        given = counts[row]
        counts[row] = 0  # row 0 is its own neighbour
        if kind[row] == BLANK:
            counts[row], residuals[row] = counts[near[row, LAST]], residuals[near[row, LAST]]
        else:
            if coder.fast:
                _predict_plainly(net, near, kind, past, counts, residuals, row)
            else:
                _predict(net, near, kind, gaps, past, counts, residuals, row)
            counts[row] = min(max(code_number(coder, net, given), 0), MOST_COUNT)
            # The network moves its means in units of these residuals, so an unchecked one could grow without end.
            most = 4 * abs(counts[row] - net.centre[0]) + 16
            residuals[row] = min(max(counts[row] - net.best, -most), most)
            if coder.overrun:
                return
        _hint(hints, near, counts, residuals, row)
