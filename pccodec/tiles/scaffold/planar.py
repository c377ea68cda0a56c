"""Masks that rule out children before a level's nodes are coded.

Depth cameras and decimal formats put coordinates on a few distinct values. Then the nodes of a whole
*slab* (one coordinate shared) or *line* (two shared) fill the same half of an axis, and saying so once is
far cheaper than learning it node by node.
"""

from collections.abc import Callable
from itertools import permutations
from typing import NamedTuple

import numpy as np

from pccodec import morton
from pccodec.entropy.adaptive import AdaptiveSymbols
from pccodec.entropy.coder import Coder
from pccodec.models.octree import HALVES, Level

FEWEST_NODES = 256
_SIZES = 8  # contexts


class Truth(NamedTuple):
    """What the encoder knows: the level's occupancy, and the bits that a mask would save on coding it."""

    occupancy: np.ndarray
    saving: Callable[[np.ndarray], float]


def code_allowed_children(coder: Coder, level: Level, rows: slice, truth: Truth | None) -> np.ndarray:
    """For each node of one cloud, the byte of children that it may have."""
    allowed = np.full(rows.stop - rows.start, 0xFF, np.uint8)
    nodes, slabs = (x.view(3, -1)[:, rows].cpu().numpy() for x in (level.slabs.node, level.slabs.slab))
    discrete = [_code_sides(coder, allowed, axis, nodes[axis] - rows.start, slabs[axis], truth) for axis in range(3)]
    corner = level.corner[rows].cpu().numpy()
    for axis, other in permutations(range(3), 2):
        if discrete[other] and len(undecided := np.flatnonzero(_either_side(allowed, axis))):
            line = corner[undecided, other].astype(np.int64) * (int(corner.max()) + 1) + corner[undecided, axis]
            line, order = morton.sort(line)
            _code_sides(coder, allowed, axis, undecided[order], line, truth)
    return allowed


def _either_side(children: np.ndarray, axis: int) -> np.ndarray:
    return (children & HALVES[axis, 0] > 0) & (children & HALVES[axis, 1] > 0)


def _code_sides(
    coder: Coder, allowed: np.ndarray, axis: int, nodes: np.ndarray, sets: np.ndarray, truth: Truth | None
) -> bool:
    """If it pays, code which halves of `axis` each run of equal `sets` fills, and narrow `allowed` by them."""
    sizes = morton.runs(sets)[1]
    context, sides, pays = np.minimum(sizes, _SIZES) - 1, None, None

    def narrowed(sides: np.ndarray) -> np.ndarray:
        narrow = allowed.copy()
        narrow[nodes] &= np.repeat(np.append(HALVES[axis], np.uint8(0xFF))[sides], sizes)
        return narrow

    if truth is not None:
        filled = np.bitwise_or.reduceat(truth.occupancy[nodes], sizes.cumsum() - sizes)
        sides = (filled & HALVES[axis, 1] > 0).astype(np.int32) + _either_side(filled, axis)  # lower, upper, both
        # The margins cover the error of the saving, which is sampled, and what the learners would gain unaided.
        cost = 1.15 * _entropy(context, sides) + len(allowed) / 200
        pays = sizes[sides < 2].sum() > cost / 2 and truth.saving(narrowed(sides)) - truth.saving(allowed) > cost
    if not coder.number(2, pays):
        return False
    allowed[:] = narrowed(AdaptiveSymbols(_SIZES, 3).code(coder, context, sides))
    return True


def _entropy(context: np.ndarray, sides: np.ndarray) -> float:
    counts = np.bincount(3 * context + sides, minlength=3 * _SIZES).reshape(-1, 3) + 0.5
    return float(-(counts * np.log2(counts / counts.sum(1, keepdims=True))).sum())
