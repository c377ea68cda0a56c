"""Points on a grid, by range and then direction, for a sensor whose calibration is not known.

The range is max(|x|, |y|). The way along the square of that size, and z, are each a slope times a known reach.
"""

from typing import Any

import numpy as np

from pccodec.codecs.lanes.labels import code_labels
from pccodec.codecs.lanes.layout import PADDING, Deal, LaneTrace, as_they_come, by_key, deliver, fetch
from pccodec.codecs.lanes.quantities import code_low_bits, code_overflow, learners
from pccodec.codecs.scan.frames.calibration import MOST_BEAMS
from pccodec.codecs.scan.frames.ranges import MOST_COUNT
from pccodec.codecs.scan.frames.rays import PERIMETER, Rays, along_square, from_square
from pccodec.codecs.scan.lists import code_choice, code_integer, code_list
from pccodec.codecs.scan.memory import FrameMemory
from pccodec.entropy.lanes.numbers import add_terms, begin, code_numbers, log_size, rounded, settled
from pccodec.entropy.lanes.streams import LanesCoder
from pccodec.entropy.lanes.tokens import LANES
from pccodec.entropy.serial.range_coder import aligned_zeros
from pccodec.jit.compiling import compiled
from pccodec.jit.vectors import F32, FlatArray, Lanes, vectorised

ROWS_A_BEAM = 64  # in a lane at least, since each lane must learn every beam's direction

# What a lane keeps of each beam, as slopes: its last, its usual turn, its last turn, its last residual, and how far it
# was from the row before. The last is 1 once the beam has been seen.
_SLOPE, _USUAL_TURN, _TURN, _RESIDUAL, _OFFSET, _SEEN, _KEPT = range(7)
_PAST = np.dtype(
    [
        *((name, "f4", (_KEPT, LANES)) for name in ("own", "before")),  # this row's beam, and the row before's
        *((name, "f4", LANES) for name in ("reach", "usual")),
        ("beam", "i4", LANES),
        ("period", "f4"),
    ]
)


def code_rays(
    coder: LanesCoder, memory: FrameMemory, cells: list[np.ndarray], given: Rays | None
) -> tuple[Deal, LaneTrace, np.ndarray]:
    """Fills in `cells` when decoding. Returns the lanes and the trace of the ranges, and each row's beam."""
    origin = [code_integer(coder, given and given.origin[axis]) for axis in range(3)]
    beams = code_choice(coder, MOST_BEAMS - 1, given and given.beam.max()) + 1
    beam = _code_beams(coder, len(cells[0]), beams, given.beam if given else None)
    lanes = by_key(beam, beams)
    later = code_labels(coder, lanes, given.echo if given else None, np.uint8) & 1
    x, y, z = (axis - start for axis, start in zip(cells, origin))
    lanes = lanes.with_kinds(later)
    ranges, trace = code_low_bits(coder, memory, "ray range", lanes, given and np.maximum(np.abs(x), np.abs(y)))
    ranges, in_turn = ranges.clip(0, MOST_COUNT), as_they_come(len(beam), ROWS_A_BEAM * beams).with_kinds(later)
    around = along_square(x, y, ranges) if given else np.empty_like(ranges)
    _code_across(coder, memory, in_turn, beam, np.maximum(ranges, 1), PERIMETER, around)
    x, y = (x, y) if given else from_square(around, ranges)
    _code_across(coder, memory, in_turn, beam, np.sqrt(x * x + y * y + 1), 0, z)
    if given is None:
        cells[:] = [axis + start for axis, start in zip((x, y, z), origin)]
    return lanes, trace, beam


def _code_beams(coder: LanesCoder, count: int, beams: int, given: np.ndarray | None) -> np.ndarray:
    """The order in which they fire, and each row's steps along that."""
    order = code_list(coder, beams, None if given is None else _firing_order(given, beams)) % beams
    steps = None if given is None else np.diff(np.argsort(order).take(given), prepend=0) % beams
    steps = code_labels(coder, as_they_come(count), steps, np.int64)
    return order.astype(np.int32).take(np.cumsum(steps) % beams) if given is None else given


def _firing_order(beam: np.ndarray, beams: int) -> np.ndarray:
    """The beams, each followed by the commonest of those that are left."""
    some = beam[len(beam) // 3 :][: 64 * beams]
    follows, order = np.bincount(some[:-1] * beams + some[1:], minlength=beams * beams).reshape(beams, beams), [0]
    for _ in range(beams - 1):
        follows[:, order[-1]] = -1
        order.append(int(follows[order[-1]].argmax()))
    return np.array(order)


def _code_across(
    coder: LanesCoder, memory: FrameMemory, lanes: Deal, beam: np.ndarray, reach: Any, period: int, values: np.ndarray
) -> None:
    """Fills in `values` when decoding. Slopes that are a `period` apart are one direction."""
    past, kept = aligned_zeros(1, _PAST)[0], np.zeros((LANES, int(beam.max()) + 1, _KEPT), np.float32)
    past["period"], past["usual"] = period, 2.0**-10
    learned = learners(memory, f"across {period}", (1, 1), (0.2, 0.2, 0, 0, -8, 8))
    rows = lanes.rows, lanes.kinds
    coder.run(_code, lanes.rows.size, 1, *learned, past, kept, rows, beam, reach.astype(np.float32), values)
    code_overflow(coder, lanes, values)


def _of(kept: FlatArray, what: int) -> Lanes:
    return kept.load(LANES, what * LANES)


def _wrapped(slope: Lanes, past: Any) -> Lanes:
    period = past.period[0]
    return slope - rounded((slope * (period * (1 / PERIMETER**2))).clip(-1, 1)).to(F32) * period


def _last_slope(past: Any) -> Lanes:
    return (_of(past.own, _SEEN) > 0).where(_of(past.own, _SLOPE), _of(past.before, _SLOPE))


@vectorised()
def _predict(coder: Any, model: Any, past: Any, kinds: FlatArray) -> None:
    """From the beam's last slope and its turns, and from how the beam of the row before has just turned."""
    reach, usual, kind, slope = past.reach.load(LANES), past.usual.load(LANES), kinds.load(LANES), _last_slope(past)
    ahead, level = (slope * reach).clip(-(2.0**30), 2.0**30), log_size(usual * reach)
    begin(coder, rounded(ahead), kind.equals(1), kind.equals(PADDING), level)
    turn, seen, limit = _of(past.own, _USUAL_TURN), _of(past.own, _SEEN), usual * 16 + abs(_of(past.own, _USUAL_TURN))
    beside = _wrapped(_of(past.before, _SLOPE) + _of(past.own, _OFFSET) - slope, past) * seen - turn
    jolt = _of(past.before, _TURN) - _of(past.before, _USUAL_TURN)
    others = [_of(past.own, _TURN) - turn, jolt, beside]
    predictors = [each * reach for each in (turn, *(each * limit / (abs(each) + limit) for each in others), beside)]
    sizes = [_of(past.own, _RESIDUAL), _of(past.before, _RESIDUAL), beside, jolt]
    features = [*(log_size(each * reach) - level for each in sizes), seen, seen * 0 + 1, log_size(reach) * 0.25]
    add_terms(coder, model, [ahead - rounded(ahead).to(F32), *predictors], features)


@vectorised()
def _remember(coder: Any, past: Any) -> None:
    """A near point's cell says little about its direction, so the prediction stands if it lies inside."""
    reach, usual, seen, last = past.reach.load(LANES), past.usual.load(LANES), _of(past.own, _SEEN), _last_slope(past)
    slope = (coder.value.load(LANES).to(F32) - coder.residual.load(LANES).clip(-0.375, 0.375)) / reach
    turn, usual_turn = _wrapped(slope - last, past) * seen, _of(past.own, _USUAL_TURN)
    residual, limit = coder.residual.load(LANES) / reach * seen, usual * 4 + abs(usual_turn) + 2.0**-14
    usual_turn += (turn - usual_turn).clip(0 - limit, limit) * 0.25
    kept = slope, usual_turn, turn, residual, slope - _of(past.before, _SLOPE), seen * 0 + 1
    is_first = coder.kind.load(LANES).equals(0)
    for what, value in enumerate(kept):
        for each in (past.own, past.before):
            each.store(is_first.where(settled(value, 2.0**-20), _of(each, what)), what * LANES)
    past.usual.store(
        is_first.where(usual + ((abs(residual) + 2.0**-30).at_most(usual * 4) - usual) * 0.125 * seen, usual)
    )


@compiled
def _code(
    coder: Any, model: Any, tables: Any, past: Any, kept: Any, lanes: Any, beam: Any, reach: Any, values: Any
) -> None:
    """The low 32 bits of each value."""
    rows, kinds = lanes
    for step in range(len(rows)):
        fetch(past.beam, beam, rows[step])
        fetch(past.reach, reach, rows[step])
        for lane in range(LANES):
            for what in range(_KEPT):
                past.own[what, lane] = kept[lane, np.uint32(past.beam[lane]), what]
        if not coder.decoding:
            fetch(coder.value, values, rows[step])
        _predict(coder, model, past, kinds[step])
        code_numbers(coder, model, tables)
        _remember(coder, past)
        for lane in range(LANES):
            for what in range(_KEPT):
                kept[lane, np.uint32(past.beam[lane]), what] = past.own[what, lane]
        if coder.decoding:
            deliver(coder.value, values, rows[step])
