"""A column of measured numbers, each from its lane's last few, the row above, and up to two earlier columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pccodec.codecs.lanes.layout import BLANK, EARLIER_ECHO, PADDING, Deal, LaneTrace, deliver, fetch
from pccodec.codecs.scan.lists import code_choice, code_flag, code_integer
from pccodec.codecs.scan.memory import FrameMemory
from pccodec.entropy.lanes.numbers import (
    FIRST_TABLES,
    KINDS,
    add_terms,
    begin,
    code_numbers,
    log_size,
    new_model,
    settled,
)
from pccodec.entropy.lanes.streams import LanesCoder
from pccodec.entropy.lanes.tokens import LANES
from pccodec.entropy.serial.range_coder import aligned_zeros
from pccodec.jit.compiling import compiled
from pccodec.jit.vectors import F32, I32, FlatArray, Lanes, vectorised

MOST_GUIDES = 2
_SAMPLE = 64

# For each kind of echo: a lane's last value, its last two changes, its last residual, and their usual size.
_PAST = np.dtype(
    [
        ("last", "i4", (KINDS, LANES)),
        *((name, "f4", (KINDS, LANES)) for name in ("change", "earlier_change", "residual", "usual", "trend")),
        *((name, "f4", (MOST_GUIDES, LANES)) for name in ("product", "square")),  # running means, for a local gain
        *((name, "f4", (KINDS, LANES)) for name in ("off", "usual_off")),  # of the frame before
        *((name, "i4", LANES) for name in ("previous", "was_earlier", "earlier")),
        *((name, "i8") for name in ("guides", "lag", "idle_from")),
    ]
)


def learners(memory: FrameMemory, name: str, predictors: Sequence[float], features: Sequence[float]) -> tuple[Any, Any]:
    """A model and its tables, as the frame before left them under this name, or else with these first weights."""
    model = memory.learner(f"lanes {name}", lambda: new_model(predictors, features))[0]
    return model, memory.learner(f"lanes {name} tables", FIRST_TABLES.copy)


def code_low_bits(
    coder: LanesCoder, memory: FrameMemory, name: str, lanes: Deal, given: np.ndarray | None,
    *, guides: Sequence[LaneTrace] = (), blanks: bool = True,
) -> tuple[np.ndarray, LaneTrace]:  # fmt: skip
    """Each value's low 32 bits. Without `blanks`, blank rows are not coded, and repeat their lane's last value."""
    values = np.empty(len(lanes.order), np.int64) if given is None else np.ascontiguousarray(given, np.int64)
    past = aligned_zeros(1, _PAST)[0]
    first = code_integer(coder, given is not None and given[lanes.order[0]])
    past["last"] = past["previous"] = np.int64(first).astype(np.int32)
    past["usual"] = 1 << code_choice(coder, 31, given is not None and _usual_octave(lanes, values))
    past["guides"], past["lag"] = len(guides), lanes.lag
    past["idle_from"] = PADDING if blanks else BLANK
    trace = LaneTrace(*np.empty((2, *lanes.rows.shape), np.float32))
    laid = np.empty(lanes.rows.shape if lanes.lag else (0, LANES), np.int32)
    traces = tuple(array for each in (trace, *guides, trace, trace)[: 1 + MOST_GUIDES] for array in each)
    earlier = memory.recall(f"lanes {name} values")
    earlier = (values[:0], lanes.order[:0]) if earlier is None or lanes.past is None else (earlier, lanes.past)
    memory.keep(f"lanes {name} values", values)
    name = f"{name} {len(guides)} {bool(lanes.lag)}"
    learned = learners(memory, name, (), (0.2, 0.05, 0.1, 0.1, 0, 0.5, -0.3))
    coder.run(_code, lanes.rows.size, 1, *learned, past, (lanes.rows, lanes.kinds), values, laid, traces, earlier)
    return values, trace


def _usual_octave(lanes: Deal, values: np.ndarray) -> int:
    """Of the changes that are not zero along the line, by a sample."""
    stride = len(values) // _SAMPLE | 1
    changes = np.sort(np.abs((values[lanes.order[1::stride]] - values[lanes.order[:-1:stride]]).astype(np.int32)))
    changes = changes[changes != 0]
    return min(int(changes[len(changes) // 2]).bit_length(), 31) if len(changes) else 0


def code_overflow(coder: LanesCoder, lanes: Deal, values: np.ndarray) -> None:
    """Completes int64 values whose low 32 bits are coded, and which a decoder holds as those bits' int32."""
    is_wide = not coder.decoding and not -(1 << 31) <= values.min() <= values.max() < 1 << 31
    if code_flag(coder, is_wide):
        high = None if coder.decoding else values - values.astype(np.int32) >> 32
        high = code_low_bits(coder, FrameMemory(), "", lanes, high)[0]
        if coder.decoding:
            values += high << 32


def code_quantities(
    coder: LanesCoder, memory: FrameMemory, name: str, lanes: Deal, given: np.ndarray | None, **options: Any
) -> tuple[np.ndarray, LaneTrace]:
    """Any int64 values, with the options of `code_low_bits`."""
    values, trace = code_low_bits(coder, memory, name, lanes, given, **options)
    code_overflow(coder, lanes, values)
    return values, trace


def _own(pair: FlatArray, kind: Lanes) -> Lanes:
    return kind.where(pair.load(LANES, LANES), pair.load(LANES))


def _keep(pair: FlatArray, kinds: Sequence[Lanes], value: Lanes) -> None:
    for place, chosen in enumerate(kinds):
        pair.store(chosen.where(value, pair.load(LANES, place * LANES)), place * LANES)


def _softened(change: Lanes, against: Lanes, usual: Lanes) -> Lanes:
    """A change far above the usual residual is an edge, which says little about the next."""
    limit = usual * 2 + 1
    return change * limit / (abs(against) + limit)


def _scale_and_level(coder: Any, past: Any) -> tuple[Lanes, Lanes]:
    usual = _own(past.usual, coder.kind.load(LANES) > 0)
    return usual, log_size(usual)


@vectorised()
def _from_frame_before(coder: Any, model: Any, past: Any) -> None:
    """Predicts from the value that the frame before had here, and from how far off that has lately been."""
    earlier, origin, kind = past.earlier.load(LANES), coder.origin.load(LANES), coder.kind.load(LANES) > 0
    (usual, level), is_known = _scale_and_level(coder, past), earlier >= 0
    rise, off = is_known.where(earlier - origin, 0).to(F32), is_known.where(_own(past.off, kind), 0)
    trust = usual * 2 + 1
    predictors = [
        rise * trust / (_own(past.usual_off, kind) + trust),
        _softened(rise, rise, usual),
        _softened(off, off, usual),
    ]
    sizes = [rise, off, _own(past.usual_off, kind)]
    add_terms(coder, model, predictors, [*(log_size(each) - level for each in sizes), is_known.to(F32)])


@vectorised()
def _compare(coder: Any, past: Any) -> None:
    """How far the frame before was off."""
    earlier, kind, busy = past.earlier.load(LANES), coder.kind.load(LANES), coder.idle.load(LANES).equals(0)
    kinds, off = (
        [busy & (earlier >= 0) & kind.equals(each) for each in range(KINDS)],
        (coder.value.load(LANES) - earlier).to(F32),
    )
    usual = _own(past.usual_off, kind > 0)
    _keep(past.off, kinds, off)
    _keep(past.usual_off, kinds, usual + ((abs(off) + 0.01).at_most(usual * 4 + 8) - usual) * 0.125)


@vectorised()
def _from_past(coder: Any, model: Any, past: Any, kinds: FlatArray, step: Lanes) -> None:
    """Predicts from the lane's own last values."""
    kinds_now = kinds.load(LANES, step * LANES).to(I32)
    kind, idle = kinds_now >= EARLIER_ECHO, kinds_now >= past.idle_from[0].to(I32)
    last, change, earlier, residual, usual = (
        _own(each, kind) for each in (past.last, past.change, past.earlier_change, past.residual, past.usual)
    )
    origin, level = last, log_size(usual)
    begin(coder, origin, kind, idle, level)
    apart = (past.previous.load(LANES) - origin).to(F32)
    gap = (past.last.load(LANES) - past.last.load(LANES, LANES)).to(F32)
    predictors = [
        change,
        _softened(change, change, usual),
        _softened(earlier, earlier, usual),
        _own(past.trend, kind),
        apart,
    ]
    sizes = [residual, last.to(F32), change, earlier, gap]
    features = [*(log_size(each) - level for each in sizes), past.was_earlier.load(LANES).to(F32), level * 0 + 1]
    add_terms(coder, model, predictors, features)


@vectorised()
def _from_guide(coder: Any, model: Any, past: Any, guide: Lanes, changes: FlatArray, residuals: FlatArray) -> None:
    """Predicts from what an earlier column did at the same row."""
    change, residual, level = changes.load(LANES), residuals.load(LANES), _scale_and_level(coder, past)[1]
    gain = past.product.load(LANES, guide * LANES) / (past.square.load(LANES, guide * LANES) + 2.0**-20)
    add_terms(coder, model, [change, residual, residual * gain], [log_size(residual) - level, log_size(change) - level])


@vectorised()
def _from_above(coder: Any, model: Any, past: Any, laid: FlatArray, residuals: FlatArray, above: Lanes) -> None:
    """Predicts from the row above and the two beside that."""
    is_there, above = (above > 0).spread(LANES), above.at_least(1)
    before, here, after = (laid.load(LANES, (above + away) * LANES) for away in (-1, 0, 1))
    origin, (usual, level) = coder.origin.load(LANES), _scale_and_level(coder, past)
    rise, slope, ahead, behind = (
        each.to(F32) for each in (here - origin, here - before, after - here, before - origin)
    )
    residual, next_residual = (residuals.load(LANES, (above + away) * LANES) for away in (0, 1))
    predictors = [rise, _softened(rise, rise, usual), _softened(slope, behind, usual), _softened(ahead, ahead, usual)]
    features = [log_size(each) - level for each in (rise, residual, next_residual, behind)]
    add_terms(coder, model, *([is_there.where(each, 0) for each in terms] for terms in (predictors, features)))


@vectorised()
def _remember(coder: Any, past: Any, changes: FlatArray, residuals: FlatArray, step: Lanes) -> None:
    """A lane's first value is no change."""
    kind, value, busy = coder.kind.load(LANES), coder.value.load(LANES), coder.idle.load(LANES).equals(0)
    kinds, begun = [busy & kind.equals(each) for each in range(KINDS)], (step > 0).to(F32)
    change, residual = (value - coder.origin.load(LANES)).to(F32) * begun, coder.residual.load(LANES) * begun
    usual = _own(past.usual, kind > 0)
    _keep(past.earlier_change, kinds, _own(past.change, kind > 0))
    _keep(past.change, kinds, change)
    _keep(past.trend, kinds, settled((_own(past.trend, kind > 0) + _softened(change, change * 0.5, usual)) * 0.75, 1.0))
    _keep(past.usual, kinds, usual + ((abs(residual) + 0.01).at_most(usual * 4 + 8) - usual) * 0.125)
    _keep(past.residual, kinds, residual)
    _keep(past.last, [each | step.equals(0).spread(LANES) for each in kinds], value)
    past.previous.store(value)
    past.was_earlier.store(kind)
    changes.store(change)
    residuals.store(residual)


@vectorised()
def _follow(coder: Any, past: Any, guide: Lanes, own: FlatArray, residuals: FlatArray) -> None:
    """Tracks how the change here has lately gone with a guide's residual, as it does along a ray."""
    change, residual, at = own.load(LANES), residuals.load(LANES), guide * LANES
    weighted = residual / (residual * residual + change * change + 16)
    for mean, latest in ((past.product, weighted * change), (past.square, weighted * residual)):
        mean.store(settled(mean.load(LANES, at) * 0.875 + latest, 2.0**-20), at)


@compiled
def _code(
    coder: Any, model: Any, tables: Any, past: Any, lanes: Any, values: Any, laid: Any, traces: Any, before: Any
) -> None:
    """The low 32 bits of each value. `traces` has the arrays of this column's trace, and then of its guides'."""
    (earlier, earlier_rows), (rows, kinds), changes, residuals = before, lanes, traces[0], traces[1]
    for step in range(len(rows)):
        if not coder.decoding:
            fetch(coder.value, values, rows[step])
        _from_past(coder, model, past, kinds, step)
        for guide in range(past.guides):
            _from_guide(coder, model, past, guide, traces[2 * guide + 2][step], traces[2 * guide + 3][step])
        if past.lag:
            _from_above(coder, model, past, laid, residuals, step - past.lag)
        if len(earlier):
            fetch(past.earlier, earlier_rows, rows[step])
            for lane in range(LANES):
                row = np.uint32(past.earlier[lane])
                past.earlier[lane] = earlier[min(row, np.uint32(len(earlier) - 1))] | -np.int64(row >= len(earlier))
            _from_frame_before(coder, model, past)
        code_numbers(coder, model, tables)
        if len(earlier):
            _compare(coder, past)
        _remember(coder, past, changes[step], residuals[step], step)
        for guide in range(past.guides):
            _follow(coder, past, guide, changes[step], traces[2 * guide + 3][step])
        if past.lag:
            for lane in range(LANES):
                laid[step, lane] = coder.value[lane]
        if coder.decoding:
            deliver(coder.value, values, rows[step])
