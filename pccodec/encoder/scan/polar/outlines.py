"""What a sample of the points shows of a scanner: its step of range, and how it gave directions."""

from typing import NamedTuple

import numpy as np

from pccodec.codecs.scan.polar.scanner import Scale
from pccodec.encoder.scan.frames.cones import spread
from pccodec.encoder.scan.frames.lattices import coherence
from pccodec.encoder.scan.frames.rigid import length
from pccodec.encoder.scan.polar.lattices import (
    ANGLE_STEPS,
    CLEAR,
    COHERENT,
    RANGE_STEPS,
    SAMPLE,
    Clusters,
    departures,
    find_clusters,
    regular_scale,
    usual_scale,
)
from pccodec.encoder.scan.polar.samples import PolarSamples

VECTOR_LENGTHS = sorted([*(2**bits - less for bits in range(7, 21) for less in (0, 1)), 10**3, 10**4, 10**5, 10**6])
DISCRETE = 3.0  # bits a point that a range or an angle must save, to count as keeping to steps


class Outline(NamedTuple):
    ranges: Scale | None
    length: int
    axes: tuple[int, int, int]
    savings: list[float]  # bits a point, since the range and then each part of the direction is discrete
    noise: float = 0.0  # as a share of the range, if the points have more than their last places show

    @property
    def has_angles(self) -> bool:
        return not self.length and max(self.savings[1:]) >= DISCRETE

    def without_directions(self) -> "Outline":
        """As if they kept to no steps. Angles then turn about an axis that the scanner does not look along."""
        axes = (self.axes[2], self.axes[0], self.axes[1]) if self.length else self.axes
        return self._replace(length=0, axes=axes, savings=[self.savings[0], 0.0, 0.0])


def find_outline(samples: PolarSamples) -> Outline:
    ranges, tolerances = samples.ranges()
    scale = _range_scale(ranges, tolerances)
    saving = float(np.log2(scale.step / (2 * np.median(tolerances)))) if scale else 0.0
    if scale and (found := _vector_length(samples, scale)):
        across = float(np.log2(np.median(ranges / tolerances) / (2 * found)))
        # The coordinate that changes fastest goes first, and the largest, which the others settle best, last.
        steps = np.median(np.abs(np.diff(samples.xyz / ranges[:, None], axis=0)), 0)
        z = int(np.abs(samples.xyz / ranges[:, None]).mean(0).argmax())
        x = max({0, 1, 2} - {z}, key=lambda axis: steps[axis])
        return Outline(scale, found, (x, 3 - x - z, z), [saving, across, across])
    noise = 0.0
    if scale and np.median(errors := departures(scale, ranges)) > np.median(tolerances) / 2:
        samples = samples.blurred(noise := float(np.quantile(errors / ranges, 0.98)))
    outlines = [
        Outline(scale, 0, axes, [saving, *(_angle_saving(*each) for each in samples.along(axes).angles())], noise)
        for axes in ((0, 1, 2), (1, 2, 0), (2, 0, 1))
    ]
    return max(outlines, key=lambda each: round(sum(each.savings)))


def _range_scale(ranges: np.ndarray, tolerances: np.ndarray) -> Scale | None:
    usual, other = usual_scale(ranges, RANGE_STEPS, CLEAR * np.median(tolerances)), _any_range_scale(ranges, tolerances)
    return other if other and (usual is None or other.step > 1.5 * usual.step) else usual


def _any_range_scale(ranges: np.ndarray, tolerances: np.ndarray) -> Scale | None:
    """Such as how far light goes in a tick of the scanner's clock."""
    clusters = find_clusters(ranges, tolerances)
    # Only where ranges crowd are the gaps so few steps that they can be counted.
    span = min(SAMPLE, len(clusters.means) - 1)
    start = int((clusters.means[span:] - clusters.means[: len(clusters.means) - span]).argmin())
    if not (found := regular_scale(Clusters(clusters.label, *(each[start : start + span] for each in clusters[1:])))):
        return None
    scale, middle = found, clusters.means[start + span // 2]
    for reach in span * scale.step * 4.0 ** np.arange(8):
        near = np.abs(ranges - middle) < reach
        step, origin = np.polyfit(scale.nearest(ranges[near]), ranges[near], 1, w=1 / tolerances[near])
        scale = Scale(float(step), float(origin - np.rint(origin / step) * step))
    if abs(scale.origin) < np.median(tolerances):
        counts = scale.nearest(ranges)
        scale = Scale(float(np.median(ranges / np.maximum(counts, 1))))
    return scale if coherence((ranges - scale.origin) / scale.step) > COHERENT else None


def _vector_length(samples: PolarSamples, scale: Scale) -> int:
    """The number of steps in which a unit vector's coordinates were given, or 0."""
    xyz, _, tolerances = samples.take(spread(len(samples.xyz), SAMPLE))
    distances = np.maximum(scale.values(scale.nearest(length(xyz))), scale.step)[:, None]
    most = 1 / (CLEAR * np.median(tolerances / distances))
    return next(
        (each for each in VECTOR_LENGTHS if each < most and coherence((xyz / distances * each).ravel()) > 0.9), 0
    )


def _angle_saving(angles: np.ndarray, tolerances: np.ndarray) -> float:
    """By how many bits an angle is cheaper than one that takes any value."""
    clusters, typical = find_clusters(angles, tolerances), float(np.median(tolerances))
    if len(clusters.means) == 1:
        return 0.0  # a flat cloud, which any model codes as well
    scale = usual_scale(clusters.means, ANGLE_STEPS, CLEAR * typical)
    gap, repeating = np.median(np.diff(clusters.means)), 1 - len(clusters.means) / len(angles)
    # Unrelated values fall together in a share of about `typical / gap`.
    by_repeats = np.log2(gap / (2 * typical)) if repeating > 0.1 + 4 * typical / gap else 0.0
    return float(max(by_repeats, np.log2(scale.step / (2 * typical)) if scale else 0.0, 0.0))
