"""Undo what moved a frame's points after the driver, by making each beam a cone again."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.polynomial.chebyshev import chebfit, chebvander

from pccodec.codecs.scan.frames.motion import move, turned, turns_of
from pccodec.codecs.scan.frames.placement import follow
from pccodec.encoder.scan.frames.beams import azimuth_of
from pccodec.encoder.scan.frames.cones import fit_lines, reach_of, spread, tolerance, wrapped
from pccodec.encoder.scan.frames.lattices import onto_whole_numbers
from pccodec.encoder.scan.frames.rigid import effects_of, length, local, robust, solved, stepped
from pccodec.format.findings import Finding, Found
from pccodec.jit import vectors
from pccodec.jit.compiling import compiled
from pccodec.jit.vectors import F64, FlatArray, Lanes, block, vectorised

SEAM = 0.46  # beyond this share, a point may belong to either end of the revolution
SAMPLE = 2500
APEX_SPREAD = 0.02  # between the heights at which a sensor's cones meet its axis
HOPELESS = 100  # tolerances from the cones, after four steps
# A vehicle's turn and shift within a frame: of the pose's steps, and then of each degree of the path.
USUAL_PATH = [(1, 1), (1e-2, 1), (5e-4, 1e-3), (1e-4, 1e-4), (2e-5, 2e-5)]
KNOTS = np.linspace(-1, 1, 81)  # the times of a path: many more than the poses that software interpolates
BLOCK = 128  # rows whose mean azimuth tells their time
FLOAT_NOISE = 3e-6  # points that lie farther from their cones were rounded to more than floats


@vectorised()
def _unmove_block(
    motion: FlatArray,
    seam: Lanes,
    again: Lanes,
    xyz: FlatArray,
    shares: FlatArray,
    raw: FlatArray,
    first: Lanes,
    count: Lanes,
) -> None:
    """One round of `_unmove`, for a block of rows. A share does not cross the seam `again`."""
    rows = block(first, count)
    share = turns_of.body(raw.take(rows, 3, 0), raw.take(rows, 3, 1))
    crossed = ((gap := shares.take(rows) - share) > 0.5).to(F64) - (gap < -0.5).to(F64)
    share += again.spread(len(rows)).where(crossed, (share * seam < 0).to(F64) * seam)
    shares.put(share, rows)
    shifted = [xyz.take(rows, 3, axis) - share * motion[3 + axis] for axis in range(3)]
    for axis, coordinate in enumerate(turned(motion, share * -1, *shifted)):
        raw.put(coordinate, rows, 3, axis)


@compiled
def _unmove(motion: np.ndarray, seam: float, rounds: int, xyz: np.ndarray, shares: np.ndarray, raw: np.ndarray) -> None:
    """The inverse of `move`, by iteration: a point's share of the motion depends on its raw azimuth."""
    for each in range(rounds):
        for first in range(0, len(xyz), vectors.BLOCK):
            _unmove_block(motion, seam, each > 0, xyz, shares, raw, first, len(xyz))


def unmoved(motion: np.ndarray, xyz: np.ndarray, seam: float = 0.0, rounds: int = 5) -> tuple[np.ndarray, np.ndarray]:
    """The raw points and their shares. A `seam` of 1 or -1 takes the points for the revolution's end or its start."""
    motion, xyz = (np.ascontiguousarray(each, np.float64) for each in (motion, xyz[:, :3]))
    raw, shares = xyz.copy(), np.zeros(len(xyz))
    _unmove(motion, float(seam), rounds, xyz, shares, raw)
    return raw, shares


@dataclass(frozen=True)
class Moves:
    """What software did to a driver's points, in order: rounding to a grid, a correction for motion, and a pose.

    With a `path`, points have a fourth column: their time, from -1 to 1.
    """

    cells: float = 0.0  # of the grid, in a unit of length
    motion: np.ndarray | None = None  # as `motion.move` takes it
    path: np.ndarray | None = None  # as a `Placement` has it; never with `motion`
    degree: int = 0  # of the polynomials in time that a step changes the path by
    pose: np.ndarray | None = None
    noise: float = 0.0  # of rounding, whether or not its grid was found
    covariance: np.ndarray | None = None  # of the pose and the path, as `stepped` numbers them

    @property
    def moving(self) -> bool:
        return self.motion is not None or self.path is not None

    @property
    def findings(self) -> list[Finding]:
        return [Finding(Found.IN_MOTION)] * self.moving + [Finding(Found.MOVED)] * (self.pose is not None)

    def raw(self, xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For points away from the seam: as they were, and [n, k]: their shares of each move that a step changes."""
        raw, share = self._back(xyz, 5)
        if self.path is not None:
            return raw, chebvander(xyz[:, 3], self.degree)
        return raw, np.stack([np.ones(len(xyz))] * (self.pose is not None) + [share] * (self.motion is not None), 1)

    def roughly(self, xyz: np.ndarray) -> np.ndarray:
        return self._back(xyz, 2)[0]

    def _back(self, xyz: np.ndarray, rounds: int) -> tuple[np.ndarray, Any]:
        raw = xyz if self.pose is None else local(self.pose, xyz[:, :3])
        if self.path is not None:
            follow(self.path, xyz[:, 3].copy(), True, raw)
        return (raw, None) if self.motion is None else unmoved(self.motion, raw, rounds=rounds)

    def stepped(self, step: np.ndarray) -> "Moves":
        """By six numbers for each move that was made."""
        pose = None if self.pose is None else stepped(self.pose, step[:6])
        motion = None if self.motion is None else (self.motion + step[-6:]).clip(-10, 10)
        path = (
            None
            if self.path is None
            else (self.path + chebvander(KNOTS, self.degree)[:, 1:] @ step[6:].reshape(-1, 6)).clip(-10, 10)
        )
        return replace(self, pose=pose, motion=motion, path=path)

    def shifted(self, shift: Any) -> "Moves":
        """With the sensor's origin elsewhere in its own frame. A turn about that takes it along."""
        assert self.pose is not None
        path = None if self.path is None else self.path + np.pad(np.cross(self.path[:, :3], shift), [(0, 0), (3, 0)])
        return replace(self, pose=stepped(self.pose, np.r_[0, 0, 0, shift]), path=path)

    def undo(self, xyz: np.ndarray) -> np.ndarray:
        raw, shares = self._back(xyz, 3)
        if self.motion is not None:
            rows = np.flatnonzero(np.abs(shares) > SEAM)
            near_seam = xyz[rows] if self.pose is None else local(self.pose, xyz[rows, :3])
            ends = self.rounded(np.array([unmoved(self.motion, near_seam, seam)[0] for seam in (1.0, -1.0)]))
            back = ends.copy()
            move(self.motion, back.reshape(-1, 3))
            raw[rows] = ends[np.abs(back - near_seam).max(2).argmin(0), np.arange(len(rows))]
        return self.rounded(raw)

    def rounded(self, raw: np.ndarray) -> np.ndarray:
        return np.rint(raw * self.cells) / self.cells if self.cells else raw


def with_time(moves: Moves, xyz: np.ndarray) -> np.ndarray:
    """Until firings are known, the rows tell the time; or if some were left out, the azimuth does."""
    timed = np.column_stack([xyz, np.linspace(-1, 1, len(xyz))])
    rows = np.arange(len(xyz) // BLOCK * BLOCK).reshape(-1, BLOCK)
    even = timed[rows[:, BLOCK // 2], 3]
    for _ in range(2 * (moves.path is not None)):
        own = moves.roughly(timed)
        ways = (own[:, 0] + 1j * own[:, 1]) / np.maximum(reach_of(own), 1)
        turned = np.maximum.accumulate(np.abs((angles := np.unwrap(np.angle(ways[rows].sum(1)))) - angles[0]))
        time = even[0] + turned * (even[-1] - even[0]) / (turned[-1] + 1e-9)
        if np.abs(time - even).max() > 0.01:
            timed[:, 3] = np.interp(np.arange(len(xyz)), [0, *rows.mean(1), len(xyz)], [-1, *time, 1])
    return timed


def find_motion(xyz: np.ndarray, beam: np.ndarray, beams: int) -> Moves | None:
    """For points that are in their sensor's frame but for that."""
    rows = spread(len(xyz), SAMPLE)
    rows = rows[np.abs(azimuth_of(xyz[rows])) < SEAM]
    if len(rows) < 100:
        return None
    moves, misfit = onto_cones(Moves(motion=np.zeros(6)), xyz[rows], beam[rows], beams)
    return (onto_grid(moves, xyz) or moves) if misfit < 1 else None


def shared(effects: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The effects of a step of each move, from those of a rigid one."""
    return (shares[..., :, None] * effects[..., None, :]).reshape(*effects.shape[:-1], 6 * shares.shape[-1])


@compiled
def _less_lines(columns: Any, reach: Any, weight: Any, beam: Any, at_origin: float, sums: Any) -> None:
    """Take from each column each beam's least-squares line over `reach`, with a point of that weight at the origin."""
    for row, own in enumerate(beam):
        sums[own, 0], sums[own, 1] = sums[own, 0] + weight[row], sums[own, 1] + weight[row] * reach[row]
        sums[own, 2] += weight[row] * reach[row] ** 2
        for k in range(columns.shape[1]):
            sums[own, 3 + 2 * k] += weight[row] * columns[row, k]
            sums[own, 4 + 2 * k] += weight[row] * columns[row, k] * reach[row]
    for row, own in enumerate(beam):
        total, x, xx = sums[own, 0] * (1 + 1e-10) + at_origin, sums[own, 1], sums[own, 2]
        level, rising = (xx - x * reach[row]) / (total * xx - x * x), (total * reach[row] - x) / (total * xx - x * x)
        for k in range(columns.shape[1]):
            columns[row, k] -= level * sums[own, 3 + 2 * k] + rising * sums[own, 4 + 2 * k]


def onto_cones(
    moves: Moves, xyz: np.ndarray, beam: np.ndarray, beams: int, hopeless: float = HOPELESS
) -> tuple[Moves, float]:
    """The moves near these that best make each beam a cone; and the median distance from one, in `tolerance`s."""
    weight, before, scale = np.ones(len(xyz)), np.inf, 0.0
    best, least = moves, np.inf
    trusted = [0.85, 0.5]  # most of what shows a wrong move is in a few residuals, so the large ones go last
    for each in range(24):
        raw, shares = moves.raw(xyz)
        reach = reach_of(raw)
        normals = np.column_stack([-(raw[:, 2] / reach**2)[:, None] * raw[:, :2], np.ones(len(raw))])
        effects = shared(effects_of(raw, normals), shares)
        effects[:, 2::6] = 0  # cones show no turn about their axis
        columns, weight = np.column_stack([effects, raw[:, 2]]), weight / (1 + reach)
        # While the fit is rough, cones start near the origin, as a beam's does: that shows where the origin is.
        at_origin = 0.0 if moves.pose is None else min(tolerance(0) * scale / APEX_SPREAD, 0.1) ** 2
        _less_lines(
            columns, reach, weight, beam.astype(np.int64), at_origin, np.zeros((beams, 3 + 2 * columns.shape[1]))
        )
        effects, off = columns[:, :-1], columns[:, -1]
        if (misfit := float(np.median(np.abs(off) / tolerance(reach)))) < least or moves.path is not None:
            noise = 1.5 * float(np.median(np.abs(off)))
            best, least = replace(moves, noise=noise * (noise > FLOAT_NOISE)), misfit
        if each > 1 and least * each > 4 * hopeless:
            break
        if each and moves.path is not None:
            moves = _smoothly(moves, effects, weight / np.mean(weight * off**2), off)
        elif each:
            moves = moves.stepped(solved(effects, weight, off))
        weight, scale = robust(off / tolerance(reach), trusted[0])
        if scale > 0.9 * before and each > 1:
            trusted = trusted[1:]
        if not trusted:
            break
        before = scale
    return best, least


def _smoothly(moves: Moves, effects: np.ndarray, weight: np.ndarray, off: np.ndarray) -> Moves:
    """A step towards the likeliest path. Each instant's beams show only half of the ways in which a sensor can move."""
    assert moves.path is not None
    usual = np.array(USUAL_PATH + USUAL_PATH[-1:] * moves.degree)[: moves.degree + 1].repeat(3, 1).ravel()
    usual[[2, 5]] = 1e-7, 1e-3  # a pose's heading and height are free to choose
    weighted = effects.T * weight
    covariance = np.linalg.inv(weighted @ effects + np.diag(usual**-2.0))
    step = covariance @ (
        weighted @ off + np.r_[np.zeros(6), -chebfit(KNOTS, moves.path, moves.degree)[1:].ravel()] / usual**2
    )
    return replace(moves.stepped(step), covariance=covariance)


def levelled(moves: Moves, xyz: np.ndarray, beam: np.ndarray, beams: int) -> Moves:
    """With the origin at the height where most cones meet the axis."""
    raw = moves.raw(xyz)[0]
    reach = reach_of(raw)
    height = fit_lines(reach, raw[:, 2], beam, np.ones(len(raw)), beams)[0]
    height, spread_of = (
        height[beam],
        np.abs(reach - (np.bincount(beam, reach) / np.maximum(np.bincount(beam), 1))[beam]),
    )
    return moves.shifted([0, 0, np.median(height[spread_of >= np.median(spread_of)])])


def _close_pairs(moves: Moves, xyz: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    """[2, count]: of `rows` and those that follow them, the nearest."""
    gaps = length(xyz[rows + 1, :3] - xyz[rows, :3])
    return rows[np.argsort(np.where(gaps > 0, gaps, np.inf))[:count]] + np.arange(2)[:, None]


def find_heading(moves: Moves, xyz: np.ndarray) -> float | None:
    """The least turn of the pose about its axis that puts the steps between neighbours on a grid, if any does."""
    rows = spread(len(xyz) - 1, SAMPLE)
    raw, _ = moves.raw(xyz[rows])
    rows = rows if moves.motion is None else rows[np.abs(azimuth_of(raw)) < 0.1]  # where little has turned yet
    steps = np.diff(moves.raw(xyz[_close_pairs(moves, xyz, rows, 128).ravel()])[0].reshape(2, -1, 3), axis=0)[0]
    steps = (steps[:, 0] + 1j * steps[:, 1]) * _cells(moves)
    if not (len(steps) > 32 and (longest := np.abs(steps).max()) < 256):
        return None
    turns = np.linspace(-np.pi / 4, np.pi / 4, int(12 * longest) + 8)
    cycles = (steps * np.exp(-1j * turns)[:, None]).view(np.float64)
    coherence = np.cos((2 * np.pi * wrapped(cycles)).astype(np.float32)).mean(1)
    return float(turns[coherence.argmax()]) if coherence.max() > 0.4 else None


def _cells(moves: Moves) -> float:
    """Of the decimal grid whose rounding makes about this much noise."""
    return float(10 ** np.rint(np.log10(0.3 / max(moves.noise, FLOAT_NOISE))))


def onto_grid(moves: Moves, xyz: np.ndarray) -> Moves | None:
    """The moves near these that put the points on a grid."""
    cells, rows = _cells(moves), spread(len(xyz) - 1, 512)
    lags = 4 ** (np.arange(len(rows)) % 8)
    pairs = np.hstack([_close_pairs(moves, xyz, spread(len(xyz) - 1, SAMPLE), 384), [rows, (rows + lags) % len(xyz)]])
    if moves.motion is not None:
        pairs = pairs[:, np.abs(moves.raw(xyz[pairs.ravel()])[1][:, -1]).reshape(2, -1).max(0) < SEAM]
    # How far out each may be once the cones fit, which do not show a turn about the axis.
    of_pose, of_motion = [5e-4, 5e-4, 3e-3, 1e-3, 1e-3, 1e-3], [1e-3, 1e-3, 0.03, 0.01, 0.01, 0.01]
    unseen = np.array(of_pose * (moves.pose is not None) + of_motion * (moves.motion is not None))

    def in_cells(moves: Moves, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        raw, shares = moves.raw(xyz[rows])
        effects = shared(effects_of(*np.broadcast_arrays(raw[:, None], np.eye(3))), shares[:, None])
        return raw.ravel() * cells, effects.reshape(raw.size, -1) * cells

    def steps(moves: Moves) -> tuple[np.ndarray, np.ndarray]:
        (start, moves_start), (end, moves_end) = (in_cells(moves, each) for each in pairs)
        return end - start, moves_end - moves_start

    if pairs.shape[1] < 64 or (found := onto_whole_numbers(moves, steps, Moves.stepped, np.diag(unseen**2))) is None:
        return None
    if found.pose is not None:
        phases = np.angle(np.exp(2j * np.pi * in_cells(found, pairs[0])[0].reshape(-1, 3)).sum(0)) / (2 * np.pi)
        found = found.shifted(phases / cells)
    for _ in range(4):
        values, effects = in_cells(found, pairs[0])
        weight, width = robust(wrapped(values))
        found = found.stepped(solved(effects, weight, wrapped(values)))
    return replace(found, cells=cells, noise=0.3 / cells) if width < 0.02 else None
