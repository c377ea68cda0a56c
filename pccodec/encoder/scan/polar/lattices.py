"""The steps in which ranges and angles were counted, from values that are each known to within a tolerance."""

from typing import NamedTuple

import numpy as np

from pccodec.codecs.scan.polar.scanner import Scale
from pccodec.encoder.scan.frames.cones import spread
from pccodec.jit.compiling import compiled

# Steps that makers choose, the coarsest first: of range in any decimal unit, and of angle in revolutions.
RANGE_STEPS = np.unique(
    [float(f"{digits}e{power}") for digits in (1, 2, 2.5, 4, 5) for power in range(-5, 2)]
    + [2.0**-k for k in range(14)]
)[::-1]
ANGLE_STEPS = 1 / np.unique(
    [360.0 * 10**decimals * 2**halvings for decimals in range(5) for halvings in range(11)]
    + [2.0**bits for bits in range(8, 27)]
    + [2 * np.pi * 10**decimals for decimals in range(2, 7)]
)
SAMPLE = 128
FEWEST_VALUES = 24  # in fewer, some step would fit by chance
COHERENT = 0.7  # the mean phasor's length, when values stray by an eighth of a step
CLEAR = 3  # a step must be this many tolerances to be worth anything
REGULAR = 0.9  # of the gaps, that are whole numbers of steps


class Clusters(NamedTuple):
    """Values that may be equal, within their tolerances."""

    label: np.ndarray  # of each value
    means: np.ndarray  # in rising order
    errors: np.ndarray  # the tolerance of each mean


def find_clusters(values: np.ndarray, tolerances: np.ndarray) -> Clusters:
    """As few as will do. A value that suits several takes that of the row before if it can, or else the nearest."""
    values, tolerances = np.fmin(np.fmax(values, -1e12), 1e12), np.fmax(np.fmin(tolerances, 1e12), 1e-60)  # no NaN
    order = np.argsort(values + tolerances)
    label = np.zeros(len(values), np.int64)
    _pierce(order, values, tolerances, label)
    weights = tolerances**-2
    for reassigning in (True, False):
        totals = np.bincount(label, weights)
        bases = np.zeros(len(totals))
        bases[label] = values  # sums of small differences keep a double's last places
        means = bases + np.bincount(label, (values - bases[label]) * weights) / totals
        used = np.flatnonzero(totals)[np.argsort(means[totals > 0])]
        means, totals = means[used], totals[used]
        if reassigning:
            label = np.searchsorted((means[1:] + means[:-1]) / 2, values)
            _continue(means, values, tolerances, label)
    ranks = np.zeros(len(bases), np.int64)
    ranks[used] = np.arange(len(used))
    return Clusters(ranks[label], means, totals**-0.5)


@compiled
def _pierce(order: np.ndarray, values: np.ndarray, tolerances: np.ndarray, label: np.ndarray) -> None:
    """In order of their upper ends, each interval that misses the last cluster's mark starts a new one."""
    mark, number = -np.inf, -1
    for row in order:
        if values[row] - tolerances[row] > mark:
            mark, number = values[row] + tolerances[row], number + 1
        label[row] = number


@compiled
def _continue(means: np.ndarray, values: np.ndarray, tolerances: np.ndarray, label: np.ndarray) -> None:
    """Give each row the label of the row before, where that lies well within its tolerance."""
    for row in range(1, len(values)):
        if abs(means[label[row - 1]] - values[row]) < tolerances[row] / 2:
            label[row] = label[row - 1]


def usual_scale(values: np.ndarray, steps: np.ndarray, finest: float, clustered: bool = False) -> Scale | None:
    """The coarsest of `steps` to which the values keep, at any phase. `clustered` ones may span few."""
    values = values[spread(len(values), SAMPLE)]
    if len(values) < FEWEST_VALUES:
        return None
    ordered = np.sort(values)
    span = ordered[len(values) * 3 // 4] - ordered[len(values) // 4]
    steps = steps[(steps >= finest) & (steps < span / (1.5 if clustered else 4))]
    cycles = values / steps[:, None]
    phases = (2 * np.pi * (cycles - np.rint(cycles))).astype(np.float32)
    phasors = np.cos(phases).mean(1) + 1j * np.sin(phases).mean(1)
    if not len(found := np.flatnonzero(np.abs(phasors) > COHERENT)):
        return None
    # A step's multiple looks coherent where most values, but not all, keep to it.
    best = found[np.abs(phasors[found]) > np.abs(phasors[found]).max() - 0.05][0]
    step, phase = float(steps[best]), float(np.angle(phasors[best]) / (2 * np.pi))
    origin = (phase + np.median((cycles[best] - phase + 0.5) % 1 - 0.5)) * step
    return Scale(step, float(origin) if abs(origin) > step / 16 else 0.0)


def regular_scale(clusters: Clusters) -> Scale | None:
    """Any step of which the gaps between clusters are nearly multiples."""
    _, means, errors = clusters
    if len(means) < 3:
        return None
    gaps = np.diff(means)
    step = np.quantile(gaps, 0.2)
    step = np.mean(gaps[np.abs(gaps / step - 1) < 0.25]) if np.any(np.abs(gaps / step - 1) < 0.25) else step
    if step < CLEAR * np.median(errors) or np.mean(np.abs(gaps / step - np.rint(gaps / step)) < 0.15) < REGULAR:
        return None
    indices = np.append(0, np.cumsum(np.rint(gaps / step))).astype(np.int64)
    weights = 1 / np.maximum(errors, np.median(errors))
    step, origin = np.polyfit(indices, means, 1, w=weights)
    more, further = np.polyfit(indices, means - (indices * step + origin), 1, w=weights)  # for a double's last places
    return Scale(float(step + more), float(origin + further))


def departures(scale: Scale, values: np.ndarray) -> np.ndarray:
    return np.abs(values - scale.values(scale.nearest(values)))


def keeps_to(scale: Scale, clusters: Clusters, tolerance: float) -> bool:
    """Whether the clusters lie so near to its values that no others will fall on the same."""
    return bool(np.mean(departures(scale, clusters.means) < max(4 * tolerance, scale.step / 64)) > REGULAR)
