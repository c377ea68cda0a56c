"""Whether points show a scanner's grid, which the scaffold learns and other coders do not."""

import numpy as np

from pccodec.spatial import morton

_PATCH = 4096  # points
_FEWEST_PAIRS = 256
_SPARSE = 3.5  # children a node: fuller nodes have both halves of most axes, and nothing to tell


def grid_bits(cells: np.ndarray) -> float:
    """Roughly what a grid saves on each of [3, n] cells, judged on one patch of neighbours.

    On a grid, nodes that follow each other in a slab mostly fill the same half of its axis. A floor or a wall does that
    for one axis too, so it is the second best axis that counts.
    """
    if cells.view(np.uint64).max() >> morton.DEEPEST:
        return 0.0
    reach = np.abs(cells - cells[:, cells.shape[1] // 2, None]).max(0)
    patch = cells[:, reach.argpartition(_PATCH)[:_PATCH]] if len(reach) > _PATCH else cells
    keys, saved = morton.runs(np.sort(morton.interleave(patch.T)))[0], np.zeros(3)
    while len(keys) > _FEWEST_PAIRS:
        parents, edges = morton.runs(keys >> 3)[0], morton.run_edges(keys >> 3)[:-1]
        if len(keys) < _SPARSE * len(parents):
            upper, lower = np.bitwise_or.reduceat(keys, edges), np.bitwise_or.reduceat(~keys, edges)
            for axis, slab in enumerate(morton.deinterleave(parents).T):
                slab, order = morton.sort(slab)
                side = ((upper >> 2 - axis & 1) - (lower >> 2 - axis & 1))[order]
                agreement = (side[1:] * side[:-1])[slab[1:] == slab[:-1]]
                saved[axis] += agreement.sum() ** 2 / (np.count_nonzero(agreement) + _FEWEST_PAIRS)
        keys = parents
    return 3 * float(np.median(saved)) / patch.shape[1]
