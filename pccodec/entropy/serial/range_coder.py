"""The range coder that compiled models call, value by value.

Every `code_` function serves both directions: the decoder ignores the value that it is given, and returns what it read.
"""

from typing import Any

import numba
import numpy as np
from numba import types

from pccodec.jit.compiling import compiled, inner, linked
from pccodec.jit.maths import quotient
from pccodec.jit.vectors import F32, I32, I64, U8, Lanes, constant, memory_at, vectorised

WINDOW_BYTES, FINAL_BYTES = 7, 3
FULL, NARROW = 1 << 56, 1 << 32  # the range stays between these
CHANCE_BITS = 16
MEMORY = 500  # a learned bit weighs about this many of the latest

# `low` is the encoder's lower bound, or how far above that bound the decoder's bytes lie.
STATE = np.dtype(
    [(name, "i8") for name in ("low", "range", "at", "address", "size")]
    + [(name, "?") for name in ("decoding", "fast", "overrun")],
    align=True,
)
State = numba.from_dtype(STATE)


def aligned_zeros(count: int, kind: np.dtype) -> np.ndarray:
    """Records that start on a cache line, so that no vector in them straddles two."""
    spare = np.zeros(count * kind.itemsize + 64, np.uint8)
    return np.ndarray(count, kind, spare, -address_of(spare) % 64)


@compiled
def address_of(data: np.ndarray) -> int:
    """`data.ctypes.data`, which takes Python several times as long."""
    return data.ctypes.data


@vectorised(types.int64)
def _read(address: Lanes) -> Lanes:
    """The byte at an address."""
    return memory_at(address, U8)[0].to(I64)


@vectorised()
def _write(address: Lanes, byte: Lanes) -> None:
    """Store a value's low byte at an address."""
    memory_at(address, U8).store(byte.to(U8))


@linked(types.void(State))
def shift_bytes(coder: Any) -> None:
    """Move the window on by three bytes. No other code touches the buffer, and this stays inside it."""
    at, low = coder.at, coder.low
    coder.at, coder.range = at + 3, coder.range << 24
    if coder.decoding:
        for place in range(at, at + 3):
            low = low << 8 | (_read(coder.address + place) if place < coder.size else 0)
        coder.low = low & (FULL - 1)
        coder.overrun = at + 3 > coder.size + WINDOW_BYTES - FINAL_BYTES
    elif at + 3 > coder.size:
        coder.overrun = True
    else:
        carry, place = low >> 56, at - 1
        while carry and place >= 0:
            carry += _read(coder.address + place)
            _write(coder.address + place, carry)
            carry, place = carry >> 8, place - 1
        for place in range(3):
            _write(coder.address + at + place, low >> (48 - 8 * place))
        coder.low = (low & (NARROW - 1)) << 24


@inner
def narrow(coder: Any, start: int, width: int) -> None:
    """Keep the part of the range that begins at `start`."""
    coder.low += -start if coder.decoding else start
    coder.range = width
    if width < NARROW:
        shift_bytes(coder)


@inner
def code_bit(coder: Any, chance: int, bit: bool) -> bool:
    """`chance` is that of a one, from 1 to 65,535 in 65,536."""
    split = (coder.range >> CHANCE_BITS) * chance
    if coder.decoding:
        bit = coder.low < split
    narrow(coder, 0 if bit else split, split if bit else coder.range - split)
    return bit


@inner
def code_flag(coder: Any, chances: np.ndarray, context: int, bit: bool) -> bool:
    """A bit whose chance is learned in `chances[context]`, an int32 that starts at zero."""
    state = chances[context]
    bit = code_bit(coder, chance_of(state), bit)
    chances[context] = learned(state, bit)
    return bit


@vectorised(types.int64)
def chance_of(state: Lanes) -> Lanes:
    """A learned bit's state has its chance, less a half, in its top 22 bits, and a count in the other ten."""
    return ((state >> 16) + 32768).at_least(1).to(I64)


@vectorised(types.int32)
def learned(state: Lanes, bit: Lanes) -> Lanes:
    """The state after a bit: the chance moves 1 / (count + 1.5) of the way to it."""
    state = state.to(I32)
    chance, count = state >> 10, state & 1023
    target = bit.where((1 << 21) - 1, constant(state, -(1 << 21), I32))
    step = ((target - chance).to(F32) / (count.to(F32) + 1.5)).to(I32)
    return (chance + step) << 10 | (count + 1).at_most(MEMORY)


@inner
def code_uniform(coder: Any, count: int, value: int) -> int:
    """One of `count` equally likely values, with `count` from 1 to 2**22."""
    unit = quotient(coder.range, count)
    if coder.decoding:
        value = min(quotient(coder.low, unit), count - 1)
    narrow(coder, unit * value, unit)
    return value


@linked(types.int64(State, types.int64, types.int64))
def code_raw(coder: Any, width: int, value: int) -> int:
    """The low `width` bits of a value, from 0 to 64 of them, as they are."""
    result = 0
    while width > 0:
        taken = min(width, 16)
        width -= taken
        unit, mask = coder.range >> taken, (1 << taken) - 1
        part = min(quotient(coder.low, unit), mask) if coder.decoding else value >> width & mask
        narrow(coder, unit * part, unit)
        result = result << taken | part
    return result
