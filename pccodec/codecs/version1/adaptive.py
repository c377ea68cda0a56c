"""Integers read with frequencies that are learned from the stream itself."""

import numpy as np

from pccodec.entropy.bulk.coder import BulkCoder, normalise
from pccodec.entropy.bulk.integers import TOKENS, batch_after, code_low_bits

_HALVE_AT = 1 << 16
_COUNT_FRACTION = 10
_BORROWED = 16  # symbols


def unzigzag(values: np.ndarray) -> np.ndarray:
    """0, 1, 2, 3, ... to 0, -1, 1, -2, ..."""
    values = values.astype(np.uint64, copy=False)
    return (values >> 1).view(np.int64) ^ -(values & 1).view(np.int64)


class AdaptiveSymbols:
    """Symbols below `size`, counted in each context. Frequencies change between batches, which grow in length.

    If contexts are `ordered`, each resembles those on either side and borrows from them while it knows little.
    """

    def __init__(self, contexts: int, size: int, ordered: bool = False) -> None:
        self._counts, self._ordered = np.zeros((contexts, size), np.int64), ordered
        self._batch: list[np.ndarray] = []
        self._coded = self._batch_end = 0

    def read(self, coder: BulkCoder, context: np.ndarray) -> np.ndarray:
        coded, start, size = np.zeros(len(context), np.int32), 0, self._counts.shape[1]
        while start < len(context) and size > 1:
            if self._coded == self._batch_end:
                self._begin_batch()
            run = slice(start, min(start + self._batch_end - self._coded, len(context)))
            coded[run] = coder.symbols(self._weights.take(context[run], 0))
            self._batch.append(context[run].astype(np.intp, copy=False) * size + coded[run])
            self._coded, start = self._coded + run.stop - start, run.stop
        return coded

    def _begin_batch(self) -> None:
        counts = self._counts
        if self._batch:
            counts += np.bincount(np.concatenate(self._batch), minlength=counts.size).reshape(counts.shape)
            counts[counts.sum(1) >= _HALVE_AT] >>= 1
        prior = _scaled(4 * counts.sum(0, keepdims=True) + 1, 2)
        if self._ordered:
            beside = np.repeat(prior, len(counts), 0)
            beside[1:] += counts[:-1] << _COUNT_FRACTION
            beside[:-1] += counts[1:] << _COUNT_FRACTION
            prior = _scaled(beside, _BORROWED)
        self._weights = normalise((counts << _COUNT_FRACTION) + prior + 1)
        self._batch = []
        self._batch_end += batch_after(self._coded)


def _scaled(masses: np.ndarray, symbols: int) -> np.ndarray:
    """Each row made worth so many symbols."""
    return masses * (symbols << _COUNT_FRACTION) // masses.sum(1, keepdims=True)


class AdaptiveIntegers:
    def __init__(self, coder: BulkCoder, contexts: int, ordered: bool = False) -> None:
        self._coder, self._tokens = coder, AdaptiveSymbols(contexts, coder.number(TOKENS) + 1, ordered)

    def read(self, context: np.ndarray) -> np.ndarray:
        return code_low_bits(self._coder, self._tokens.read(self._coder, context).astype(np.intp))


def read_list(coder: BulkCoder, count: int) -> np.ndarray:
    """`count` unsigned integers from one distribution."""
    return AdaptiveIntegers(coder, 1).read(np.zeros(count, np.intp)) if count else np.zeros(0, np.uint64)
