"""What is known of one channel as the tree unfolds, and what that says of the next coefficients."""

from typing import NamedTuple

import numpy as np

from pccodec.codecs.fields import channel_loops as loops
from pccodec.codecs.fields.coefficients import CoefficientModel
from pccodec.codecs.fields.tree import Batch

WEIGHT_ONE = 32
_FIRST_PREDICTOR_WEIGHTS = (22, 14, -12, 10, 3, 0, 0, 22)
_FIRST_SCALE_WEIGHTS = (0, 8, 5, 12, 4, 2)


class Terms(NamedTuple):
    rows: np.ndarray  # [terms, n]
    used: np.ndarray  # the rows that apply to the batch

    def combine(self, weights: np.ndarray) -> np.ndarray:
        result = np.zeros_like(self.rows[0])
        loops.add_weighted(weights / WEIGHT_ONE, self.rows, self.used, result)
        return result


class Context(NamedTuple):
    """A channel's view of a batch. Each set of terms is weighed into one estimate."""

    predictors: Terms  # of the coefficient
    scale_features: Terms  # of the size of the error in that estimate
    contrast: np.ndarray  # [6, n] neighbours' means less the node's, weighted by nearness


class FieldChannel:
    def __init__(self, size: int, root: float, dtype: np.dtype) -> None:
        self._state = np.zeros((size, 4), dtype)
        self.mean = self._state[:, loops.MEAN]
        self.mean[0] = root
        self.predictor_weights = np.array([_FIRST_PREDICTOR_WEIGHTS] * 2)  # a row for each phase
        self.scale_weights = np.array([_FIRST_SCALE_WEIGHTS] * 2)
        self.model = CoefficientModel()

    def look_around(self, batch: Batch, step: float, lead: Context | None, residuals: list[np.ndarray]) -> Context:
        """`lead` is the first channel's view of this batch, and `residuals` those of the channels before this one."""
        size, dtype = len(batch.left), self._state.dtype
        predictors, features = (
            np.zeros((len(x), size), dtype) for x in (_FIRST_PREDICTOR_WEIGHTS, _FIRST_SCALE_WEIGHTS)
        )
        contrast, scratch = np.empty((6, size), dtype), (np.empty((3, size), dtype), np.zeros(size, np.float32))
        loops.look_around(self._state, batch, predictors, features, contrast, *scratch)
        features[0] = step / 8
        predicting, scaling = ([0, 1, 2, 3, 4], [0, 1, 2, 3]) if batch.phase else ([0, 1], [0, 1, 2])
        for back, residual in enumerate(residuals[:-3:-1]):
            predictors[5 + back], features[4 + back] = residual, np.abs(residual)
            predicting.append(5 + back)
            scaling.append(4 + back)
        if lead:
            loops.follow(contrast, lead.contrast, batch.gain, step, residuals[0], predictors[7])
            predicting.append(7)
        return Context(Terms(predictors, np.array(predicting)), Terms(features, np.array(scaling)), contrast)

    def record(self, batch: Batch, prediction: np.ndarray, residual: np.ndarray) -> None:
        loops.record(self._state, batch.left, batch.right, batch.gain, prediction, residual)

    def split(self, batch: Batch) -> None:
        """Call once the whole level is recorded: until then, neighbours must show the means of that level."""
        loops.split(self._state, batch.left, batch.right, batch.right_share)
