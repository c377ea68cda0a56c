"""One token from each lane by interleaved rANS, with tables that count what they code; and plain bits beside them.

rANS is written backwards, so the encoder only logs each token's share, and `write_backwards` ends its stream.
"""

from typing import Any

import numba
import numpy as np
from numba import types

from pccodec.entropy.serial.range_coder import aligned_zeros
from pccodec.jit.compiling import compiled, inner
from pccodec.jit.vectors import I16, I32, I64, FlatArray, Lanes, constant, memory_at, vectorised

LANES, TOKENS, STATES = 32, 64, 8
PRECISION = 15
LOWEST_STATE = 1 << 16
STEP_BYTES = 4 * LANES + 8  # more than one step can read of either kind of bytes
COUNTED = 32  # what a token adds to its count
HALVED_AT = 1 << 17  # a table's total, so that it follows about its last 3,000 tokens
LONGEST_WAIT = 255  # tokens between two rebuildings of a table

# A table is rebuilt when it has no more tokens to `wait` for, so one of zeros is ready for use.
TABLE = np.dtype([("starts", "u2", TOKENS + 2), ("wait", "i4"), ("unused", "i4", 14), ("counts", "i4", TOKENS)])
Tables = types.Array(numba.from_dtype(TABLE), 1, "C")

# `word` is the address of the next 16-bit word, or of the encoder's next entry in its log. `bit` counts from `plain`.
# A decoder's are held to their ends before each step, and STEP_BYTES lie beyond those.
TOKEN_FIELDS = [
    *((name, "i4", LANES) for name in ("context", "token", "width", "rest")),
    ("prior", "i4", TOKENS),
    ("states", "u4", STATES),
    *((name, "i8") for name in ("decoding", "word", "last_word", "plain", "bit", "last_bit")),
]


def new_tables(count: int) -> np.ndarray:
    return aligned_zeros(count, TABLE)


@vectorised()
def _rebuild(coder: Any, table: Any) -> None:
    """Each token's start, from the counts and the prior. Every token keeps one slot."""
    counts = table.counts.load(TOKENS)
    sums = weights = counts + coder.prior.load(TOKENS)
    tokens = constant(counts, range(TOKENS), I32)
    for reach in (1, 2, 4, 8, 16, 32):
        sums += (tokens >= reach).where(sums.pick([max(token - reach, 0) for token in range(TOKENS)]), 0)
    total = sums[TOKENS - 1]
    scale = ((1 << PRECISION) - TOKENS << 16) / total
    table.starts.store((((sums - weights) * scale >> 16) + tokens).to(I16))
    table.starts.store(constant(total, -(1 << PRECISION), I16), TOKENS)
    table.counts.store(counts >> (total >= HALVED_AT).to(I32))
    table.wait.store((total >> 7).clip(1, LONGEST_WAIT))


@vectorised(types.int64)
def _read_token(coder: Any, table: Any, lane: Lanes, word: Lanes) -> Lanes:
    """Sets the lane's token, and returns the address of the next word."""
    state = coder.states[lane & STATES - 1].unsigned()
    slot = state & (1 << PRECISION) - 1
    token = (table.starts.load(TOKENS) <= slot.to(I16)).count() - 1
    start, end = (table.starts[token + side].unsigned() for side in (0, 1))
    state = (end - start) * (state >> PRECISION) + slot - start
    is_low = (state < LOWEST_STATE).to(I64)
    refilled = state << is_low * 16 | memory_at(word, I16)[0].unsigned() & 0 - is_low
    coder.states.store(refilled.to(I32), lane & STATES - 1)
    coder.token.store(token.to(I32), lane)
    return word + is_low * 2


@vectorised(types.int64)
def _log_token(coder: Any, table: Any, lane: Lanes, entry: Lanes) -> Lanes:
    """Logs where the token's share starts and ends, and returns the address of the next entry."""
    token = coder.token[lane].to(I64)
    memory_at(entry, I16).store(table.starts.load(2, token))
    return entry + 4


@vectorised()
def _count(coder: Any, table: Any, lane: Lanes) -> None:
    """A table learns from a lane's token."""
    table.counts.store(table.counts[coder.token[lane]] + COUNTED, coder.token[lane])
    table.wait.store(table.wait[0] - 1)


@inner
def code_tokens(coder: Any, tables: Any) -> None:
    """Each lane's `token`, by the table of its `context`."""
    word = min(coder.word, coder.last_word)
    for lane in range(LANES):
        table = tables[np.uint32(coder.context[lane])]
        if table.wait <= 0:
            _rebuild(coder, table)
    if coder.decoding:
        for lane in range(LANES):
            word = _read_token(coder, tables[np.uint32(coder.context[lane])], lane, word)
    else:
        for lane in range(LANES):
            word = _log_token(coder, tables[np.uint32(coder.context[lane])], lane, word)
    for lane in range(LANES):
        _count(coder, tables[np.uint32(coder.context[lane])], lane)
    coder.word = word


@vectorised()
def read_rests(coder: Any) -> None:
    """Each lane's `rest`, of `width` plain bits, from 0 to 32."""
    bit, plain = coder.bit[0].at_most(coder.last_bit[0]), coder.plain[0]
    for lane in range(LANES):
        width = coder.width[lane].unsigned()
        bits = memory_at(plain + (bit >> 3), I64)[0].shifted_down(bit & 7)
        coder.rest.store((bits & (constant(bit, 1, I64) << width) - 1).to(I32), lane)
        bit += width
    coder.bit.store(bit)


@vectorised()
def write_rests(coder: Any) -> None:
    """The inverse of `read_rests`. No `rest` has a bit set beyond its width."""
    bit, plain = coder.bit[0], coder.plain[0]
    held = memory_at(plain + (bit >> 3), I64)[0] & (constant(bit, 1, I64) << (bit & 7)) - 1
    for lane in range(LANES):
        width = coder.width[lane].unsigned()
        held |= coder.rest[lane].unsigned() << (bit & 7)
        memory_at(plain + (bit >> 3), I64).store(held)
        held, bit = held.shifted_down((bit & 7) + width & ~7), bit + width
    coder.bit.store(bit)


@vectorised(types.int64)
def _write_token(log: FlatArray, place: Lanes, states: FlatArray, words: FlatArray, free: Lanes) -> Lanes:
    """The inverse of `_read_token`. Returns the last word that is still free."""
    entry, state = log[place], states[place & STATES - 1]
    start = entry & 0xFFFF
    share = entry.shifted_down(16) - start
    is_full = state.shifted_down(32 - PRECISION) >= share
    words.store(state.to(I16), free)
    state = state.shifted_down(is_full.to(I32) * 16)
    times = state / share
    states.store((times << PRECISION) + state - times * share + start, place & STATES - 1)
    return free - is_full.to(I64)


@compiled
def write_backwards(log: Any, states: Any, words: Any) -> int:
    """Fills `words` from their end, and returns the first that is used. They outnumber the log's entries."""
    free = len(words) - 1
    for place in range(len(log) - 1, -1, -1):
        free = _write_token(log, place, states, words, free)
    return free + 1
