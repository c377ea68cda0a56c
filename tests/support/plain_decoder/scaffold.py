"""Section 5: the octree."""

import math
from itertools import permutations

import numpy as np

from .primitives import (
    adaptive_symbols,
    around,
    decay,
    layer,
    neighbours_of,
    normalised,
    ratio,
    relu,
    rounded,
    signed,
    tensor,
)

LOWER = (0x0F, 0x33, 0x55)
OCTANTS = np.array([[i >> 2, i >> 1 & 1, i & 1] for i in range(8)])
_COMPAND = np.array([((1 + v) ** 48).bit_length() // 2 for v in range(39)])
_isqrt = np.vectorize(math.isqrt)


def read_scaffold(stream, depth, points):
    nodes, legacy, coded = np.zeros((1, 3), np.int64), np.zeros((1, 64), np.int64), 0
    learners = Learner("scaffold.low"), Learner("scaffold.high")
    for d in range(depth):
        allowed, level = read_masks(stream, nodes), Level(nodes, legacy, d, points)
        hidden = np.zeros((len(nodes), 128), np.int64)
        for group in range(8):
            rest = np.flatnonzero(level.octant == group)
            if len(rest):
                hidden[rest] = level.hidden(rest, group)
            while len(rest):
                batch, rest = np.split(rest, [min(max(coded // 16, 256), 4096)])
                level.occupancy[batch] = read_occupancies(stream, learners, hidden[batch], allowed[batch])
                coded += len(batch)
        parents, octants = np.nonzero(bits_of(level.occupancy))
        legacy = relu(layer("scaffold.bequeath", hidden, 64 * bits_of(level.occupancy)))[parents]
        nodes = 2 * nodes[parents] + OCTANTS[octants]
        assert level.occupancy.all() and len(nodes) <= points
    return nodes


def bits_of(occupancy):
    return occupancy[..., None] >> np.arange(8) & 1


def compand(v):
    return np.sign(v) * _COMPAND[np.minimum(abs(v), 38)]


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


def places_away(slabs, reach):
    """For each node, those up to `reach` places before and after it in its slab, or -1."""
    order = np.argsort(slabs, kind="stable")
    places = np.argsort(order)[:, None] + [step for step in range(-reach, reach + 1) if step]
    others = order[places.clip(0, len(order) - 1)]
    return np.where((places >= 0) & (places < len(order)) & (slabs[others] == slabs[:, None]), others, -1)


class Level:
    def __init__(self, nodes, legacy, d, points):
        n = len(nodes)
        self.nodes, self.octant, self.occupancy = nodes, (nodes & 1) @ [4, 2, 1], np.zeros(n, np.int64)
        self.neighbours = neighbours_of(nodes)
        inherited = layer("scaffold.inherit", legacy).reshape(n, 8, 32)[np.arange(n), self.octant]
        alone = relu(inherited + tensor("scaffold.situation.table")[24 * min(d, 7) + ratio(points, n, 23)])
        message = signed(layer("scaffold.first_message", alone))
        self.own = relu(layer("scaffold.first", around(message, self.neighbours), alone))
        self.message = signed(layer("scaffold.second_message", self.own))
        listed = places_away(np.zeros(n), 4)
        self.curve = np.hstack([compand(axis[listed] - axis[:, None]) * (listed >= 0) for axis in nodes.T])
        self.mates = np.hstack([places_away(axis, 3) for axis in nodes.T])

    def hidden(self, rows, group):
        neighbours, mates, earlier = self.neighbours[rows], self.mates[rows], self.octant < group
        seen = around(np.where(earlier[:, None], 16 * bits_of(self.occupancy), -16), neighbours)
        distance = compand(abs(self.nodes[mates] - self.nodes[rows, None]).max(2)) * (mates >= 0)
        known, halves = self.occupancy[mates] * earlier[mates] * (mates >= 0), np.repeat(LOWER, 6)
        lower, upper = 32 * (known & halves > 0), 32 * (known & ~halves > 0)
        one_hot, zeros = 16 * (self.octant[rows, None] == np.arange(8)), np.zeros((len(rows), 2), np.int64)
        inputs = around(self.message, neighbours), seen, self.own[rows], one_hot, self.curve[rows]
        x = relu(layer("scaffold.second", *inputs, distance, lower, upper, zeros))
        return relu(layer("scaffold.remix", relu(layer("scaffold.mix", x))) + 128 * x)


def read_occupancies(stream, learners, hidden, allowed):
    every = np.arange(256)
    possible = ((every > 0) & (every & ~allowed[:, None] == 0)).reshape(-1, 16, 16)  # by high, then low
    low = learners[0].read(stream, hidden, possible.any(1))
    given = relu(layer("scaffold.given_low", hidden, 64 * (low[:, None] == np.arange(16))))
    return low + 16 * learners[1].read(stream, given, possible[np.arange(len(low)), :, low])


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
