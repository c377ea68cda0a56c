"""Whether values lay on a lattice before they were scaled, turned or shifted: whole steps of any size, or float32.

A few neighbours give the lattice near them. The fit then grows outwards, only as far as it can foretell each time.
"""

from collections.abc import Callable
from itertools import permutations
from typing import NamedTuple

import numpy as np

from pccodec.encoder.recast.hinges import Hinge
from pccodec.encoder.recast.reduction import whole_coordinates

_SAMPLE, _WINDOW = 1 << 13, 1 << 11  # rows from all over, and rows around a seed
# Places among the rows. One may be on a plane, or where floats change their exponent. Only the first few are tried,
# and only among the rows around them, until one shows a fine lattice.
_SEEDS, _FIRST_SEEDS = np.arange(1, 11) * 0.618034 % 1, 3
_FINE = 100  # steps across a seed's neighbours. A depth camera's pixels look like a coarser lattice, up close.
_NEIGHBOURS = 16
_SIGMAS = 5  # of a residual, within which a value is on the lattice
_GROWTH, _UNSURE = 30, 0.1  # a fit is trusted where it errs by less than this many times the noise, and this many steps
_NEARLY_ALL = 0.9  # of the values
_MOST_SLACK = 0.35  # steps: with more, nearly all values would be on the lattice by chance
_SINGLE_BITS = 24
_Long = np.longdouble  # a double's last place depends on the fit, which must be more precise than that

Noise = Callable[[np.ndarray], np.ndarray]  # the error that rounding may have given each of some rows of values
Snap = Callable[[np.ndarray], np.ndarray]  # from counts of steps along an axis to the inner values


class Lattice(NamedTuple):
    matrix: np.ndarray  # [k, k + 1], from the inner values and a 1
    inner: np.ndarray


def find_lattice(values: np.ndarray, noise: Noise, hinge: Hinge | None = None) -> Lattice | None:
    """For [n, k] doubles."""
    sample, is_promising = _finite(values[:: len(values) // _SAMPLE | 1]), False
    for attempt, seed in enumerate((_SEEDS * len(values)).astype(int) if len(sample) > _WINDOW // 4 else ()):
        if attempt >= _FIRST_SEEDS and not is_promising:
            break
        around = _finite(values if is_promising else values[max(seed - _WINDOW // 2, 0) :][:_WINDOW])
        if (
            len(near := _outwards(around, around[len(around) * seed // len(values)]) if len(around) else around)
            > _NEIGHBOURS
        ):
            cluster = near[: _NEIGHBOURS + 1]
            vectors = (cluster[1:] - cluster[0]) / noise(cluster).max()
            whole = whole_coordinates(vectors)
            if whole is None and hinge:
                whole = hinge.whole_coordinates(cluster[1:] - cluster[0])
            if whole is not None:
                # Values that were larger on their way here have more noise than they show.
                excess = max(float(np.std(vectors - whole @ np.linalg.lstsq(whole, vectors)[0], 0).max()), 1.0)
                points, is_promising = np.concatenate([near, sample[::8]]), is_promising or np.abs(whole).max() > _FINE
                if found := _fitted(
                    values, sample, excess * noise(sample), _grown(points, excess * noise(points), whole)
                ):
                    return found
    return None


def _finite(values: np.ndarray) -> np.ndarray:
    return values if np.isfinite(values).all() else values[np.isfinite(values).all(1)]


def _outwards(values: np.ndarray, seed: np.ndarray) -> np.ndarray:
    """Some hundreds of the nearest distinct values, the nearest first."""
    distances = np.einsum("ij,ij->i", offsets := values - seed, offsets)
    rows = distances.argpartition(min(_WINDOW // 4, len(values) - 1))[: _WINDOW // 4]
    return values[rows[np.unique(distances[rows], return_index=True)[1]]]


def _grown(points: np.ndarray, sigma: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """[k + 1, k] factors that turn a point and a 1 into counts of steps. `whole` has those of the first few points."""
    terms = np.column_stack([points.astype(_Long) - points[0], np.ones(len(points))])
    weighted, gradient = terms.astype(float) / sigma[:, None], np.zeros((terms.shape[1], points.shape[1]), _Long)
    for factors, counts in zip(gradient.T, np.pad(whole, ((1, 0), (0, 0))).T):
        known = np.arange(len(counts))
        while True:
            orthogonal, upper = np.linalg.qr(weighted[known])
            inverse = np.linalg.inv(upper)
            for _ in range(2):
                factors += inverse @ (((counts - terms[known] @ factors) / sigma[known]).astype(float) @ orthogonal)
            estimates, error = terms @ factors, sigma * float(np.linalg.norm(factors[:-1]))
            error_there = error * np.sqrt(1 + np.square(weighted @ inverse).sum(1))
            is_sure = error_there < np.minimum(_GROWTH * error, _UNSURE)
            found = np.flatnonzero(is_sure & (np.abs(estimates - np.rint(estimates)) < _SIGMAS * error_there))
            if len(found) <= len(known):
                break
            known, counts = found, np.rint(estimates[found])
    gradient[-1] -= points[0] @ gradient[:-1]
    return gradient.astype(float)


def _fitted(values: np.ndarray, sample: np.ndarray, sigma: np.ndarray, gradient: np.ndarray) -> Lattice | None:
    """The lattice's axes take the order and the directions of the nearest of the values' own."""
    directions, snaps = gradient[:-1] / np.linalg.norm(gradient[:-1], axis=0), []
    order = list(max(permutations(range(len(directions))), key=lambda each: np.abs(directions[:, each]).trace()))
    gradient = gradient[:, order] * np.copysign(1, directions[:, order].diagonal())
    for *factors, zero in gradient.T:
        density = float(np.linalg.norm(factors))
        if (snap := _on_axis(sample @ factors + zero, _SIGMAS * sigma * density, zero, 1 / density)) is None:
            return None
        snaps.append(snap)

    def inner(outer: np.ndarray) -> np.ndarray:
        return np.stack([snap(outer @ each[:-1] + each[-1]) for snap, each in zip(snaps, gradient.T)], 1)

    matrix = _regression(inner(sample), sample, sigma)
    return Lattice(matrix * (np.abs(matrix) > 1e-100), inner(values)) if np.abs(matrix).max() < 1e100 else None


def _regression(inner: np.ndarray, outer: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    """Each round fits what the one before left, and leaves out the values that are off the lattice."""
    centre, matrix, weights = np.median(inner, 0), np.zeros((inner.shape[1], inner.shape[1] + 1)), 1 / sigma
    terms, left = np.column_stack([inner - centre, np.ones(len(inner))]), outer
    for _ in range(3):
        change = np.linalg.lstsq(terms * weights[:, None], left * weights[:, None])[0].T
        matrix += np.column_stack([change[:, :-1], change[:, -1] - change[:, :-1] @ centre])
        left = (outer - inner.astype(_Long) @ matrix[:, :-1].T - matrix[:, -1]).astype(float)
        errors = np.abs(left).max(1) / sigma
        weights = (errors <= _SIGMAS * max(np.median(errors), 1)) / sigma
    return matrix


def _on_axis(counts: np.ndarray, slack: np.ndarray, zero: float, step: float) -> Snap | None:
    """`zero` is the outer origin's count. The inner unit stays near the outer one, which sensors' models assume."""
    power = 2.0 ** np.rint(np.log2(step))
    for origin in _origins_of_floats(counts, slack, zero):
        if np.mean(np.abs((counts - origin).astype(np.float32) - (counts - origin)) < slack) > _NEARLY_ALL:
            return lambda each: (each - origin).astype(np.float32).astype(float) * power
    if np.median(slack) > _MOST_SLACK or np.mean(np.abs(counts - np.rint(counts)) < slack) <= _NEARLY_ALL:
        return None
    middle, tens = np.median(counts), 10.0 ** np.ceil(0.01 - np.log10(step))
    start = np.rint(zero if abs(zero - middle) < np.ptp(counts) else middle)  # a sensor is mostly near the origin
    stride, divisor = (round(step * tens), tens) if abs(step * tens - round(step * tens)) < 1e-3 else (power, 1)
    return lambda each: (np.rint(each) - start) * stride / divisor


def _origins_of_floats(counts: np.ndarray, slack: np.ndarray, zero: float) -> list[float]:
    """Where zero may have been, if the lattice is finer towards some place, as floats are."""
    ordered = np.unique(np.rint(counts[np.abs(counts - np.rint(counts)) < slack]).astype(np.int64))
    if len(ordered) < 2 * _NEIGHBOURS:
        return []
    ends = ordered[:_NEIGHBOURS], ordered[-_NEIGHBOURS:]  # one has the coarsest floats
    stride, end = max((int(np.gcd.reduce(np.diff(each))), int(each[0])) for each in ends)
    steps, slack, zero = (counts - end) / stride, slack / stride, (zero - end) / stride
    reach = np.full(len(steps), np.inf)  # from zero, within which floats are as fine as each of these
    for bit in range(_SINGLE_BITS):
        is_finer = (np.abs(steps * 2**bit - np.rint(steps * 2**bit)) > slack * 2**bit) & (slack * 2**bit < _UNSURE)
        if not is_finer.any():
            break
        reach[is_finer] = 2.0 ** (_SINGLE_BITS - 1 - bit)
    if np.isfinite(reach).sum() < _NEIGHBOURS:
        return []
    low, high, middle = np.ceil((steps - reach).max()), np.floor((steps + reach).min()), np.median(steps)
    tight = low if middle - low > high - middle else high  # the limit that an exponent's largest floats set
    is_unshifted = low <= np.rint(zero) <= high and abs(zero - np.rint(zero)) < np.median(slack)
    return [each * stride + end for each in ([np.rint(zero), tight] if is_unshifted else [tight])]
