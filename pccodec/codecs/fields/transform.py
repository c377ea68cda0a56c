"""Channels as a Haar transform over the tree, each coefficient predicted from what is already decoded.

One function describes the stream for both directions. The encoder passes its `TransformChoices`.
"""

from typing import Protocol

import numpy as np

from pccodec.codecs.fields.channel import Context, FieldChannel, Terms
from pccodec.codecs.fields.coefficients import STEPS, UNIT_STEP, CoefficientModel, context_of, step_size
from pccodec.codecs.fields.signals import code_count, code_signed, flag
from pccodec.codecs.fields.tree import Batch, RahtTree
from pccodec.entropy.bulk.coder import BulkCoder
from pccodec.errors import CorruptStreamError

_STEERED, _FITTED = 8, 128  # the smallest batches that may change the step, and the weights
_CHANGE_ODDS = 3


class TransformChoices(Protocol):
    """What an encoder decides as the stream reaches it."""

    step: int
    roots: np.ndarray

    def next_batch(self, steered: bool) -> int: ...

    def fit_predictors(self, channel: int, weights: np.ndarray, predictors: Terms) -> np.ndarray: ...

    def fit_scales(self, channel: int, prediction: np.ndarray, weights: np.ndarray, features: Terms) -> np.ndarray: ...

    def quantise(
        self, channel: int, prediction: np.ndarray, model: CoefficientModel, context: np.ndarray
    ) -> np.ndarray: ...


def code_transform(
    coder: BulkCoder, tree: RahtTree, count: int, dtype: np.dtype, planner: TransformChoices | None = None
) -> np.ndarray:
    """The `count` channels as decoded, [count, n], in the tree's order."""
    stream = _TransformStream(coder, planner)
    channels = [FieldChannel(tree.size, root, dtype) for root in stream.code_roots(count, tree.size)]
    for level in tree.levels:
        for batch in level:
            stream.code_batch(batch, channels)
        for channel in channels:
            for batch in level:
                channel.split(batch)
    return np.array([channel.mean for channel in channels], dtype).reshape(count, tree.size)


class _TransformStream:
    def __init__(self, coder: BulkCoder, planner: TransformChoices | None) -> None:
        self._coder, self._planner = coder, planner
        self._step = coder.number(STEPS, planner.step if planner else None)
        self._stopped = False

    def code_roots(self, count: int, points: int) -> np.ndarray:
        """Each channel's mean, about as precisely as a coefficient of all the points would have it."""
        width = max(points.bit_length() // 2 + UNIT_STEP // 16 - self._step // 16, 2)
        parts = 1 << width
        given = np.clip((self._planner.roots + 0.5) * parts, 0, parts - 1).astype(np.uint64) if self._planner else None
        return (self._coder.bits(np.full(count, width), given) + 0.5) / parts - 0.5

    def code_batch(self, batch: Batch, channels: list[FieldChannel]) -> None:
        if channels and not self._stopped:
            self._code_step(len(batch.left))
        lead: Context | None = None
        residuals: list[np.ndarray] = []
        for index, channel in enumerate(channels):
            outlook = channel.look_around(batch, step_size(self._step), lead, residuals)
            if self._stopped:  # prediction goes on, and fills the rest in smoothly
                prediction = outlook.predictors.combine(channel.predictor_weights[batch.phase])
                residual = np.zeros_like(prediction)
            else:
                prediction, residual = self._code_residual(index, channel, batch, outlook)
            channel.record(batch, prediction, residual)
            lead = lead or outlook
            residuals.append(residual)

    def _code_step(self, size: int) -> None:
        steered = size >= _STEERED
        change = np.array([self._planner.next_batch(steered)]) if self._planner else None
        if steered:
            self._step += int(self._code_change(1, change)[0])
        if not 0 <= self._step < STEPS:
            raise CorruptStreamError("a field's quantiser step is out of range")

    def _code_residual(
        self, index: int, channel: FieldChannel, batch: Batch, outlook: Context
    ) -> tuple[np.ndarray, ...]:
        planner, size, step = self._planner, len(batch.left), step_size(self._step)
        predictor_weights, scale_weights = channel.predictor_weights[batch.phase], channel.scale_weights[batch.phase]
        if size >= _FITTED:
            change = planner.fit_predictors(index, predictor_weights, outlook.predictors) if planner else None
            self._code_weights(predictor_weights, outlook.predictors, change)
        prediction = outlook.predictors.combine(predictor_weights)
        if size >= _FITTED:
            change = planner.fit_scales(index, prediction, scale_weights, outlook.scale_features) if planner else None
            self._code_weights(scale_weights, outlook.scale_features, change)
        context = context_of(outlook.scale_features.combine(scale_weights), step)
        values = planner.quantise(index, prediction, channel.model, context) if planner else None
        count = code_count(self._coder, size, None if values is None else len(values))
        self._stopped = count < size
        residual = np.zeros_like(prediction)
        residual[:count] = channel.model.code(self._coder, context[:count], values)
        return prediction, residual * step

    def _code_weights(self, weights: np.ndarray, terms: Terms, change: np.ndarray | None) -> None:
        weights[terms.used] += self._code_change(len(terms.used), change)

    def _code_change(self, size: int, change: np.ndarray | None) -> np.ndarray:
        if flag(self._coder, _CHANGE_ODDS, None if change is None else bool(change.any())):
            return code_signed(self._coder, size, change)
        return np.zeros(size, int)
