"""The encoder's choices for the transform: steps that land on the budget in one pass, weights and rounding."""

import numpy as np

from pccodec.entropy.coder import Encoder
from pccodec.fields.coefficients import CoefficientModel
from pccodec.fields.signals import affordable, room
from pccodec.fields.tree import Tree

STEPS = 768
WEIGHT_ONE = 32
P = dict(price=0.2, ratio=0.8, mem=0.7, tilt=0.0, fixed=None, log=0, spread=1, wls=0, over=1.0)


def step_size(step: int) -> float:
    """Sixteen steps an octave, from 2**-38 to nearly 2**10."""
    return (16 + step % 16) * (1 << step // 16) / (1 << 42)


_SIZES = np.array([step_size(step) for step in range(STEPS)])
_RATIOS = (_SIZES[2::4, None] / _SIZES) ** 2
_BITS = np.log2(1 + 4 * _RATIOS**2 / (_RATIOS + 0.25) * 4) / 2


class Analysis:
    def __init__(self, tree: Tree, values: np.ndarray) -> None:
        means, self.coefficients, histograms = values.copy(), [], []
        batches = tree.batches
        for batch in batches[::-1]:
            left = means.take(batch.left, 1)
            difference = means.take(batch.right, 1) - left
            for mean, merged in zip(means, left + difference * batch.right_share):
                mean[batch.left] = merged
            difference *= batch.gain
            self.coefficients.append(difference)
            bins = (np.abs(difference).astype(np.float32, copy=False).view(np.int32) >> 21) - 4 * (127 - 38)
            histograms.append(np.bincount(np.clip(bins, 0, STEPS // 4 - 1).ravel(), minlength=STEPS // 4))
        self.coefficients.reverse()
        self.roots = means[:, 0]
        self.bits = np.array(histograms[::-1] or np.zeros((1, STEPS // 4))) @ _BITS
        self.nodes = np.cumsum([len(b.left) for b in batches])


class Planner:
    def __init__(self, encoder: Encoder, limit: float, analysis: Analysis, finest: float, greed: float) -> None:
        self._encoder, self._limit, self._analysis, self._greed = encoder, limit, analysis, greed
        self._finest = int(np.searchsorted(_SIZES, finest))
        self.roots = analysis.roots
        self._ahead = analysis.bits[::-1].cumsum(0)[::-1]
        self._batch = -1
        self._spent = self._forecast = 0.0
        self._mark = encoder.bits_used()
        self._step = 0
        self.cut = False

    def _room(self) -> float:
        return room(self._encoder, self._limit)

    def first_step(self) -> int:
        self._step = self._best_step(0)
        return self._step

    def _best_step(self, batch: int) -> int:
        if P["fixed"]: return P["fixed"]
        doubt = 0.02 * self._room() + 50
        ratio = (self._spent + doubt * P["ratio"]) / (self._forecast + doubt)
        step = np.searchsorted(-self._ahead[batch] * ratio, -self._room() * self._greed) - 1
        if P["log"]: print(batch, self._analysis.nodes[batch], step, round(ratio, 2), int(self._room()))
        return int(np.clip(step, self._finest, STEPS - 1))

    def begin(self, channel: int) -> None:
        if channel == 0:
            if self._batch >= 0:
                used = self._encoder.bits_used()
                self._spent = self._spent * P["mem"] + used - self._mark
                self._forecast = self._forecast * P["mem"] + self._analysis.bits[self._batch, self._step]
                self._mark = used
            self._batch += 1
        self.target = self._analysis.coefficients[self._batch][channel]

    def step_change(self, step: int) -> int:
        change = int(np.clip(self._best_step(self._batch) - step, -32, 32))
        if self._room() < 24 or (abs(change) < 3 and self._analysis.bits[self._batch, step] < 1000):
            return 0
        self._step += change
        return change

    def _fit(self, weights, terms, target, emphasis, noise, stride):
        change = np.zeros_like(weights)
        used = [index for index, term in enumerate(terms) if term is not None]
        rows = np.array([terms[index][::stride] for index in used], np.float64) * emphasis
        miss = target * emphasis - weights[used] / WEIGHT_ONE @ rows
        gram, pull = rows @ rows.T, rows @ miss
        unit = noise(miss @ miss / len(miss)) / stride
        best = np.rint(WEIGHT_ONE * np.linalg.solve(gram + np.eye(len(used)) * (unit * 100 + 1e-9 * gram.trace()), pull)).clip(-255, 255)
        saved = (2 * pull - gram @ best / WEIGHT_ONE) @ best / WEIGHT_ONE / unit
        cost = 2 + (2 + 1.5 * np.log2(1 + np.abs(best))).sum()
        if saved > cost and self._room() > 200:
            change[used] = best
        return change

    def fit_predictor(self, weights, hints, step):
        stride = 1 + len(self.target) // 4096
        floor = P["price"] * step_size(step) ** 2
        return self._fit(weights, hints, self.target[::stride], 1, lambda error: 1.4 * error + floor, stride)

    def fit_spread(self, weights, signs, miss, step):
        if not P["spread"]: return np.zeros_like(weights)
        stride = 1 + len(miss) // 4096
        width = step_size(step)
        size = np.floor(np.abs(miss[::stride]) / width + 0.3) * width
        now = sum(w / WEIGHT_ONE * s[::stride].astype(np.float64) for w, s in zip(weights, signs) if s is not None)
        now = np.maximum(now, width / 64)
        return self._fit(weights, signs, size, 1 / np.sqrt(now * (now + width)), lambda error: 1.4 * P["spread"], stride)

    def quantise(self, model: CoefficientModel, context: np.ndarray, scaled: np.ndarray) -> np.ndarray:
        values, costs = model.quantise(context, scaled, P["price"])
        count = affordable(costs, self._room() - 1)
        self.cut = count < len(values)
        return values[:count]
