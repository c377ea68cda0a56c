"""Each beam sweeps a cone about the sensor's axis: z = height + slope * reach, with reach measured from that axis."""

import functools
from typing import Any, NamedTuple

import numpy as np

from pccodec.jit.compiling import compiled

SAMPLE = 12_000


class Cones(NamedTuple):
    height: np.ndarray
    slope: np.ndarray
    misfit: float  # the median distance from a cone, in `tolerance`s
    strays: float = 0.0  # the share of points that are far from theirs


def spread(count: int, most: int = SAMPLE) -> np.ndarray:
    """Up to `most` of `count` rows, in order, and in step with no pattern of beams."""
    if count <= most:
        return np.arange(count)
    return (_jittered(most) * (count / most)).astype(np.int64)


@functools.lru_cache(16)
def _jittered(count: int) -> np.ndarray:
    places = np.arange(count)
    return places + places * places * 0.6180339887 % 1


def reach_of(xyz: np.ndarray) -> np.ndarray:
    return np.sqrt(xyz[:, 0] ** 2 + xyz[:, 1] ** 2) + 1e-12


def tolerance(reach: Any) -> Any:
    """How far off its cone a point may lie: millimetre rounding, and an imperfect fit."""
    return 5e-4 + 2e-5 * reach


def wrapped(values: np.ndarray, period: Any = 1.0) -> np.ndarray:
    return values - np.rint(values / period) * period


def fit_lines(x: np.ndarray, y: np.ndarray, beam: np.ndarray, weight: np.ndarray, beams: int) -> tuple[Any, Any]:
    """Each beam's weighted least squares: intercept and slope."""
    weighted = weight * x
    return solve_lines(
        *(np.bincount(beam, each, beams) for each in (weight, weighted, weighted * x, weight * y, weighted * y))
    )


def solve_lines(total: Any, x: Any, xx: Any, y: Any, xy: Any) -> tuple[np.ndarray, np.ndarray]:
    """The same from sums. Where x hardly varies, the line goes through the origin."""
    determinant = total * xx - x * x
    varies = determinant > 1e-7 * total * xx
    intercept = np.where(varies, (xx * y - x * xy) / np.where(varies, determinant, 1), 0)
    return intercept, (xy - intercept * x) / np.maximum(xx, 1e-300)


def fit_cones(xyz: np.ndarray, beam: np.ndarray, beams: int, rounds: int = 4) -> Cones:
    """Strays count for less in each round."""
    reach, z = reach_of(xyz), np.ascontiguousarray(xyz[:, 2])
    allowed = tolerance(reach)
    weight = prior = 1 / (1 + reach * reach)
    for _ in range(rounds):
        height, slope = fit_lines(reach, z, beam, weight, beams)
        off = np.abs(z - height[beam] - slope[beam] * reach) / allowed
        misfit = float(np.median(off[::4]))
        weight = prior / (1 + (off / (3 * misfit + 1e-9)) ** 2) ** 2
    return Cones(height, slope, misfit, float(np.mean(off > 6)))


@compiled
def nearest_cones(
    xyz: np.ndarray, height: np.ndarray, slope: np.ndarray, follows: np.ndarray, beam: np.ndarray
) -> None:
    """Change a beam only for one that fits. For an unknown one, first try what last followed the row before's."""
    before = 0
    for row in range(len(beam)):
        reach, z = np.sqrt(xyz[row, 0] ** 2 + xyz[row, 1] ** 2), xyz[row, 2]
        best = beam[row] if beam[row] >= 0 else follows[before]
        least = abs(z - height[best] - slope[best] * reach)
        allowed = min(1e-3, 3e-4 * reach) + 4e-5 * reach
        if least > allowed:
            least = min(0.5 * least, allowed if beam[row] >= 0 else np.inf)
            for other in range(len(slope)):
                off = abs(z - height[other] - slope[other] * reach)
                if off < least:
                    best, least = other, off
        beam[row] = follows[before] = best
        before = best
