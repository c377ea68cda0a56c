"""The steps of the search: find the beams, calibrate or recognise the sensor, and suit the calibration to the goal."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pccodec.tiles.scan.frames.calibration import COSINE, FORWARD, MOST_BEAMS, SINE, UP, Calibration
from pccodec.tiles.scan.frames.search import calibrating
from pccodec.tiles.scan.frames.search.beams import UNKNOWN, azimuth_of, guess_beams
from pccodec.tiles.scan.frames.search.calibrating import Returns, count_returns, quantised, refined
from pccodec.tiles.scan.frames.search.clusters import cluster_beams
from pccodec.tiles.scan.frames.search.cones import SAMPLE, Cones, fit_cones, nearest_cones, reach_of, spread, wrapped
from pccodec.tiles.scan.frames.search.formulas import find_formula
from pccodec.tiles.scan.frames.search.unmoving import find_motion, find_pose, raw_points

HUNDREDTHS = 36000  # of a degree: drivers round from these, even if a steady rotor uses only every so many
BEAM_BITS = 200
FEW_STRAYS = 0.004
ROUGHEST = 30.0  # cones that fit worse than this many tolerances are no help


@dataclass(frozen=True)
class Goal:
    noise: float  # of rounding to a grid, or 0
    singles: bool  # the coordinates are float32, as the driver left them
    max_error: float
    fast: bool


@dataclass(frozen=True)
class Sweep:
    """A tile's points, back in the sensor's frame."""

    xyz: np.ndarray
    rows: np.ndarray  # of the points, among the tile's
    beam: np.ndarray  # of every row of the tile
    motion: np.ndarray | None = None
    pose: np.ndarray | None = None
    whole: bool = False  # undoing the motion gave whole millimetres

    @property
    def moved(self) -> bool:
        return self.motion is not None or self.pose is not None


@dataclass
class Solution:
    sensor: Calibration
    returns: Returns
    free: Any = True  # which of an origin's numbers are not zero
    sure: bool = True  # both lattices were found
    drifting: bool = False
    misfit: Any = None  # what `recognise` should expect of the next frame


def find_sweep(sweep: Sweep, ring: np.ndarray | None, by_ring: bool) -> Sweep | None:
    """The guess at the beams that best makes cones, if need be after a motion or a pose is undone."""
    some, moves = spread(len(sweep.xyz), SAMPLE // 3), 2
    best, least = None, np.inf
    for beam in guess_beams(sweep.xyz, sweep.rows, len(sweep.beam), ring, by_ring):
        beams, of_points = int(beam.max()) + 1, beam[sweep.rows]
        if beams > min(MOST_BEAMS, len(sweep.xyz) // 20):
            continue
        cones, guess = fit_cones(sweep.xyz[some], of_points[some], beams, 3), replace(sweep, beam=beam)
        if cones.misfit < 1 and (cones.strays < FEW_STRAYS or beam is ring):
            return guess
        # About the bits a point that this guess would add.
        cost = (np.log2(cones.misfit) if cones.misfit > 1 else 20 * cones.strays) + BEAM_BITS * beams / len(sweep.xyz)
        if cones.misfit < ROUGHEST and cost < least:
            best, least = guess, cost
        if moves and cones.misfit > 1 and least > 1 and (moved := _unmoved(guess, of_points, beams)):
            return moved
        moves = max(moves - 1, 0)
    if best is None and (found := cluster_beams(sweep.xyz)) is not None and found.max() < len(found) // 100:
        sweep.beam[:], sweep.beam[sweep.rows] = UNKNOWN, found
        return sweep if fit_cones(sweep.xyz[some], found[some], int(found.max()) + 1, 2).misfit < 0.5 else None
    return best


def _unmoved(sweep: Sweep, beam: np.ndarray, beams: int) -> Sweep | None:
    if (motion := find_motion(sweep.xyz, beam, beams)) is not None:
        raw, whole = raw_points(motion, sweep.xyz)
        return replace(sweep, xyz=raw, motion=motion, whole=whole)
    if (pose := find_pose(sweep.xyz, beam, beams)) is not None:
        return replace(sweep, xyz=(sweep.xyz - pose[:, 3]) @ pose[:, :3], pose=pose)
    return None


def _relabelled(xyz: np.ndarray, beam: np.ndarray, cones: Cones) -> np.ndarray:
    beam = beam.copy()
    nearest_cones(xyz, cones.height, cones.slope, np.arange(len(cones.slope), dtype=np.int32), beam)
    return beam


def calibrate(sweep: Sweep, goal: Goal) -> Solution:
    xyz, beam, beams = sweep.xyz, sweep.beam[sweep.rows], int(sweep.beam.max()) + 1
    sizes = np.bincount(beam, minlength=beams)
    # Beams that see little, such as those aimed at the sky, need all of their points.
    some = spread(len(xyz))
    scarce = np.bincount(beam[some], minlength=beams) < np.minimum(sizes, 24)
    some = np.union1d(some, np.flatnonzero(scarce.take(beam))) if scarce.any() else some
    cones = fit_cones(xyz[some], beam[some], beams)
    way = wrapped(np.diff(azimuth_of(xyz[beam == sizes.argmax()])))
    sensor, on_ticks, on_steps = calibrating.first_calibration(
        xyz[some], beam[some], cones, bool(np.sign(way).sum() < 0), goal.noise, goal.max_error
    )
    if goal.singles and not goal.max_error and HUNDREDTHS % sensor.ticks == 0:
        sensor = replace(sensor, ticks=HUNDREDTHS)
    if not on_ticks or cones.misfit > 1:
        return Solution(sensor, count_returns(sensor, xyz, beam), sure=False, drifting=cones.misfit > 1)
    for _ in range(2):
        sensor = refined(sensor, count_returns(sensor, xyz[some], beam[some]), goal.noise)
    sensor, free = calibrating.simplified(sensor, sizes > 0, goal.noise)
    sensor = calibrating.rescued(sensor, xyz[some], beam[some], goal.noise)
    returns = count_returns(sensor, xyz, _strays_mended(xyz, beam, _cones_of(sensor)))
    for each in (returns.sample(SAMPLE), returns):
        sensor = refined(sensor, each, goal.noise, free)
    return Solution(sensor, returns if on_steps else count_returns(sensor, xyz, returns.beam), free, on_steps)


def _strays_mended(xyz: np.ndarray, beam: np.ndarray, cones: Cones) -> np.ndarray:
    """A few points at the ends of rings may have been given the wrong one. Any other change would upset the order."""
    mended, ends = _relabelled(xyz, beam, cones), np.count_nonzero(beam[1:] != beam[:-1])
    return mended if np.count_nonzero(mended[1:] != mended[:-1]) <= ends + 8 else beam


def _cones_of(sensor: Calibration) -> Cones:
    slope = sensor.rays[:, SINE] / np.maximum(sensor.rays[:, COSINE], 1e-9)
    return Cones(sensor.rays[:, UP] - slope * sensor.rays[:, FORWARD], slope, 0)


def _misfit(sensor: Calibration, returns: Returns, goal: Goal) -> float:
    """About the bits that a point's corrections would cost."""
    sample = returns.sample(2000)
    errors = sample.errors(sensor)
    if goal.max_error:
        return float(np.mean(8 * (errors > goal.max_error)))
    return float(np.mean(2 * np.log2(1 + errors / (2 * goal.noise + 2e-7 * reach_of(sample.xyz)))))


def recognise(sensor: Calibration, sweep: Sweep, goal: Goal, before: Any) -> Solution | None:
    """The frame before's calibration, if it suits this frame nearly as well as it did that one."""
    if before is None or before[0] != goal.max_error or sweep.beam.max() >= len(sensor.rays):
        return None
    cones = _cones_of(sensor)
    for rows in (spread(len(sweep.xyz), 2000), slice(None)):
        xyz = sweep.xyz[rows]
        returns = count_returns(sensor, xyz, _relabelled(xyz, sweep.beam[sweep.rows[rows]], cones))
        if isinstance(rows, np.ndarray) and not _misfit(sensor, returns, goal) < 1.1 * before[1] + 0.2:
            return None
    return Solution(sensor, returns, misfit=before)


def finish(solution: Solution, goal: Goal) -> None:
    """Find the driver's formula, or widen the step of range to what the bound allows; then round the calibration."""
    sensor, returns = solution.sensor, solution.returns
    sample = returns.sample(2000)
    errors, reach = sample.errors(sensor), np.linalg.norm(sample.xyz, axis=1)
    typical, far = float(np.median(errors / reach)), float(np.quantile(reach, 0.9))
    if goal.max_error:
        slack = float(np.quantile(errors, 0.995)) + goal.max_error / 50
        wider = _widened(sensor, goal.max_error, slack if solution.sure else min(slack, 0.6 * goal.max_error))
        room = goal.max_error / (64 if slack < 0.8 * goal.max_error else 256)
        sensor = quantised(wider, room / far, room)
        returns = count_returns(sensor, returns.xyz, returns.beam)
    elif goal.singles and typical < 1e-6 and solution.sure:
        sensor, returns = find_formula(sensor, returns, solution.free)
        sensor = quantised(sensor, 2.0**-34, 2.0**-35)
    else:
        sensor = quantised(sensor, typical / 256, typical * float(np.median(reach)) / 128)
    solution.sensor, solution.returns = sensor, returns
    solution.misfit = (goal.max_error, _misfit(sensor, returns, goal)) if solution.sure else None


def _widened(sensor: Calibration, max_error: float, slack: float) -> Calibration:
    """Group the sensor's counts, or else cut the ray into equal lengths: whichever step is longer."""
    group = max(int(2 * (max_error - slack) / sensor.step) + 1, 1)
    length = 2 * np.sqrt(max(max_error**2 - slack**2, 0))
    if length > group * sensor.step * 1.05:
        return replace(sensor, step=min(float(length), 1e6))
    return replace(sensor, step=min(group * sensor.step, 1e6), start=min((group - 1) * sensor.step / 2, 1e6))
