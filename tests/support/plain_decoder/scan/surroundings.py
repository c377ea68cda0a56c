"""scan.md: Surroundings, and Spatial surroundings."""

from bisect import bisect

import numpy as np

from .arithmetic import clip, f32, length, singles, size, unword, word


class Surroundings:
    def __init__(self, name, near, kind=0, hints=0, keys=(), measures=(), past=None):
        rows, near = np.arange(len(near))[:, None], np.array(near)
        self.name, self.keys, self.measures, self.past = name, list(keys), list(measures), past
        self.near = np.where((near < 0) | (near >= rows), np.maximum(rows - 1, 0), near)
        self.kind = np.zeros(len(near), int) + kind
        self.hints = clip(np.zeros((len(near), 4), f32) + hints, -4, 4)


def back(n, *steps):
    rows = np.arange(n)[:, None]
    return np.where(rows >= steps, rows - steps, np.maximum(rows - 1, 0))


def curve_cells(cells):
    return cells >> max(length(cells.max()) - 20, 0)


def morton(a, b, c):
    return sum(((a >> k & 1) << 2 | (b >> k & 1) << 1 | c >> k & 1) << 3 * k for k in range(21)).tolist()


def dot(a, b):
    return a[..., 0] * b[..., 0] + a[..., 1] * b[..., 1] + a[..., 2] * b[..., 2]


def spatial(cells, fast, name="scattered"):
    cells, n = curve_cells(cells), len(cells)
    (x, y, z), t = cells.T, (1 << length(cells.max())) // 3
    curves = [morton(x, y, z), morton(z + t, x + t, y + t), morton(y + 2 * t, z + 2 * t, x + 2 * t)][: 1 if fast else 3]
    rings = [[(curve[0], 0)] for curve in curves]
    near, kind, hints = np.zeros((n, 8), int), np.zeros(n, int), np.zeros((n, 4), f32)
    for row in range(1, n):
        candidates = np.full(32, row - 1)
        for c, (curve, ring) in enumerate(zip(curves, rings)):
            gap = bisect(ring, (curve[row], row))
            for s in range(5):
                candidates[10 * c + 2 * s] = ring[(gap - 1 - s) % row][1]
                candidates[10 * c + 2 * s + 1] = ring[(gap + s) % row][1]
            ring.insert(gap, (curve[row], row))
        near[row], kind[row], hints[row] = _neighbours(candidates, f32(cells[candidates] - cells[row]))
    return Surroundings(name, near, kind, hints)


def _neighbours(candidates, o):
    chosen = np.zeros(32, bool)

    def choose(cost):
        key = (np.where(chosen, 0x7F000000, word(cost) & -32) | np.arange(32)).min()
        chosen[candidates == candidates[key & 31]] = True
        return candidates[key & 31], unword(key & -32), o[key & 31]

    def toward(target):
        return choose(dot(o - target, o - target) + dot(o, o) * 0.5)

    last, d0, a = choose(dot(o, o))
    side, d1, b = choose(dot(o, o) + dot(o, a) * dot(o, a) / (dot(a, a) + 2**-10))
    side_before, d2, _ = toward(a + b)
    side_after = toward(b - a)[0]
    row, d4, _ = choose(dot(o, o))
    second, other = toward(a + a)[0], toward(b + b)[0]
    extra, d7, _ = choose(dot(o, o))
    kind = (d1 > d0 * 1.5) + 2 * (d2 > d0 * 1.5) + 4 * (d4 > d0 * 2.5) if d0 > 2**-20 else 7
    hints = singles(a[2] / (np.sqrt(d0) + 1) * 2, size(d0) * 0.25, size(d1) - size(d0), size(d7) - size(d1))
    return (last, second, side, side_before, side_after, other, row, extra), kind, clip(hints, -2, 2)
