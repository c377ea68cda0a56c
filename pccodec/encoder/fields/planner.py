"""The encoder's choices for the transform: steps that land on the budget in one pass, weights, and rounding.

Nothing here is part of the format, so it is free to use logarithms and BLAS.
"""

import numpy as np

from pccodec.codecs.fields.channel import WEIGHT_ONE, Terms
from pccodec.codecs.fields.coefficients import LARGE, OCTAVES, STEPS, CoefficientModel, step_size
from pccodec.codecs.fields.signals import LARGEST_SIGNED
from pccodec.codecs.fields.tree import Batch, RahtTree, gather
from pccodec.encoder.fields.stopping import affordable, room
from pccodec.entropy.bulk.coder import BulkEncoder
from pccodec.jit.compiling import compiled

_LAMBDA = 0.1  # of a bit, in squared steps
_SAMPLE = 2048  # of a batch, for fitting weights and forecasting bits
_MARGIN = 0.005  # of the budget: coefficients dropped at the end cost far more than a few idle bits
_MEMORY = 0.7  # the share of earlier batches that each one keeps, in correcting the forecast

_STEP_SIZES = np.array([step_size(step) for step in range(STEPS)])
_BIN_SIZES = _STEP_SIZES[2::4]  # magnitudes are counted in quarter octaves
_LOWEST_BIN = np.float32(_STEP_SIZES[0]).view(np.int32) >> 21
_SQUARES = (_BIN_SIZES[:, None] / _STEP_SIZES) ** 2
_BITS = 0.575 * np.log2(1 + 16 * _SQUARES**3 / (_SQUARES + 0.25) ** 2)  # a bit an octave, and none inside the dead zone


class HaarAnalysis:
    """The channels' Haar coefficients, and a forecast of each batch's bits at every step."""

    def __init__(self, tree: RahtTree, channels: np.ndarray) -> None:
        means = channels.copy()
        self.coefficients: list[list[np.ndarray]] = []
        histograms = [np.zeros(len(_BIN_SIZES))]  # for the end of the stream, which a lone point also has
        for level in reversed(tree.levels):
            merged = [[_merge(mean, batch) for mean in means] for batch in level]
            for batch, coefficients in zip(level[::-1], merged[::-1]):
                self.coefficients.append(coefficients)
                histograms.append(_histogram(batch, means, coefficients))
        self.coefficients.reverse()
        self.roots = means[:, 0].astype(np.float64)
        self.bits = np.array(histograms[::-1]) @ _BITS


def _merge(mean: np.ndarray, batch: Batch) -> np.ndarray:
    left = gather(mean, batch.left)
    difference = gather(mean, batch.right) - left
    mean[batch.left] = left + difference * batch.right_share
    return difference * batch.gain


def _histogram(batch: Batch, means: np.ndarray, coefficients: list[np.ndarray]) -> np.ndarray:
    """Of what a plain gradient leaves of the coefficients."""
    sample, counts = _sample(len(batch.left)), np.zeros(len(_BIN_SIZES))
    for mean, coefficient in zip(means, coefficients):
        contrast = gather(mean, batch.links[:, sample]) - gather(mean, batch.left[sample])
        residual = coefficient[sample] - (contrast * batch.slope[:, sample]).sum(0) * batch.gain[sample]
        bins = (np.abs(residual).astype(np.float32).view(np.int32) >> 21) - _LOWEST_BIN
        counts += np.bincount(np.minimum(bins[bins >= 0], len(counts) - 1), minlength=len(counts))
    return counts * sample.step


def _sample(size: int) -> slice:
    return slice(None, None, -(-size // _SAMPLE))


class StepPlanner:
    """Steers one pass. Before each batch it picks the step that would spend the remaining bits on the rest."""

    def __init__(
        self, encoder: BulkEncoder, limit: float, analysis: HaarAnalysis, finest: float, excess: float
    ) -> None:
        """The stream stops at `limit` bits, but aims `excess` bits beyond."""
        self._encoder, self._limit, self._analysis = encoder, limit, analysis
        self._excess = excess - _MARGIN * limit
        self._finest = int(np.searchsorted(_STEP_SIZES, finest))
        self._ahead = analysis.bits[::-1].cumsum(0)[::-1]
        self._batch, self._mark = -1, encoder.bits_used()
        self._spent = self._forecast = 0.0  # lately; their ratio corrects the forecast
        self.roots = analysis.roots
        self.step = self._best_step(0)

    def _room(self) -> float:
        return room(self._encoder, self._limit)

    def _best_step(self, batch: int) -> int:
        prior = 0.02 * max(self._room(), 0) + 50  # bits of evidence that the forecast is right
        ratio = (self._spent + prior) / (self._forecast + prior)
        step = np.searchsorted(-self._ahead[batch] * ratio, -(self._room() + self._excess)) - 1
        return int(np.clip(step, self._finest, STEPS - 1))

    def next_batch(self, steered: bool) -> int:
        """Moves on, and returns the change of step."""
        used = self._encoder.bits_used()
        if self._batch >= 0:
            self._spent = self._spent * _MEMORY + used - self._mark
            self._forecast = self._forecast * _MEMORY + self._analysis.bits[self._batch, self.step]
        self._batch, self._mark = self._batch + 1, used
        change = int(np.clip(self._best_step(self._batch) - self.step, -32, 32))
        trifling = abs(change) < 3 and self._analysis.bits[self._batch, self.step] < 1000
        if not steered or trifling or self._room() < 24:
            return 0
        self.step += change
        return change

    def _target(self, channel: int) -> np.ndarray:
        return self._analysis.coefficients[self._batch][channel]

    def fit_predictors(self, channel: int, weights: np.ndarray, predictors: Terms) -> np.ndarray:
        """The change to the weights, if one pays for itself."""
        sample = _sample(len(self._target(channel)))
        rows = predictors.rows[predictors.used, sample].astype(np.float64)
        residual = self._target(channel)[sample] - weights[predictors.used] / WEIGHT_ONE @ rows
        # Less error saves bits where coefficients are coded, and is worth bits where they round to zero.
        error_per_bit = 2 * np.log(2) * (residual @ residual) / len(residual) + _LAMBDA * step_size(self.step) ** 2
        return self._fit(rows, residual, error_per_bit / sample.step)

    def fit_scales(self, channel: int, prediction: np.ndarray, weights: np.ndarray, features: Terms) -> np.ndarray:
        """One Newton step on the likelihood of geometric magnitudes, if it pays for itself."""
        sample, step = _sample(len(prediction)), step_size(self.step)
        rows = features.rows[features.used, sample].astype(np.float64) / step
        sizes = np.floor(np.abs(self._target(channel)[sample] - prediction[sample]) / step + 0.3)
        expected = weights[features.used] / WEIGHT_ONE @ rows
        floored = np.maximum(expected, 1 / 64)
        deviation = np.sqrt(floored * (floored + 1))
        return self._fit(rows / deviation, (sizes - expected) / deviation, 2 * np.log(2) / sample.step)

    def _fit(self, rows: np.ndarray, residual: np.ndarray, error_per_bit: float) -> np.ndarray:
        gram, pull = rows @ rows.T, rows @ residual
        ridge = np.eye(len(rows)) * (100 * error_per_bit + 1e-9 * gram.trace())  # large changes cost more to send
        change = np.rint(WEIGHT_ONE * np.linalg.solve(gram + ridge, pull)).clip(-LARGEST_SIGNED, LARGEST_SIGNED)
        saved = (2 * pull - gram @ change / WEIGHT_ONE) @ change / WEIGHT_ONE / error_per_bit
        cost = 2 + (2 + 1.5 * np.log2(1 + np.abs(change))).sum()
        return change.astype(int) * (saved > cost and self._room() > 200)

    def quantise(
        self, channel: int, prediction: np.ndarray, model: CoefficientModel, context: np.ndarray
    ) -> np.ndarray:
        """The batch's quantised residuals, as far as they fit."""
        scaled = (self._target(channel) - prediction) / step_size(self.step)
        values, costs = np.empty(len(scaled), np.int64), np.empty(len(scaled), np.float32)
        _quantise(context, scaled, model.small.costs(), model.octaves.costs(), values, costs)
        return values[: affordable(costs, self._room() - 1)]


@compiled
def _quantise(
    context: np.ndarray,
    scaled: np.ndarray,
    small_costs: np.ndarray,
    octave_costs: np.ndarray,
    values: np.ndarray,
    costs: np.ndarray,
) -> None:
    """The integer for each residual with the least squared error plus `_LAMBDA` a bit, and its bits."""
    for row in range(len(scaled)):
        own, size = context[row], min(abs(scaled[row]), 2.0 ** (OCTAVES - 1))
        chosen, cost = 0, small_costs[own, 0]
        # Rounding up must gain more than the extra bits cost. A sign takes one.
        if size > 0.5 and size > min(0.5 + _LAMBDA / 2 * (small_costs[own, 1] + 1 - cost), 1.5):
            chosen = max(int(size), 1)
            extra = small_costs[own, chosen + 1] - small_costs[own, chosen] if chosen < LARGE else 0.0
            chosen += size - chosen > 0.5 + _LAMBDA / 2 * max(extra, 0.0)
            cost, octave = small_costs[own, min(chosen, LARGE)] + 1, 0
            if chosen >= LARGE:
                while chosen - (LARGE - 1) >> octave + 1:
                    octave += 1
                cost += octave_costs[own, octave] + octave
        values[row], costs[row] = -chosen if scaled[row] < 0 else chosen, cost
