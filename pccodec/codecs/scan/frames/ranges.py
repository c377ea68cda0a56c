"""Each point's range, or a pixel's depth level, by a network that sees its neighbours and the frame before."""

from typing import Any

import numpy as np

from pccodec.codecs.scan.lists import code_flag, magnitude_bits
from pccodec.codecs.scan.model import EXTRA, HINTS, LAST, NEIGHBOURS, OTHER, ROW, SECOND, SIDE, SIDE_AFTER, SIDE_BEFORE
from pccodec.encoder.scan.frames.cones import spread
from pccodec.entropy.serial.numbers import code_number
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.jit.compiling import compiled
from pccodec.jit.maths import exp2, lean, log2, size
from pccodec.jit.vectors import F32, F64, I64, FlatArray, Lanes, constant, gather, vectorised

# A row's kind: its pulse's only echo, the first of several, a later one, or no return.
SINGLE, FIRST, LATER, BLANK = range(4)
MOST_COUNT = (1 << 30) - 1
_MOST_TEMPERED = 4  # counts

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
MISSES = [LAST, SECOND, THIRD, FOURTH, SIDE, SIDE_BEFORE, SIDE_AFTER, OTHER]
MISS_SHARES = [0.25, 0.1875, 0.125, 0.0625, 0.125, 0.0625, 0.125, 0.0625]


def code_resemblance(coder: SerialCoder, near: np.ndarray, kind: np.ndarray, past: np.ndarray, given: Any) -> bool:
    """Whether the frame before is a guide to the ranges. From a fast vehicle it only misleads, and `past` is erased."""
    if not (alike := code_flag(coder, given is not None and resembles(given, past[:, 0], near, kind, coder.fast))):
        past.fill(-1)
    return bool(alike)


def resembles(count: np.ndarray, past: np.ndarray, near: np.ndarray, kind: np.ndarray, fast: bool) -> bool:
    rows = spread(len(count), 2000)
    rows = rows[(past[rows] >= 0) & (kind[rows] < LATER) & (kind[near[rows, LAST]] != BLANK)]
    now, last, guess = count[rows], count[near[rows, LAST]], past[rows]
    if fast:
        guess = guess + (last - guess >> 1).clip(-_MOST_TEMPERED, _MOST_TEMPERED)
    return len(rows) > 0 and magnitude_bits(now - guess) < magnitude_bits(now - last) + (0 if fast else 1.5)


def code_ranges(
    coder: SerialCoder, net: Any, near: np.ndarray, kind: np.ndarray, gaps: np.ndarray, past: np.ndarray, given: Any
) -> tuple[np.ndarray, np.ndarray]:
    """The counts, with a blank row's taken from LAST; and hints for the fields.

    `gaps` is how many steps lie between a row and LAST. `past` has the frame before's count here and a step on, or -1.
    """
    counts = np.zeros(len(kind), np.int32) if given is None else given.astype(np.int32)
    misses, hints = np.zeros(len(kind), np.float32), np.zeros((len(kind), HINTS), np.float32)
    coder.reserve(len(kind))
    _code(coder.state, net, near, kind, gaps, past, counts, misses, hints)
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


def _level(misses: Lanes) -> Lanes:
    return (log2.body(abs(misses) + 0.5) * MISS_SHARES).fold()


@vectorised()
def _predict_plainly(
    net: Any, near: FlatArray, kind: FlatArray, past: FlatArray, counts: FlatArray, misses: FlatArray, row: Lanes
) -> None:
    rows = _rows(near, row)
    values, later = _neighbourhood(rows, past, counts, row), kind[row].equals(LATER)
    guess = _first_guess(values, later)
    # Without a network, the frame before is given only if the sensor stands. The neighbours then just temper its noise.
    standing = values[PAST] + (guess - values[PAST] >> 1).clip(-_MOST_TEMPERED, _MOST_TEMPERED)
    repeats = later & values[EXTRA].equals(values[LAST])
    net.centre.store(repeats.where(guess, (past[2 * row] >= 0).where(standing, guess)).to(F64))
    net.base.store(_level(gather([misses[rows[each]] for each in MISSES])))


@vectorised()
def _predict(
    net: Any,
    near: FlatArray,
    kind: FlatArray,
    gaps: FlatArray,
    past: FlatArray,
    counts: FlatArray,
    misses: FlatArray,
    row: Lanes,
) -> None:
    rows = _rows(near, row)
    values, missed = _neighbourhood(rows, past, counts, row), gather([misses[rows[each]] for each in MISSES])
    level, last, later, known = _level(missed), values[LAST], kind[row].equals(LATER), past[2 * row] >= 0
    usual, places = exp2.body(level), constant(row, range(16), I64)
    signed = places.equals(15).where(missed[0], _differences(values, SIGNED))
    net.x.store(places.equals(0).where(1, lean.body(signed, usual * 2)))
    sized = (places[:8] < 6).where(_differences(values, SIZED), missed.pick([0] * 7 + [4]))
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
def _hint(hints: FlatArray, near: FlatArray, counts: FlatArray, misses: FlatArray, row: Lanes) -> None:
    last, side = (near[row * NEIGHBOURS + place] for place in (LAST, SIDE))
    sizes = size.body(
        gather(
            [
                each.to(F32)
                for each in (counts[row], counts[row] - counts[last], counts[row] - counts[side], misses[row])
            ]
        )
    )
    signed = lean.body(misses[row], abs(misses[last]) + 1)
    hints.store(gather([sizes[0] - 3, sizes[1] - 0.5, sizes[2] - 1, signed]), row * HINTS)


@compiled
def _code(
    coder: Any, net: Any, near: Any, kind: Any, gaps: Any, past: Any, counts: Any, misses: Any, hints: Any
) -> None:
    for row in range(len(kind)):
        given = counts[row]
        counts[row] = 0  # row 0 is its own neighbour
        if kind[row] == BLANK:
            counts[row], misses[row] = counts[near[row, LAST]], misses[near[row, LAST]]
        else:
            if coder.fast:
                _predict_plainly(net, near, kind, past, counts, misses, row)
            else:
                _predict(net, near, kind, gaps, past, counts, misses, row)
            counts[row] = min(max(code_number(coder, net, given), 0), MOST_COUNT)
            # The network moves its means in units of these misses, so an unchecked one could grow without end.
            most = 4 * abs(counts[row] - net.centre[0]) + 16
            misses[row] = min(max(counts[row] - net.best, -most), most)
            if coder.overrun:
                return
        _hint(hints, near, counts, misses, row)
