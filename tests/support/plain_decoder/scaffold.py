"""formats/scaffold.md: contexts, odds, the stream and learning."""

from collections import defaultdict

import numpy as np

from .primitives import tensor
from .scaffold_levels import LOWER, given_low, read_levels

F = np.float32


def sides(byte, axis):
    return bool(byte & LOWER[axis]) + 2 * bool(byte & ~LOWER[axis])


CLASSES = np.array([[min(s.bit_count(), 3), sides(s, 1), sides(s, 2)] for s in range(16)]).T


def read_scaffold(data, depth, points):
    stream, low, high, count = Stream(data), Layer("scaffold.low"), Layer("scaffold.high"), 0
    terms = np.zeros((2, 4, 3, 256, 5, 4), F)  # and their evidence

    def read_level(level):
        nonlocal count
        record = Record(level)
        for node in (node for group in level.groups() for node in group):
            hidden, learns = level.hidden[node], count < 4096 or count % 4 == 0
            contexts = np.array([record.contexts(node, axis) for axis in range(3)]).T
            first = low.read(stream, hidden, terms, contexts, 0, learns, may_be_zero=True)
            given, stage = given_low(hidden[None], np.array([first]))[0], 1 + CLASSES[:, first]
            record.note(
                node, first + 16 * high.read(stream, given, terms, contexts, stage, learns, may_be_zero=first > 0)
            )
            count += 1

    return read_levels(read_level, depth, points)


def rank(value, *edges):
    return sum(edge <= value for edge in edges)


def lead(p, q):
    return sum(8 * p + 2 > k * (4 * q + 1) for k in (3, 5, 8, 16, 32, 64, 128, 256))


class Record:
    def __init__(self, level):
        self.nodes, self.occupancy, self.slabs = level.nodes.tolist(), level.occupancy, defaultdict(list)
        self.read, self.counts = defaultdict(lambda: [0] * 4), defaultdict(lambda: (0, 0))
        for node in range(len(self.nodes)):
            for axis in range(3):
                self.slabs[self.slab(node, axis)].append(node)

    def slab(self, node, axis):
        return axis, self.nodes[node][axis]

    def line(self, node, axis):
        return axis, *self.nodes[node][:axis], *self.nodes[node][axis + 1 :]

    def contexts(self, node, axis):
        slab, others = self.slab(node, axis), [along for along in range(3) if along != axis]
        (lower, upper), mates = self.counts[slab], self.slabs[slab]
        lines = [[sides(x, axis) for x in self.read[self.line(node, along)][-2:]] for along in others]
        first, second = (last + 4 * (last == before) for before, last in lines)
        near = sorted(
            (min(max(abs(p - q) for p, q in zip(self.nodes[node], self.nodes[mate])), 127), mate)
            for mate in mates[max(mates.index(node) - 16, 0) : mates.index(node) + 16]
            if self.occupancy[mate]
        )
        seen = [(sides(self.occupancy[mate], axis), rank(distance, 2, 4, 6, 12, 32)) for distance, mate in near]
        (a, far_a), (b, far_b), *_ = *seen, (0, 0), (0, 0)
        return (
            6 * (8 + lead(lower, upper) - lead(upper, lower)) + rank(lower + upper, 1, 2, 4, 10, 32),
            8 * first + second,
            12 * (4 * a + b) + 2 * far_a + (far_b > far_a),
            sum(sides(x, axis) * digit for x, digit in zip(self.read[slab][-4:], (64, 16, 4, 1))),
        )

    def note(self, node, byte):
        self.occupancy[node] = byte
        for axis in range(3):
            self.read[slab := self.slab(node, axis)].append(byte)
            self.read[self.line(node, axis)].append(byte)
            counts = self.counts[slab][0] + sides(byte, axis) % 2, self.counts[slab][1] + sides(byte, axis) // 2
            self.counts[slab] = (counts[0] // 2, counts[1] // 2) if 64 in counts else counts


def fold(v):
    return fold(v[: len(v) // 2] + v[len(v) // 2 :]) if len(v) > 1 else v[0]


def pairs(v):
    return pairs(v[::2] + v[1::2]) if len(v) > 1 else v[0]


class Layer:
    def __init__(self, name):
        self.W, self.B = (x.astype(F) * F(1477 / 2**21) for x in (tensor(f"{name}.weight").T, tensor(f"{name}.bias")))
        self.mean = self.variance = self.spread = self.t = F(0)
        self.gain = np.full((4, 3, 1), 0.5, F)

    def read(self, stream, h, terms, contexts, stage, learns, may_be_zero):
        h, at = h.astype(F), (np.arange(4)[:, None], np.arange(3), contexts, stage)
        term, evidence = terms[0][at], terms[1][at]
        part = (h[:, None] * self.W).reshape(-1, 4, 16).cumsum(0)[-1]
        vx, vy, vz = np.take_along_axis(pairs(term * self.gain), CLASSES, 1)
        z = (pairs(part) + ((vx + vy) + (vz + self.B))).clip(-4096, 4096)
        u = (z - z[0 if may_be_zero else 1 :].max()).clip(-60, 0)
        mass = (((u * 2**23).astype(np.int32) + 127 * 2**23).view(F) * 2**20).astype(np.int64) + 1
        mass[0] *= may_be_zero
        p, s = mass.astype(F) / F(mass.sum()), stream.read(mass)

        members = CLASSES.T[:, :, None] == np.arange(4)
        P = pairs(p[:, None, None] * members)
        e, q = members[s] - P, np.maximum(P * (1 - P), 2**-20)
        self.gain = (self.gain + pairs((e * term).T).T[..., None] * 0.25).clip(0.125, 12)
        terms[1][at] = evidence = evidence * (127 / 128) + q
        term = term + (e - term * q) / (evidence * 8 + 16)
        terms[0][at] = np.where(abs(term) > 2**-30, term, 0)
        if learns:
            self.learn(h, p, s)
        return s

    def learn(self, h, p, s):
        def follow(a, u):
            return np.maximum(a + (u - a) * np.maximum(1 / self.t, 2**-9), 2**-10)

        self.t += 1
        self.mean = follow(self.mean, h)
        c = h - self.mean
        self.variance, self.spread = follow(self.variance, c * c + 16), follow(self.spread, p * (1 - p))
        step = c / self.variance
        size = 0.5 / (np.sqrt(self.t + 2048) * (fold(step * c) + 32))
        change = ((np.arange(16) == s) - p) / (self.spread + 2**-5) * size
        self.B, self.W = self.B + change * (4 - fold(step * self.mean)), self.W + change * step[:, None]


class Stream:
    def __init__(self, data):
        self.data, self.at, self.range = data + bytes(7), 7, 2**56
        self.value = int.from_bytes(self.data[:7])

    def read(self, mass):
        below = [0, *mass.cumsum().tolist()]
        unit = self.range // below[-1]
        s = sum(edge <= min(self.value // unit, below[-1] - 1) for edge in below) - 1
        self.value, self.range = self.value - unit * below[s], unit * int(mass[s])
        if self.range < 2**32:
            self.at += 3
            assert self.at <= len(self.data)
            self.range <<= 24
            self.value = (self.value << 24 | int.from_bytes(self.data[self.at - 3 : self.at])) % 2**56
        return s
