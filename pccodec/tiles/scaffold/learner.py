"""An output layer that goes on learning while it codes, so that it fits sensors that training never saw.

The rule is AdaGrad on centred features, in integers. Encoder and decoder see the same symbols, so they
take the same steps.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pccodec.entropy.coder import Coder, normalise, pick
from pccodec.entropy.tables import decay
from pccodec.models.exact import ONE, Linear, product

_FINE = 13  # extra bits that the parameters keep between steps
_RATE, _BIAS_RATE = 20 << 10, 20 << 16
_DAMPING = 1 << 18
_FEWEST = 32  # smaller batches teach too little to be worth their time
_IMPOSSIBLE = 1 << 20


class Learner:
    """One stream's copy of an output layer."""

    def __init__(self, layer: Linear, coder: Coder) -> None:
        weight, bias, _ = layer.frozen
        self.coder, self.has_learned, self._weight = coder, False, weight.T
        # [symbols, features + 1], the bias last
        self._fine = np.column_stack([self._weight.cpu().numpy(), bias.cpu().numpy()]).astype(np.int64) << _FINE
        self._energy = np.zeros_like(self._fine)

    def sums(self, features: Tensor) -> np.ndarray:
        """[symbols, rows], in sixty-fourths."""
        sums = product(self._weight, features.T).cpu().numpy()
        sums += (self._fine[:, -1:] >> _FINE).astype(np.int32) + 16
        sums >>= 5
        return sums

    def learn(self, features: Tensor, weights: np.ndarray, symbols: np.ndarray) -> None:
        errors = np.ones((len(weights) + 1, len(symbols)), np.int8)  # the last row sums the features
        errors[:-1] = -(weights.astype(np.int32) * 127 + (1 << 23) >> 24)
        errors[symbols, np.arange(len(symbols))] += 127
        sums = product(torch.from_numpy(errors).to(features.device), features).cpu().numpy().astype(np.int64)
        mean = (sums[-1] + len(symbols) // 2) // len(symbols)
        total = errors[:-1].sum(1, dtype=np.int64)[:, None]
        gradient = np.hstack([sums[:-1] - total * mean, ONE * total]) + 64 >> 7
        self._energy += gradient * gradient - (self._energy >> 6)
        # The floor of a correctly rounded root is the integer root, for numbers below 2**52.
        root = np.sqrt(self._energy + _DAMPING).astype(np.int64)
        step = gradient[:, :-1] * _RATE // root[:, :-1]
        self._fine[:, :-1] = np.clip(self._fine[:, :-1] + step, -127 << _FINE, 127 << _FINE)
        bias = self._fine[:, -1] + gradient[:, -1] * _BIAS_RATE // root[:, -1] - step @ mean
        self._fine[:, -1] = np.clip(bias, -1 << 22 + _FINE, 1 << 22 + _FINE)
        rounded = (self._fine[:, :-1] + (1 << _FINE - 1) >> _FINE).astype(np.int8)
        self._weight, self.has_learned = torch.from_numpy(rounded).to(features.device), True


def code_batches(
    batches: Sequence[tuple[Learner, slice]], features: Tensor, impossible: np.ndarray, truth: np.ndarray | None
) -> np.ndarray:
    """One symbol for each row of `features`, by the learner of its batch. `impossible` is [symbols, rows]."""
    if len(batches) > 1 and any(learner.has_learned for learner, _ in batches):
        sums = np.hstack([learner.sums(features[rows]) for learner, rows in batches])
    else:
        sums = batches[0][0].sums(features)
    sums -= impossible * np.int32(_IMPOSSIBLE)
    weights, symbols = normalise(decay(sums.max(0) - sums).T), np.empty(len(features), np.int32)
    for learner, rows in batches:
        symbols[rows] = learner.coder.symbols(weights[rows], pick(truth, rows))
        if rows.stop - rows.start >= _FEWEST:
            learner.learn(features[rows], weights[rows].T, symbols[rows])
    return symbols
