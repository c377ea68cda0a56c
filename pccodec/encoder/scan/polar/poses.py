"""Where a scanner that was moved had its origin and its axis, to within the points' last places.

Lines of sight give the origin to a few centimetres. Whole steps of range, or else equal steps of angle, sharpen it.
"""

import numpy as np

from pccodec.encoder.scan.frames.cones import spread
from pccodec.encoder.scan.frames.rigid import cross, effects_of, length, local, pose_of, robust, solved, stepped, unit
from pccodec.encoder.scan.frames.viewpoint import WINDOW, SensorViewpoint, neighbours
from pccodec.encoder.scan.polar.lattices import CLEAR, RANGE_STEPS, find_clusters, usual_scale
from pccodec.encoder.scan.polar.samples import PolarSamples

ROWS = 256  # that are each compared with some later ones
LAG = 8  # rows: far enough to show a line's shape, and mostly within one line
FIRST_ERROR = 0.02  # of the typical range, by which lines of sight may miss the origin
ROUNDS = 8
EXACT = 8  # tolerances, within which a residual counts as none
AXES_TRIED = 32


def find_pose(xyz: np.ndarray, view: SensorViewpoint, samples: PolarSamples) -> np.ndarray | None:
    """`samples` are some of the points. With no axis to be seen, the pose is only a shift."""
    rows, tolerance = spread(len(xyz) - 3 * WINDOW, ROWS), float(np.median(samples.tolerances.max(1)))
    middle = neighbours(xyz, rows, WINDOW, view.origin)
    triples = xyz[[rows, middle, neighbours(xyz, middle, WINDOW, view.origin)]]
    along_lines = xyz[rows + LAG * np.arange(3)[:, None]]
    origin = _by_ranges(triples, along_lines[1], samples.xyz, view.origin, tolerance)
    if origin is None and (origin := _by_angles(np.hstack([triples, along_lines]), view.origin, tolerance)) is None:
        return None
    (first, beside), later = unit(triples[:2] - origin), unit(along_lines[1] - origin)
    limit = EXACT * tolerance / np.median(length(triples[0] - origin))
    # Points of one azimuth lie in a plane through the axis, and points of one elevation differ only across it.
    for vectors in (cross(first, later), later - first, beside - first):
        if (axis := _perpendicular(vectors, limit)) is not None and np.abs(axis).max() < 1 - limit**2:
            return _sharpened(pose_of(origin, np.eye(3)[np.abs(axis).argmin()], axis), samples)
    return np.column_stack([np.eye(3), origin])


def _by_ranges(
    triples: np.ndarray, later: np.ndarray, others: np.ndarray, origin: np.ndarray, tolerance: float
) -> np.ndarray | None:
    """Neighbours' second differences hardly depend on the origin, so they show the step. Wider pairs then follow."""
    points = np.stack([*triples, later, np.roll(later, 1, 0), np.roll(later, ROWS // 16, 0), later[::-1]])
    sums = np.vstack([[1, -2, 1, 0, 0, 0, 0], np.eye(7)[1:] - np.eye(7)[0]])
    ranges = length(points - origin)
    bends = (sums @ ranges)[0]
    scale = usual_scale(bends[np.abs(bends) > EXACT * tolerance], RANGE_STEPS, CLEAR * tolerance, clustered=True)
    if scale is None or scale.origin:
        return None
    covariance = np.eye(3) * (FIRST_ERROR * np.median(ranges)) ** 2
    for attempt in range(ROUNDS):
        steps = (sums @ length(points - origin)).ravel() / scale.step
        effects = np.tensordot(sums, unit(points - origin), 1).reshape(-1, 3)
        variances = np.einsum("ij,ij->i", effects @ covariance, effects)
        sure = variances <= max((scale.step / 8) ** 2, np.quantile(variances, (attempt + 1) / ROUNDS))
        residuals, effects = (steps - np.rint(steps))[sure] * scale.step, effects[sure]
        weight, noise = robust(residuals, 0.8)
        information = (effects.T * weight) @ effects / max(noise, tolerance) ** 2
        covariance = np.linalg.inv(information + np.linalg.inv(covariance) / 16)
        origin = origin + covariance @ (effects.T * weight) @ residuals / max(noise, tolerance) ** 2
    if noise > scale.step / 8:
        return None
    for _ in range(2):  # a unit vector's rounding grows with the range
        ranges = length(others - origin)
        residuals = ranges - scale.values(scale.nearest(ranges))
        origin = origin + solved(unit(others - origin), robust(residuals / ranges, 0.8)[0] / ranges**2, residuals)
    return origin


def _by_angles(triples: np.ndarray, origin: np.ndarray, tolerance: float) -> np.ndarray | None:
    """Seen from the origin, the middle one of three points on a line is as far from one as from the other."""
    for _ in range(ROUNDS):
        ranges, (first, middle, last) = length(triples - origin)[..., None], unit(triples - origin)
        one, other = unit(middle - first), unit(last - middle)
        residuals = (length(last - middle) - length(middle - first)) * ranges[1, :, 0]
        pulls, directions = np.stack([one, -one - other, other]), np.stack([first, middle, last])
        across = pulls - directions * np.sum(pulls * directions, 2, keepdims=True)
        weight, noise = robust(residuals, 0.4)
        origin = origin + solved((across / ranges).sum(0) * ranges[1], weight, residuals)
    return origin if noise < EXACT * tolerance else None


def _perpendicular(vectors: np.ndarray, limit: float) -> np.ndarray | None:
    """A direction along which many of the vectors have less than `limit`."""
    vectors = vectors[length(vectors) > 16 * limit]
    if len(vectors) < 2 * AXES_TRIED:
        return None
    some = spread(len(vectors), AXES_TRIED)
    tried = unit(cross(vectors[some], vectors[(some + len(vectors) // 3) % len(vectors)]))
    axis = tried[(np.log(np.abs(tried @ unit(vectors).T) + limit).sum(1) + 1e9 * (length(tried) < 0.5)).argmin()]
    for _ in range(3):
        weight, noise = robust(vectors @ axis, 0.3)
        axis = np.linalg.eigh((vectors.T * weight) @ vectors)[1][:, 0]
    return axis if noise < limit else None


def unposed(samples: PolarSamples, pose: np.ndarray) -> PolarSamples:
    """A point may have been rounded before it was moved, as well as after."""
    shares, xyz = np.abs(pose[:, :3]), local(pose, samples.xyz)
    return PolarSamples(xyz, samples.spacings @ shares, 1.5 * (samples.tolerances @ shares))


def _sharpened(pose: np.ndarray, samples: PolarSamples) -> np.ndarray:
    """So that ranges, azimuths and elevations that are nearly equal become equal. The axis is z."""
    for slack in (256, 32, 4, 2):
        own = unposed(samples, pose)
        (x, y, z), ranges = own.xyz.T, own.ranges()
        around = np.stack([-y, x, 0 * z], 1) / (x * x + y * y)[:, None]
        upward = cross(unit(own.xyz), unit(around)) / ranges[0][:, None]
        effects, weights, residuals = [], [], []
        gradients = unit(own.xyz), around / (2 * np.pi), upward / (2 * np.pi)
        for (values, tolerances), gradient in zip([ranges, *own.angles()], gradients):
            # So little that values which are unrelated seldom fall together.
            widened = min(slack, np.ptp(values) / len(values) / np.median(tolerances) / 16) * tolerances
            label, means, _ = find_clusters(values, np.maximum(widened, tolerances))
            if len(means) < 0.8 * len(values):
                effect, weight = effects_of(own.xyz, gradient), tolerances**-2
                mean = np.stack([np.bincount(label, each * weight) for each in effect.T], 1)
                effects.append(effect - (mean / np.bincount(label, weight)[:, None])[label])
                residuals.append(values - means[label])
                weights.append(weight * robust(residuals[-1] / tolerances, 0.9)[0])
        if effects:
            pose = stepped(pose, solved(*map(np.concatenate, (effects, weights, residuals))))
    return pose


def aligned(pose: np.ndarray, model: np.ndarray, samples: PolarSamples) -> np.ndarray:
    """The pose near this one that best takes the `model` to the points."""
    own = unposed(samples, pose)
    residuals, effects = (own.xyz - model).T.ravel(), np.vstack([effects_of(model, 0 * model + k) for k in np.eye(3)])
    tolerances = own.tolerances.T.ravel()
    return stepped(pose, solved(effects, robust(residuals / tolerances, 0.8)[0] / tolerances**2, residuals))
