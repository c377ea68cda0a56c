"""scan-coding.md: Columns."""

import math
from types import SimpleNamespace

import numpy as np

from .arithmetic import clip, wrap
from .stream import new_states

DIVISORS = [*(float(10**k) for k in range(16)), 127.0, 255.0, 32767.0, 65535.0]


def _flipped(bits):
    return np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


def ordinals(numbers):
    if numbers.dtype.kind == "f":
        return _flipped(numbers.view(f"i{numbers.itemsize}")).astype("i8")
    return numbers.astype("i8") ^ (-(2**63) if numbers.dtype == "u8" else 0)


def from_ordinals(given, dtype):
    given, dtype = np.array(given, "i8"), np.dtype(dtype)
    if dtype.kind == "f":
        return _flipped(given.astype(f"i{dtype.itemsize}")).view(dtype)
    return (given ^ (-(2**63) if dtype == "u8" else 0)).astype(dtype)


def cast(x, dtype):
    x = np.array(x, "f8")
    return (np.where(abs(x) < 2**-126, 0, x) if np.dtype(dtype) == "f4" else x).astype(dtype)


def safe(x):
    wide = x.astype("f8")
    return np.where((abs(wide) >= 2**-100) & (abs(wide) <= 2.0**100), wide, 0)


def mapping(stream, dtype, n, bits=40, tables=True):
    m = SimpleNamespace(dtype=dtype, top=stream.integer(), table=None, stride=1, shift=0, grid=None, precision=0)
    assert 0 <= m.top < 2**bits
    if tables and m.top > 0 and stream.flag():
        assert m.top < n
        m.table = listed(stream, dtype, m.top + 1, tables=False)
        return m
    m.base = stream.integer()
    if stream.flag():
        m.stride, m.shift = stream.integer(), stream.number(24)
    if np.dtype(dtype).kind == "f" and stream.flag():
        grid(stream, m)
    return m


def grid(stream, m):
    if stream.flag():
        m.grid, m.exponent, m.precision = "binary", stream.number(1920) - 960, stream.number(63)
        assert m.precision <= 55
        if m.precision > 53:
            m.grid, m.precision = (
                ("sparse", stream.number(53)) if m.precision == 54 else ("digits", stream.number(14) + 1)
            )
    else:
        m.grid, m.divisor, m.scale, m.offset = "decimal", DIVISORS[stream.number(19)], 1, 0
        if stream.flag():
            k = stream.number(20)
            m.scale = stream.real() if k == 20 else 1 / DIVISORS[k]
            m.offset = stream.real()
    return m


def tens(x, p):
    return x * float(10 ** clip(p, 0, 22)) / float(10 ** clip(-p, 0, 22))


def on_grid(m, count, w=0, fine=0):
    if m.grid == "decimal":
        return float(count) * m.scale / m.divisor + m.offset
    whole = float(wrap((abs(count) * (10 if m.grid == "digits" else 2) ** w + fine) * (-1 if count < 0 else 1)))
    return tens(whole, m.exponent - w) if m.grid == "digits" else np.ldexp(whole, m.exponent - w)


def _width(m, count):
    if m.grid == "digits":
        return max(m.precision - len(str(abs(count))), 0) if count else 0
    return max(m.precision - math.frexp(count)[1], 0) if m.precision and count else 0


def _fine(stream, m, w, states):
    if m.grid == "digits":
        return sum(10**k * stream.uniform(10 ** min(w - k, 6)) for k in range(0, w, 6))
    if m.grid == "sparse":
        return next(((stream.raw(w - k - 1) * 2 + 1) << k for k in range(w) if stream.learned_bit(states, (w, k))), 0)
    return stream.raw(w)


def _value(stream, m, indices):
    counts = [wrap((i << m.shift | stream.raw(m.shift)) * m.stride + m.base) for i in indices]
    if m.grid is None:
        return from_ordinals(counts, m.dtype)
    widths, states = [_width(m, count) for count in counts], new_states()
    return cast([on_grid(m, count, w, _fine(stream, m, w, states)) for count, w in zip(counts, widths)], m.dtype)


def patched(stream, v):
    rows = stream.rows(len(v))
    for k, change in enumerate(stream.list(len(rows))):
        v[rows[k]] = v[rows[k - 1]] if k and change == 0 else wrap(v[rows[k]] + change)
    return v


def values(stream, m, indices):
    indices = [int(index) for index in indices]
    if m.table is not None:
        return m.table[indices]
    if not (m.shift or m.precision or stream.flag()):
        return _value(stream, m, indices)
    alike = [row for row in range(1, len(indices)) if indices[row] == indices[row - 1]]
    new = np.ones(len(indices), bool)
    new[alike] = False
    new[[alike[k] for k in stream.rows(len(alike))]] = True
    v = ordinals(_value(stream, m, [index for index, is_new in zip(indices, new) if is_new])).tolist()
    return from_ordinals(patched(stream, v), m.dtype)[new.cumsum() - 1]


def listed(stream, dtype, n, tables=True):
    m = mapping(stream, dtype, n, 62, tables)
    return values(stream, m, [clip(i, 0, m.top) for i in stream.list(n)] if m.top else [0] * n)
