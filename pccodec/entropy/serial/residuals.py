"""A small signed number, in one step of the range coder, by a table of sixteen learned frequencies."""

from typing import Any

import numba
import numpy as np
from numba import types

from pccodec.entropy.serial.range_coder import State, aligned_zeros, code_raw, narrow
from pccodec.jit.compiling import inner, linked
from pccodec.jit.maths import bit_length, quotient
from pccodec.jit.vectors import I32, I64, FlatArray, Lanes, constant, vectorised

BINS = 16
TOTAL_BITS = 22
FLOOR = 8  # added to every bin's frequency, so that any value can be coded
SHARED = (1 << TOTAL_BITS) - BINS * FLOOR

# A cumulative table's first entry would always be zero, so it holds the number of uses.
TABLE = np.dtype([("tokens", "i4", BINS), ("lengths", "i4", BINS)], align=True)
Table = numba.from_dtype(TABLE)

# Token 0 is zero, and 15 is the escape. Tokens 2k - 1 and 2k are the two signs of class k.
CLASS_START = np.array([0, 1, 2, 3, 4, 6, 10, 18])
CLASS_BITS = np.array([0, 0, 0, 0, 1, 2, 3, 4])
ESCAPE, ESCAPED = 15, 34
CLASS_OF = np.searchsorted(CLASS_START, np.arange(ESCAPED), side="right") - 1
EVEN = (np.arange(BINS) * (SHARED // BINS)).astype(np.int32)


def new_tables(count: int) -> np.ndarray:
    tables = aligned_zeros(count, TABLE)
    np.ndarray((2 * count, BINS), np.int32, tables)[:] = EVEN
    return tables


@vectorised(types.int64)
def _find(cumulative: FlatArray, target: Lanes) -> Lanes:
    """The token whose share of the range holds `target`."""
    starts = cumulative.load(BINS) * ([0] + [1] * (BINS - 1)) + list(range(0, BINS * FLOOR, FLOOR))
    return (starts <= target.at_most(1 << TOTAL_BITS).to(I32)).count() - 1


@vectorised()
def _adapt(cumulative: FlatArray, token: Lanes) -> None:
    """Move a table towards a token, by less the more it has been used."""
    old, uses = cumulative.load(BINS), cumulative[0]
    places, rate = constant(token, range(BINS), I32), bit_length.body(uses.to(I64) + 2).to(I32)
    target = (places > token.to(I32)).where(SHARED, constant(token, 0, I32))
    cumulative.store(places.equals(0).where((uses + 1).at_most(200), old + ((target - old) >> rate)))


@inner
def code_token(coder: Any, cumulative: np.ndarray, token: int) -> int:
    """One of sixteen values, by a table's `tokens` or `lengths`."""
    unit = coder.range >> TOTAL_BITS
    if coder.decoding:
        token = _find(cumulative, quotient(coder.low, unit))
    start = np.int64(cumulative[token]) if token else 0
    end = np.int64(cumulative[token + 1]) if token < BINS - 1 else SHARED
    narrow(coder, unit * (start + FLOOR * token), unit * (end - start + FLOOR))
    _adapt(cumulative, token)
    return token


@linked(types.int64(State, Table, types.int64, types.int64))
def code_residual(coder: Any, table: Any, shift: int, value: int) -> int:
    """Any int64. Its low `shift` bits (0 to 56) are taken for noise; what is left should mostly lie within +-10."""
    half = 1 << shift >> 1
    coarse = 0 if coder.decoding else (value + half) >> shift
    magnitude = abs(coarse)
    token = 2 * CLASS_OF[magnitude] - (coarse > 0) if 0 <= magnitude < ESCAPED else ESCAPE
    token = code_token(coder, table.tokens, token)
    if token == ESCAPE:
        folded = coarse << 1 ^ coarse >> 63
        length = bit_length(folded) - 7
        short = code_token(coder, table.lengths, min(length, BINS - 1))
        length = min(short + (code_raw(coder, 6, length - short) if short == BINS - 1 else 0), 57) + 6
        folded = 1 << length | code_raw(coder, length, folded)
        coarse = (folded >> 1 & 0x7FFF_FFFF_FFFF_FFFF) ^ -(folded & 1)
        return (coarse << shift | code_raw(coder, shift, value + half)) - half
    start, width = CLASS_START[(token + 1) >> 1], CLASS_BITS[(token + 1) >> 1] + shift
    noise = (1 << shift) - 1
    rest = code_raw(coder, width, (magnitude - start) << shift | (value + half) & noise) if width else 0
    magnitude = start + (rest >> shift)
    return ((magnitude if token & 1 else -magnitude) << shift | rest & noise) - half
