"""The file's order, given the points in another."""

from itertools import permutations

import numpy as np

from pccodec.entropy.coder import Coder, pick
from pccodec.errors import CorruptStreamError

_AXIS_ORDERS = tuple(permutations(range(3)))
UNCHANGED, SHUFFLED = len(_AXIS_ORDERS), len(_AXIS_ORDERS) + 1
_BATCHES = 8  # each batch takes this share of the rows that are left, and wastes 0.1 bit a point


def find_sorting(cells: np.ndarray, order: np.ndarray) -> int:
    """How the file is sorted: by one of the orders of the axes, as `order` is, or not at all."""
    if (order[1:] > order[:-1]).all():
        return UNCHANGED
    unsigned = cells.view(np.uint64)
    rises, level = unsigned[:, 1:] > unsigned[:, :-1], unsigned[:, 1:] == unsigned[:, :-1]
    for sorting, (first, second, third) in enumerate(_AXIS_ORDERS):
        if (rises[first] | level[first] & (rises[second] | level[second] & (rises[third] | level[third]))).all():
            return sorting
    return SHUFFLED


def permutation_bits(sorting: int, count: int) -> float:
    return count * max(np.log2(count) - 1.35, 0) if sorting == SHUFFLED else 0.0


def code_order(coder: Coder, cells: np.ndarray, sorting: int | None, order: np.ndarray | None) -> np.ndarray:
    """Returns [3, n] `cells` in the file's order. `order` holds each one's row in the file."""
    sorting = coder.number(SHUFFLED + 1, sorting)
    if sorting == UNCHANGED:
        return cells
    if sorting < UNCHANGED:
        return cells.take(np.lexsort([_narrow(cells[axis]) for axis in reversed(_AXIS_ORDERS[sorting])]), 1)
    count = cells.shape[1]
    free, restored = np.arange(count), np.empty_like(cells)
    while len(free):
        batch = slice(count - len(free), count - len(free) + -(-len(free) // _BATCHES))
        ranks = None if order is None else np.searchsorted(free, pick(order, batch))
        ranks = coder.uniform(np.full(batch.stop - batch.start, len(free)), ranks)
        restored[:, free[ranks]] = cells[:, batch]
        free = np.delete(free, ranks)
        if len(free) != count - batch.stop:
            raise CorruptStreamError("two points claim the same row")
    return restored


def _narrow(indices: np.ndarray) -> np.ndarray:
    """numpy sorts 16-bit keys by radix, many times as fast."""
    unsigned = indices.view(np.uint64)
    return unsigned.astype(np.min_scalar_type(unsigned.max()))
