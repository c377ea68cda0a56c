"""A measured number, by a linear prediction from its neighbours and from two earlier columns, refined by a network."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types

from pccodec.codecs.scan.model import HINTS, KINDS, NEIGHBOURS, Geometry
from pccodec.entropy.serial.numbers import code_number
from pccodec.entropy.serial.range_coder import code_flag
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.jit.compiling import compiled
from pccodec.jit.maths import exp2, lean, log2, size
from pccodec.jit.vectors import F32, F64, I32, I64, FlatArray, Lanes, constant, gather, vectorised

TERMS = 32  # eight for the column and for each partner; two more for each; a constant; a spare
PARTNER_TERMS = ([*range(8, 16), 26, 27], [*range(16, 24), 28, 29])
CONSTANT_TERM = 30
_SHARES = [0.25, 0.125, 0.1875, 0.125, 0.125, 0.0625, 0.0625, 0.0625]  # of each neighbour in the likely error

# A column's value at one point, and that less the linear prediction (`error`) and less the network's (`residual`).
TRACE = np.dtype([("value", "f8"), ("error", "f4"), ("residual", "f4")])
# What is known at one row. The three rows of `errors` and so on are the column's and its partners'.
_WORK = np.dtype(
    [
        ("weights", "f4", (KINDS, TERMS)),
        ("terms", "f4", TERMS),
        ("errors", "f4", (3, NEIGHBOURS)),
        ("residuals", "f4", (3, NEIGHBOURS)),
        ("error", "f4", 4),
        ("residual", "f4", 4),
        ("level", "f4", 4),
        ("last", "f8", 3),
        ("linear", "f8"),
        ("top", "f8"),
        ("mode", "f8"),
        ("on_rays", "i8"),
        ("partners", "i8"),
        ("spike", "i8"),
        ("chances", "i4", 128 * KINDS),
    ]
)


@dataclass(frozen=True)
class Predictor:
    partners: tuple[np.ndarray, ...]  # the traces of up to two earlier columns
    weights: np.ndarray  # [KINDS, TERMS]
    mode: int  # the commonest value
    spike: bool  # a flag says whether each row has it
    on_rays: bool = False  # the column is a coordinate, which moves with its partners along the scanner's rays


def new_trace(count: int, indices: np.ndarray | None) -> np.ndarray:
    trace = np.zeros(count, TRACE)
    if indices is not None:
        trace["value"] = indices
    return trace


def code_quantities(
    coder: SerialCoder, net: Any, trace: np.ndarray, top: int, predictor: Predictor, points: Geometry
) -> None:
    """Fills in `trace` from row 1 on. Values are from 0 to `top`."""
    work, traces = _prepare(trace, predictor.partners, predictor.mode)
    work["weights"], work["top"], work["on_rays"] = predictor.weights, top, predictor.on_rays
    work["spike"] = predictor.spike
    coder.reserve(len(trace))
    _code(coder.state, net, work, *traces, points.near, points.kind, points.hints)
    coder.check()


def terms_at(rows: np.ndarray, trace: np.ndarray, partners: tuple[np.ndarray, ...], near: np.ndarray, mode: int) -> Any:
    """What the weights multiply, for the encoder to fit them."""
    work, traces = _prepare(trace, partners, mode)
    terms = np.zeros((len(rows), TERMS), np.float32)
    _gather_terms(terms, rows, work, *traces, near)
    return terms


def _prepare(trace: np.ndarray, partners: tuple[np.ndarray, ...], mode: int) -> tuple[Any, list[np.ndarray]]:
    work = np.zeros(1, _WORK)[0]
    work["mode"], work["partners"], work["terms"][CONSTANT_TERM] = mode, len(partners), 1
    return work, [each.view(np.float64) for each in (trace, *partners, trace, trace)[:3]]  # the spares are not read


def _median(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    return a.at_most(b).at_least(a.at_least(b).at_most(c))


@vectorised()
def _look(work: Any, trace: FlatArray, near: FlatArray, row: Lanes, place: Lanes) -> None:
    """Note what surrounds a row in the column (place 0) or in a partner."""
    rows = [near[row * NEIGHBOURS + each].to(I64) * 2 for each in range(NEIGHBOURS)]
    values, pairs = gather([trace[each] for each in rows]), gather([trace[each + 1] for each in rows]).view(I64)
    is_last = constant(row, range(NEIGHBOURS), I32).equals(0)
    steps = (is_last.where(place.equals(0).where(work.mode[0], trace[row * 2]), values) - values[0]).to(F32)
    # Two predictors that a jump does not upset: along the line, and from the line beside it.
    along = _median(0 - steps[1], steps[1] - steps[2], steps[2] - steps[3])
    across = _median(constant(row, 0, F32), steps[2], steps[2] - steps[3])
    residuals, pair = (pairs >> 32).to(I32).view(F32), trace[row * 2 + 1].view(I64)
    work.terms.store(steps, place * NEIGHBOURS)
    work.terms.store(gather([along, across]), place * 2 + 3 * NEIGHBOURS)
    work.errors.store(pairs.to(I32).view(F32), place * NEIGHBOURS)
    work.residuals.store(residuals, place * NEIGHBOURS)
    work.error.store(pair.to(I32).view(F32), place)
    work.residual.store((pair >> 32).to(I32).view(F32), place)
    work.level.store((log2.body(abs(residuals) + 0.25) * _SHARES).fold(), place)
    work.last.store(values[0], place)


@compiled
def _gather_terms(terms: Any, rows: Any, work: Any, own: Any, first: Any, second: Any, near: Any) -> None:
    """The linear predictor's terms at each of `rows`."""
    for at in range(len(rows)):
        for place in range(work.partners + 1):
            _look(work, own if place == 0 else first if place == 1 else second, near, rows[at], place)
        for term in range(TERMS):
            terms[at, term] = work.terms[term]


def _excess(work: Any, place: int) -> Lanes:
    """log2 of how much worse a partner was predicted here than nearby."""
    return log2.body(abs(work.residual[place]) + 0.25) - work.level[place]


@vectorised()
def _predict(net: Any, work: Any, kind: Lanes) -> None:
    """The linear prediction from the terms, and the likely size of its residual from the neighbours' residuals."""
    lead = (work.terms.load(TERMS) * work.weights.load(TERMS, kind.to(I64) * TERMS)).fold()
    linear = (work.last[0] + lead.to(F64)).clip(0, work.top[0])
    work.linear.store(linear)
    net.centre.store(linear)
    net.base.store(work.level[0] + (work.partners[0] > 0).where(_excess(work, 1) * 0.375 + 0.5, 0.5))


@vectorised(types.int64)
def _spike_context(work: Any, kind: Lanes) -> Lanes:
    """Which neighbours have the mode, and whether the first partner was foreseen exactly, as its own spike is."""
    steps = work.terms.load(NEIGHBOURS)
    has = [steps[0].equals(0), steps[2].equals(steps[0]), steps[6].equals(steps[0])]
    foreseen = (work.partners[0] > 0) & work.residual[1].equals(0)
    context = kind.to(I64) * 8 + (steps.equals(steps[0]).count() - 1)
    for bit in (*has, foreseen):
        context = context * 2 + bit.to(I64)
    return context


@vectorised()
def _follow(net: Any, work: Any) -> None:
    """Add what the partners' errors here suggest, by how this column's errors followed theirs nearby."""
    own, first, second = (work.errors.load(NEIGHBOURS, place * NEIGHBOURS) for place in range(3))
    power = (first * first + second * second).fold() + 1
    slopes = (gather([(own * first).fold(), (own * second).fold()]) / power).clip(-256, 256)
    followed = (work.linear[0] + (slopes[0] * work.error[1] + slopes[1] * work.error[2]).to(F64)).clip(0, work.top[0])
    net.centre.store(
        work.on_rays[0].equals(0).where(gather([work.linear[0], followed]), gather([followed, work.linear[0]]))
    )


@vectorised()
def _describe(net: Any, work: Any, kind: Lanes, hints: FlatArray, row: Lanes) -> None:
    """The network's inputs and its other centres."""
    places, last, centre, base = constant(row, range(NEIGHBOURS), I32), work.last[0], net.centre[0], net.base[0]
    usual, residuals = exp2.body(base), work.residuals.load(NEIGHBOURS)
    steps = places.equals(0).where(0, work.terms.load(NEIGHBOURS))
    # The neighbour whose value in the first partner is most like this row's.
    theirs = work.terms.load(NEIGHBOURS, NEIGHBOURS)
    unlike = abs(places.equals(0).where(0, theirs) - theirs[0]).view(I32) & -NEIGHBOURS | places
    likest = unlike.fold(Lanes.at_most)
    copied = places.equals(likest & NEIGHBOURS - 1).where(steps, 0).fold()
    usual_value = work.on_rays[0].equals(0).where(work.mode[0], last + work.terms[24].to(F64))
    centres = gather([centre, net.centre[1], last + copied.to(F64), usual_value])
    net.centre.store(centres)
    net.base.store(base.spread(4))

    lead, apart = (centre - last).to(F32), (centres - centre).to(F32)
    spread, jitter = (abs(steps - lead) * _SHARES).fold(), (abs(residuals) * _SHARES).fold()
    sizes = size.body(gather([residuals[0], residuals[2], residuals[6], spread, jitter, apart[1], apart[2], apart[3]]))
    scales = exp2.body(gather([base, base, work.level[1], work.level[2]]))
    one, bits = constant(row, 1, F32), (kind.to(I32).spread(4) >> [0, 1, 2, 3] & 1).to(F32)
    likeness = size.body((likest & -NEIGHBOURS).view(F32)) - work.level[1] * 0.25
    net.x.store(gather([one, base * 0.25, _excess(work, 1) * 0.25, _excess(work, 2) * 0.25]).clip(-4, 4))
    net.x.store(hints.load(HINTS, row * HINTS), 4)
    net.x.store(lean.body(steps - lead, usual), 8)
    net.x.store((sizes - base * 0.25).clip(-4, 4), 16)
    net.x.store(lean.body(gather([apart[1], residuals[0], work.error[1], work.error[2]]), scales), 24)
    net.x.store(gather([likeness.clip(-4, 4), bits[0], bits[1], bits[2]]), 28)


@vectorised()
def _record(trace: FlatArray, row: Lanes, net: Any, work: Any, index: Lanes) -> None:
    """Keep a row's value, and its residuals from the linear prediction and from the network's."""
    value = index.to(F64).clip(0, work.top[0])
    errors = (value - gather([work.linear[0], net.best[0].clip(0, work.top[0])])).to(F32)
    halves = (abs(errors) > 2.0**-8).where(errors, 0).view(I32).to(I64)
    trace.store(gather([value, (halves[0] & 0xFFFF_FFFF | halves[1] << 32).view(F64)]), row * 2)


@compiled
def _code(coder: Any, net: Any, work: Any, own: Any, first: Any, second: Any, near: Any, kind: Any, hints: Any) -> None:
    """Each value from its neighbours' and its partners': linearly, and then by the network unless that is off."""
    for row in range(1, len(kind)):
        for place in range(work.partners + 1):
            _look(work, own if place == 0 else first if place == 1 else second, near, row, place)
        _predict(net, work, kind[row])
        if work.spike and code_flag(coder, work.chances, _spike_context(work, kind[row]), own[2 * row] == work.mode):
            net.best = work.mode
            _record(own, row, net, work, np.int64(work.mode))
            continue
        if work.on_rays or not coder.fast:
            _follow(net, work)
        if not coder.fast:
            _describe(net, work, kind[row], hints, row)
        _record(own, row, net, work, code_number(coder, net, np.int64(own[2 * row])))
