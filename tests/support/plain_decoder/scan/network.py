"""scan-coding.md: Networks."""

from functools import cache

import numpy as np
from support import ROOT

from ..primitives import tensors_in
from .arithmetic import clip, exp2, f32, fold, nearest, singles, wrap
from .stream import SHARED, new_tables

AROUND = [-32, -32, -12, -6, -4, -3, -2, -1, 0, 1, 2, 3, 4, 6, 12, 32]
UNDER, OVER, EVENLY = [-(32 << 16 - k) for k in range(17)], [32 << k for k in range(16)], list(range(16))


@cache
def starting():
    return tensors_in(ROOT / "pccodec/codecs/scan/starting_networks.safetensors")


def product(v, M):
    s = (M * v[:, None]).reshape(-1, 4, M.shape[1]).cumsum(0)[-1]
    return (s[0] + s[1]) + (s[2] + s[3])


def H(t):
    s = t / np.sqrt(t * t + 1)
    return s * (1.5 - s * s * 0.5)


class Network:
    def __init__(self, role):
        if f"{role}.first" in starting():
            first, second, bias = (starting()[f"{role}.{part}"] for part in ("first", "second", "bias"))
            self.rate = 2**-9
        else:
            u = np.arange(1536) ** 3 % 2039 - 1019
            first, second, bias = u[:1024] / 4096, u[1024:] / 32768, [0, 0, 0, 0, -1, 0, 1, 3] + [0] * 8
            self.rate = 2**-8
        self.first, self.second, self.bias = f32(first).reshape(32, 32), f32(second).reshape(32, 16), f32(bias)
        self.x, self.centre, self.base = np.zeros(32, f32), np.zeros(4), np.zeros(4, f32)
        self.eager, self.coded, self.streak, self.steady, self.tables = False, 0, 0, [0], new_tables()

    def predicted(self, stream):
        expected = nearest(self.centre[0])
        if self.streak >= 48 and stream.learned_bit(self.steady, 0):
            self.best = float(expected)
            return expected
        if stream.fast:
            level = int(clip(self.base[0], -2, 50) * 2 + 4)
            self.best = float(self.centre[0])
            value = wrap(expected + stream.residual(self.tables[min(level, 38)], max(level - 5, 0) >> 1))
        else:
            self.shape()
            offset = self.search(stream)
            value, self.coded = wrap(self.start + offset), self.coded + 1
            if self.eager or self.coded < 4096 or self.coded % 4 == 0:
                self.learn(offset)
        self.streak = self.streak + 1 if value == expected else 0
        return value

    def shape(self):
        h = product(self.x, self.first)
        self.hidden = np.maximum(h, h * 0.125)
        out = clip(product(self.hidden, self.second) + self.bias, -64, 64)
        leader = out[:4].argmax()
        share = exp2(np.maximum(out[:4] - out[leader], -16))
        self.share, b = share / fold(share), clip(self.base, -8, 44)
        scale, self.reach = exp2(clip(b + out[4:8], -6, 44)), exp2(b - 1)
        means = clip(self.centre, -(2**61), 2**61) + out[8:12] * self.reach
        self.best, self.start = float(means[leader]), nearest(means[leader])
        self.mean, self.sharp = f32(clip(means - float(self.start), -(2**56), 2**56)), 1 / scale
        self.stride = int(min(scale[leader] * 0.3125 + 1, 2**40))
        self.flat = int(min(scale[self.share > 2**-4].min() * 0.5 + 1, 2**20))

    def below(self, edges):
        m = (H(clip((edges[:, None] - 0.5 - self.mean) * self.sharp, -4096, 4096)) * self.share).T
        return ((((m[0] + m[1]) + (m[2] + m[3])) + 1) * (SHARED / 2)).astype(int)

    def search(self, stream):
        e, origin, step, bins, low, high, span = AROUND, 0, self.stride, 16, 0, SHARED, None
        while True:
            c = [low, *clip(self.below(singles(*e[1:bins]) * f32(step) + f32(origin)), low, high).tolist(), high]
            unit = stream.R // (high - low + 8 * bins)
            t = max(k for k in range(bins) if c[k] + 8 * k <= low + stream.D // unit)
            stream.narrow(unit * (c[t] - low + 8 * t), unit * (c[t + 1] - c[t] + 8))
            low, high = c[t], max(c[t + 1], c[t])
            if e is AROUND and t in (0, 15):
                e = OVER if t else UNDER
                continue
            if (e, t) in ((UNDER, 0), (OVER, 15)):
                return stream.residual(self.tables[39], 0)
            span = min(step, span - t * step) if e is EVENLY else step * (e[t + 1] - e[t])
            origin += step * e[t]
            if span == 1:
                return origin
            if span <= self.flat or (high - low < 8 and span <= 2**20):
                return origin + stream.uniform(span)
            e, step = EVENLY, (span + 15) >> 4
            bins = (span + step - 1) // step

    def learn(self, offset):
        t, half = clip((f32(offset) - self.mean) * self.sharp, -4096, 4096), self.sharp * 0.5
        q = 1 / (t * t + 1)
        at_a_point = np.maximum(q * q * np.sqrt(q), 2**-40) * half * 1.5, t * t * q * 5 - 1, t * q * 5
        a, b = t - half, t + half
        qa, qb = 1 / (a * a + 1), 1 / (b * b + 1)
        da, db = qa * qa * np.sqrt(qa) * 0.75, qb * qb * np.sqrt(qb) * 0.75
        mass = np.maximum((H(b) - H(a)) * 0.5, 2**-20)
        in_a_bin = mass, (a * da - b * db) / mass, (da - db) / mass
        mass, wider, further = np.where((half < 0.125) | (abs(t) > half + 4), at_a_point, in_a_bin)

        wider = np.where(self.sharp >= 64, np.maximum(wider, 0), wider)
        further, mass = further * np.minimum(self.sharp * self.reach, 1), mass * self.share
        blame = mass / fold(mass)
        likelier = np.where((self.share > 2**-15) | (blame > 2**-10), blame - self.share, 0)
        g = np.concatenate([likelier, wider * blame, further * blame])
        g = np.where(abs(g) > 2**-20, clip(g, -4, 4) * (self.rate * (1 + 4096 / (f32(self.coded) + 1024))), 0)
        back = product(g, self.second[:, :12].T)
        back = np.where(self.hidden > 0, back, back * 0.125)
        self.bias[:12] += g
        self.second[:, :12] += g * self.hidden[:, None]
        self.first += back * self.x[:, None]
