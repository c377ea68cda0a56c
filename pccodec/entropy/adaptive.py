"""Integers coded with frequencies that are learned from the stream itself."""

import numpy as np

from pccodec.entropy.coder import Coder, normalise, pick

DIRECT = 8  # smaller values are their own token; above, an octave has two tokens and raw low bits
_FIRST_BATCH, _LARGEST_BATCH = 16, 16384
_HALVE_AT = 1 << 16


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


def tokenise(values: np.ndarray) -> np.ndarray:
    tokens = values.astype(np.int32)
    large = np.flatnonzero(values >= DIRECT)
    width = bit_length(values[large]) - 2
    tokens[large] = 2 * width + 2 + (values[large] >> width.astype(values.dtype)).astype(np.int32)
    return tokens


class AdaptiveSymbols:
    """Symbols below `size`, counted in each context. The counts change between batches, which double in length."""

    def __init__(self, contexts: int, size: int) -> None:
        self._counts = np.zeros((contexts, size), np.int64)
        self._coded = 0

    def code(self, coder: Coder, context: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        coded, start = np.zeros(len(context), np.int32), 0
        while start < len(context) and self._counts.shape[1] > 1:
            batch = slice(start, start + min(max(self._coded // 4, _FIRST_BATCH), _LARGEST_BATCH))
            coded[batch] = coder.symbols(self._weights().take(context[batch], 0), pick(values, batch))
            self._learn(context[batch], coded[batch])
            start = batch.stop
        return coded

    def _weights(self) -> np.ndarray:
        """A context starts from what all contexts have seen, worth two symbols of its own."""
        pooled = 4 * self._counts.sum(0) + 1
        return normalise((self._counts << 10) + (pooled << 11) // pooled.sum() + 1)

    def _learn(self, context: np.ndarray, symbols: np.ndarray) -> None:
        seen = np.bincount(context.astype(np.int64) * self._counts.shape[1] + symbols, minlength=self._counts.size)
        self._counts += seen.reshape(self._counts.shape)
        self._counts[self._counts.sum(1) >= _HALVE_AT] >>= 1
        self._coded += len(symbols)


class AdaptiveIntegers:
    """Unsigned integers of up to 64 bits: an adaptive token for the size, then raw low bits."""

    def __init__(self, coder: Coder, contexts: int, largest: int | None = None) -> None:
        """The encoder passes the largest value that it will code, which sets the number of tokens."""
        last = coder.number(130, None if largest is None else int(tokenise(np.array([largest], np.uint64))[0]))
        self._coder, self._tokens = coder, AdaptiveSymbols(contexts, last + 1)

    def code(self, context: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        tokens = self._tokens.code(self._coder, context, None if values is None else tokenise(values))
        coded, large = tokens.astype(np.uint64), np.flatnonzero(tokens >= DIRECT)
        width = (tokens[large] >> 1) - 2
        coded[large] = (coded[large] & 1 | 2) << width.astype(np.uint64) | self._coder.bits(width, pick(values, large))
        return coded
