"""Quantities as a Haar transform over the tree, each coefficient predicted from what is already decoded."""

import numpy as np

from pccodec.entropy.coder import Coder
from pccodec.errors import CorruptStreamError
from pccodec.fields.coefficients import EXPECTED_ONE, CoefficientModel, context_of
from pccodec.fields.planner import STEPS, WEIGHT_ONE, Planner, step_size
from pccodec.fields.signals import code_count, code_signed, flag
from pccodec.fields.tree import Batch, Tree, total

_STEERED, _FITTED = 8, 64  # the smallest batches that may change the step, and the weights
_FIRST_PREDICTOR = (24, 0, 0, 0, 0, 0, 0)
_FIRST_SPREAD = (4, 8, 4, 4, 4, 4, 0)
_ROOT_STEPS = 256
P = dict(decay=0.5)


class _Channel:
    """What the decoder knows of one channel, with an entry for each node."""

    def __init__(self, size: int, root: float, dtype: np.dtype) -> None:
        self.mean, self.energy, self.difference, self.surprise = np.zeros((4, size), dtype)
        self.mean[0] = root
        self.predictors = np.array([_FIRST_PREDICTOR] * 2)
        self.spreads = np.array([_FIRST_SPREAD] * 2)
        self.model = CoefficientModel()

    def look_around(self, batch: Batch, earlier: list[np.ndarray]) -> tuple[list, list]:
        contrast = self.mean.take(batch.links)
        contrast -= self.mean.take(batch.left)
        gradient = total(contrast * batch.slope) * batch.gain
        contrast *= batch.nearness
        hints = [gradient, (contrast[1] - contrast[0]) * batch.gain, None, None, None]
        norm = 1 / (total(batch.nearness) + np.float32(0.25))
        signs = [
            self.energy.take(batch.left),
            total(self.energy.take(batch.links) * batch.nearness) * norm,
            total(np.abs(contrast)) * norm * batch.gain,
            None,
        ]
        if batch.phase:
            surprise = self.surprise.take(batch.links) * batch.nearness
            beside = total(self.difference.take(batch.links[2:]) * batch.nearness[2:])
            hints[2:] = total(surprise[:2]) * batch.gain, total(surprise[2:]) * batch.gain, beside * batch.gain
            signs[3] = total(np.abs(surprise)) * norm * batch.gain
        others = [*earlier[::-1], None, None][:2]
        return hints + others, signs + [None if other is None else np.abs(other) for other in others]

    def record(self, batch: Batch, prediction: np.ndarray, residual: np.ndarray) -> None:
        self.difference[batch.left] = np.clip((prediction + residual) / batch.gain, -2, 2)
        self.surprise[batch.left] = residual / batch.gain
        energy = self.energy.take(batch.left) * P["decay"] + np.abs(residual) * (1 - P["decay"])
        self.energy[batch.left] = self.energy[batch.right] = energy

    def split(self, batch: Batch) -> None:
        difference = self.difference.take(batch.left)
        left_mean = self.mean.take(batch.left) - difference * batch.right_share
        self.mean[batch.left], self.mean[batch.right] = left_mean, left_mean + difference
        self.difference[batch.left] = self.surprise[batch.left] = 0


def _combine(weights: np.ndarray, terms: list) -> np.ndarray:
    result = np.zeros_like(terms[0])
    for weight, term in zip(weights.tolist(), terms):
        if weight and term is not None:
            result += term * (weight / WEIGHT_ONE)
    return result


def _update(coder: Coder, weights: np.ndarray, terms: list, change: np.ndarray | None) -> None:
    if flag(coder, 3, None if change is None else bool(change.any())):
        used = [index for index, term in enumerate(terms) if term is not None]
        weights[used] += code_signed(coder, len(used), None if change is None else change[used])


def code_transform(coder: Coder, tree: Tree, count: int, dtype: np.dtype, planner: Planner | None = None) -> np.ndarray:
    roots = coder.uniform(np.full(count, _ROOT_STEPS), planner and np.clip((planner.roots + .5) * 256, 0, 255))
    channels = [_Channel(tree.size, (root + .5) / 256 - .5, dtype) for root in roots]
    step = coder.number(STEPS, planner and planner.first_step())
    stopped = False
    for level in tree.levels:
        for batch in level:
            size, earlier = len(batch.left), []
            for index, channel in enumerate(channels):
                hints, signs = channel.look_around(batch, earlier)
                predictor, spread = channel.predictors[batch.phase], channel.spreads[batch.phase]
                residual = np.zeros(size, dtype)
                if not stopped and planner:
                    planner.begin(index)
                if not stopped and size >= _STEERED:
                    if index == 0:
                        change = planner and planner.step_change(step)
                        if flag(coder, 3, planner and change != 0):
                            step += int(code_signed(coder, 1, planner and np.array([change]))[0])
                        if not 0 <= step < STEPS:
                            raise CorruptStreamError("a field's quantiser step is out of range")
                    if size >= _FITTED:
                        _update(coder, predictor, hints, planner and planner.fit_predictor(predictor, hints, step))
                prediction = _combine(predictor, hints)
                if not stopped:
                    width = step_size(step)
                    signs.append(np.full(size, width / 8, dtype))
                    miss = planner and planner.target - prediction
                    if size >= _FITTED:
                        _update(coder, spread, signs, planner and planner.fit_spread(spread, signs, miss, step))
                    expected = _combine(spread, signs) * (EXPECTED_ONE / width)
                    context = context_of(np.floor(np.clip(expected, 1, 2**31)))
                    values = planner and planner.quantise(channel.model, context, miss / width)
                    coded = code_count(coder, size, planner and len(values))
                    residual[:coded] = channel.model.code(coder, context[:coded], values)
                    residual *= width
                    stopped = coded < size
                channel.record(batch, prediction, residual)
                earlier.append(residual)
        for channel in channels:
            for batch in level:
                channel.split(batch)
    return np.array([channel.mean for channel in channels], dtype).reshape(count, tree.size)
