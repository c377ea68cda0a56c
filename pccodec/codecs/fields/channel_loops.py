"""The compiled loops of the transform. Decoded values depend on their rounding: each type and order is the format's."""

import numpy as np

from pccodec.codecs.fields.tree import Batch
from pccodec.jit.compiling import compiled, inner

# The columns of a channel's state. The last two are zero but for nodes that have split at this level: right's mean
# less left's, and the unforeseen part of it.
MEAN, _ENERGY, _DIFFERENCE, _RESIDUAL = range(4)


@compiled
def look_around(
    state: np.ndarray,
    batch: Batch,
    predictors: np.ndarray,
    features: np.ndarray,
    contrast: np.ndarray,
    scratch: np.ndarray,
    weight: np.ndarray,
) -> None:
    """Adds what a channel's own state says to its predictors and scale features. They and `weight` start at zero."""
    # Loops over rows are innermost, and those that gather stand apart, so that the rest take many rows at a time.
    left, gain = batch.left, batch.gain
    rows, own, first, second = len(left), scratch[0], scratch[1], scratch[2]
    gradient, limited = predictors[0], predictors[1]
    energy, jumps, innovation = features[1], features[2], features[3]
    for row in range(rows):
        own[row] = state[np.uint64(left[row]), MEAN]
    for side in range(6):
        link, near, tilt, step = batch.links[side], batch.nearness[side], batch.slope[side], contrast[side]
        for row in range(rows):
            step[row], first[row] = state[link[row], MEAN] - own[row], state[link[row], _ENERGY]
        _add_product(gradient, step, tilt)
        _add_product(energy, first, near)
        for row in range(rows):
            step[row] *= near[row]
            jumps[row] += abs(step[row])
            weight[row] += near[row]
        if batch.phase:
            for row in range(rows):
                first[row], second[row] = state[link[row], _RESIDUAL], state[link[row], _DIFFERENCE]
            for row in range(rows):
                innovation[row] += abs(first[row] * near[row])
            _add_product(predictors[2 if side < 2 else 3], first, near)
            if side >= 2:
                _add_product(predictors[4], second, near)
    # Van Leer's limiter: the slope where both sides agree, and nothing beside an edge, where a line would ring.
    for row in range(rows):
        below, above = contrast[0, row], contrast[1, row]
        limited[row] = (above * abs(below) - below * abs(above)) / (
            abs(below) + abs(above) + state.dtype.type(2.0**-60)
        )
    for term in range(5):
        for row in range(rows):
            predictors[term, row] *= gain[row]
    for row in range(rows):
        per_weight = np.float32(1) / (weight[row] + np.float32(0.25))
        energy[row] *= per_weight
        jumps[row] *= per_weight * gain[row]
        innovation[row] *= per_weight * gain[row]


@inner
def _add_product(total: np.ndarray, first: np.ndarray, second: np.ndarray) -> None:
    """`total += first * second`, with no array between."""
    for row in range(len(total)):
        total[row] += first[row] * second[row]


@compiled
def follow(
    contrast: np.ndarray, lead: np.ndarray, gain: np.ndarray, step: float, residual: np.ndarray, predictor: np.ndarray
) -> None:
    """A channel follows the `lead` channel's `residual` as it follows that channel among the neighbours."""
    for row in range(len(gain)):
        covariance = variance = contrast.dtype.type(0)
        for side in range(6):
            covariance += contrast[side, row] * lead[side, row]
            variance += lead[side, row] * lead[side, row]
        noise = np.float32(step / 4) / gain[row]
        predictor[row] = covariance / (variance + noise * noise) * residual[row]


@compiled
def add_weighted(weights: np.ndarray, terms: np.ndarray, used: np.ndarray, result: np.ndarray) -> None:
    """One estimate for each node: the sum of the `used` rows of `terms`, each times its weight."""
    for place in range(len(used)):
        term, weight = terms[used[place]], result.dtype.type(weights[used[place]])
        if weight != 0:
            for row in range(len(result)):
                result[row] += term[row] * weight


@compiled
def record(
    state: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    gain: np.ndarray,
    prediction: np.ndarray,
    residual: np.ndarray,
) -> None:
    """Notes each node's decoded coefficient and residual, which its neighbours' predictors then see."""
    real = state.dtype.type
    for row in range(len(left)):
        node, difference = left[row], (prediction[row] + residual[row]) / gain[row]
        # True differences are below 1. The limit keeps a hostile stream from overflowing.
        state[node, _DIFFERENCE] = min(max(difference, real(-2)), real(2))
        state[node, _RESIDUAL] = residual[row] / gain[row]
        energy = state[node, _ENERGY] * real(0.25) + abs(residual[row]) * real(0.75)
        state[node, _ENERGY] = state[right[row], _ENERGY] = energy


@compiled
def split(state: np.ndarray, left: np.ndarray, right: np.ndarray, right_share: np.ndarray) -> None:
    """The means of each node's two children, from its own mean and the difference between them."""
    for row in range(len(left)):
        node = left[row]
        state[node, MEAN] -= state[node, _DIFFERENCE] * right_share[row]
        state[right[row], MEAN] = state[node, MEAN] + state[node, _DIFFERENCE]
        state[node, _DIFFERENCE] = state[node, _RESIDUAL] = 0
