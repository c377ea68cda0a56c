"""Levels of the octrees of a batch of clouds, with 27-neighbour tables."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pccodec import morton
from pccodec.models.exact import by_rows, gather

OCTANTS = np.array(list(itertools.product((0, 1), repeat=3)))
BITS = np.arange(256)[:, None] >> np.arange(8) & 1  # bit i of a node's occupancy byte is its child in octant i
HALVES = np.array([[0x0F, 0xF0], [0x33, 0xCC], [0x55, 0xAA]], np.uint8)  # the children in each half of each axis
_REACHED = OCTANTS[:, None] + np.array(list(itertools.product((-1, 0, 1), repeat=3)))
# For a child in a given octant and each offset: which neighbour of its parent, and which octant there.
_UNCLE = ((_REACHED >> 1) + 1) @ [9, 3, 1]
COUSIN = (_REACHED & 1) @ [4, 2, 1]


@cache
def _tables(device: torch.device) -> tuple[Tensor, ...]:
    return tuple(torch.tensor(table, dtype=torch.int32, device=device) for table in (BITS, OCTANTS, _UNCLE, COUSIN))


class Slabs(NamedTuple):
    """The nodes sorted along x, then along y, then along z: 3n entries, in Morton order within a slab."""

    node: Tensor
    slab: Tensor  # numbered from 0 across all three axes
    place: Tensor  # [n, 3]: each node's entries


@dataclass
class Level:
    """Nodes in Morton order, cloud after cloud."""

    cloud: Tensor
    corner: Tensor  # [n, 3], in this level's cells
    octant: Tensor  # in the parent
    parent: Tensor
    parents_neighbours: Tensor | None

    @classmethod
    def roots(cls, clouds: int, device: torch.device) -> "Level":
        cloud = torch.arange(clouds, dtype=torch.int32, device=device)
        return cls(cloud, cloud.new_zeros(clouds, 3), cloud.new_zeros(clouds), cloud, None)

    def __len__(self) -> int:
        return self.cloud.shape[0]

    @property
    def device(self) -> torch.device:
        return self.cloud.device

    def descend(self, occupancy: Tensor) -> "Level":
        bits, octants, _, _ = _tables(self.device)
        child = gather(bits, occupancy.int()).view(-1).nonzero()[:, 0].int()
        parent, octant = child >> 3, child & 7
        corner = torch.add(gather(octants, octant), gather(self.corner, parent), alpha=2)
        return Level(gather(self.cloud, parent), corner, octant, parent, self.neighbours)

    @cached_property
    def neighbours(self) -> Tensor:
        """[n, 27], x slowest; n marks an absent one. Inherited from the level above, so nothing is searched."""
        count, above = len(self), self.parents_neighbours
        if above is None:
            table = self.cloud.new_full((count, 27), count)
            table[:, 13] = self.cloud
            return table
        _, _, uncle, cousin = _tables(self.device)
        index = self.cloud.new_full((8 * len(above) + 8,), count)
        index[self.parent * 8 + self.octant] = torch.arange(count, dtype=torch.int32, device=self.device)

        def inherit(rows: slice) -> Tensor:
            uncles = gather(above.view(-1), gather(uncle, self.octant[rows]).add_(self.parent[rows, None], alpha=27))
            return gather(index, gather(cousin, self.octant[rows]).add_(uncles, alpha=8))

        return by_rows(inherit, count, self.device)

    @cached_property
    def slabs(self) -> Slabs:
        count, axis = len(self), torch.arange(3, device=self.device)[:, None]
        span = int(self.corner.max()) + 1
        keys, order = (
            ((axis * (int(self.cloud[-1]) + 1) + self.cloud) * span + self.corner.T).flatten().sort(stable=True)
        )
        place = torch.empty_like(order).scatter_(0, order, torch.arange(3 * count, device=self.device))
        slab = torch.unique_consecutive(keys, return_inverse=True)[1]
        node = (order.view(3, -1) - axis * count).view(-1)
        return Slabs(node.int(), slab.int(), place.view(3, -1).T.contiguous())


def occupancies(leaves: np.ndarray, depth: int) -> list[np.ndarray]:
    """Each level's occupancy bytes, root first, from sorted, distinct Morton keys."""
    levels = []
    for _ in range(depth):
        filled = np.cumsum(1 << (leaves & 7))
        leaves, children = morton.runs(leaves >> 3)
        levels.append(np.diff(filled[children.cumsum() - 1], prepend=0).astype(np.uint8))
    return levels[::-1]


def depth_of(leaves: np.ndarray) -> int:
    return (int(leaves[-1]).bit_length() + 2) // 3


def leaf_level(clouds: Sequence[np.ndarray], device: torch.device) -> Level:
    """The level that holds each cloud's sorted, distinct Morton keys."""
    level, depth = Level.roots(len(clouds), device), max(map(depth_of, clouds))
    for occupancy in zip(*(occupancies(leaves, depth) for leaves in clouds)):
        level = level.descend(torch.from_numpy(np.concatenate(occupancy)).to(device))
    return level
