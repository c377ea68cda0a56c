"""An output layer that learns from each batch that it reads, by AdaGrad on centred features, in integers."""

import numpy as np

from pccodec.entropy.bulk.coder import BulkDecoder, normalise
from pccodec.entropy.bulk.tables import decay
from pccodec.models.dense import Dense

_FINE = 13  # extra bits that the parameters keep between steps
_RATE, _BIAS_RATE = 20 << 10, 20 << 16
_DAMPING = 1 << 18
_FEWEST = 32  # smaller batches teach nothing
_IMPOSSIBLE = 1 << 20
_EXACT_ROWS = 1024  # float32 adds this many products of 8-bit factors exactly, in any order


class BatchLearner:
    def __init__(self, weight: np.ndarray, bias: np.ndarray) -> None:
        self._fine = np.column_stack([weight, bias]).astype(np.int64) << _FINE  # the bias last
        self._energy, self._layer = np.zeros_like(self._fine), Dense(weight, bias)

    def read(self, decoder: BulkDecoder, features: np.ndarray, impossible: np.ndarray) -> np.ndarray:
        """A symbol for each row of `features`. `impossible` is [symbols, rows]."""
        sums = np.ascontiguousarray(self._layer.sums(features).T + 16 >> 5) - impossible * np.int32(_IMPOSSIBLE)
        weights = normalise(decay(sums.max(0) - sums).T)
        symbols = decoder.symbols(weights)
        if len(symbols) >= _FEWEST:
            self._learn(features, weights.T, symbols)
        return symbols

    def _learn(self, features: np.ndarray, weights: np.ndarray, symbols: np.ndarray) -> None:
        errors = np.ones((len(weights) + 1, len(symbols)), np.float32)  # the last row sums the features
        errors[:-1] = -(weights.astype(np.int32) * 127 + (1 << 23) >> 24)
        errors[symbols, np.arange(len(symbols))] += 127
        pieces = (slice(start, start + _EXACT_ROWS) for start in range(0, len(symbols), _EXACT_ROWS))
        sums = np.sum([(errors[:, rows] @ features[rows].astype(np.float32)).astype(np.int64) for rows in pieces], 0)
        mean = (sums[-1] + len(symbols) // 2) // len(symbols)
        total = errors[:-1].sum(1).astype(np.int64)[:, None]
        gradient = np.hstack([sums[:-1] - total * mean, 16 * total]) + 64 >> 7
        self._energy += gradient * gradient - (self._energy >> 6)
        # The floor of a correctly rounded root is the integer root, for numbers below 2**52.
        root = np.sqrt(self._energy + _DAMPING).astype(np.int64)
        step = gradient[:, :-1] * _RATE // root[:, :-1]
        self._fine[:, :-1] = np.clip(self._fine[:, :-1] + step, -127 << _FINE, 127 << _FINE)
        bias = self._fine[:, -1] + gradient[:, -1] * _BIAS_RATE // root[:, -1] - step @ mean
        self._fine[:, -1] = np.clip(bias, -1 << 22 + _FINE, 1 << 22 + _FINE)
        rounded = (self._fine[:, :-1] + (1 << _FINE - 1) >> _FINE).astype(np.int8)
        self._layer = Dense(rounded, self._fine[:, -1] >> _FINE)
