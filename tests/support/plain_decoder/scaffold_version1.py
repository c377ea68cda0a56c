"""formats/version1.md: the scaffold's stream."""

import math
from itertools import permutations

import numpy as np

from .primitives import RangeDecoder, adaptive_symbols, decay, normalised, rounded, tensor
from .scaffold_levels import LOWER, given_low, read_levels

_isqrt = np.vectorize(math.isqrt)


def read_scaffold(data, depth, points):
    stream, learners, coded = RangeDecoder(data), (Learner("scaffold.low"), Learner("scaffold.high")), 0

    def read_level(level):
        nonlocal coded
        allowed = read_masks(stream, level.nodes)
        for rest in level.groups():
            while len(rest):
                batch, rest = np.split(rest, [min(max(coded // 16, 256), 4096)])
                level.occupancy[batch] = read_occupancies(stream, learners, level.hidden[batch], allowed[batch])
                coded += len(batch)

    return read_levels(read_level, depth, points)


def read_masks(stream, nodes):
    allowed = np.full(len(nodes), 255)

    def mask(axis, members, keys):
        if not stream.flag():
            return False
        _, sets, sizes = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
        symbols = adaptive_symbols(stream, np.minimum(sizes, 8) - 1, 8, 3)
        allowed[members] &= np.array([LOWER[axis], 255 - LOWER[axis], 255])[symbols[sets.ravel()]]
        return True

    if len(nodes) >= 256:
        masked = [mask(axis, slice(None), nodes[:, [axis]]) for axis in range(3)]
        for axis, other in permutations(range(3), 2):
            undecided = (allowed & LOWER[axis] > 0) & (allowed & ~LOWER[axis] > 0)
            if masked[other] and undecided.any():
                mask(axis, undecided, nodes[undecided][:, [other, axis]])
    return allowed


def read_occupancies(stream, learners, hidden, allowed):
    every = np.arange(256)
    possible = ((every > 0) & (every & ~allowed[:, None] == 0)).reshape(-1, 16, 16)  # by high, then low
    low = learners[0].read(stream, hidden, possible.any(1))
    return low + 16 * learners[1].read(stream, given_low(hidden, low), possible[np.arange(len(low)), :, low])


class Learner:
    def __init__(self, name):
        self.W, self.B = tensor(f"{name}.weight") << 13, tensor(f"{name}.bias") << 13
        self.E = self.F = 0

    def read(self, stream, h, possible):
        z = rounded(h @ rounded(self.W, 13).T + (self.B >> 13), 5) - 2**20 * ~possible
        w = normalised(decay(z.max(1, keepdims=True) - z))
        symbols, m = stream.symbols(w), len(h)
        if m >= 32:
            e = 127 * (symbols[:, None] == np.arange(16)) - rounded(127 * w, 24)
            mean = (h.sum(0) + m // 2) // m
            G, g = rounded(e.T @ h - np.outer(e.sum(0), mean), 7), rounded(16 * e.sum(0), 7)
            self.E, self.F = self.E - (self.E >> 6) + G * G, self.F - (self.F >> 6) + g * g
            S = G * 20480 // _isqrt(self.E + 2**18)
            self.W = (self.W + S).clip(-127 * 2**13, 127 * 2**13)
            self.B = (self.B + g * 1310720 // _isqrt(self.F + 2**18) - S @ mean).clip(-(2**35), 2**35)
        return symbols
