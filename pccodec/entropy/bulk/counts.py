"""Adaptive frequencies that hold still for a batch, so that the encoder knows each symbol's cost beforehand."""

import numpy as np

from pccodec.entropy.bulk.coder import TOTAL, BulkCoder, normalise

_SYMBOL = 256  # the mass that one symbol adds
_MEMORY = 1024 * _SYMBOL


class Counts:
    def __init__(self, prior: np.ndarray) -> None:
        """`prior` has a row of masses for each context."""
        self._prior, self._seen = prior, np.zeros_like(prior)
        self._weights = normalise(prior)

    def code(self, coder: BulkCoder, context: np.ndarray, values: np.ndarray | None) -> np.ndarray:
        if not len(context):
            return np.zeros(0, np.int32)
        values = coder.symbols(self._weights.take(context, 0), values)
        new = np.bincount(context * self._prior.shape[1] + values, minlength=self._prior.size)
        # Earlier batches fade, because each level has statistics of its own.
        self._seen = self._seen * _MEMORY // np.maximum(self._seen.sum(1, keepdims=True), _MEMORY)
        self._seen += new.reshape(self._prior.shape) * _SYMBOL
        self._weights = normalise(self._seen + self._prior)
        return values

    def costs(self) -> np.ndarray:
        """Bits, by context and symbol."""
        return np.log2(TOTAL / (self._weights + 1))
