"""An octree, level by level, with each node's 27 neighbours."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pccodec.jit.compiling import compiled
from pccodec.spatial import morton

if TYPE_CHECKING:
    import torch

OCTANTS = np.array(list(itertools.product((0, 1), repeat=3)))
BITS = np.arange(256)[:, None] >> np.arange(8) & 1  # bit i of a node's occupancy byte is its child in octant i
HALVES = np.array([[0x0F, 0xF0], [0x33, 0xCC], [0x55, 0xAA]], np.uint8)  # the children in each half of each axis
_REACHED = OCTANTS[:, None] + np.array(list(itertools.product((-1, 0, 1), repeat=3)))
# For a child in a given octant and each offset: which neighbour of its parent, and which octant there.
_UNCLE = (((_REACHED >> 1) + 1) @ [9, 3, 1]).astype(np.uint8)
_COUSIN = ((_REACHED & 1) @ [4, 2, 1]).astype(np.uint8)


class Leaves(NamedTuple):
    """The last level of an octree, for the networks of cells."""

    neighbours: "torch.Tensor"
    corner: np.ndarray  # [3, n]


@dataclass
class Level:
    """Nodes in Morton order."""

    corner: np.ndarray  # [n, 3], in this level's cells
    origin: np.ndarray  # 8 * parent + octant in the parent
    parents_neighbours: np.ndarray

    @classmethod
    def root(cls) -> "Level":
        alone = np.ones((1, 27), np.int32)
        alone[0, 13] = 0
        return cls(np.zeros((1, 3), np.int32), np.zeros(1, np.int32), alone)

    @classmethod
    def of(cls, keys: np.ndarray) -> "Level":
        """From sorted, distinct Morton keys."""
        level = cls.root()
        for occupancy in occupancies(keys, depth_of(keys)):
            level = level.descend(occupancy)
        return level

    def __len__(self) -> int:
        return len(self.origin)

    def descend(self, occupancy: np.ndarray) -> "Level":
        origin = np.unpackbits(occupancy, bitorder="little").view(bool).nonzero()[0].astype(np.int32)
        corner = np.empty((len(origin), 3), np.int32)
        _place_children(self.corner, origin, corner)
        return Level(corner, origin, self.neighbours)

    @cached_property
    def neighbours(self) -> np.ndarray:
        """[n, 27], x slowest; n marks an absent one. Inherited from the level above, so nothing is searched."""
        table = np.empty((len(self), 27), np.int32)
        children = np.full(8 * len(self.parents_neighbours) + 8, len(self), np.int32)
        _inherit_neighbours(self.parents_neighbours, self.origin, children, table)
        return table

    def leaves(self, device: "torch.device") -> Leaves:
        import torch

        return Leaves(torch.from_numpy(self.neighbours).to(device), self.corner.T)


@compiled
def _place_children(parents: np.ndarray, origin: np.ndarray, corner: np.ndarray) -> None:
    """Each child's cell, from its parent's and its octant."""
    for node in range(len(origin)):
        for axis in range(3):
            corner[node, axis] = 2 * parents[origin[node] >> 3, axis] + (origin[node] >> 2 - axis & 1)


@compiled
def _inherit_neighbours(above: np.ndarray, origin: np.ndarray, children: np.ndarray, table: np.ndarray) -> None:
    """Each node's 27 neighbours, among the children of its parent's neighbours."""
    for node in range(len(origin)):
        children[origin[node]] = node
    for node in range(len(origin)):
        uncles, octant = above[origin[node] >> 3], origin[node] & 7
        for offset in range(27):
            table[node, offset] = children[np.uint32(8 * uncles[_UNCLE[octant, offset]] + _COUSIN[octant, offset])]


def occupancies(leaves: np.ndarray, depth: int) -> list[np.ndarray]:
    """Each level's occupancy bytes, root first, from sorted, distinct Morton keys."""
    levels = []
    for _ in range(depth):
        parents = leaves >> 3
        starts = morton.run_edges(parents)[:-1]
        levels.append(np.bitwise_or.reduceat(1 << (leaves.astype(np.uint8) & 7), starts))
        leaves = parents[starts]
    return levels[::-1]


def depth_of(leaves: np.ndarray) -> int:
    return (int(leaves[-1]).bit_length() + 2) // 3


def leaves_of(clouds: Sequence[np.ndarray], device: "torch.device") -> list[Leaves]:
    """From each cloud's sorted, distinct Morton keys."""
    return [Level.of(keys).leaves(device) for keys in clouds]
