"""What the scaffold network can see of a node's level, as input codes.

A level is coded in eight groups, one for each octant that a node can have in its parent. Of the level's own occupancy,
a node sees only that of earlier groups. A *slab* is the nodes that share one coordinate, and they are its *mates*.
"""

from typing import NamedTuple

import numpy as np

from pccodec.entropy.compiling import compiled, inner
from pccodec.entropy.vectors import Lanes, Memory, vectorised
from pccodec.models.octree import BITS, COUSIN, HALVES, Level

CHILDREN, AFAR = 27 * 8, 88  # codes of the neighbours' children; and of the octant, offsets, distances and halves
MARGIN = 16  # entries before and after all slabs, so that a window around any entry can be read
# An entry of a slab is an int64: the node's occupancy, its octant, and its other two coordinates.
OCTANT_SHIFT, FIRST_SHIFT, SECOND_SHIFT, COORDINATE = 8, 11, 32, (1 << 21) - 1
_FAR = 38
_LENGTHS = np.array([((1 + length) ** 48).bit_length() // 2 for length in range(_FAR + 1)])  # 24 log2(1 + length)
_COMPANDED = np.concatenate([-_LENGTHS[:0:-1], _LENGTHS]).astype(np.int8)
_UNKNOWN = 256
_CHILD_CODES = (16 * np.vstack([BITS, np.full(8, -1)])).astype(np.int8)


class Surroundings(NamedTuple):
    corner: np.ndarray
    origin: np.ndarray
    neighbours: np.ndarray
    occupancy: np.ndarray  # [n + 1]: 0 until it is revealed, and for the absent node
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
        entries, occupancy = np.zeros(3 * count + 2 * MARGIN, np.int64), np.zeros(count + 1, np.uint8)
        member = np.empty(len(entries), np.int32)
        whole = cls(level.corner, level.origin, level.neighbours, occupancy, slab, edges, place, entries, member)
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
            first, second = corner[node, 1 if axis == 0 else 0], corner[node, 1 if axis == 2 else 2]
            level.entries[at] = (origin[node] & 7) << OCTANT_SHIFT | first << FIRST_SHIFT | second << SECOND_SHIFT
    return slabs


@vectorised()
def _copy8(source: Memory, start: Lanes, target: Memory, place: Lanes) -> None:
    target.store(source.load(8, start), place)


@vectorised()
def _copy16(source: Memory, start: Lanes, target: Memory, place: Lanes) -> None:
    target.store(source.load(16, start), place)


@compiled
def listen(messages: np.ndarray, own: np.ndarray, neighbours: np.ndarray, nodes: np.ndarray, x: np.ndarray) -> None:
    """Start each node's row of `x` with its neighbours' messages of 16 codes, and then its own features."""
    for row in range(len(nodes)):
        node, start = nodes[row], row * x.shape[1]
        for offset in range(27):
            _copy16(messages, 16 * neighbours[node, offset], x, start + 16 * offset)
        for column in range(0, own.shape[1], 16):
            _copy16(own, node * own.shape[1] + column, x, start + 16 * 27 + column)


@inner
def _companded(length: int) -> int:
    return _COMPANDED[np.uint64(min(max(length, -_FAR), _FAR) + _FAR)]


@compiled
def look(level: Surroundings, nodes: np.ndarray, x: np.ndarray) -> None:
    """End each node's row of `x` with CHILDREN and then AFAR codes."""
    count = len(level.origin)
    for row in range(len(nodes)):
        node, afar = nodes[row], x[row, x.shape[1] - AFAR :]
        octant, start = level.origin[node] & 7, (row + 1) * x.shape[1] - AFAR - CHILDREN
        for offset in range(27):
            neighbour = np.uint32(level.neighbours[node, offset])
            is_unknown = (COUSIN[octant, offset] >= octant) & (neighbour < count)
            children = level.occupancy[neighbour]
            _copy8(_CHILD_CODES, 8 * (_UNKNOWN if is_unknown else children), x, start + 8 * offset)
        _copy8(_CHILD_CODES, 8 << octant, afar, 0)
        for step in range(8):  # the nodes beside it in Morton order
            other = node + step - (4 if step < 4 else 3)
            other = other if 0 <= other < count else node
            for axis in range(3):
                afar[8 + 8 * axis + step] = _companded(level.corner[other, axis] - level.corner[node, axis])
        for axis in range(3):
            at, slab = level.place[node, axis], level.slab[node, axis]
            own, low, high = level.entries[at], level.edges[slab], level.edges[slab + 1]
            for step in range(6):
                other = at + step - (3 if step < 3 else 2)
                mate = level.entries[np.uint32(other if (low <= other) & (other < high) else at)]
                across = abs((mate >> FIRST_SHIFT & COORDINATE) - (own >> FIRST_SHIFT & COORDINATE))
                children = mate * (mate >> OCTANT_SHIFT & 7 < octant)
                afar[32 + 6 * axis + step] = _companded(
                    max(across, abs((mate >> SECOND_SHIFT) - (own >> SECOND_SHIFT)))
                )
                afar[50 + 6 * axis + step] = 32 * (children & HALVES[axis, 0] > 0)
                afar[68 + 6 * axis + step] = 32 * (children & HALVES[axis, 1] > 0)
        afar[86] = afar[87] = 0
