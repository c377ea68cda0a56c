"""Which halves of each slab hold points.

Depth cameras and decimal formats put coordinates on a few distinct values. Then whole slabs of a level
are empty on one side, and saying so once is far cheaper than learning it node by node.
"""

import numpy as np

from pccodec.entropy.adaptive import AdaptiveSymbols
from pccodec.entropy.coder import Coder
from pccodec.models.octree import HALVES, Level

_FEWEST_NODES = 256


def code_allowed_children(coder: Coder, level: Level, occupancy: np.ndarray | None) -> np.ndarray:
    """For each node, the byte of children that it may have."""
    allowed = np.full(len(level), 0xFF, np.uint8)
    if len(level) < _FEWEST_NODES:
        return allowed
    nodes, slabs = (x.cpu().numpy().reshape(3, -1) for x in (level.slabs.node, level.slabs.slab))
    for node, slab, (lower, upper) in zip(nodes, slabs, HALVES):
        sizes = np.bincount(slab - slab[0])
        context, sides, worthwhile = np.minimum(sizes, 8) - 1, None, None
        if occupancy is not None:
            filled = np.bitwise_or.reduceat(occupancy[node], sizes.cumsum() - sizes)
            sides = ((filled & lower) > 0) + 2 * ((filled & upper) > 0) - 1  # lower, upper or both
            worthwhile = _pays(sizes, context, sides)
        if coder.number(2, worthwhile):
            sides = AdaptiveSymbols(8, 3).code(coder, context, sides)
            allowed[node] &= np.repeat(np.array([lower, upper, 0xFF], np.uint8)[sides], sizes)
    return allowed


def _pays(sizes: np.ndarray, context: np.ndarray, sides: np.ndarray) -> bool:
    """A node in a one-sided slab is taken to save half a bit: the network would have guessed the rest."""
    counts = np.bincount(3 * context + sides, minlength=24).reshape(8, 3) + 0.5
    cost = -(counts * np.log2(counts / counts.sum(1, keepdims=True))).sum()
    return bool(sizes[sides < 2].sum() / 2 > cost)
