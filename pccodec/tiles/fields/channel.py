"""What is known of one channel as the tree unfolds, and what that says of the next coefficients."""

from typing import NamedTuple

import numpy as np

from pccodec.tiles.fields.coefficients import CoefficientModel
from pccodec.tiles.fields.tree import Batch, gather, total

WEIGHT_ONE = 32
_FIRST_PREDICTOR_WEIGHTS = (22, 14, -12, 10, 3, 0, 0, 22)
_FIRST_SCALE_WEIGHTS = (0, 8, 5, 12, 4, 2)
_TINY = 2.0**-60

Terms = list[np.ndarray | None]  # None where a term does not apply to the batch


class Context(NamedTuple):
    """A channel's view of a batch. `combine` weighs each list into one estimate."""

    predictors: Terms  # of the coefficient
    scale_features: Terms  # of the size of the error in that estimate
    contrast: np.ndarray  # [6, n] neighbours' means less the node's, weighted by nearness


class Channel:
    def __init__(self, size: int, root: float, dtype: np.dtype) -> None:
        self.mean, self._energy = np.zeros(size, dtype), np.zeros(size, dtype)
        self.mean[0] = root
        # Of nodes that have split at this level, else zero: right's mean less left's, and the unforeseen part of it.
        self._difference, self._residual = np.zeros(size, dtype), np.zeros(size, dtype)
        self.predictor_weights = np.array([_FIRST_PREDICTOR_WEIGHTS] * 2)  # a row for each phase
        self.scale_weights = np.array([_FIRST_SCALE_WEIGHTS] * 2)
        self.model = CoefficientModel()

    def look_around(self, batch: Batch, step: float, lead: Context | None, residuals: list[np.ndarray]) -> Context:
        """`lead` is the first channel's view of this batch, and `residuals` those of the channels before this one."""
        gain, nearness = batch.gain, batch.nearness
        contrast = gather(self.mean, batch.links)
        contrast -= gather(self.mean, batch.left)
        gradient = total(contrast * batch.slope) * gain
        contrast *= nearness
        jumps = np.abs(contrast)
        # Van Leer's limiter: the slope where both sides agree, and nothing beside an edge, where a line would ring.
        limited = (contrast[1] * jumps[0] - contrast[0] * jumps[1]) / (jumps[0] + jumps[1] + _TINY) * gain
        per_weight = 1 / (total(nearness) + 0.25)
        energy = total(gather(self._energy, batch.links) * nearness) * per_weight
        per_weight *= gain
        predictors: Terms = [gradient, limited, None, None, None, None, None, None]
        scale_features: Terms = [np.full_like(gradient, step / 8), energy, total(jumps) * per_weight, None, None, None]
        if batch.phase:
            nearby_residual = gather(self._residual, batch.links) * nearness
            beside = gather(self._difference, batch.links[2:]) * nearness[2:]
            predictors[2:5] = total(nearby_residual[:2]) * gain, total(nearby_residual[2:]) * gain, total(beside) * gain
            scale_features[3] = total(np.abs(nearby_residual)) * per_weight
        for back, residual in enumerate(residuals[:-3:-1]):
            predictors[5 + back], scale_features[4 + back] = residual, np.abs(residual)
        if lead:  # this channel follows the first here as it does among the neighbours
            noise = step / 4 / gain
            variance = total(lead.contrast * lead.contrast) + noise * noise
            predictors[7] = total(contrast * lead.contrast) / variance * residuals[0]
        return Context(predictors, scale_features, contrast)

    def record(self, batch: Batch, prediction: np.ndarray, residual: np.ndarray) -> None:
        # True differences are below 1. The limit keeps a hostile stream from overflowing.
        self._difference[batch.left] = np.clip((prediction + residual) / batch.gain, -2, 2)
        self._residual[batch.left] = residual / batch.gain
        energy = gather(self._energy, batch.left) * 0.25 + np.abs(residual) * 0.75
        self._energy[batch.left] = self._energy[batch.right] = energy

    def split(self, batch: Batch) -> None:
        """Call once the whole level is recorded: until then, neighbours must show the means of that level."""
        difference = gather(self._difference, batch.left)
        left_mean = gather(self.mean, batch.left) - difference * batch.right_share
        self.mean[batch.left], self.mean[batch.right] = left_mean, left_mean + difference
        self._difference[batch.left] = self._residual[batch.left] = 0


def present(terms: Terms) -> dict[int, np.ndarray]:
    return {index: term for index, term in enumerate(terms) if term is not None}


def combine(weights: np.ndarray, terms: Terms) -> np.ndarray:
    result = np.zeros_like(terms[0])
    for index, term in present(terms).items():
        if weights[index]:
            result += term * (int(weights[index]) / WEIGHT_ONE)
    return result
