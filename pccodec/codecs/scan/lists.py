"""Side information: single numbers, lists, and sets of rows. The decoder passes None for the values."""

from typing import Any

import numpy as np

from pccodec.entropy.serial.range_coder import code_raw
from pccodec.entropy.serial.residuals import code_token, new_tables
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.errors import CorruptStreamError
from pccodec.jit.compiling import compiled
from pccodec.jit.maths import bit_length, log2

_SHORT, _LONG = 8, 1 << 14  # lists shorter than these learn no statistics, and few
_MOST_LAG = 2
_ESCAPES, _LEADS, _TABLES = 64, 68, 132  # where each group of a list's tables starts, and their number
_LEAD_BITS = 4


def code_flag(coder: SerialCoder, flag: Any) -> bool:
    return bool(coder.raw(1, int(bool(flag))))


def code_choice(coder: SerialCoder, most: int, value: Any) -> int:
    """A number from 0 to `most`."""
    return coder.number(most, int(value or 0))


def code_integer(coder: SerialCoder, value: Any) -> int:
    """Any int64: the length of its magnitude, the bits below the top one, and its sign."""
    value = int(value or 0)
    if not code_flag(coder, value):
        return 0
    negative, magnitude = code_flag(coder, value < 0), max(abs(value) - (value < 0), 0)
    length = coder.raw(6, magnitude.bit_length())
    top = 1 << length >> 1
    magnitude = top | coder.raw(max(length - 1, 0), magnitude - top)
    return ~magnitude if negative else magnitude


def code_real(coder: SerialCoder, value: Any) -> float:
    """Zero, or a float64 whose magnitude is from 1e-100 to 1e100."""
    return float(coder.floats(1, value)[0]) if code_flag(coder, value) else 0.0


def code_list(coder: SerialCoder, count: int, values: np.ndarray | None) -> np.ndarray:
    """`count` int64 values, each less the one 1 or 2 places before it where that is cheaper. Differences wrap."""
    if not count:
        return np.zeros(0, np.int64)
    if count == 1:
        return np.array([code_integer(coder, None if values is None else values[0])])
    listed = np.zeros(count, np.int64) if values is None else np.array(values, np.int64)
    lag = code_choice(coder, _MOST_LAG, 0 if coder.decoding else _best_lag(listed))
    if lag:
        listed[lag:] = listed[lag:] - listed[:-lag]
    coder.reserve(2 * count)
    _code_list(coder.state, new_tables(_TABLES), listed, 4 if count < _SHORT else 2 if count < _LONG else 0)
    coder.check()
    for start in range(lag):
        np.cumsum(listed[start::lag], out=listed[start::lag])
    return listed


@compiled
def _best_lag(values: np.ndarray) -> int:
    """By about what the middle values' differences cost. Signs are learned, so values of one sign cost a bit less."""
    first, best, least = max(len(values) // 2 - 512, 0), 0, np.inf
    for lag in range(_MOST_LAG + 1):
        bits, signs, is_signed = 0.0, 0, False
        for place in range(first, min(first + 1024, len(values))):
            value = values[place] - (values[place - lag] if 0 < lag <= place - first else 0)
            bits, signs, is_signed = (
                bits + log2(abs(np.float64(value)) + 1),
                signs + (value != 0),
                is_signed | (value < 0),
            )
        if bits + signs * is_signed < least:
            best, least = lag, bits + signs * is_signed
    return best


def magnitude_bits(values: np.ndarray) -> float:
    """A quick measure of what residuals cost each, for comparing ways to predict them."""
    return float(np.log2(np.abs(values.astype(np.float64)) + 1).mean()) if values.size else 0.0


def entropy_bits(labels: np.ndarray) -> float:
    """What small non-negative integers cost each, by their frequencies alone."""
    shares = np.bincount(labels) / len(labels)
    return float(-shares[shares > 0] @ np.log2(shares[shares > 0]))


@compiled
def _code_list(coder: Any, tables: np.ndarray, values: np.ndarray, coarse: int) -> None:
    """Each value's bit length from the last two lengths; then its sign and first bits by that length; the rest raw."""
    last = before = 0
    for place in range(len(values)):
        folded = values[place] << 1 ^ values[place] >> 63
        wanted = bit_length(folded)
        table, length, escapes = (last >> coarse) * 4 + (before >> coarse >> 2), 0, 0
        while True:
            token = code_token(coder, tables[table].tokens, min(wanted - length, 15))
            length += token
            if token < 15 or escapes == 4:
                break
            table, escapes = _ESCAPES + escapes, escapes + 1
        length, before, last = min(length, 64), last, min(length, 15)
        if length > 1:
            # The lead is the sign, which is the lowest bit, and up to three bits below the top one.
            rest = max(length - 1 - _LEAD_BITS, 0)
            mask = (1 << length - 1 - rest) - 1
            lead = folded >> rest & mask & ~1 | folded & 1
            lead = code_token(coder, tables[_LEADS + length - 1].tokens, lead) & mask
            middle = code_raw(coder, rest, folded >> 1) if rest else 0
            folded = 1 << length - 1 | (lead & ~1) << rest | middle << 1 | lead & 1
        else:
            folded = length
        values[place] = (folded >> 1 & 0x7FFF_FFFF_FFFF_FFFF) ^ -(folded & 1)


def code_rows(coder: SerialCoder, count: int, rows: np.ndarray | None) -> np.ndarray:
    """Some of the rows below `count`, in rising order."""
    if not code_flag(coder, rows is not None and len(rows)):
        return np.zeros(0, np.int64)
    listed = code_choice(coder, max(count - 1, 0), None if rows is None else len(rows) - 1) + 1
    skips = code_list(coder, listed, None if rows is None else np.diff(rows, prepend=-1) - 1)
    rows = np.cumsum(skips.clip(0, count) + 1) - 1
    if rows[-1] >= count:
        raise CorruptStreamError("a scan stream names a row beyond the last")
    return rows


def code_bits(coder: SerialCoder, widths: np.ndarray, values: np.ndarray | None) -> np.ndarray:
    """The low bits of int64 values, 0 to 63 of each, as they are."""
    result = np.zeros(len(widths), np.int64) if values is None else np.array(values, np.int64)
    coder.reserve(len(widths))
    _code_bits(coder.state, widths.astype(np.uint8), result)
    coder.check()
    return result


@compiled
def _code_bits(coder: Any, widths: np.ndarray, values: np.ndarray) -> None:
    """The low `widths` bits of each value, raw."""
    for place in range(len(values)):
        values[place] = code_raw(coder, widths[place], values[place])
