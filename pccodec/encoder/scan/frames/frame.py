"""The search from a tile's points to all that `spinning.code` writes."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from pccodec.codecs.scan.frames.blanks import MOST_PATTERNS, Blanks
from pccodec.codecs.scan.frames.calibration import AZIMUTH, SMOOTHED, Calibration, Formula
from pccodec.codecs.scan.frames.corrections import Bounded
from pccodec.codecs.scan.frames.neighbours import MOST_PLACES
from pccodec.codecs.scan.frames.placement import FINEST_PATH, SensorPlacement
from pccodec.codecs.scan.frames.places import GRID, SINGLES, Places
from pccodec.codecs.scan.frames.sequence import ANY_TICK, Firings
from pccodec.codecs.scan.frames.spinning import SpinningFit
from pccodec.codecs.scan.frames.targets import TYPES
from pccodec.codecs.scan.model import Options, Points
from pccodec.encoder.choices import decided
from pccodec.encoder.scan.frames import ordering
from pccodec.encoder.scan.frames.beams import UNKNOWN, follows_rings, may_be_frame, ring_field
from pccodec.encoder.scan.frames.blanks import find_blanks
from pccodec.encoder.scan.frames.calibrating import Returns, shifted
from pccodec.encoder.scan.frames.cones import reach_of, wrapped
from pccodec.encoder.scan.frames.guides import find_guide
from pccodec.encoder.scan.frames.paths import by_firings, polish, polish_motion
from pccodec.encoder.scan.frames.rigid import length
from pccodec.encoder.scan.frames.rounding import rounded_ranges
from pccodec.encoder.scan.frames.sensor import (
    Goal,
    Precedent,
    Solution,
    Sweep,
    calibrate,
    find_sweep,
    finish,
    recognise,
)
from pccodec.encoder.scan.frames.spacings import find_places, find_target
from pccodec.encoder.scan.frames.unmoving import Moves, with_time
from pccodec.encoder.scan.frames.waves import find_waves
from pccodec.format.findings import Finding, Found

FEWEST_POINTS = 500  # a smaller cloud cannot pay for a calibration
FINE_TICKS, MOST_SLACK = 8192, 4  # a coarser tick is too long a turn to hide
IDLE = 0.05  # no sensor measures so near: a row that lies there marks its place, and had no return
LEEWAY = 2.5  # times the bound: where only the mean error matters, a smaller error does not repay its correction
SHORTEST_RUNS = 16  # on average, for rows to count as ring after ring


def fit(points: Points, options: Options, moves: Moves | None = None) -> SpinningFit | None:
    """`moves` is what took the points out of the sensor's frame, if anything did."""
    xyz = points.xyz
    if xyz.dtype not in TYPES or len(xyz) < FEWEST_POINTS or options.memory.recall("sources"):
        return None
    with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
        ring = ring_field(points.fields)
        if (ring is None and not moves and not may_be_frame(xyz)) or (blanks := find_blanks(xyz)) is None:
            return None
        enough = np.count_nonzero(blanks.which == 0) >= FEWEST_POINTS
        return _fit(points, options, blanks, ring, moves) if enough else None
    return None


def _fit(
    points: Points, options: Options, blanks: Blanks, ring: np.ndarray | None, moves: Moves | None
) -> SpinningFit | None:
    whole, rows = blanks.without(points.xyz), np.flatnonzero(blanks.which == 0)
    before = options.memory.recall("search")
    target = find_target(whole, options.off_grid_error, unrounded := bool(before and before.goal.singles))
    places = target if isinstance(target, Places) else find_places(whole[rows[:: len(rows) // 256 | 1]], unrounded)
    max_error = target.max_error if isinstance(target, Bounded) else 0
    xyz = (whole if len(rows) == len(whole) else whole.take(rows, 0)).astype(np.float64)
    beam = np.full(len(whole), UNKNOWN, np.int32) if ring is None else ring.copy()
    sweep, idles = Sweep(xyz, rows, beam), False
    if moves:
        given = with_time(moves, xyz)
        idle = (length(raw := moves.undo(given)) < IDLE) & (moves.noise > 0)
        if idles := bool(0 < idle.sum() < len(idle) - FEWEST_POINTS) and len(blanks.patterns) < MOST_PATTERNS:
            blanks = Blanks(np.pad(blanks.patterns, [(0, 1), (0, 0)]), blanks.which.copy())
            blanks.which[rows[idle]] = len(blanks.patterns)
            raw, given, rows = raw[~idle], given[~idle], rows[~idle]
        sweep = Sweep(raw, rows, beam, moves, given)
    solution = _solve(sweep, Goal(places.noise, places.of == SINGLES, max_error), options, ring)
    if solution is None:
        return None
    beam = solution.sweep.beam.copy()
    beam[rows] = solution.returns.beam
    beam = ordering.filled_beams(beam, rows)
    by_ring = SHORTEST_RUNS * np.count_nonzero(beam[1:] != beam[:-1]) < len(beam)
    firings = None
    if not by_ring:
        tick, known = _padded(solution, solution.returns.tick, ANY_TICK), options.memory.recall("firings")
        firings = ordering.as_before(known, beam, tick) if known and solution.recalled and options.fast else None
        firings = firings or ordering.find_firings(solution.sensor, beam, tick)
    if not solution.recalled:
        firings = _settle(solution, firings)
    options.memory.keep("firings", firings)
    options.memory.keep("search", Precedent(solution.goal, solution.misfit))

    if isinstance(target, Bounded):
        target = replace(target, drifting=solution.drifting)
    sensor, tick = solution.sensor, _padded(solution, solution.returns.tick, ANY_TICK)
    # A field of azimuths would have to make up for every tick that moved.
    slack = None if any("azimuth" in name.lower() for name in points.fields) else _slack(solution)
    slack = slack if slack is None or decided("slack", True) else None
    order = None if firings or by_ring else np.argsort(beam * (sensor.ticks + 1) + tick, kind="stable")
    count, unmoved = _padded(solution, solution.returns.count, 0), _unmoved(solution)
    moves, lost = solution.sweep.undone, None
    if options.on_average and isinstance(target, Bounded):
        target = replace(target, max_error=LEEWAY * target.max_error)
        count, lost = (_padded(solution, each, 0) for each in rounded_ranges(solution.returns, sensor))
        sensor = replace(sensor, formula=Formula(SMOOTHED))
    placement = _placement(solution, whole, idles)
    if order is not None and placement and (placement.path is not None or placement.waves is not None):
        return None
    if order is not None:
        beam, tick, count, slack = beam[order], tick[order], count[order], None
        lost = None if lost is None else lost[order]
        blanks = replace(blanks, which=blanks.which[order])
        target, unmoved = target.reordered(order), unmoved and unmoved.reordered(order)
    past = options.memory.recall("spinning") if solution.recalled else None
    return SpinningFit(
        order=order,
        doubtful=not solution.sure or solution.loose or (order is not None and options.keep_order),
        findings=(Finding(Found.SPINNING, len(sensor.rays)), *(moves.findings if moves else ())),
        sensor=sensor,
        places=1 if past else _places(sensor, solution.returns),
        sequence=replace(firings, tick=tick, slack=slack)
        if firings
        else ordering.find_rings(sensor, beam, tick, slack),
        blanks=blanks,
        count=count,
        lost=lost,
        guide=find_guide(sensor, past[1] if past and not options.fast else None, solution.returns),
        unmoved=unmoved,
        motion=moves.motion if moves else None,
        placement=placement,
        target=target,
    )


def _solve(sweep: Sweep, goal: Goal, options: Options, ring: np.ndarray | None) -> Solution | None:
    """By the frame before's calibration if that suits, and otherwise by a new one."""
    known = options.memory.recall("spinning") or options.memory.recall("last sensor")
    before = options.memory.recall("search")
    if known and (solution := recognise(known[0], sweep, _suited(goal, sweep.undone), before)):
        return solution
    if (found := find_sweep(sweep, ring, options.width, follows_rings(sweep.xyz))) is None:
        return None
    if found.undone and found.undone.path is not None and (found := by_firings(found)) is None:
        return None
    goal, undone_since = _suited(goal, found.undone), found.undone is not sweep.undone
    if known and undone_since and (solution := recognise(known[0], found, goal, before)):
        return solution
    solution, moves = calibrate(found, goal), found.undone
    if solution.sure and moves and moves.path is not None:
        polish(solution)
    elif solution.sure and moves and moves.motion is not None and moves.pose is not None and not moves.cells:
        polish_motion(solution)
    return solution


def _placement(solution: Solution, whole: np.ndarray, idles: bool) -> SensorPlacement | None:
    sweep, moves = solution.sweep, solution.sweep.undone
    if moves is None or moves.pose is None or sweep.given is None:
        return None
    precision = int(np.clip(10 - np.log2(solution.goal.max_error + 1e-6), 0, FINEST_PATH))  # a turn moves far points
    placement = SensorPlacement(moves.pose, moves.path, precision, idles=idles)
    if not (solution.sure and moves.noise) or moves.cells or moves.motion is not None or solution.goal.max_error:
        return placement
    errors = sweep.given[:, :3] - placement.applied(solution.returns.model(solution.sensor), sweep.given[:, 3].copy())
    if (waves := find_waves(sweep.given[:, :3], errors, solution.returns.beam)) is None:
        return placement
    cells = np.ones(whole.shape, np.int64)
    cells[:, : len(waves)] = np.rint(whole @ waves[:, :3].T + waves[:, 3])
    return replace(placement, waves=waves, cells=cells)


def _suited(goal: Goal, moves: Moves | None) -> Goal:
    if moves is None:
        return goal
    noise = max(goal.noise, moves.noise)
    return replace(goal, noise=noise, singles=not noise and moves.motion is None, posed=moves.pose is not None)


def _settle(solution: Solution, firings: Firings | None) -> Firings | None:
    """Count a new calibration's ticks so that beams which fire together share one, and finish it."""
    sensor, returns = solution.sensor, solution.returns
    shift = ordering.firing_shifts(firings, len(sensor.rays)) if firings else ordering.ring_shifts(sensor, returns)
    solution.sensor, solution.returns = shifted(sensor, returns, shift)
    finish(solution)
    turned = wrapped((sensor.rays - solution.sensor.rays)[:, AZIMUTH] / (2 * np.pi)) * sensor.ticks
    return firings and replace(firings, offsets=firings.offsets + np.rint(turned).astype(np.int64)[firings.beams])


def _unmoved(solution: Solution) -> Places | None:
    moves = solution.sweep.undone
    if not (moves and moves.cells) or solution.goal.max_error:
        return None
    return Places(
        GRID, _padded(solution, np.rint(solution.sweep.xyz * moves.cells).astype(np.int64), 1), 1.0, moves.cells
    )


def _slack(solution: Solution) -> np.ndarray | None:
    """By how many ticks each point could turn and stay within the bound, or its cell. Jitter then costs nothing."""
    sensor, returns, bound = solution.sensor, solution.returns, solution.goal.max_error or 3 * solution.goal.noise
    if not bound or sensor.ticks < FINE_TICKS:
        return None
    room = np.sqrt(np.maximum((0.98 * bound) ** 2 - returns.errors(sensor) ** 2, 0))
    slack = np.minimum(room / reach_of(returns.xyz) * (sensor.ticks / (2 * np.pi)), MOST_SLACK)
    return _padded(solution, slack.astype(np.uint8), 0)


def _padded(solution: Solution, values: np.ndarray, blank: int) -> np.ndarray:
    """The points' values, with the blank rows put back."""
    rows, count = solution.sweep.rows, len(solution.sweep.beam)
    if len(rows) == count:
        return values
    result = np.full((count, *values.shape[1:]), blank, values.dtype)
    result[rows] = values
    return result


def _places(sensor: Calibration, returns: Returns) -> int:
    """Firings in a revolution."""
    tick = np.sort(returns.tick[returns.beam == np.bincount(returns.beam).argmax()])
    return int(np.clip(sensor.ticks / ordering.tick_steps(tick, sensor.ticks).mean(), 1, MOST_PLACES))
