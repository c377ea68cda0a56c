"""scan-coding.md: Range decoder, Bits, Tables and Side information."""

import struct
from bisect import bisect_right
from collections import defaultdict

from .arithmetic import clip, f32, length, unzigzag, wrap

SHARED = 2**22 - 128


def chance(state):
    return max((state >> 16) + 32768, 1)


def learned(state, b):
    p, seen = state >> 10, state & 1023
    p += int(f32((2**21 - 1 if b else -(2**21)) - p) / (f32(seen) + 1.5))
    return p << 10 | min(seen + 1, 500)


class Row:
    def __init__(self):
        self.uses, self.c = 0, [k * (SHARED // 16) for k in range(17)]


class Table:
    def __init__(self):
        self.tokens, self.lengths = Row(), Row()


def new_tables():
    return defaultdict(Table)


def new_states():
    return defaultdict(int)


class Stream:
    def __init__(self, data, fast=False):
        self.data, self.at, self.fast = data, 0, fast
        self.D, self.R = self.take(7), 2**56

    def take(self, count):
        self.at += count
        return int.from_bytes(self.data[self.at - count : self.at].ljust(count, b"\0"))

    def narrow(self, start, width):
        self.D, self.R = self.D - start, width
        if self.R < 2**32:
            self.D, self.R = (self.D << 24 | self.take(3)) % 2**56, self.R << 24

    def end(self):
        assert self.at == len(self.data) + 4

    def bit(self, chance):
        split = (self.R >> 16) * chance
        b = int(split > self.D)
        self.narrow(*((0, split) if b else (split, self.R - split)))
        return b

    def uniform(self, count):
        unit = self.R // count
        value = min(self.D // unit, count - 1)
        self.narrow(unit * value, unit)
        return value

    def raw(self, width):
        value = 0
        while width > 0:
            k = min(width, 16)
            value, width = value << k | self.uniform(1 << k), width - k
        return value

    def learned_bit(self, states, at):
        b = self.bit(chance(states[at]))
        states[at] = learned(states[at], b)
        return b

    def token(self, row):
        c, unit = row.c, self.R >> 22
        t = bisect_right(range(16), self.D // unit, key=lambda k: c[k] + 8 * k) - 1
        self.narrow(unit * (c[t] + 8 * t), unit * (c[t + 1] - c[t] + 8))
        rate = length(row.uses + 2)
        c[1:16] = [c[k] + (((SHARED if k > t else 0) - c[k]) >> rate) for k in range(1, 16)]
        row.uses = min(row.uses + 1, 200)
        return t

    def residual(self, table, shift):
        half, t = 1 << shift >> 1, self.token(table.tokens)
        if t == 15:
            k = self.token(table.lengths)
            if k == 15:
                k += self.raw(6)
            k = min(k, 57) + 6
            coarse = unzigzag(1 << k | self.raw(k))
            return wrap((coarse << shift | self.raw(shift)) - half)
        rest = self.raw([0, 0, 0, 0, 1, 2, 3, 4][(t + 1) >> 1] + shift)
        m = [0, 1, 2, 3, 4, 6, 10, 18][(t + 1) >> 1] + (rest >> shift)
        return ((m if t & 1 else -m) << shift | rest & (1 << shift) - 1) - half

    def flag(self):
        return self.raw(1)

    def number(self, most):
        value = self.raw(length(most))
        assert value <= most
        return value

    def integer(self):
        if not self.flag():
            return 0
        negative, k = self.flag(), self.raw(6)
        m = (1 << k >> 1) + self.raw(max(k - 1, 0))
        return -1 - m if negative else m

    def float(self):
        (value,) = struct.unpack("<d", struct.pack("<II", self.raw(32), self.raw(32)))
        assert value == 0 or 1e-100 <= abs(value) <= 1e100
        return value

    def floats(self, k):
        return [self.float() for _ in range(k)]

    def real(self):
        return self.float() if self.flag() else 0.0

    def rows(self, n):
        named = [-1]
        for skipped in self.list(self.number(max(n - 1, 0)) + 1) if self.flag() else []:
            named.append(named[-1] + 1 + clip(skipped, 0, n))
        assert named[-1] < n
        return named[1:]

    def list(self, n):
        if n < 2:
            return [self.integer() for _ in range(n)]
        L, v = defaultdict(Row), []
        lag, coarse, last, before = self.number(2), 4 if n < 8 else 2 if n < 16384 else 0, 0, 0
        for i in range(n):
            k = t = self.token(L[(last >> coarse) * 4 + (before >> coarse >> 2)])
            for j in range(64, 68):
                if t == 15:
                    t = self.token(L[j])
                    k += t
            u = k = min(k, 64)
            before, last = last, min(k, 15)
            if k > 1:
                rest = max(k - 5, 0)
                lead = self.token(L[67 + k]) & (1 << k - 1 - rest) - 1
                u = 1 << k - 1 | (lead & ~1) << rest | self.raw(rest) << 1 | lead & 1
            v.append(wrap(unzigzag(u) + (v[i - lag] if 0 < lag <= i else 0)))
        return v
