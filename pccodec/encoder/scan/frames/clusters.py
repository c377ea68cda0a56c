"""Beams from the points' elevations alone, for rows whose order tells nothing."""

from typing import Any

import numpy as np

from pccodec.codecs.scan.frames.calibration import MOST_BEAMS
from pccodec.encoder.scan.frames.beams import UNKNOWN
from pccodec.encoder.scan.frames.cones import fit_cones, nearest_cones, reach_of, spread, tolerance
from pccodec.jit.compiling import compiled
from pccodec.jit.maths import log2


def cluster_beams(xyz: np.ndarray) -> np.ndarray | None:
    """Follow the cones inwards from the farthest points, where their origins matter least."""
    sample = xyz[spread(len(xyz))]
    nearness = 1 / reach_of(sample)
    order = np.argsort(nearness)
    sample, nearness = sample[order], nearness[order]
    slopes, beam = sample[:, 2] * nearness, np.zeros(len(sample), np.int32)
    ordered = np.sort(slopes)
    if np.mean(np.diff(ordered) < 1e-6) > 0.9:  # every beam starts at the sensor's origin
        everything = np.sort(xyz[:, 2] / reach_of(xyz))
        firsts = np.flatnonzero(np.diff(everything, prepend=-np.inf) > 1e-5)
        kept = firsts[np.diff(firsts, append=len(xyz)) > 2]
        height, slope = np.zeros(len(kept)), everything[kept]
    else:
        found = _follow(slopes, nearness, np.zeros((2 * MOST_BEAMS, 5)), beam)
        if not found:
            return None
        height, slope = _distinct(sample, beam, found)
    if not 0 < len(slope) <= MOST_BEAMS:
        return None
    beam = np.full(len(xyz), UNKNOWN, np.int32)
    nearest_cones(xyz, height, slope, np.zeros(len(slope), np.int32), beam)
    return beam


def _distinct(xyz: np.ndarray, beam: np.ndarray, found: int) -> tuple[np.ndarray, np.ndarray]:
    """The clusters' cones by elevation, without those whose points a larger one explains."""
    height, slope = fit_cones(xyz, beam, found, 3)[:2]
    sizes, reach = np.bincount(beam, minlength=found), reach_of(xyz)
    middles = np.argsort(beam, kind="stable")[np.cumsum(sizes) - (sizes + 1) // 2]
    explains = np.abs(xyz[middles, 2] - height[:, None] - slope[:, None] * reach[middles]) < 2 * tolerance(
        reach[middles]
    )
    rank = np.argsort(np.argsort(sizes))
    kept = np.flatnonzero((sizes > 3) & ~(explains & (rank[:, None] > rank)).any(0))
    kept = kept[np.argsort(slope[kept])]
    return height[kept], slope[kept]


@compiled
def _follow(slopes: np.ndarray, nearness: np.ndarray, tracks: Any, beam: np.ndarray) -> int:
    """A Kalman filter for each cone: slope, height and their covariance. Returns how many; 0 if too many."""
    found = 0
    for row in range(len(slopes)):
        near, best, least = nearness[row], -1, 9.0
        noise = 1e-9 + 1e-7 * near * near
        for cone in range(found):
            miss = slopes[row] - tracks[cone, 0] - tracks[cone, 1] * near
            variance = tracks[cone, 2] + near * (2 * tracks[cone, 3] + near * tracks[cone, 4]) + noise
            if miss * miss < 16 * variance:
                cost = 0.5 * miss * miss / variance + 0.35 * log2(variance / noise)
                if cost < least:
                    best, least = cone, cost
        if best < 0:
            if found == len(tracks):
                return 0
            best, found = found, found + 1
            tracks[best, 2], tracks[best, 4] = 100.0, 0.01
        track = tracks[best]
        a, b = track[2] + near * track[3], track[3] + near * track[4]
        miss, variance = slopes[row] - track[0] - track[1] * near, a + near * b + noise
        track[0], track[1] = track[0] + a * miss / variance, track[1] + b * miss / variance
        track[2], track[3], track[4] = (
            track[2] - a * a / variance,
            track[3] - a * b / variance,
            track[4] - b * b / variance,
        )
        beam[row] = best
    return found
