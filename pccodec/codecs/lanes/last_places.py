"""From a model's points to the cloud's: what is left in each coordinate's last places, or corrections under a bound."""

from dataclasses import replace
from typing import Any

import numpy as np

from pccodec.codecs.lanes.layout import BLANK, Deal, as_they_come
from pccodec.codecs.lanes.quantities import code_overflow, learners
from pccodec.codecs.scan.columns.ordinals import rounded_to
from pccodec.codecs.scan.frames.corrections import COARSEST, FINEST, Bounded
from pccodec.codecs.scan.frames.places import GRID, SINGLES, Places, code_spacing, locate
from pccodec.codecs.scan.frames.targets import Target, tame
from pccodec.codecs.scan.lists import code_flag, code_list, code_rows, magnitude_bits
from pccodec.codecs.scan.model import Setup
from pccodec.entropy.lanes.numbers import MEAN, add_terms, begin, code_numbers, log_size
from pccodec.entropy.lanes.streams import LanesCoder
from pccodec.entropy.lanes.tokens import LANES
from pccodec.entropy.serial.range_coder import aligned_zeros
from pccodec.errors import CorruptStreamError
from pccodec.jit.compiling import compiled, inner
from pccodec.jit.maths import log2, nearest
from pccodec.jit.vectors import F32, I32, FlatArray, Lanes, vectorised

STEPS = -1  # in place of what a place is: corrections are whole steps from the model's own point
TWIN_BITS = 16  # of a slot's number
_SAMPLE, _WORTH_THE_LINE = 512, 0.25  # rows; and bits a coordinate
_SPARSE = 6  # rows for each residual that is not zero: a list is then far quicker, and within half a bit a row

# The first axis is whichever of x and y is the smaller, since that shows an error of azimuth best.
_POINT = np.dtype(
    [
        *((name, "f4", (3, LANES)) for name in ("coordinate", "above", "spacing", "error", "usual")),
        *((name, "i4", (3, LANES)) for name in ("residual", "axis", "slot", "tag", "has_twin", "twin")),
    ]
)


def code_target(
    coder: LanesCoder, setup: Setup, model: np.ndarray, lanes: Deal, kind: np.ndarray, target: Target | None
) -> np.ndarray:
    """May change `model`. Blank rows come back as anything."""
    tame(model)
    if not code_flag(coder, isinstance(target, Bounded)):
        places = code_places(coder, setup, model, lanes, kind, target if isinstance(target, Places) else None)
        return places.coordinates(setup.dtype)
    bound, off = target if isinstance(target, Bounded) else None, None
    if not FINEST <= (step := float(coder.floats(1, bound and bound.step)[0])) <= COARSEST:
        raise CorruptStreamError("a frame's corrections have an impossible step")
    if bound:
        limits = step, bound.max_error**2 * (1 - 1e-9), bound.drifting, setup.dtype.itemsize == 4
        _find_moves(limits, lanes.order, kind, bound.xyz, model, moves := np.zeros(model.shape, np.int64))
        off = (where := np.flatnonzero(moves != 0)), moves.take(where)
    named, moves = _code_residuals(coder, setup, (STEPS, 1.0), model, (lanes, kind), off)
    model.ravel()[named] += moves * step
    return rounded_to(model, setup.dtype)


def code_places(
    coder: LanesCoder, setup: Setup, model: np.ndarray, lanes: Deal, kind: np.ndarray, given: Places | None
) -> Places:
    """Changes `model`. Blank rows come back as the place nearest 1."""
    spacing, off = code_spacing(coder, given), None
    values = np.empty(model.shape, np.int32 if spacing.of == SINGLES else np.int64)
    _fill_blanks(kind, model)
    if spacing.of == SINGLES:
        _locate_singles(model.ravel(), values.ravel())
    else:
        _locate(spacing.of, spacing.unit, model.ravel(), values.ravel())
    if given is not None:
        where = np.flatnonzero(given.values != values)
        where = where[kind.take(where // 3) != BLANK]
        off = where, given.values.take(where) - values.take(where)
    named, residuals = _code_residuals(coder, setup, (spacing.of, spacing.unit), model, (lanes, kind), off)
    values.ravel()[named] += residuals.astype(values.dtype, copy=False)
    zeros = values.size - int(np.count_nonzero(values)) if spacing.of == GRID else 0
    negative = code_rows(coder, zeros, given and given.negative_zeros) if zeros else None
    return replace(spacing, values=values, negative_zeros=negative)


def _code_residuals(
    coder: LanesCoder,
    setup: Setup,
    spacing: tuple[int, float],
    model: np.ndarray,
    rows: tuple[Deal, np.ndarray],
    given: tuple[np.ndarray, np.ndarray] | None,
) -> tuple[np.ndarray | slice, np.ndarray]:
    """Some of the [n, 3] residuals, seen flat, and which they are. The others are zero. `rows` has the kinds."""
    if code_flag(coder, given and len(given[0]) * _SPARSE < len(model)):
        where = code_rows(coder, model.size, given[0] if given else None)
        return where, code_list(coder, len(where), given[1] if given else None)
    residuals, point = np.zeros(model.shape, np.int64), aligned_zeros(1, _POINT)[0]
    if given:
        residuals.ravel()[given[0]] = given[1]
    lanes, kind = rows
    if not code_flag(coder, given and _drifts(lanes, residuals)):
        lanes = as_they_come(len(kind)).with_kinds(kind)  # whose rows lie together in memory
    point["usual"] = 0.25
    learned = tuple(zip(*(learners(setup.memory, f"places {spacing[0]} {turn}", (), ()) for turn in range(3))))
    twins = np.zeros((1 << TWIN_BITS, 2), np.int32)
    coder.run(
        _code, 3 * lanes.rows.size, 1, learned, point, twins, spacing, model, (lanes.rows, lanes.kinds), residuals
    )
    for axis in range(3):
        code_overflow(coder, lanes, residuals[:, axis])
    return slice(None), residuals.ravel()


def _drifts(lanes: Deal, residuals: np.ndarray) -> bool:
    """Whether a residual is clearly more like the one before it in line than like the row before's, by a sample."""
    stride = len(residuals) // _SAMPLE | 1
    rows, in_line = lanes.order[1::stride], lanes.order[:-1:stride]
    along, across = (magnitude_bits(residuals[rows] - residuals[each]) for each in (in_line, rows - 1))
    return along < across - _WORTH_THE_LINE


@compiled
def _fill_blanks(kind: Any, model: Any) -> None:
    """With ones."""
    for row in range(len(kind)):
        if kind[row] == BLANK:
            model[row, 0] = model[row, 1] = model[row, 2] = 1


@compiled
def _locate_singles(model: Any, values: Any) -> None:
    """`_locate` for the commonest places, in a loop that runs in vectors. The model is tame."""
    for at in range(len(model)):
        bits = np.float32(model[at]).view(np.int32)
        values[at] = bits ^ 0x7FFF_FFFF if bits < 0 else bits


@compiled
def _locate(of: int, unit: float, model: Any, values: Any) -> None:
    """The place nearest each coordinate."""
    for at in range(len(model)):
        values[at] = locate(model[at], of, unit)[0]


@compiled
def _find_moves(limits: Any, order: Any, kind: Any, wanted: Any, model: Any, moves: Any) -> None:
    """The steps that bring each point within the bound: none if it is, or for a drifting model the last point's."""
    (step, limit, drifting, single), last = limits, order[0]
    for row in order:
        if kind[row] == BLANK:
            continue
        error = 0.0
        for axis in range(3):
            moves[row, axis] = moves[last, axis] if drifting else 0
            moved = model[row, axis] + moves[row, axis] * step
            gap = (np.float64(np.float32(moved)) if single else moved) - wanted[row, axis]
            error += gap * gap
        for axis in range(3 if error > limit else 0):
            moves[row, axis] = nearest((wanted[row, axis] - model[row, axis]) / step)
        last = row


def _of(values: FlatArray, turn: Lanes | int) -> Lanes:
    return values.load(LANES, turn * LANES)


def _fineness(point: Any, turn: Lanes | int) -> Lanes:
    """How many of this coordinate's places make one of the point's widest, in which errors are measured."""
    widest = _of(point.spacing, 0).at_least(_of(point.spacing, 1)).at_least(_of(point.spacing, 2))
    return (widest / _of(point.spacing, turn)).at_most(2.0**30)


@vectorised()
def _predict(coder: Any, model: Any, point: Any, turn: Lanes, kinds: FlatArray) -> None:
    """From the model's own fraction of a place, the last point's error, and this point's errors so far."""
    fineness, above, kind = _fineness(point, turn), _of(point.above, turn), kinds.load(LANES).to(I32)
    level = log2.body(_of(point.usual, turn) * fineness + 0.125)
    has_twin = _of(point.has_twin, turn) > 0
    begin(coder, has_twin.where(_of(point.twin, turn), 0), has_twin, kind >= BLANK, has_twin.where(-3, level))
    coder.sums.store(has_twin.where(0, above), MEAN * LANES)
    last, first, second = (_of(point.error, each) * fineness for each in (turn, turn - (turn > 0).to(turn.kind), 0))
    first, second = first * (turn > 0).to(F32), second * (turn > 1).to(F32)
    minor, major, own = (_of(point.coordinate, each) for each in (0, 1, turn))
    slope = (turn > 1).spread(LANES).where(own, minor) * major / (major * major + 2.0**-20)
    predictors = [last, first * slope.clip(-4, 4)]
    features = [log_size(each * 4) - level for each in (last, first, second)]
    add_terms(
        coder, model, predictors, [*features, log2.body(0.51 - abs(above)), log2.body(fineness), level, level * 0 + 1]
    )


@vectorised()
def _remember(coder: Any, point: Any, turn: Lanes) -> None:
    """The error that a residual stands for, and the usual size of those."""
    value, usual, idle = coder.value.load(LANES), _of(point.usual, turn), coder.idle.load(LANES) > 0
    error = value.to(F32) / _fineness(point, turn)
    point.error.store(idle.where(_of(point.error, turn), error), turn * LANES)
    moved = usual + ((abs(error) + 2.0**-10).at_most(usual * 4 + 1) - usual) * 0.03125
    point.usual.store(idle.where(usual, moved), turn * LANES)


@inner
def _gather(point: Any, spacing: Any, model: Any, rows: Any, twins: Any, residuals: Any) -> None:
    """Each lane's coordinates, and the residual of any twin: an earlier point whose model had the very same one."""
    of, unit = spacing
    for lane in range(LANES):
        row = np.uint32(min(rows[lane], len(model) - 1))
        minor = np.uint32(abs(model[row, 0]) >= abs(model[row, 1]))
        for turn in range(3):
            axis = np.uint32(minor ^ turn if turn < 2 else 2)
            coordinate = np.float64(model[row, axis])
            _, above, width = (0, 0.0, 1.0) if of == STEPS else locate(coordinate, of, unit)
            point.coordinate[turn, lane], point.above[turn, lane] = coordinate, above
            point.spacing[turn, lane] = max(width, 2.0**-100)
            point.axis[turn, lane], point.residual[turn, lane] = axis, residuals[row, axis]
            mixed = np.uint64((coordinate.view(np.int64) + axis) * 0x1E3779B97F4A7C15)
            slot, tag = mixed >> np.uint64(64 - TWIN_BITS), np.int32(mixed >> np.uint64(32 - TWIN_BITS)) | 1
            point.slot[turn, lane], point.tag[turn, lane] = slot, tag
            point.has_twin[turn, lane], point.twin[turn, lane] = twins[slot, 0] == tag, twins[slot, 1]


@compiled
def _code(
    coder: Any, learned: Any, point: Any, twins: Any, spacing: Any, model: Any, lanes: Any, residuals: Any
) -> None:
    """The low 32 bits of each residual."""
    (models, tables), (rows, kinds) = learned, lanes
    for step in range(len(rows)):
        _gather(point, spacing, model, rows[step], twins, residuals)
        for turn in range(3):
            for lane in range(LANES):
                coder.value[lane] = point.residual[turn, lane]
            _predict(coder, models[turn], point, turn, kinds[step])
            code_numbers(coder, models[turn], tables[turn])
            _remember(coder, point, turn)
            for lane in range(LANES):
                if not coder.idle[lane]:
                    slot = np.uint32(point.slot[turn, lane])
                    twins[slot, 0], twins[slot, 1] = point.tag[turn, lane], coder.value[lane]
                    if coder.decoding:
                        residuals[np.uint32(rows[step, lane]), np.uint32(point.axis[turn, lane])] = coder.value[lane]
