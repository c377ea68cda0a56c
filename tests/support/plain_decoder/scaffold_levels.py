"""formats/scaffold.md: levels and features."""

import numpy as np

from .primitives import around, layer, neighbours_of, ratio, relu, signed, tensor

LOWER = (0x0F, 0x33, 0x55)
OCTANTS = np.array([[i >> 2, i >> 1 & 1, i & 1] for i in range(8)])
_COMPAND = np.array([((1 + v) ** 48).bit_length() // 2 for v in range(39)])


def read_levels(read_level, depth, points):
    nodes, legacy = np.zeros((1, 3), np.int64), np.zeros((1, 64), np.int64)
    for d in range(depth):
        read_level(level := Level(nodes, legacy, d, points))
        parents, octants = np.nonzero(bits_of(level.occupancy))
        legacy = relu(layer("scaffold.bequeath", level.hidden, 64 * bits_of(level.occupancy)))[parents]
        nodes = 2 * nodes[parents] + OCTANTS[octants]
        assert level.occupancy.all() and len(nodes) <= points
    return nodes


def given_low(hidden, low):
    return relu(layer("scaffold.given_low", hidden, 64 * (low[:, None] == np.arange(16))))


def bits_of(occupancy):
    return occupancy[..., None] >> np.arange(8) & 1


def compand(v):
    return np.sign(v) * _COMPAND[np.minimum(abs(v), 38)]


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
        self.hidden = np.zeros((n, 128), np.int64)

    def groups(self):
        for group in np.unique(self.octant):
            rows = np.flatnonzero(self.octant == group)
            self.hidden[rows] = self.features(rows, group)
            yield rows

    def features(self, rows, group):
        neighbours, mates, earlier = self.neighbours[rows], self.mates[rows], self.octant < group
        seen = around(np.where(earlier[:, None], 16 * bits_of(self.occupancy), -16), neighbours)
        distance = compand(abs(self.nodes[mates] - self.nodes[rows, None]).max(2)) * (mates >= 0)
        known, halves = self.occupancy[mates] * earlier[mates] * (mates >= 0), np.repeat(LOWER, 6)
        lower, upper = 32 * (known & halves > 0), 32 * (known & ~halves > 0)
        one_hot, zeros = 16 * (self.octant[rows, None] == np.arange(8)), np.zeros((len(rows), 2), np.int64)
        inputs = around(self.message, neighbours), seen, self.own[rows], one_hot, self.curve[rows]
        x = relu(layer("scaffold.second", *inputs, distance, lower, upper, zeros))
        return relu(layer("scaffold.remix", relu(layer("scaffold.mix", x))) + 128 * x)
