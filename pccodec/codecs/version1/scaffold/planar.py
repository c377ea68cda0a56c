"""Flags that rule out children before a level's nodes are read: a whole slab or line fills one half of an axis."""

from itertools import permutations

import numpy as np

from pccodec.codecs.version1.adaptive import AdaptiveSymbols
from pccodec.entropy.bulk.coder import BulkDecoder
from pccodec.models.octree import HALVES
from pccodec.spatial import morton

_FEWEST_NODES = 256
_SIZES = 8  # contexts


def read_allowed_children(decoder: BulkDecoder, corner: np.ndarray) -> np.ndarray:
    """For each node, the byte of children that it may have."""
    allowed, corner = np.full(len(corner), 0xFF, np.int32), corner.astype(np.int64)

    def read_sides(axis: int, nodes: np.ndarray, sets: np.ndarray) -> bool:
        if not decoder.number(2):
            return False
        sets, order = morton.sort(sets)
        sizes = morton.runs(sets)[1]
        sides = AdaptiveSymbols(_SIZES, 3).read(decoder, np.minimum(sizes, _SIZES) - 1)
        allowed[nodes[order]] &= np.repeat(np.append(HALVES[axis], 0xFF)[sides], sizes)
        return True

    if len(allowed) >= _FEWEST_NODES:
        discrete = [read_sides(axis, np.arange(len(corner)), corner[:, axis]) for axis in range(3)]
        for axis, other in permutations(range(3), 2):
            undecided = np.flatnonzero((allowed & HALVES[axis, 0] > 0) & (allowed & HALVES[axis, 1] > 0))
            if discrete[other] and len(undecided):
                read_sides(axis, undecided, corner[undecided, other] * (corner.max() + 1) + corner[undecided, axis])
    return allowed
