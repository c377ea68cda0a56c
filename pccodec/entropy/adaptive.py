"""Integers coded with frequencies that are learned from the stream itself."""

import numpy as np

from pccodec.entropy.coder import Coder, normalise, pick

DIRECT = 8  # smaller values are their own token; above, an octave has two tokens and raw low bits
_FIRST_BATCH, _LARGEST_BATCH = 16, 16384
_HALVE_AT = 1 << 16
_TOKENS = 130
_COUNT_FRACTION = 10
_BORROWED = 16  # symbols


def zigzag(values: np.ndarray) -> np.ndarray:
    """0, -1, 1, -2, ... to 0, 1, 2, 3, ..."""
    values = values.astype(np.int64, copy=False)
    return ((values << 1) ^ (values >> 63)).view(np.uint64)


def unzigzag(values: np.ndarray) -> np.ndarray:
    values = values.astype(np.uint64, copy=False)
    return (values >> 1).view(np.int64) ^ -(values & 1).view(np.int64)


def bit_length(values: np.ndarray) -> np.ndarray:
    """Of non-negative integers. Exact: no more than 53 bits pass through a float."""
    if values.max(initial=0) < 1 << 53:
        return np.frexp(values.astype(np.float64))[1]
    high = values >> 32
    return np.where(high > 0, bit_length(high) + 32, bit_length(values & 0xFFFFFFFF))


def _token(values: np.ndarray) -> np.ndarray:
    width = np.maximum(bit_length(values) - 2, 0)
    large = 2 * width + 2 + (values >> width.astype(values.dtype)).astype(np.int32)
    return np.where(values < DIRECT, values.astype(np.int32), large)


_SMALL_TOKENS = _token(np.arange(1 << 12))
RAW_BITS = np.where(np.arange(_TOKENS) < DIRECT, 0, np.arange(_TOKENS) // 2 - 2)  # by token
_LOWEST = np.array([t if t < DIRECT else (2 + t % 2) << t // 2 - 2 for t in range(_TOKENS)], np.uint64)


def tokenise(values: np.ndarray) -> np.ndarray:
    if values.max(initial=0) < len(_SMALL_TOKENS):
        return _SMALL_TOKENS.take(values.astype(np.intp))
    return _token(values)


class AdaptiveSymbols:
    """Symbols below `size`, counted in each context. Frequencies change between batches, which grow in length.

    If contexts are `ordered`, each resembles those on either side and borrows from them while it knows little.
    """

    def __init__(self, contexts: int, size: int, ordered: bool = False) -> None:
        self._counts, self._ordered = np.zeros((contexts, size), np.int64), ordered
        self._batch: list[np.ndarray] = []
        self._coded = self._batch_end = 0

    def code(self, coder: Coder, context: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        coded, start, size = np.zeros(len(context), np.int32), 0, self._counts.shape[1]
        while start < len(context) and size > 1:
            if self._coded == self._batch_end:
                self._begin_batch()
            run = slice(start, min(start + self._batch_end - self._coded, len(context)))
            coded[run] = coder.symbols(self._weights.take(context[run], 0), pick(values, run))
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
        self._batch_end += min(max(self._coded // 4, _FIRST_BATCH), _LARGEST_BATCH)


def _scaled(masses: np.ndarray, symbols: int) -> np.ndarray:
    """Each row made worth so many symbols."""
    return masses * (symbols << _COUNT_FRACTION) // masses.sum(1, keepdims=True)


class AdaptiveIntegers:
    """Unsigned integers of up to 64 bits: an adaptive token for the size, then raw low bits."""

    def __init__(self, coder: Coder, contexts: int, largest: int | None = None, ordered: bool = False) -> None:
        """The encoder passes the largest value that it will code, which sets the number of tokens."""
        last = coder.number(_TOKENS, None if largest is None else int(tokenise(np.array([largest], np.uint64))[0]))
        self._coder, self._tokens = coder, AdaptiveSymbols(contexts, last + 1, ordered)

    def code(self, context: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        tokens = self._tokens.code(self._coder, context, None if values is None else tokenise(values)).astype(np.intp)
        coded, large = _LOWEST.take(tokens), np.flatnonzero(tokens >= DIRECT)
        if len(large):
            coded[large] |= self._coder.bits(RAW_BITS.take(tokens[large]), pick(values, large))
        return coded
