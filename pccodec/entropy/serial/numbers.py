"""A number, by the mixture that a network shapes: sixteen bins around its prediction, then sixteen within that bin."""

from typing import Any

import numpy as np
from numba import types

from pccodec.entropy.serial.network import LEVELS, Net, learn, shape, tabulate
from pccodec.entropy.serial.range_coder import State, code_flag, code_uniform, narrow
from pccodec.entropy.serial.residuals import BINS, FLOOR, SHARED, code_residual
from pccodec.jit.compiling import inner, linked
from pccodec.jit.maths import nearest, quotient
from pccodec.jit.vectors import I32, I64, FlatArray, Lanes, vectorised

# The lower edges of sixteen bins, in steps. The first and last bins reach as far as what is being divided.
AROUND, UNDER, OVER, EVENLY = range(4)
EDGES = np.array(
    [
        [-32, -32, -12, -6, -4, -3, -2, -1, 0, 1, 2, 3, 4, 6, 12, 32],
        [-(32 << (BINS - place)) for place in range(BINS)],
        [32 << place for place in range(BINS)],
        range(BINS),
    ],
    np.int32,
)
STREAK = 48  # after this many values that were their first centre, a flag asks whether the next is too
EAGER, LEARN_EVERY = 4096, 4  # a network learns from every one of its first values, and then from a share


@vectorised(types.int64)
def _find(cumulative: FlatArray, target: Lanes) -> Lanes:
    """The bin whose share of the range holds `target`."""
    starts = cumulative.load(BINS) + list(range(0, BINS * FLOOR, FLOOR))
    return (starts <= target.at_most(1 << 23).to(I32)).count() - 1


@vectorised(types.int64)
def _place(multiples: FlatArray, steps: Lanes) -> Lanes:
    """The bin that holds a value, given in steps from the bins' origin."""
    return (multiples.load(BINS) <= steps.clip(-(1 << 30), 1 << 30).to(I32)).count().at_least(1) - 1


@inner
def _search(coder: Any, net: Any, offset: int) -> int:
    """Narrow down a value, counted from `net.start`. Each round after the second divides its span by sixteen."""
    layout, origin, step, span, bins, low, high = AROUND, 0, net.stride, 0, BINS, 0, SHARED
    while True:
        edges = EDGES[layout]
        tabulate(net, origin, step, edges, low, high)
        unit = quotient(coder.range, high - low + FLOOR * bins)
        if coder.decoding:
            chosen = min(_find(net.cumulative, low + quotient(coder.low, unit)), bins - 1)
        else:
            chosen = _place(edges, offset - origin if step == 1 else (offset - origin) // step)
        start = np.int64(net.cumulative[chosen])
        end = np.int64(net.cumulative[chosen + 1]) if chosen < bins - 1 else high
        narrow(coder, unit * (start - low + FLOOR * chosen), unit * (end - start + FLOOR))
        low, high = int(start), int(max(start, end))
        if layout == EVENLY:
            span = min(step, span - chosen * step)
        elif layout == AROUND and (chosen == 0 or chosen == BINS - 1):
            layout = OVER if chosen else UNDER
            continue
        elif chosen == (0 if layout == UNDER else BINS - 1):
            return code_residual(coder, net.tables[LEVELS - 1], 0, offset)
        else:
            span = step * ((np.int64(edges[chosen + 1]) if chosen < BINS - 1 else -32) - np.int64(edges[chosen]))
        origin += step * np.int64(edges[chosen])
        if span == 1:
            return origin
        if span <= net.flat or (high - low < FLOOR and span <= 1 << 20):
            return origin + code_uniform(coder, span, offset - origin)
        layout, step = EVENLY, (span + BINS - 1) >> 4
        bins = quotient(span + step - 1, step)


@vectorised(types.int64)
def _level(net: Any) -> Lanes:
    """The first predictor's expected error, in half octaves."""
    return (net.base[0].clip(-2, 50) * 2 + 4).to(I64)


@linked(types.int64(State, Net, types.int64))
def code_number(coder: Any, net: Any, value: int) -> int:
    """Any int64. The caller has set `net.x`, and each part's `centre` and `base`; if fast, only the first part's.

    Keep the inputs within about +-4, and x[0] at 1. Centres lose precision past 2**53: code differences.
    """
    expected = nearest(net.centre[0])
    if net.streak >= STREAK and code_flag(coder, net.chances, 0, value == expected):
        net.best = np.float64(expected)
        return expected
    if coder.fast:
        level = _level(net)
        table = net.tables[min(level, LEVELS - 2)]
        net.best = net.centre[0]
        value = expected + code_residual(coder, table, max(level - 5, 0) >> 1, value - expected)
    else:
        shape(net)
        offset = _search(coder, net, value - net.start)
        value = net.start + offset
        net.coded += 1
        if net.eager or net.coded < EAGER or net.coded % LEARN_EVERY == 0:
            learn(net, offset)
    net.streak = net.streak + 1 if value == expected else 0
    return value
