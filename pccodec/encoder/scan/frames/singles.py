"""A driver's float32 points, exactly, from doubles that a pose was applied to.

Doubles keep every bit of them. Each coordinate is a whole number of float32's last places, which fixes the pose far
more finely than the sensor's own geometry can.
"""

import numpy as np

from pccodec.codecs.scan.frames.motion import posed
from pccodec.encoder.scan.frames.cones import reach_of, spread, wrapped
from pccodec.encoder.scan.frames.lattices import onto_whole_numbers
from pccodec.encoder.scan.frames.rigid import length, local, turned_about_z
from pccodec.encoder.scan.frames.viewpoint import WINDOW, neighbours
from pccodec.jit.compiling import compiled

SAMPLE, CLOSE_PAIRS, MOST_HEADINGS = 4000, 64, 1 << 22
HEIGHTS = np.array(sorted(range(-300, 301), key=abs)) / 1000  # of the origin, from where the beams meet
NEARBY = np.array(sorted(range(-32, 33), key=abs))  # last places by which the origin may be out
DEPTH_UNIT = 5e-5  # cameras count depth in multiples of this
UNSEEN = 2e-6  # how far out an axis may be, once the heading is found
LEAST_EXACT = 0.8  # of the coordinates


def _last_place(values: np.ndarray) -> np.ndarray:
    return np.spacing(np.abs(values).astype(np.float32)).astype(np.float64)


def _exact(own: np.ndarray, noise: float) -> np.ndarray:
    return np.abs(own.astype(np.float32) - own) <= noise


def find_singles(pose: np.ndarray, xyz: np.ndarray, spinning: bool, any_heading: bool) -> np.ndarray | None:
    """The pose near this one under which the points are float32. It may have `any_heading` about its z axis."""
    noise, rows = 4 * float(np.spacing(np.abs(xyz).max())) + 1e-11, spread(len(xyz) - 1, SAMPLE)
    if _exact(points := xyz[rows], 0).all() or noise > np.median(_last_place(length(local(pose, points)))) / 8:
        return None
    if _exact(local(pose, points), noise).mean() < LEAST_EXACT:  # or else it is the frame before's
        pairs = xyz[np.stack([rows, neighbours(xyz, rows, WINDOW)])]
        if any_heading:
            pose = turned_about_z(pose, _heading(local(pose, pairs)))
        far = xyz[np.stack([rows, (rows + 4 ** (np.arange(len(rows)) % 9)) % len(xyz)])][:, ::4]
        if (turned := _turned_exactly(pose, np.hstack([pairs[:, ::2], far]), noise)) is None:
            return None
        pose = _shifted_exactly(turned, points, noise, spinning)
    own = local(pose, points)
    if (exact := _exact(own, 2 * noise)).mean() < LEAST_EXACT:
        return None
    certain = (exact & (_last_place(own) > 4 * noise)).all(1)
    if np.count_nonzero(certain) < CLOSE_PAIRS:
        return None
    own, points = own[certain].astype(np.float32).astype(np.float64), points[certain]
    for _ in range(2):
        pose = pose + np.linalg.lstsq(np.column_stack([own, np.ones(len(own))]), points - posed(pose, own))[0].T
    return pose


def _heading(pairs: np.ndarray) -> float:
    """The larger of a point's x and y is at least 0.7 of its reach, which bounds that one's last place."""
    steps = (pairs[1] - pairs[0])[:, :2] / _last_place(0.7 * np.minimum(*map(reach_of, pairs)))[:, None]
    sizes = length(steps)
    steps = steps[np.argsort(np.where(sizes > 100, sizes, np.inf))[:CLOSE_PAIRS]]
    return 2 * float(np.arctan(_best_turn(steps, int(min(8 * length(steps).max(), MOST_HEADINGS)) + 1)))


@compiled
def _best_turn(steps: np.ndarray, tried: int) -> float:
    """Of so many turns within 45 degrees, the tangent of half of the one that best makes x or y of each step whole."""
    best, least = 0.0, 0.11 * len(steps)
    for number in range(tried):
        half = 0.415 * (2 * number / tried - 1)
        cos, sin, total = (1 - half * half) / (1 + half * half), 2 * half / (1 + half * half), 0.0
        for place in range(len(steps)):
            x, y = steps[place, 0] * cos + steps[place, 1] * sin, steps[place, 1] * cos - steps[place, 0] * sin
            total += min(abs(x - np.rint(x)), abs(y - np.rint(y)))
            if total > 0.4 + 0.08 * place:
                total = np.inf
                break
        if total < least:
            best, least = half, total
    return best


def _turned_exactly(pose: np.ndarray, pairs: np.ndarray, noise: float) -> np.ndarray | None:
    """So that the steps between points are whole last places, whatever the origin's height."""
    least = np.abs(local(pose, pairs)).min(0) - [1e-4, 1e-4, HEIGHTS.max()]
    units, steps = _last_place(least), pairs[1] - pairs[0]
    used = (least > 0) & (units > 8 * noise) & steps.any(1)[:, None]
    inverse = np.linalg.inv(pose[:, :3])  # a matrix that was printed to a few digits is not quite a rotation
    for axis, rows in enumerate(used.T):
        scaled = steps[rows] / units[rows, axis, None]
        found = _onto_places(inverse[axis], scaled) if len(scaled) > CLOSE_PAIRS else None
        if found is None:
            return None
        inverse[axis] = found
    return np.column_stack([np.linalg.inv(inverse), pose[:, 3]])


def _onto_places(axis: np.ndarray, steps: np.ndarray) -> np.ndarray | None:
    return onto_whole_numbers(axis, lambda axis: (steps @ axis, steps), np.subtract, np.eye(3) * UNSEEN**2)


def _shifted_exactly(pose: np.ndarray, points: np.ndarray, noise: float, spinning: bool) -> np.ndarray:
    """The largest coordinates show the origin but for whole last places of theirs, and the smallest show the rest."""
    shift = np.zeros(3)
    for axis, values in enumerate(local(pose, points).T):
        if axis == 2 and spinning:
            shift[2] = _best_shift(values, HEIGHTS, noise)
        elif axis == 2 and np.std(off := wrapped(values, DEPTH_UNIT)) < DEPTH_UNIT / 20:  # no depth is small
            shift[2] = np.median(off)
        shift[axis] = _best_shift(values, shift[axis] + NEARBY * _last_place(np.abs(values).max()), noise)
    return np.column_stack([pose[:, :3], pose[:, 3] + pose[:, :3] @ shift])


def _best_shift(values: np.ndarray, tried: np.ndarray, noise: float) -> float:
    values = values[np.argsort(np.abs(values))]
    largest = values[-9:] - tried[:, None]
    tried = tried + np.median(wrapped(largest, _last_place(largest)), 1)
    return float(tried[_exact(values[: SAMPLE // 2 : 2] - tried[:, None], noise).sum(1).argmax()])
