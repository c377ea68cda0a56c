"""Points as a set: the scaffold for as many levels as it pays, then raw low bits, then counts of duplicates."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from pccodec.codecs.scaffold.stream import code_levels
from pccodec.entropy.bulk.coder import BulkCoder
from pccodec.entropy.bulk.integers import bit_length, code_list
from pccodec.entropy.bulk.scalars import code_flag
from pccodec.entropy.serial import streams
from pccodec.errors import CorruptStreamError
from pccodec.models import Networks
from pccodec.models.octree import Level
from pccodec.spatial import morton

_FEWEST = 32  # distinct points that are worth loading the network for
_ISOLATED = 0.9  # cells a point, beyond which a level is mostly lone points
_WORTHWHILE = 0.99  # of the raw bits: a level of lone points that costs more is the last

Levels = Callable[[int, int], Iterator[Level]]  # from a depth and a count of points: the root, and those below it
Lists = Callable[[BulkCoder, int, np.ndarray | None], np.ndarray]  # version 1 has another code for them


class Octree:
    """The encoder's view of [3, n] cells: sorted, with duplicates merged."""

    def __init__(self, cells: np.ndarray) -> None:
        unsigned = cells.view(np.uint64)
        self.widths = bit_length(unsigned.max(1))
        self.depth, below = _depths(self.widths)
        keys, self.order = morton.sort(morton.interleave((unsigned >> below if below else cells).T))
        first = np.append(True, keys[1:] != keys[:-1])
        if below and not first.all():
            tied = np.flatnonzero(~first | np.append(~first[1:], False))
            self.order[tied] = self.order[tied][np.lexsort((*unsigned[:, self.order[tied]], keys[tied]))]
            first[1:] = np.diff(cells.take(self.order, 1)).any(0)
        self.repeats = np.diff(np.flatnonzero(np.append(first, True)))
        self.keys, self._rows, self._cells = keys[first], self.order[first], unsigned

    def low_bits(self, axis: int) -> np.ndarray:
        return self._cells[axis, self._rows]

    @cached_property
    def fewest_bits(self) -> np.ndarray:
        """A hopeful estimate of the stream from each level on, without running the network."""
        parting = (bit_length(self.keys[1:] ^ self.keys[:-1]) + 2) // 3
        nodes = np.append(0, np.cumsum(np.bincount(parting, minlength=self.depth + 1)[:0:-1])) + 1
        parents, children = nodes[:-1], nodes[1:]
        axes = (self.widths[:, None] >= self.widths.max() - np.arange(self.depth)).sum(0)
        # A lone child takes a bit an axis to place and each sibling takes more. The denser, the more predictable.
        blind = np.minimum(axes * parents + 3.3 * (children - parents), 2**axes * parents)
        raw = len(self.keys) * np.minimum(self.widths, _depths(self.widths)[1]).sum()
        levels = blind * np.maximum(1.15 * parents / children - 0.22, 0)
        return np.append(levels, raw)[::-1].cumsum()[::-1]


def _depths(widths: np.ndarray) -> tuple[int, int]:
    """The levels that the scaffold can code, and those below them."""
    depth = min(int(widths.max()), morton.DEEPEST)
    return depth, int(widths.max()) - depth


class ScaffoldWriter:
    """Codes an octree's levels as they are asked for. `watch` is told how many, and their bytes; it may raise."""

    def __init__(self, tree: Octree, networks: Networks, watch: Callable[[int, float], None]) -> None:
        self.tree, self._networks, self._watch = tree, networks, watch
        self.encoder, self.next_pays = streams.SerialCoder.encoder(), len(tree.keys) >= _FEWEST

    def levels(self, depth: int, points: int) -> Iterator[Level]:
        tree, before = self.tree, 0.0
        yield (parents := Level.root())
        below = code_levels(self.encoder, depth, points, self._networks, morton.runs(tree.keys)[0])
        for coded, level in enumerate(below, 1):
            self._watch(coded, self.encoder.bits / 8)
            raw = len(level) * int((tree.widths > tree.widths.max() - coded).sum())
            self.next_pays = len(parents) <= _ISOLATED * points or self.encoder.bits - before < _WORTHWHILE * raw
            yield level
            parents, before = level, self.encoder.bits


def _code_counts(coder: BulkCoder, lists: Lists, counts: np.ndarray | None, groups: int, total: int) -> np.ndarray:
    """How `total` things fall into groups, none of them empty."""
    if groups in (1, total):
        return np.full(groups, total // groups)
    coded = np.minimum(lists(coder, groups, None if counts is None else counts - 1), total).view(np.int64) + 1
    if coded.sum() != total:
        raise CorruptStreamError("a tile's cells do not hold its number of points")
    return coded


def code_octree(
    coder: BulkCoder, count: int, scaffold: Levels, writer: ScaffoldWriter | None = None, lists: Lists = code_list
) -> np.ndarray:
    """Returns [3, count] cells, in the order of `tree.order`."""
    tree = None if writer is None else writer.tree
    widths = coder.uniform(np.full(3, 65), None if tree is None else tree.widths)
    distinct = count - coder.number(count, None if tree is None else count - len(tree.keys))
    depth, below = _depths(widths)
    levels, level = scaffold(depth, distinct), 0
    nodes = next(levels)
    while level < depth and code_flag(coder, None if writer is None else writer.next_pays):
        nodes, level = next(levels), level + 1
    crowds = None if tree is None else morton.runs(tree.keys >> 3 * (depth - level))[1]
    crowds = _code_counts(coder, lists, crowds, len(nodes), distinct)
    cells = np.repeat(nodes.corner.T.astype(np.int64, order="C"), crowds, 1)
    if remaining := below + depth - level:
        for axis, width in enumerate(np.minimum(widths, remaining)):
            low = coder.bits(np.full(distinct, width), None if tree is None else tree.low_bits(axis))
            cells[axis] = cells[axis] << remaining | low.view(np.int64)
    repeats = _code_counts(coder, lists, None if tree is None else tree.repeats, distinct, count)
    return cells if distinct == count else np.repeat(cells, repeats, 1)
