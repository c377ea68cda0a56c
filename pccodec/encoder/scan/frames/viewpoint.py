"""Where a sensor stood, from its points and their order alone.

A sensor steps evenly in direction, and its noise and its jumps are in range. So the second difference of three
neighbours points along their ray, and such lines of sight meet at the sensor.
"""

from typing import NamedTuple

import numpy as np

from pccodec.encoder.scan.frames.cones import spread
from pccodec.encoder.scan.frames.rigid import length, unit
from pccodec.jit.compiling import compiled

WINDOW = 272  # rows in which a beam fires again: 128 beams with two echoes each, and some to spare
CONE = 0.1  # radians within which a line of sight passes the sensor; one line in 200 does by chance
LEAST_SHARE = 0.1  # of the lines: enough for one of several sensors
NARROWEST = 0.999  # the mean direction's length in a field of view of 6 degrees: an aircraft's rays look so
FLATTEST = 0.012  # radians from one plane: rings on level ground bend towards the place below the sensor
CANDIDATES = 32


class SensorViewpoint(NamedTuple):
    origin: np.ndarray
    rows: np.ndarray  # some that were seen from there


def find_viewpoint(xyz: np.ndarray) -> SensorViewpoint | None:
    """Nearly every cloud that no single place saw is turned down by the first few hundred lines."""
    count = len(xyz) - 2 * WINDOW
    rows = spread(count, min(max(count // 128, 128), 512))
    # Until a place is known, nearness is in space. Where noise outweighs that, neighbours may simply be the next rows.
    share, view = _sighted(xyz, rows, WINDOW, None)
    if share < 3 * LEAST_SHARE:
        share, view = max((share, view), _sighted(xyz, rows, 1, None), key=lambda each: each[0])
    if view is None or share < LEAST_SHARE:
        return None
    # Where sensors follow one another, each end of the tile has fewer of them than the whole.
    ends = (_sighted(xyz, start + spread(count // 3, 384), WINDOW, view.origin) for start in (0, count - count // 3))
    share, view = max(ends, key=lambda each: each[0])
    return view if share > LEAST_SHARE else None


def _sighted(
    xyz: np.ndarray, rows: np.ndarray, window: int, near: np.ndarray | None
) -> tuple[float, SensorViewpoint | None]:
    """The share of these rows' lines of sight that meet, and where."""
    middle = neighbours(xyz, rows, window, near)
    first, points = xyz[rows], xyz[middle]
    bends = first - 2 * points + xyz[neighbours(xyz, middle, window, near)]
    bent = length(bends) > 0.02 * length(points - first)  # or else it shows only rounding
    if np.count_nonzero(bent) < CANDIDATES:
        return 0.0, None
    origin, angles = _meeting(points[bent], unit(bends[bent]))
    passing = angles < CONE
    rays = unit(points[bent][passing] - origin)
    if not (passing.any() and length(rays.mean(0)) < NARROWEST):
        return 0.0, None
    if near is None and np.median(np.abs(rays @ np.linalg.eigh(rays.T @ rays)[1][:, 0])) < FLATTEST:
        return 0.0, None
    return float(passing.mean()), SensorViewpoint(origin, rows[bent][angles <= np.median(angles[passing])])


def neighbours(xyz: np.ndarray, rows: np.ndarray, window: int, origin: np.ndarray | None = None) -> np.ndarray:
    """For each of `rows`, the nearest of the next `window`: as seen from `origin`, or without one, in space."""
    found = np.zeros_like(rows)
    _nearest(xyz, rows, window, origin is not None, np.zeros(3) if origin is None else origin, found)
    return found


@compiled
def _nearest(xyz: np.ndarray, rows: np.ndarray, window: int, seen: bool, origin: np.ndarray, found: np.ndarray) -> None:
    """Each row's nearest later one, passing over those that repeat it."""
    for place, row in enumerate(rows):
        x, y, z = xyz[row, 0] - origin[0], xyz[row, 1] - origin[1], xyz[row, 2] - origin[2]
        least, other, end = np.inf, row, min(row + window, len(xyz) - 1)
        found[place] = end
        while other < end:
            other += 1
            u, v, w = xyz[other, 0] - origin[0], xyz[other, 1] - origin[1], xyz[other, 2] - origin[2]
            gap = (u - x) ** 2 + (v - y) ** 2 + (w - z) ** 2
            if gap == 0:
                end = min(end + (other == row + 1), len(xyz) - 1)
                continue
            if seen:
                along = u * x + v * y + w * z
                gap = 1 - along * abs(along) / ((u * u + v * v + w * w) * (x * x + y * y + z * z))
            if 1.5 * gap < least:  # of a pixel's two neighbours, the one on its line
                least, found[place] = gap, other


def _meeting(points: np.ndarray, ways: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The place that most lines pass, and their angles to it. Pairs of lines propose; robust least squares refines."""
    middle = points[len(points) // 2]
    points, one = points - middle, spread(len(points), CANDIDATES)
    other = (one + len(points) // 7) % len(points)  # far enough to cross, and mostly of the same sensor
    cosine = np.einsum("ij,ij->i", ways[one], ways[other])[:, None]
    along = np.einsum("ij,ij->i", points[other] - points[one], ways[one] - cosine * ways[other])[:, None]
    places = points[one] + ways[one] * along / (1.0001 - cosine**2)
    own, squares = np.einsum("ij,ij->i", points, ways), np.einsum("ij,ij->i", points, points)

    def sines(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Squared, of the angles by which the lines miss; and the squared ranges."""
        ranges = np.maximum(squares - 2 * places @ points.T + np.sum(places**2, -1, keepdims=True), 1e-20)
        return 1 - (places @ ways.T - own) ** 2 / ranges, ranges

    place = places[np.log(sines(places)[0] + (CONE / 8) ** 2).sum(1).argmin()]
    for width in CONE / np.array([2, 3, 4, 6, 8]):
        off, ranges = sines(place)
        weight = 1 / (ranges + ranges.mean() / 100) / (1 + off / width**2) ** 2
        system = np.eye(3) * weight.sum() * (1 + 1e-9) - ways.T * weight @ ways
        place = np.linalg.solve(system, weight @ points - (weight * own) @ ways)
    return place + middle, np.sqrt(np.abs(sines(place)[0]))
