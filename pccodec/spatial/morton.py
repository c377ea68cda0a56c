"""Morton keys: the bits of x, y and z interleaved, x highest."""

import numpy as np

DEEPEST = 21  # bits an axis in an int64 key
_MASKS = (0x1FFFFF, 0x1F00000000FFFF, 0x1F0000FF0000FF, 0x100F00F00F00F00F, 0x10C30C30C30C30C3, 0x1249249249249249)
_SHIFTS = (32, 16, 8, 4, 2)
_BLOCK = 1 << 14  # rows at a time, to stay in cache


def interleave(cells: np.ndarray) -> np.ndarray:
    """[n, 3] integers from 0 to 2**21 - 1, to [n] keys."""
    keys = np.empty(len(cells), np.int64)
    for start in range(0, len(cells), _BLOCK):
        spread = cells[start : start + _BLOCK].T.astype(np.int64, order="C")
        for shift, mask in zip(_SHIFTS, _MASKS[1:]):
            spread |= spread << shift
            spread &= mask
        keys[start : start + _BLOCK] = spread[0] << 2 | spread[1] << 1 | spread[2]
    return keys


def deinterleave(keys: np.ndarray) -> np.ndarray:
    cells = np.empty((3, len(keys)), np.int64)
    for start in range(0, len(keys), _BLOCK):
        spread = keys[start : start + _BLOCK] >> np.array([[2], [1], [0]]) & _MASKS[-1]
        for shift, mask in zip(_SHIFTS[::-1], _MASKS[-2::-1]):
            spread |= spread >> shift
            spread &= mask
        cells[:, start : start + _BLOCK] = spread
    return cells.T


def sort(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The keys in order, and the stable permutation that puts them so."""
    index_bits = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + index_bits > 63:
        low_bits = 63 - index_bits  # two sorts of short keys are quicker than one argsort of long ones
        order = sort(keys & (1 << low_bits) - 1)[1]
        order = order[sort(keys[order] >> low_bits)[1]]
        return keys[order], order
    packed = keys << index_bits | np.arange(len(keys))  # a plain sort is several times as fast as an argsort
    packed.sort()
    return packed >> index_bits, packed & (1 << index_bits) - 1


def run_edges(keys: np.ndarray) -> np.ndarray:
    """Where each run of equal keys starts, and where the last one ends."""
    edge = np.ones(len(keys) + 1, bool)
    np.not_equal(keys[1:], keys[:-1], out=edge[1:-1])
    return edge.nonzero()[0]


def runs(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values among sorted keys, and how often each occurs."""
    edges = run_edges(keys)
    return keys[edges[:-1]], edges[1:] - edges[:-1]
