"""Points as a set: the scaffold for as many levels as it pays, then raw low bits, then counts of duplicates."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from pccodec import morton
from pccodec.entropy.adaptive import bit_length
from pccodec.entropy.coder import Coder, Encoder
from pccodec.entropy.scalars import code_flag, code_list
from pccodec.errors import CorruptStreamError

if TYPE_CHECKING:
    from pccodec.models import Networks

_FEWEST = 32  # distinct points that are worth loading the network for
_ISOLATED = 0.9  # cells a point, beyond which a level is mostly lone points
_WORTHWHILE = 0.99  # of the raw bits: a level of lone points that costs more is the last

Watch = Callable[[int], None] | None  # told how many levels have been coded; it may raise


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


def _scaffold(coder: Coder, networks: "Networks", depth: int, count: int, tree: Octree | None) -> Iterator[np.ndarray]:
    from pccodec.tiles.scaffold.stream import Scaffolding, code_levels  # loads torch, which a tile may not need

    keys = None if tree is None else morton.runs(tree.keys)[0]
    yield from code_levels(Scaffolding(coder, depth, count, keys), networks)


def _code_counts(coder: Coder, counts: np.ndarray | None, groups: int, total: int) -> np.ndarray:
    """How `total` things fall into groups, none of them empty."""
    if groups in (1, total):
        return np.full(groups, total // groups)
    coded = np.minimum(code_list(coder, groups, None if counts is None else counts - 1), total).view(np.int64) + 1
    if coded.sum() != total:
        raise CorruptStreamError("a tile's cells do not hold its number of points")
    return coded


def code_octree(
    coder: Coder, networks: "Networks", count: int, tree: Octree | None = None, watch: Watch = None
) -> np.ndarray:
    """Returns [3, count] cells, in the order of `tree.order`."""
    widths = coder.uniform(np.full(3, 65), tree and tree.widths)
    distinct = count - coder.number(count, None if tree is None else count - len(tree.keys))
    depth, below = _depths(widths)
    levels, keys, level = _scaffold(coder, networks, depth, distinct, tree), np.zeros(1, np.int64), 0
    pays = distinct >= _FEWEST
    while level < depth and code_flag(coder, pays):
        before, parents = coder.bits_used() if isinstance(coder, Encoder) else 0, len(keys)
        keys, level = next(levels), level + 1
        if watch:
            watch(level)
        if isinstance(coder, Encoder) and parents > _ISOLATED * distinct:
            raw = len(keys) * int((widths > below + depth - level).sum())
            pays = coder.bits_used() - before < _WORTHWHILE * raw
    crowds = None if tree is None else morton.runs(tree.keys >> 3 * (depth - level))[1]
    cells = np.repeat(morton.deinterleave(keys).T, _code_counts(coder, crowds, len(keys), distinct), 1)
    if remaining := below + depth - level:
        for axis, width in enumerate(np.minimum(widths, remaining)):
            low = coder.bits(np.full(distinct, width), None if tree is None else tree.low_bits(axis))
            cells[axis] = cells[axis] << remaining | low.view(np.int64)
    repeats = _code_counts(coder, tree and tree.repeats, distinct, count)
    return cells if distinct == count else np.repeat(cells, repeats, 1)
