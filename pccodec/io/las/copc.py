"""COPC: a LAZ file whose chunks are the nodes of an octree (https://copc.io)."""

import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, product
from typing import NamedTuple

import numpy as np

from pccodec.cloud.metadata import LasRecord
from pccodec.io.las.header import LasHeader, record_bytes
from pccodec.io.las.laz import Chunk
from pccodec.io.las.original import Original
from pccodec.io.las.points import Extent, extent_of
from pccodec.io.records import regrouped
from pccodec.io.spool import Spool

LEAF_POINTS = 100_000  # as other writers have it: a node with no more than this needs no children
_CELLS = 128  # along a node's side. A node with children keeps one point of each cell.
_DEEPEST = 24  # a cell is then no wider than one step of 32-bit coordinates
_BLOCK_POINTS, _SPOOL_BYTES = 1 << 18, 1 << 23
_INFO = struct.Struct("<5d2Q2d88x")  # centre, half the side, spacing, the hierarchy's place and size, GPS times
_ENTRY = struct.Struct("<4iQ2i")  # a node, its chunk's place and size, and its points
_HIERARCHY = LasRecord("copc", 1000, "EPT hierarchy", True, b"")


class Node(NamedTuple):
    level: int = 0
    x: int = 0
    y: int = 0
    z: int = 0

    def children(self) -> list["Node"]:
        return [Node(self.level + 1, *corner) for corner in product(*((2 * at, 2 * at + 1) for at in self[1:]))]

    def lineage(self) -> list["Node"]:
        return [Node(self.level - up, *(at >> up for at in self[1:])) for up in range(self.level + 1)]


@dataclass
class CopcOctree:
    centre: np.ndarray
    half_side: float
    spacing: float  # of the root's points
    nodes: list[Node] = field(default_factory=list)  # of the chunks, in their order

    @classmethod
    def of(cls, original: Original) -> "CopcOctree | None":
        """The original file's own, if it has a sound one."""
        records, back = original.parsed()[1], b"".join(original.gaps)
        at = back.find(record_bytes(_HIERARCHY)[2:20]) - 2  # its user and its number
        if not has_info(original) or at < 0:
            return None
        pages = back[at + len(record_bytes(_HIERARCHY)) :][: int.from_bytes(back[at + 20 : at + 28], "little")]
        entries = _ENTRY.iter_unpack(pages[: len(pages) - len(pages) % _ENTRY.size])
        filled = sorted((start, points, Node(*node)) for *node, start, _, points in entries if points > 0)
        if [points for _, points, _ in filled] != original.chunk_points or (original.points and not filled):
            return None
        *centre, half_side, spacing = _INFO.unpack(records[0].record.data)[:5]
        nodes = [node for *_, node in filled]
        return cls(np.array(centre), half_side, spacing, nodes) if all(0 <= n.level < 32 for n in nodes) else None

    def cube(self, node: Node) -> tuple[np.ndarray, float]:
        """Its lowest corner and its side."""
        side = 2 * self.half_side / 2**node.level
        return self.centre - self.half_side + side * np.array(node[1:]), side

    def holds(self, extents: Sequence[Extent], header: LasHeader) -> bool:
        """Whether each chunk lies in its node, but for the rounding of coordinates."""
        slack = 2 * np.abs(header["scale"])
        for node, extent in zip(self.nodes, extents, strict=True):
            (corner, side), (low, high) = self.cube(node), extent.corners(header)
            if (low < corner - slack).any() or (high > corner + side + slack).any():
                return False
        return True

    def hierarchy(self, start: int, chunks: Sequence[Chunk]) -> LasRecord:
        """In one page. `start` is the first chunk's place."""
        entries = {ancestor: (0, 0, 0) for node in [Node(), *self.nodes] for ancestor in node.lineage()}
        for node, chunk, place in zip(self.nodes, chunks, accumulate((x.size for x in chunks), initial=start)):
            entries[node] = place, chunk.size, chunk.points
        return _HIERARCHY._replace(data=b"".join(_ENTRY.pack(*node, *entries[node]) for node in sorted(entries)))

    def info(self, hierarchy: tuple[int, int], times: tuple[float, float]) -> LasRecord:
        data = _INFO.pack(*self.centre, self.half_side, self.spacing, *hierarchy, *times)
        return LasRecord("copc", 1, "COPC info", False, data)


def has_info(original: Original) -> bool:
    """Whether it begins as COPC does."""
    return any(x.record[:2] == ("copc", 1) and len(x.record.data) == _INFO.size for x in original.parsed()[1][:1])


class Records:
    """Records of points in bounded memory, which can be gone through again."""

    def __init__(self, blocks: Iterable[np.ndarray] = ()) -> None:
        self.count, self._spool = 0, Spool(_SPOOL_BYTES)
        self._loaders: list[Callable[[], np.ndarray]] = []
        for block in blocks:
            self.add(block)

    def add(self, block: np.ndarray) -> None:
        if len(block):
            self.count += len(block)
            self._loaders.append(self._spool.keep(block, block.nbytes))

    def __iter__(self) -> Iterator[np.ndarray]:
        return (load() for load in self._loaders)


def sorted_into_octree(records: Records, header: LasHeader) -> tuple[CopcOctree, Iterator[np.ndarray]]:
    """An octree, and each of its nodes' records. The octree gains the nodes as their records are taken."""
    low, high = Extent.around(map(extent_of, records)).corners(header)
    half_side = max(float((high - low).max() / 2), *np.abs(header["scale"]))
    octree = CopcOctree(low + half_side, half_side, 2 * half_side / _CELLS)
    return octree, _nodes_from(Node(), records, octree, header)


def _nodes_from(node: Node, records: Records, octree: CopcOctree, header: LasHeader) -> Iterator[np.ndarray]:
    """Depth first. Every node keeps its points in the order given, in which LAZ compresses them best."""
    children: list[Records] = []
    if records.count <= LEAF_POINTS or node.level == _DEEPEST:
        own = list(records)
    else:
        own, children = _split(records, *octree.cube(node), header)
    del records  # and its temporary file
    if own:
        octree.nodes.append(node)
        yield _joined(own)
    for child in node.children()[: len(children)]:
        yield from _nodes_from(child, children.pop(0), octree, header)


def _split(
    records: Records, corner: np.ndarray, side: float, header: LasHeader
) -> tuple[list[np.ndarray], list[Records]]:
    """One record of each cell of a cube, and each octant's others."""
    own, octants = [], [Records() for _ in range(8)]
    owners = np.full(_CELLS**3, -1, np.int64)  # the number of the record that stands for each cell
    done = 0
    for block in regrouped(records, iter(lambda: _BLOCK_POINTS, None)):
        cell, octant = np.zeros(len(block), np.int32), np.zeros(len(block), np.uint8)
        for name, scale, offset, low in zip("XYZ", header["scale"], header["offset"], corner):
            along = ((block[name] * scale + (offset - low)) * (_CELLS / side)).clip(0, _CELLS - 1).astype(np.int32)
            cell, octant = cell * _CELLS + along, octant * 2 + (along >= _CELLS // 2)
        hopeful = np.flatnonzero(owners[cell] < 0)
        owners[cell[hopeful]] = done + hopeful
        octant[hopeful[owners[cell[hopeful]] == done + hopeful]] = len(octants)
        *parts, kept = (block.take(np.flatnonzero(octant == number)) for number in range(len(octants) + 1))
        own.append(kept)
        for child, part in zip(octants, parts):
            child.add(part)
        done += len(block)
    return own, octants


def _joined(blocks: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([block.view(np.uint8) for block in blocks]).view(blocks[0].dtype)  # field by field is slow
