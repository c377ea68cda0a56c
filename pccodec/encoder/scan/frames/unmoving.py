"""Undo what moved a frame's points after the driver, by making each beam a cone again."""

from typing import Any

import numpy as np

from pccodec.codecs.scan.frames.motion import move, turned, turns_of
from pccodec.encoder.scan.frames.beams import azimuth_of
from pccodec.encoder.scan.frames.cones import fit_lines, reach_of, spread, tolerance, wrapped
from pccodec.jit.compiling import compiled

SEAM = 0.46  # beyond this share, a point may belong to either end of the revolution
MILLIMETRES = 1000.0
SAMPLE = 2500


@compiled
def _unmove(motion: np.ndarray, seam: float, rounds: int, xyz: np.ndarray, shares: np.ndarray, raw: np.ndarray) -> None:
    """The inverse of `move`, by iteration: a point's share of the motion depends on its raw azimuth."""
    for each in range(rounds):
        for row in range(len(xyz)):
            share = turns_of(raw[row, 0], raw[row, 1])
            share += (shares[row] - share > 0.5) * 1.0 - (shares[row] - share < -0.5) * 1.0 if each else 0.0
            share = shares[row] = share if each or not seam else share + (seam if share * seam < 0 else 0.0)
            x, y, z = xyz[row, 0] - share * motion[3], xyz[row, 1] - share * motion[4], xyz[row, 2] - share * motion[5]
            raw[row, 0], raw[row, 1], raw[row, 2] = turned(motion, -share, x, y, z)


def unmoved(motion: np.ndarray, xyz: np.ndarray, seam: float = 0.0, rounds: int = 5) -> tuple[np.ndarray, np.ndarray]:
    """The raw points and their shares. A `seam` of 1 or -1 takes the points for the revolution's end or its start."""
    raw, shares = xyz.copy(), np.zeros(len(xyz))
    _unmove(motion, seam, rounds, xyz, shares, raw)
    return raw, shares


def _cone_step(raw: np.ndarray, shares: Any, beam: np.ndarray, beams: int, weight: Any) -> tuple[Any, Any, float]:
    """A Gauss-Newton step of rotation and translation, the weights for the next, and the misfit before it."""
    reach = reach_of(raw)

    def unexplained(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        height, slope = fit_lines(reach, values, beam, weight, beams)
        return values - height[beam] - slope[beam] * reach, slope[beam]

    off, slope = unexplained(raw[:, 2])
    normal = np.stack([-slope * raw[:, 0] / reach, -slope * raw[:, 1] / reach, np.ones(len(raw))], 1)
    effects = np.array([unexplained(each * shares)[0] for each in (*np.cross(raw, normal).T, *normal.T)])
    system = effects * weight @ effects.T
    step = np.linalg.solve(system + np.eye(6) * (1e-9 * np.trace(system) + 1e-30), effects * weight @ off)
    off = np.abs(off) / tolerance(reach)
    misfit = float(np.median(off))
    return step, 1 / (1 + reach) / (1 + (off / (3 * misfit + 1e-12)) ** 2), misfit


def find_motion(xyz: np.ndarray, beam: np.ndarray, beams: int) -> np.ndarray | None:
    """The six numbers of `motion.move`."""
    turns = np.abs(azimuth_of(xyz))
    rows = spread(len(xyz), SAMPLE)
    rows = rows[turns[rows] < SEAM]
    if len(rows) < 100:
        return None
    motion, weight, before = np.zeros(6), 1 / (1 + reach_of(xyz[rows])), np.inf
    for _ in range(12):
        step, weight, misfit = _cone_step(*unmoved(motion, xyz[rows]), beam[rows], beams, weight)
        motion = (motion + step * [1, 1, 0, 1, 1, 1]).clip(-10, 10)  # cones cannot show a turn about their axis
        if misfit > 0.95 * before:
            break
        before = misfit
    return _onto_grid(motion, xyz, turns) if misfit < 1 else None


def _onto_grid(motion: np.ndarray, xyz: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """If the raw points were whole millimetres, that shows first straight ahead, where the motion is nil."""
    found = motion
    for window in (0.0005, 0.002, 0.008, 0.03, 0.1, SEAM, SEAM):
        rows = np.flatnonzero(turns < window)
        points, width = xyz[rows[spread(len(rows), 400)]], 0.2
        for _ in range(3 if len(points) > 5 else 0):
            raw, shares = unmoved(found, points)
            off = wrapped(raw * MILLIMETRES).ravel()
            effects = np.array([*(np.cross(axis, raw) for axis in np.eye(3)), *np.eye(3)[:, None].repeat(len(raw), 1)])
            effects = (effects * shares[:, None] * MILLIMETRES).reshape(6, -1)
            weighted = effects / (1 + (off / width) ** 2)
            found = found + np.linalg.solve(weighted @ effects.T + np.diag([1e2, 1e2, 1e-2, 1, 1, 1]), weighted @ off)
            width = max(3 * float(np.median(np.abs(off))), 1e-3)
    return found if width < 0.05 else motion


def raw_points(motion: np.ndarray, xyz: np.ndarray) -> tuple[np.ndarray, bool]:
    """The points before the motion, and whether they are whole millimetres."""
    raw, shares = unmoved(motion, xyz, rounds=3)
    some = xyz[spread(len(xyz), 256)]
    whole = bool(np.median(np.abs(wrapped(unmoved(motion, some)[0] * MILLIMETRES))) < 0.02)
    rows = np.flatnonzero(np.abs(shares) > SEAM)
    ends = np.array([unmoved(motion, xyz[rows], seam)[0] for seam in (1.0, -1.0)])
    if whole:
        raw, ends = np.rint(raw * MILLIMETRES) / MILLIMETRES, np.rint(ends * MILLIMETRES) / MILLIMETRES
    back = ends.copy()
    move(motion, back.reshape(-1, 3))
    raw[rows] = ends[np.abs(back - xyz[rows]).max(2).argmin(0), np.arange(len(rows))]
    return raw, whole


def find_pose(xyz: np.ndarray, beam: np.ndarray, beams: int) -> np.ndarray | None:
    """The 3 x 4 matrix that took the points out of the sensor's frame, but for its height and heading."""
    rows = spread(len(xyz), SAMPLE)
    points, beam = xyz[rows], beam[rows]
    middle = np.median(points, 0)
    directions = (points - middle) / (np.linalg.norm(points - middle, axis=1, keepdims=True) + 1e-12)
    flattest = np.linalg.eigh(directions.T @ directions)[1][:, ::-1]
    for rotation, origin in ((np.eye(3), np.zeros(3)), (flattest * np.linalg.det(flattest), middle)):
        weight, before = np.ones(len(points)), np.inf
        for each in range(30):
            step, weight, misfit = _cone_step((points - origin) @ rotation, 1.0, beam, beams, weight)
            if misfit > 0.97 * before and each > 3:
                break
            left, _, right = np.linalg.svd(np.eye(3) + np.cross(np.eye(3), step[:3] * [1, 1, 0]))
            origin, rotation, before = origin + rotation @ (step[3:] * [1, 1, 0]), rotation @ left @ right, misfit
        if misfit < 1 and np.abs(origin).max() < 1e6:
            return np.column_stack([rotation, origin])
    return None
