"""Statistics of a small cloud's points in the cells of a grid, from which its bits and its error can be foretold."""

from collections.abc import Sequence

import numpy as np

from pccodec.encoder.rate.setting import Setting
from pccodec.jit.compiling import compiled, inner

_SUMS, _FLOOR = 16, 0.002
_X, _Y = 1 << 42, 1 << 21  # a step along each in a cell's key


def grid_features(columns: np.ndarray, settings: Sequence[Setting]) -> np.ndarray:
    """A row for each setting. The first column is the logarithm of its number of cells."""
    low, sides = columns.min(1), np.array([[setting.side] for setting in settings])
    margins = (low / sides - np.array([setting.phase for setting in settings]) / 4) % 1
    count, sums = columns.shape[1], np.zeros((len(settings), _SUMS))
    table = np.empty(2 << count.bit_length(), np.int32)
    points, keys, moments = np.ascontiguousarray(columns.T - low), np.empty(count, np.int64), np.empty((count, 10))
    _describe(points, 1 / sides[:, 0], margins, table, keys, moments, sums)
    cells, by_cell, by_point = np.split(sums, [1, 9], 1)
    return np.log(np.hstack([cells, count / cells, by_cell / cells + _FLOOR, by_point / count + _FLOOR]))


@inner
def _place(table: np.ndarray, keys: np.ndarray, key: int) -> int:
    """In a hash table of cells' numbers: the key's own entry, or the empty one where it belongs."""
    last = len(table) - 1
    at = (key * 0x1E3779B97F4A7C15 >> 45) & last
    for _ in range(last):
        if table[at] < 0 or keys[table[at]] == key:
            break
        at = (at + 1) & last
    return at


@compiled
def _describe(
    points: np.ndarray,
    scales: np.ndarray,
    margins: np.ndarray,
    table: np.ndarray,
    keys: np.ndarray,
    moments: np.ndarray,
    sums: np.ndarray,
) -> None:
    """For each grid, sums over its cells of their points' moments and their neighbours."""
    for grid in range(len(scales)):
        table[:] = -1
        cells, scale, margin = 0, scales[grid], margins[grid]
        for at in range(len(points)):
            x, y, z = points[at, 0] * scale, points[at, 1] * scale, points[at, 2] * scale
            x, y, z = x + margin[0], y + margin[1], z + margin[2]
            key = int(x) * _X + int(y) * _Y + int(z)
            x, y, z = x - int(x) - 0.5, y - int(y) - 0.5, z - int(z) - 0.5
            place = _place(table, keys, key)
            if table[place] < 0:
                table[place], keys[cells] = cells, key
                moments[cells] = 0
                cells += 1
            _add(moments[table[place]], 0, (1.0, x, y, z, x * x, y * y, z * z, x * y, x * z, y * z), 1.0)
        for cell in range(cells):
            _add_cell(table, keys, keys[cell], moments[cell], sums[grid])


@inner
def _add_cell(table: np.ndarray, keys: np.ndarray, key: int, moments: np.ndarray, sums: np.ndarray) -> None:
    """Adds one cell's neighbours, and the offset, spread and thickness of its points."""
    count = moments[0]
    x, y, z = moments[1] / count, moments[2] / count, moments[3] / count
    xx, yy, zz = moments[4] / count - x * x + 1e-4, moments[5] / count - y * y + 1e-4, moments[6] / count - z * z + 1e-4
    xy, xz, yz = moments[7] / count - x * y, moments[8] / count - x * z, moments[9] / count - y * z
    minors = xx * yy + xx * zz + yy * zz - xy * xy - xz * xz - yz * yz
    thickness = (xx * yy * zz + 2 * xy * xz * yz - xx * yz * yz - yy * xz * xz - zz * xy * xy) / minors
    offset, spread = x * x + y * y + z * z, xx + yy + zz
    touching = within_parent = blocks = 0
    for axis in range(3):
        step, other = 1 << 21 * axis, 1 << 21 * ((axis + 1) % 3)
        if table[_place(table, keys, key + step)] >= 0:
            touching, within_parent = touching + 1, within_parent + (key & step == 0)
            blocks += table[_place(table, keys, key + step + other)] >= 0
    _add(sums, 0, (1.0, float(touching), float(within_parent), float(blocks), 1.0 * (count < 3)), 1.0)
    _add(sums, 5, (offset, spread, thickness, 1 / count), 1.0)
    _add(sums, 9, (offset, spread, thickness, min(xx, yy, zz), minors / spread), count)
    _add(sums, 14, (max(x * x, y * y, z * z), 1 / np.sqrt(count)), count)


@inner
def _add(sums: np.ndarray, start: int, terms: tuple[float, ...], weight: float) -> None:
    """`terms`, times `weight`, to the sums from `start` on."""
    for number in range(len(terms)):
        sums[start + number] += weight * terms[number]
