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
from pccodec.lockstep import slices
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


class Leaves(NamedTuple):
    """The last level of one cloud's octree."""

    neighbours: Tensor
    corner: np.ndarray  # [3, n]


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
    def rows(self) -> dict[int, slice]:
        """Of each cloud that has nodes here."""
        first, last = int(self.cloud[0]), int(self.cloud[-1])
        counts = [len(self)] if first == last else torch.bincount(self.cloud - first).tolist()
        return {cloud: rows for cloud, rows in enumerate(slices(counts), first) if rows.stop > rows.start}

    def leaves(self) -> dict[int, Leaves]:
        corner, neighbours = self.corner.T.cpu().numpy(), self.neighbours
        if len(self.rows) > 1:  # each cloud numbers its own nodes
            bounds = neighbours.new_tensor([(rows.start, rows.stop) for rows in self.rows.values()])
            start, stop = bounds.repeat_interleave(bounds.diff()[:, 0], 0, output_size=len(self)).split(1, 1)
            neighbours = neighbours.minimum(stop) - start
        return {cloud: Leaves(neighbours[rows], corner[:, rows]) for cloud, rows in self.rows.items()}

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
        parents = leaves >> 3
        starts = morton.run_edges(parents)[:-1]
        levels.append(np.bitwise_or.reduceat(1 << (leaves.astype(np.uint8) & 7), starts))
        leaves = parents[starts]
    return levels[::-1]


def depth_of(leaves: np.ndarray) -> int:
    return (int(leaves[-1]).bit_length() + 2) // 3


def leaves_of(clouds: Sequence[np.ndarray], device: torch.device) -> list[Leaves]:
    """From each cloud's sorted, distinct Morton keys."""
    level, depth = Level.roots(len(clouds), device), max(map(depth_of, clouds))
    for occupancy in zip(*(occupancies(keys, depth) for keys in clouds)):
        level = level.descend(torch.from_numpy(np.concatenate(occupancy)).to(device))
    return list(level.leaves().values())
