"""scan-coding.md: Counts and Names."""

from copy import deepcopy

import numpy as np

from .arithmetic import clip, exp2, f32, fold, length, log2, singles, wrap
from .network import Network
from .stream import chance, learned, new_states, new_tables


class Counts:
    def __init__(self, n):
        self.mask, self.S = min(1 << length(4 * n + 1023), 65536) - 1, new_states()
        self.W = np.tile(singles(0.3, 0.3, 0.3, 0.3, 0, 0, 0, 0), (17, 1))

    def symbol(self, stream, guess, width, *contexts):
        key = [wrap(((c * 0x2545F491 + guess) * 4 + j) * 0x1E3779B97F4A7C15) >> 40 for j, c in enumerate(contexts)]
        if chance(self.S[key[0] & self.mask]) >= (63936 if stream.fast else 65024):
            right = stream.learned_bit(self.S, key[0] & self.mask)
        else:
            right = self.decision(stream, key, 0, 0)
        if right:
            return guess
        if width == 1:
            return (guess ^ 1) & 1
        node = 1
        for place in range(1, width + 1):
            node = 2 * node + self.decision(stream, key, node, place)
        return node - (1 << width)

    def decision(self, stream, key, node, place):
        slots = [(k ^ ((node & 15) + (node >> 4) * 0x9E50)) & self.mask for k in key]
        s = np.array([self.S[slot] for slot in slots])
        p, seen = clip(f32(s >> 10) * 2**-22 + 0.5, 2**-13, 1 - 2**-13), f32(s & 1023)
        x = np.concatenate([(log2(p) - log2(1 - p)) * (seen / (seen + 1.5)), p * 2 - 1])
        q = 1 / (1 + exp2(0 - clip(fold(x * self.W[place]), -15, 15)))
        b = stream.bit(int(q * 65536))
        self.W[place] += x * ((b - q) * 0.004)
        self.S.update({slot: learned(state, b) for slot, state in zip(slots, s.tolist())})
        return b


class Memory:
    """What a tile keeps under names, and what the tile that it follows left."""

    def __init__(self, before=None):
        self.kept, self.before = {}, before.kept if before else {}

    def _learner(self, name, new):
        if name not in self.kept:
            self.kept[name] = deepcopy(self.before[name]) if name in self.before else new()
        return self.kept[name]

    def net(self, name, role=None):
        return self._learner(name, lambda: Network(role or name))

    def counts(self, name, n):
        return self._learner(name, lambda: Counts(n))

    def tables(self, name, k):
        return self._learner((name, k), new_tables)

    def states(self, name, k):
        return self._learner((name, k), new_states)
