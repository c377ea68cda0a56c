"""Whether points on a grid were seen from their origin, beam by beam, as `rays.code_rays` needs."""

import numpy as np

from pccodec.codecs.scan.columns.column import Column
from pccodec.codecs.scan.frames.ranges import MOST_COUNT
from pccodec.codecs.scan.frames.rays import Rays
from pccodec.encoder.scan.frames.beams import ring_field
from pccodec.encoder.scan.frames.cones import spread

FEWEST_POINTS = 2000
LONGEST_PERIOD = 256
SAMPLE = 256


def find_rays(xyz: np.ndarray, fields: dict[str, np.ndarray], axes: list[Column], rows: np.ndarray) -> Rays | None:
    """`rows` are the points' places among the tile's rows, blank ones included."""
    if len(xyz) < FEWEST_POINTS or (origin := _origin(axes)) is None:
        return None
    beam = ring_field(fields)
    if beam is None:
        beam = (rows % find_period(xyz, rows)).astype(np.int32)
    order = np.argsort(beam.astype(np.int16), kind="stable")
    some = spread(len(xyz) - 2, 4 * SAMPLE)
    if not _ranges_vary_most(*(xyz[order[some + step]].astype(np.float64) for step in range(3))):
        return None
    directions, echo = _directions(xyz.take(order, 0)), np.zeros(len(xyz), np.uint8)
    steps = np.diff(directions, axis=0)
    turns = np.einsum("ij,ij->i", steps, steps)
    echo[order[1:]] = turns < np.quantile(turns[some], 0.8) / 64
    heights = np.bincount(beam.take(order), directions[:, 2]) / np.maximum(np.bincount(beam), 1)
    return Rays(origin, np.argsort(np.argsort(heights)).astype(np.int32).take(beam), echo)


def _origin(axes: list[Column]) -> np.ndarray | None:
    """The cell of (0, 0, 0), if it lies in or near the cloud and cells are roughly square."""
    mappings = [axis.mapping for axis in axes]
    if any(each.grid is None or each.shift for each in mappings):
        return None
    steps = np.array([each.grid.step * each.stride for each in mappings if each.grid])
    origin = np.rint([axis.indices[0] - axis.values[0] / step for axis, step in zip(axes, steps)])
    top = max(each.top for each in mappings)
    square = 1 / 16 <= steps[0] / steps[1] <= 16
    return origin.astype(np.int64) if square and np.abs(origin).max() < 3 * top < MOST_COUNT / 2 else None


def _directions(xyz: np.ndarray) -> np.ndarray:
    xyz = xyz.astype(np.float32)
    return xyz / np.sqrt(np.einsum("...j,...j->...", xyz, xyz) + np.float32(1e-20))[..., None]


def find_period(xyz: np.ndarray, rows: np.ndarray) -> int:
    """After how many rows the same beam fires again: the lag at which directions change most steadily."""
    some = spread(len(xyz) - 2 * LONGEST_PERIOD, SAMPLE // 4)
    lags = np.arange(1, LONGEST_PERIOD + 1)[:, None]
    middle, last = (np.searchsorted(rows, rows[some] + steps * lags).clip(0, len(xyz) - 1) for steps in (1, 2))
    first, middle, last = (_directions(xyz.take(each, 0)) for each in (some, middle, last))
    turns, bends = (np.abs(each) @ np.ones(3, np.float32) for each in (last - first, first - 2 * middle + last))
    return int(np.log2(bends + turns / 8 + 1e-6).mean(1).argmin()) + 1


def _ranges_vary_most(first: np.ndarray, middle: np.ndarray, last: np.ndarray) -> bool:
    """Whether what a straight line fails to predict of a beam's next point lies mostly along its ray."""
    ranges = [np.linalg.norm(each, axis=1, keepdims=True) + 1e-12 for each in (first, middle, last)]
    across = np.linalg.norm(first / ranges[0] - 2 * middle / ranges[1] + last / ranges[2], axis=1) * ranges[2][:, 0]
    whole = np.linalg.norm(first - 2 * middle + last, axis=1)
    floor = np.median(whole) / 64 + 1e-12
    return bool(np.log2((whole + floor) / (across + floor)).mean() > 0.75)
