"""What the scaffold network can see of a node's level, as input codes.

A level is coded in eight groups, one for each octant that a node can have in its parent. Of the level's own occupancy,
a node sees only that of earlier groups. A *slab* is the nodes that share one coordinate, and they are its *mates*.
"""

from typing import NamedTuple

import numpy as np

from pccodec.jit.compiling import compiled
from pccodec.jit.vectors import I32, U8, FlatArray, Lanes, constant, gather, vectorised
from pccodec.models.octree import BITS, HALVES, Level

AFAR = 88  # codes of the octant, and of offsets, distances and halves
MARGIN = 16  # entries before and after all slabs, so that a window around any entry can be read
# An entry of a slab is an int64: the node's occupancy, its octant, and its other two coordinates.
OCTANT_SHIFT, FIRST_SHIFT, SECOND_SHIFT, COORDINATE = 8, 11, 32, (1 << 21) - 1
_FAR = 38
_LENGTHS = np.array([((1 + length) ** 48).bit_length() // 2 for length in range(_FAR + 1)])  # 24 log2(1 + length)
_COMPANDED = np.concatenate([-_LENGTHS[:0:-1], _LENGTHS]).astype(np.int8)
CHILD_CODES, UNKNOWN = (16 * BITS).astype(np.int8), -16  # how a neighbour's children are seen


class Surroundings(NamedTuple):
    corner: np.ndarray
    origin: np.ndarray
    occupancy: np.ndarray  # 0 until it is revealed
    slab: np.ndarray  # [n, 3]: numbered from 0 along x, and on through y and z
    edges: np.ndarray  # where each slab's entries start, and where the last one's end
    place: np.ndarray  # [n, 3]: each node's entries
    entries: np.ndarray  # slab after slab, in Morton order within each
    member: np.ndarray  # the node of each entry

    @classmethod
    def of(cls, level: Level, above: "Surroundings | None") -> "Surroundings":
        count = len(level)
        parents_slab, parents_slabs = (above.slab, len(above.edges) - 1) if above else (_ROOT_SLABS, 3)
        slab, place = np.empty((2, count, 3), np.int32)
        halves, edges = np.zeros((2, 2 * parents_slabs + 1), np.int32)
        entries, occupancy = np.zeros(3 * count + 2 * MARGIN, np.int64), np.zeros(count, np.uint8)
        member = np.empty(len(entries), np.int32)
        whole = cls(level.corner, level.origin, occupancy, slab, edges, place, entries, member)
        return whole._replace(edges=edges[: _sort_into_slabs(whole, parents_slab, halves) + 1])

    def reveal(self, nodes: np.ndarray, occupancy: np.ndarray) -> None:
        self.occupancy[nodes] = occupancy
        self.entries[self.place[nodes]] |= occupancy[:, None]


_ROOT_SLABS = np.arange(3, dtype=np.int32)[None]


@compiled
def _sort_into_slabs(level: Surroundings, parents_slab: np.ndarray, halves: np.ndarray) -> int:
    """A counting sort: each slab is one half of a slab above. Returns the number of slabs."""
    corner, origin, slab, edges = level.corner, level.origin, level.slab, level.edges
    for node in range(len(origin)):
        for axis in range(3):
            slab[node, axis] = 2 * parents_slab[origin[node] >> 3, axis] + (corner[node, axis] & 1)
            halves[slab[node, axis]] += 1
    slabs, start = 0, MARGIN
    edges[0] = start
    for half in range(len(halves)):
        if halves[half]:
            edges[slabs + 1] = start  # it moves on to the slab's end as the slab fills
            start += halves[half]
            halves[half] = slabs
            slabs += 1
    for node in range(len(origin)):
        for axis in range(3):
            slab[node, axis] = own = halves[slab[node, axis]]
            level.place[node, axis] = at = edges[own + 1]
            edges[own + 1], level.member[at] = at + 1, node
            first = np.int64(corner[node, 1 if axis == 0 else 0])
            second = np.int64(corner[node, 1 if axis == 2 else 2])
            level.entries[at] = (origin[node] & 7) << OCTANT_SHIFT | first << FIRST_SHIFT | second << SECOND_SHIFT
    return slabs


def entry_part(entry: Lanes, shift: int, mask: int) -> Lanes:
    return (entry >> shift).to(I32) & mask


def distances(entries: Lanes, own: Lanes) -> Lanes:
    """From one entry to others of its slab: the larger difference of their coordinates."""
    first, second = (
        abs(entry_part(entries, shift, COORDINATE) - entry_part(own, shift, COORDINATE))
        for shift in (FIRST_SHIFT, SECOND_SHIFT)
    )
    return first.at_least(second)


@vectorised()
def _look_in_slab(
    entries: FlatArray, at: Lanes, low: Lanes, high: Lanes, lower: Lanes, x: FlatArray, start: Lanes
) -> None:
    """The distances to six mates; and, 18 and 36 codes on, whether each is known to fill the `lower` or upper half."""
    own, mates = entries[at], entries.load(8, at - 3).pick([0, 1, 2, 4, 5, 6])
    places = constant(at, [-3, -2, -1, 1, 2, 3], I32) + at.to(I32)
    is_mate = (places >= low) & (places < high)
    is_known = is_mate & (entry_part(mates, OCTANT_SHIFT, 7) < entry_part(own, OCTANT_SHIFT, 7))
    children, lower = is_known.where(entry_part(mates, 0, 255), 0), lower.to(I32)
    x.store(is_mate.where(distances(mates, own).at_most(_FAR), 0).to(U8), start)
    x.store((children & lower).at_most(1).to(U8) * 32, start + 18)
    x.store((children & (lower ^ 255)).at_most(1).to(U8) * 32, start + 36)


@vectorised()
def _look_along_curve(corner: FlatArray, node: Lanes, count: Lanes, x: FlatArray, start: Lanes) -> None:
    """The offsets to the eight nodes beside this one in Morton order, axis after axis."""
    others = [node + step for step in (-4, -3, -2, -1, 1, 2, 3, 4)]
    others = [((other >= 0) & (other < count)).where(other, node) for other in others]
    for axis in range(3):
        offsets = gather([corner[3 * other + axis] for other in others]) - corner[3 * node + axis]
        x.store(offsets.clip(-_FAR, _FAR).to(U8), start + 8 * axis)


@compiled
def look(level: Surroundings, nodes: np.ndarray, x: np.ndarray) -> None:
    """End each node's row of `x`, which is zero there, with AFAR codes."""
    for row in range(len(nodes)):
        node, start = nodes[row], (row + 1) * x.shape[1] - AFAR
        x[row, x.shape[1] - AFAR + (level.origin[node] & 7)] = 16
        _look_along_curve(level.corner, node, len(level.origin), x, start + 8)
        for axis in range(3):
            low, high = level.edges[level.slab[node, axis]], level.edges[level.slab[node, axis] + 1]
            _look_in_slab(level.entries, level.place[node, axis], low, high, HALVES[axis, 0], x, start + 32 + 6 * axis)
    for row in range(len(nodes)):
        for column in range(x.shape[1] - AFAR + 8, x.shape[1] - AFAR + 50):
            x[row, np.uint32(column)] = _COMPANDED[np.uint8(x[row, np.uint32(column)] + _FAR)]
