"""The search from a tile's points to all that `spinning.code` writes."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import final

import numpy as np

from pccodec.tiles.scan.frames.blanks import Blanks, find_blanks
from pccodec.tiles.scan.frames.calibration import Calibration
from pccodec.tiles.scan.frames.corrections import Bounded
from pccodec.tiles.scan.frames.neighbours import MOST_PLACES
from pccodec.tiles.scan.frames.places import GRID, SINGLES, Places, find_places
from pccodec.tiles.scan.frames.search import ordering
from pccodec.tiles.scan.frames.search.beams import UNKNOWN, follows_rings, may_be_frame, ring_field
from pccodec.tiles.scan.frames.search.calibrating import Returns, shifted
from pccodec.tiles.scan.frames.search.cones import reach_of, wrapped
from pccodec.tiles.scan.frames.search.sensor import Goal, Sweep, calibrate, find_sweep, finish, recognise
from pccodec.tiles.scan.frames.search.unmoving import MILLIMETRES
from pccodec.tiles.scan.frames.sequence import ANY_TICK, Firings, Rings
from pccodec.tiles.scan.frames.targets import TYPES, Target, find_target
from pccodec.tiles.scan.model import Fit, Options, Points

FEWEST_POINTS = 500  # a smaller cloud cannot pay for a calibration
MOST_SLACK = 4
SHORTEST_RUNS = 16  # on average, for rows to count as ring after ring


@final
@dataclass(kw_only=True)
class Frame(Fit):
    sensor: Calibration
    places: int
    sequence: Firings | Rings
    blanks: Blanks
    count: np.ndarray
    unmoved: Places | None  # the points before `motion`, if they lie on a grid
    motion: np.ndarray | None
    pose: np.ndarray | None
    target: Target


def fit(points: Points, options: Options) -> Frame | None:
    xyz = points.xyz
    if xyz.dtype not in TYPES or len(xyz) < FEWEST_POINTS:
        return None
    with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
        ring = ring_field(points.fields)
        if (ring is None and not may_be_frame(xyz)) or (blanks := find_blanks(xyz)) is None:
            return None
        rows = np.flatnonzero(blanks.which == 0)
        return _fit(points, options, blanks, rows, ring) if len(rows) >= FEWEST_POINTS else None
    return None


def _fit(points: Points, options: Options, blanks: Blanks, rows: np.ndarray, ring: np.ndarray | None) -> Frame | None:
    whole = blanks.without(points.xyz)
    target = find_target(whole, options.max_error)
    places = target if isinstance(target, Places) else find_places(whole[rows[:: len(rows) // 256 | 1]])
    goal = Goal(
        places.noise, places.of == SINGLES, target.max_error if isinstance(target, Bounded) else 0, options.fast
    )
    xyz = (whole if len(rows) == len(whole) else whole.take(rows, 0)).astype(np.float64)
    known = options.memory.recall("spinning")
    sweep = Sweep(xyz, rows, np.full(len(whole), UNKNOWN, np.int32) if ring is None else ring.copy())
    recalled = known and recognise(known[0], sweep, goal, options.memory.recall("misfit"))
    if not recalled:
        found = find_sweep(sweep, ring, follows_rings(points.xyz))
        if found is None:
            return None
        sweep, goal = found, replace(goal, noise=0.3 / MILLIMETRES, singles=False) if found.whole else goal
        goal = replace(goal, singles=goal.singles and not sweep.moved)
        recalled = known and sweep.moved and recognise(known[0], sweep, goal, options.memory.recall("misfit"))
    solution = recalled or calibrate(sweep, goal)
    beam = _filled(sweep.beam, rows, solution.returns.beam)
    by_ring = SHORTEST_RUNS * np.count_nonzero(beam[1:] != beam[:-1]) < len(beam)
    firings = (
        None
        if by_ring
        else ordering.find_firings(solution.sensor, beam, _padded(solution.returns.tick, rows, len(beam), ANY_TICK))
    )
    before = solution.sensor
    if not recalled:
        time = ordering.time_field(points.fields)
        shift = (
            ordering.firing_shifts(firings, len(before.rays))
            if firings
            else ordering.ring_shifts(before, solution.returns, None if time is None else time[rows])
        )
        solution.sensor, solution.returns = shifted(before, solution.returns, shift)
        finish(solution, goal)
    options.memory.keep("misfit", solution.misfit)
    sensor, returns = solution.sensor, solution.returns
    tick, count = _padded(returns.tick, rows, len(beam), ANY_TICK), _padded(returns.count, rows, len(beam), 0)
    unmoved = None
    if sweep.whole and isinstance(target, Places):
        unmoved = Places(
            GRID, _padded(np.rint(sweep.xyz * MILLIMETRES).astype(np.int64), rows, len(beam), 1), 1.0, MILLIMETRES
        )
    if isinstance(target, Bounded):
        target = replace(target, drifting=solution.drifting)
    order = None
    if firings:
        turned = wrapped(before.rays[:, 2] - sensor.rays[:, 2], 2 * np.pi) * sensor.ticks / (2 * np.pi)
        firings = ordering.with_ticks(firings, tick, np.rint(turned).astype(np.int64))
        # A field of azimuths would have to make up for every tick that moved.
        if goal.max_error and not any("azimuth" in name.lower() for name in points.fields):
            firings = replace(firings, slack=_padded(_slack(sensor, returns, goal.max_error), rows, len(beam), 0))
        sequence: Firings | Rings = firings
    else:
        if not by_ring:
            order = np.argsort(beam * (sensor.ticks + 1) + tick, kind="stable")
            beam, tick, count, blanks = (
                beam[order],
                tick[order],
                count[order],
                replace(blanks, which=blanks.which[order]),
            )
            target, unmoved = target.reordered(order), unmoved and unmoved.reordered(order)
        sequence = ordering.find_rings(sensor, beam, tick)
    doubtful = not solution.sure or (order is not None and options.keep_order)
    return Frame(
        order=order, doubtful=doubtful, sensor=sensor, places=_places(sensor, returns), sequence=sequence,
        blanks=blanks, count=count, unmoved=unmoved, motion=sweep.motion, pose=sweep.pose, target=target,
    )  # fmt: skip


def _slack(sensor: Calibration, returns: Returns, max_error: float) -> np.ndarray:
    """By how many ticks each point could turn and stay within the bound. A rotor's jitter then costs nothing."""
    room = np.sqrt(np.maximum((0.98 * max_error) ** 2 - returns.errors(sensor) ** 2, 0))
    return np.minimum(room / reach_of(returns.xyz) * (sensor.ticks / (2 * np.pi)), MOST_SLACK).astype(np.uint8)


def _padded(values: np.ndarray, rows: np.ndarray, count: int, blank: int) -> np.ndarray:
    if len(rows) == count:
        return values
    result = np.full((count, *values.shape[1:]), blank, values.dtype)
    result[rows] = values
    return result


def _filled(beam: np.ndarray, rows: np.ndarray, of_points: np.ndarray) -> np.ndarray:
    """Every row's beam. A blank row whose beam is not known has that of the row before."""
    beam = beam.copy()
    beam[rows] = of_points
    if beam.min() < 0:
        beam = beam[np.maximum.accumulate(np.where(beam < 0, rows[0], np.arange(len(beam))))]
    return beam


def _places(sensor: Calibration, returns: Returns) -> int:
    """Firings in a revolution."""
    tick = np.sort(returns.tick[returns.beam == np.bincount(returns.beam).argmax()])
    return int(np.clip(sensor.ticks / ordering.tick_steps(tick, sensor.ticks).mean(), 1, MOST_PLACES))
