"""The steps of the search: find the beams, calibrate or recognise the sensor, and suit the calibration to the goal."""

from dataclasses import dataclass, replace
from typing import Any, final

import numpy as np

from pccodec.codecs.scan.frames.calibration import MOST_BEAMS, Calibration
from pccodec.encoder.choices import decided
from pccodec.encoder.scan.frames import calibrating
from pccodec.encoder.scan.frames.beams import UNKNOWN, azimuth_of, guess_beams
from pccodec.encoder.scan.frames.calibrating import HUNDREDTHS, Returns, count_returns, quantised, refined
from pccodec.encoder.scan.frames.clusters import cluster_beams
from pccodec.encoder.scan.frames.cones import SAMPLE, Cones, fit_cones, nearest_cones, reach_of, spread, wrapped
from pccodec.encoder.scan.frames.formulas import find_formula
from pccodec.encoder.scan.frames.unmoving import Moves, find_motion

BEAM_BITS, FEWEST_RETURNS = 200, 64
FEW_STRAYS = 0.004
EXACT_MISFIT = 0.05  # only unrounded coordinates fit so well, and those cluster without mistakes
STRAY_BITS, CORRECTION_BITS = 20, 4
LOOSE, MOST_LOOSE = 1e-5, 0.05  # an error, for its range, that no rounding to floats makes; and a share of the points
ROUGHEST = 30.0  # cones that fit worse than this many tolerances are no help


@dataclass(frozen=True)
class Goal:
    noise: float  # of rounding to a grid, or 0
    singles: bool  # the coordinates are float32, as the driver left them
    max_error: float
    posed: bool = False


@final
@dataclass(frozen=True)
class Sweep:
    """A tile's points, back in the sensor's frame."""

    xyz: np.ndarray
    rows: np.ndarray  # of the points, among the tile's
    beam: np.ndarray  # of every row of the tile
    undone: Moves | None = None
    given: np.ndarray | None = None  # the points before that, with their time


@final
@dataclass(frozen=True)
class _Guess:
    sweep: Sweep
    beams: int
    cones: Cones

    @property
    def bits(self) -> float:
        """About what it would add to each point."""
        misses = np.log2(self.cones.misfit) if self.cones.misfit > 1 else STRAY_BITS * self.cones.strays
        return misses + BEAM_BITS * self.beams / len(self.sweep.xyz)


@dataclass
class Solution:
    sweep: Sweep
    goal: Goal
    sensor: Calibration
    returns: Returns
    free: Any = True  # which of an origin's numbers are not zero
    sure: bool = True  # both lattices were found
    drifting: bool = False
    recalled: bool = False  # the calibration is the frame before's
    misfit: float | None = None  # what the next frame should expect of it; None if it should not be used again

    @property
    def loose(self) -> bool:
        """Whether so much is left to code that the frame may have been moved, or may hold another sensor's points."""
        errors = (sample := self.returns.sample(1000)).errors(self.sensor)
        allowed = self.goal.max_error + 6 * self.goal.noise + LOOSE * (1 + reach_of(sample.xyz))
        return bool(np.mean(errors > allowed) > MOST_LOOSE)


@dataclass(frozen=True)
class Precedent:
    """What the search keeps of the frame before."""

    goal: Goal
    misfit: float | None


def find_sweep(sweep: Sweep, ring: np.ndarray | None, width: int, by_ring: bool) -> Sweep | None:
    """The guess at the beams that best makes cones, if need be after a motion is undone."""
    if len(sweep.xyz) < FEWEST_RETURNS:
        return None
    some, tried = spread(len(sweep.xyz), SAMPLE // 3), []
    for beam in guess_beams(sweep.xyz, sweep.rows, len(sweep.beam), ring, width, by_ring):
        if (beams := int(beam.max()) + 1) <= min(MOST_BEAMS, len(sweep.xyz) // 20):
            cones = fit_cones(sweep.xyz[some], beam[sweep.rows[some]], beams, 3)
            if cones.misfit < 1 and (cones.strays < FEW_STRAYS or beam is ring):
                return replace(sweep, beam=beam)
            tried.append(_Guess(replace(sweep, beam=beam), beams, cones))
    best = min((each for each in tried if each.cones.misfit < ROUGHEST), key=lambda each: each.bits, default=None)
    if ring is not None and tried:
        return (None if best and best.bits <= 1 else _unmoved(tried[0])) or (best and best.sweep)
    # Clustering is slow where it fails, as it does on rings that were moved.
    perhaps_moved = by_ring and all(each.cones.misfit > 1 for each in tried)
    clustered = None if perhaps_moved else _clustered(sweep, some)
    if clustered and clustered.cones.misfit < EXACT_MISFIT and clustered.cones.strays < FEW_STRAYS:
        return clustered.sweep
    if best is None or best.bits > 1:
        for guess in tried[:2]:
            if guess.cones.misfit > 1 and (moved := _unmoved(guess)):
                return moved
    best = best or (_clustered(sweep, some) if perhaps_moved else clustered)
    return best and best.sweep


def _clustered(sweep: Sweep, some: np.ndarray) -> _Guess | None:
    found = cluster_beams(sweep.xyz)
    if found is None or (beams := int(found.max()) + 1) > len(found) // 100:
        return None
    cones, beam = fit_cones(sweep.xyz[some], found[some], beams, 2), np.full(len(sweep.beam), UNKNOWN, np.int32)
    beam[sweep.rows] = found
    return _Guess(replace(sweep, beam=beam), beams, cones) if cones.misfit < 0.5 else None


def _unmoved(guess: _Guess) -> Sweep | None:
    sweep = guess.sweep
    found = None if sweep.undone else find_motion(sweep.xyz, sweep.beam[sweep.rows], guess.beams)
    return replace(sweep, xyz=found.undo(sweep.xyz), undone=found) if found else None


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
    known = HUNDREDTHS if sweep.undone and sweep.undone.path is not None else 0  # the path was fitted to those
    sensor, on_ticks, on_steps = calibrating.first_calibration(
        xyz[some], beam[some], cones, bool(np.sign(way).sum() < 0), goal.noise, goal.max_error, known
    )
    if goal.singles and not goal.max_error and HUNDREDTHS % sensor.ticks == 0:
        sensor = replace(sensor, ticks=HUNDREDTHS)
    if not on_ticks or cones.misfit > 1:
        return Solution(sweep, goal, sensor, count_returns(sensor, xyz, beam), sure=False, drifting=cones.misfit > 1)
    for _ in range(2):
        sensor = refined(sensor, count_returns(sensor, xyz[some], beam[some]), goal.noise)
    sensor, free = calibrating.simplified(sensor, xyz[some], beam[some], goal.noise)
    returns = count_returns(sensor, xyz, beam)
    for each in (returns.sample(SAMPLE), returns):
        sensor = refined(sensor, each, goal.noise, free)
    return Solution(
        sweep, goal, sensor, returns if on_steps else count_returns(sensor, xyz, returns.beam), free, on_steps
    )


def _misfit(sensor: Calibration, returns: Returns, goal: Goal) -> float:
    """About the bits that a point's corrections would cost."""
    sample = returns.sample(2000)
    errors = sample.errors(sensor)
    if goal.max_error:
        return float(np.mean(2 * CORRECTION_BITS * (errors > goal.max_error)))
    return float(np.mean(2 * np.log2(1 + errors / (2 * goal.noise + 2e-7 * reach_of(sample.xyz)))))


def recognise(sensor: Calibration, sweep: Sweep, goal: Goal, before: Precedent) -> Solution | None:
    """The frame before's calibration, if it suits this frame nearly as well as it did that one."""
    if before.misfit is None or before.goal.max_error != goal.max_error or sweep.beam.max() >= len(sensor.rays):
        return None
    cones = Cones(*sensor.cones(), 0)
    for rows in (spread(len(sweep.xyz), 2000), slice(None)):
        xyz = sweep.xyz[rows]
        returns = count_returns(sensor, xyz, _relabelled(xyz, sweep.beam[sweep.rows[rows]], cones))
        if isinstance(rows, np.ndarray) and not _misfit(sensor, returns, goal) < 1.1 * before.misfit + 0.2:
            return None
    return Solution(sweep, goal, sensor, returns, recalled=True, misfit=before.misfit)


def finish(solution: Solution) -> None:
    """Find the driver's formula, or widen the step of range to what the bound allows; then round the calibration."""
    goal, sensor, returns = solution.goal, solution.sensor, solution.returns
    sample = returns.sample(2000)
    errors, reach = sample.errors(sensor), np.linalg.norm(sample.xyz, axis=1)
    typical, far = float(np.median(errors / reach)), float(np.quantile(reach, 0.9))
    if goal.max_error:
        # Room for the model's error shortens the step of range, and a point that has too little needs a correction.
        slacks = np.minimum(np.quantile(errors, [0.5, 0.8, 0.95, 0.995]) + goal.max_error / 50, goal.max_error)
        choices = [(each, _widened(sensor, goal.max_error, each)) for each in slacks.tolist()]
        bits = [CORRECTION_BITS * np.mean(errors > each) - np.log2(wider.step) for each, wider in choices]
        slack, wider = choices[decided("room", int(np.argmin(bits)), range(len(choices)))]
        room = goal.max_error / (64 if slack < 0.8 * goal.max_error else 256)
        sensor = quantised(wider, room / far, room)
        returns = count_returns(sensor, returns.xyz, returns.beam)
    elif goal.singles and typical < 1e-6 and solution.sure:
        sensor, returns = find_formula(sensor, returns, solution.free, goal.posed)
        sensor = quantised(sensor, 2.0**-34, 2.0**-35)
    else:
        sensor = quantised(sensor, typical / 256, typical * float(np.median(reach)) / 128)
    solution.sensor, solution.returns = sensor, returns
    solution.misfit = _misfit(sensor, returns, goal) if solution.sure else None


def _widened(sensor: Calibration, max_error: float, slack: float) -> Calibration:
    """Group the sensor's counts, or else cut the ray into equal lengths: whichever step is longer."""
    group = max(int(2 * (max_error - slack) / sensor.step) + 1, 1)
    length = 2 * np.sqrt(max(max_error**2 - slack**2, 0))
    if length > group * sensor.step * 1.05:
        return replace(sensor, step=min(float(length), 1e6))
    return replace(sensor, step=min(group * sensor.step, 1e6), start=min((group - 1) * sensor.step / 2, 1e6))
