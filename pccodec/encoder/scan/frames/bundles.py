"""Whether points on a grid were seen from one place, beam by beam, as `rays.code_rays` needs."""

from typing import NamedTuple

import numpy as np

from pccodec.codecs.scan.columns.column import Column
from pccodec.codecs.scan.frames.ranges import MOST_COUNT
from pccodec.codecs.scan.frames.rays import Rays
from pccodec.codecs.scan.model import Points
from pccodec.encoder.scan.frames.beams import ring_field
from pccodec.encoder.scan.frames.blanks import measured
from pccodec.encoder.scan.frames.cones import spread
from pccodec.encoder.scan.frames.viewpoint import find_viewpoint

FEWEST_POINTS = 2000
FEWEST_IF_MOVED = 10_000  # in fewer, looking for a sensor's place would add much to the time of clouds that have none
LEAST_GAIN = 0.75
_SAMPLING_ERROR = 0.25  # bits of gain, within which the earlier place stays: the origin is exact, and a fit is not
LONGEST_PERIOD = 256
SAMPLE = 256


class Sighting(NamedTuple):
    gain: float  # bits, by which what is hard to predict lies along the rays rather than across them
    place: np.ndarray
    beam: np.ndarray
    order: np.ndarray  # of the rows, beam by beam


def find_rays(
    points: Points, axes: list[Column], rows: np.ndarray, empty: np.ndarray | None = None, fast: bool = False
) -> Rays | None:
    """`rows` are the points' places among the tile's rows. `empty` is a blank row, which may be the sensor's place."""
    xyz = points.xyz
    if len(xyz) < FEWEST_POINTS or (steps := _steps(axes)) is None:
        return None
    places = [np.zeros(3), *([empty.astype(np.float64)] if empty is not None and measured(empty[None])[0] else [])]
    if not fast and len(xyz) >= FEWEST_IF_MOVED and (view := find_viewpoint(np.require(xyz, np.float64, ["C", "W"]))):
        places.append(view.origin)
    zero = np.array([axis.indices[0] - axis.values[0] / step for axis, step in zip(axes, steps)])
    limit = 3 * max(axis.mapping.top for axis in axes)
    near = [place for place in places if np.abs(zero + place / steps).max() < limit < MOST_COUNT / 2]
    if (best := best_sighting(points, rows, near)) is None:
        return None
    _, place, beam, order = best
    directions, echo = _directions(xyz.take(order, 0), place), np.zeros(len(xyz), np.uint8)
    moves = np.diff(directions, axis=0)
    turns = np.einsum("ij,ij->i", moves, moves)
    echo[order[1:]] = turns < np.quantile(turns[spread(len(xyz) - 2, 4 * SAMPLE)], 0.8) / 64
    heights = np.bincount(beam.take(order), directions[:, 2]) / np.maximum(np.bincount(beam), 1)
    origin = np.rint(zero + place / steps).astype(np.int64)
    return Rays(origin, np.argsort(np.argsort(heights)).astype(np.int32).take(beam), echo)


def _steps(axes: list[Column]) -> np.ndarray | None:
    """Of the axes' grids, if cells are roughly square."""
    mappings = [axis.mapping for axis in axes]
    if any(each.grid is None or each.shift for each in mappings):
        return None
    steps = np.array([each.grid.step * each.stride for each in mappings if each.grid])
    return steps if 1 / 16 <= steps[0] / steps[1] <= 16 else None


def best_sighting(points: Points, rows: np.ndarray, places: list[np.ndarray]) -> Sighting | None:
    """From whichever of the places the points look most like rays, if they do from any."""
    best, ring = None, ring_field(points.fields)
    for place in places:
        seen = _sighted(points.xyz, rows, ring, place, best)
        best = seen if best is None or seen.gain > best.gain + _SAMPLING_ERROR else best
    return best if best and best.gain >= LEAST_GAIN else None


def _sighted(
    xyz: np.ndarray, rows: np.ndarray, ring: np.ndarray | None, place: np.ndarray, earlier: Sighting | None
) -> Sighting:
    """The beams are those of an `earlier` sighting, if that was near enough to see them."""
    if earlier and (ring is not None or earlier.gain >= LEAST_GAIN):
        beam, order = earlier.beam, earlier.order
    else:
        beam = (rows % find_period(xyz, rows, place)).astype(np.int32) if ring is None else ring
        order = np.argsort(beam.astype(np.int16), kind="stable")
    some = spread(len(xyz) - 2, 4 * SAMPLE)
    return Sighting(_gain(*(xyz[order[some + step]] - place for step in range(3))), place, beam, order)


def _directions(xyz: np.ndarray, place: np.ndarray) -> np.ndarray:
    xyz = (xyz - place if place.any() else xyz).astype(np.float32)
    return xyz / np.sqrt(np.einsum("...j,...j->...", xyz, xyz) + np.float32(1e-20))[..., None]


def find_period(xyz: np.ndarray, rows: np.ndarray, place: np.ndarray) -> int:
    """After how many rows the same beam fires again: the lag at which directions change most steadily."""
    some = spread(len(xyz) - 2 * LONGEST_PERIOD, SAMPLE // 4)
    lags = np.arange(1, LONGEST_PERIOD + 1)[:, None]
    middle, last = (np.searchsorted(rows, rows[some] + steps * lags).clip(0, len(xyz) - 1) for steps in (1, 2))
    first, middle, last = (_directions(xyz.take(each, 0), place) for each in (some, middle, last))
    turns, bends = (np.abs(each) @ np.ones(3, np.float32) for each in (last - first, first - 2 * middle + last))
    return int(np.log2(bends + turns / 8 + 1e-6).mean(1).argmin()) + 1


def _gain(first: np.ndarray, middle: np.ndarray, last: np.ndarray) -> float:
    """How much of what a straight line fails to predict of a beam's next point lies along its ray."""
    ranges = [np.linalg.norm(each, axis=1, keepdims=True) + 1e-12 for each in (first, middle, last)]
    across = np.linalg.norm(first / ranges[0] - 2 * middle / ranges[1] + last / ranges[2], axis=1) * ranges[2][:, 0]
    whole = np.linalg.norm(first - 2 * middle + last, axis=1)
    floor = np.median(whole) / 64 + 1e-12
    return float(np.log2((whole + floor) / (across + floor)).mean())
