"""Unsigned integers of up to 64 bits for the range coder: a token for the size, then raw low bits."""

import numpy as np

from pccodec.entropy.bulk.coder import BulkCoder, pick
from pccodec.entropy.bulk.counts import Counts

DIRECT = 8  # smaller values are their own token; above, an octave has two tokens and raw low bits
TOKENS = 130
_FIRST_BATCH, _LARGEST_BATCH = 16, 16384
_PRIOR = 32  # of each token, beside the 256 that a use adds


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
_RAW_BITS = np.where(np.arange(TOKENS) < DIRECT, 0, np.arange(TOKENS) // 2 - 2)  # by token
_LOWEST = np.array([t if t < DIRECT else (2 + t % 2) << t // 2 - 2 for t in range(TOKENS)], np.uint64)


def _tokenise(values: np.ndarray) -> np.ndarray:
    if values.max(initial=0) < len(_SMALL_TOKENS):
        return _SMALL_TOKENS.take(values.astype(np.intp))
    return _token(values)


def code_low_bits(coder: BulkCoder, tokens: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
    """The integers that have these tokens."""
    coded, large = _LOWEST.take(tokens), np.flatnonzero(tokens >= DIRECT)
    if len(large):
        coded[large] |= coder.bits(_RAW_BITS.take(tokens[large]), pick(values, large))
    return coded


def batch_after(coded: int) -> int:
    """How many symbols to code before learning from them. Batches grow, since each costs a call."""
    return min(max(coded // 4, _FIRST_BATCH), _LARGEST_BATCH)


def code_list(coder: BulkCoder, count: int, values: np.ndarray | None = None) -> np.ndarray:
    """`count` integers from one distribution, which is learned on the way. The decoder passes no values."""
    given = None if values is None else _tokenise(values)
    size = coder.number(TOKENS, None if given is None else int(given.max())) + 1
    counts, tokens, start = Counts(np.full((1, size), _PRIOR)), np.zeros(count, np.intp), 0
    while start < count and size > 1:
        batch = slice(start, start + batch_after(start))
        tokens[batch], start = counts.code(coder, tokens[batch], pick(given, batch)), batch.stop
    return code_low_bits(coder, tokens, values)
