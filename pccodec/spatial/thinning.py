"""One point for each cube of a grid, from points that come piece by piece."""

from typing import Any

import numpy as np

from pccodec.jit.compiling import compiled

_BLOCK = 1 << 14  # rows at a time, so that the table grows with the cubes and not with the points
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Thinning:
    """Keeps the first finite point that each cube gets. Cubes are known by 64-bit hashes, which almost never clash."""

    def __init__(self, sides: np.ndarray) -> None:
        self._sides = sides
        self._table, self._cubes = np.zeros(1, np.uint64), 0  # open addressing; 0 is a free slot

    def rows(self, xyz: np.ndarray) -> np.ndarray:
        """Of the points whose cubes are new."""
        starts = range(0, len(xyz) or 1, _BLOCK)
        return np.concatenate([start + self._block_rows(xyz[start : start + _BLOCK]) for start in starts])

    def _block_rows(self, xyz: np.ndarray) -> np.ndarray:
        if 2 * (self._cubes + len(xyz)) >= len(self._table):
            known, self._table = (
                self._table[self._table != 0],
                np.zeros(4 << (self._cubes + len(xyz)).bit_length(), "u8"),
            )
            _insert(known, self._table, np.empty(len(known), bool))
        keys, is_new = np.empty(len(xyz), np.uint64), np.empty(len(xyz), bool)
        _hash_cubes(np.ascontiguousarray(xyz, np.float64), self._sides, np.empty(3), keys)
        _insert(keys, self._table, is_new)
        rows = np.flatnonzero(is_new)
        self._cubes += len(rows)
        return rows[np.isfinite(xyz[rows]).all(1)]


@compiled
def _hash_cubes(xyz: Any, sides: Any, cube: Any, keys: Any) -> None:
    """An odd key for each point's cube, from the bits of its indices as doubles, which cannot overflow."""
    words = cube.view(np.uint64)
    for row in range(len(xyz)):
        key = np.uint64(0)
        for axis in range(3):
            cube[axis] = np.floor(xyz[row, axis] / sides[axis]) + 0.0  # the sum turns -0 into 0
            key = (key ^ words[axis] ^ words[axis] >> np.uint64(32)) * _MIXER
            key ^= key >> np.uint64(29)
        keys[row] = key * _MIXER | np.uint64(1)


@compiled
def _insert(keys: Any, table: Any, is_new: Any) -> None:
    """Into a table whose size is a power of two, and which has room to spare."""
    last = np.uint64(len(table) - 1)
    for row in range(len(keys)):
        slot = keys[row] >> np.uint64(24) & last
        while table[slot] and table[slot] != keys[row]:
            slot = slot + np.uint64(1) & last
        is_new[row], table[slot] = not table[slot], keys[row]
