"""scan-frames.md: Depth cameras."""

from types import SimpleNamespace

import numpy as np

from .arithmetic import clip, f32
from .ranges import BLANK, read_blanks, read_ranges
from .surroundings import Surroundings, back
from .targets import GRID, Spacing, read_target

AXES = [(0, 1, 2), (1, 2, 0), (0, 2, 1), (1, 0, 2), (2, 1, 0), (2, 0, 1)]


class Camera:
    def __init__(self, stream, n):
        self.width, self.axes, self.formula = stream.number(16383) + 1, stream.number(5), stream.number(5)
        self.centre, self.factor = stream.floats(2), stream.floats(2)
        self.bends = clip(np.array(stream.floats(72)), -1e6, 1e6).reshape(2, 36) if stream.flag() else None
        self.packed = stream.flag()
        self.pixels = stream.number(min(16 * n, 2**22) - 1) + 1 if self.packed else n
        spacing = Spacing(stream)
        levels = np.array(stream.list(stream.number(n - 1) + 1))
        self.depths = spacing.coordinate(levels, "f8")
        self.units = clip(levels, -(2**22), 2**22) if spacing.of == GRID else self.depths

    def model(self, level):
        (down, across), d, model = (
            divmod(np.arange(self.pixels), self.width),
            self.depths[level],
            np.zeros((self.pixels, 3)),
        )
        model[:, AXES[self.axes][2]] = d
        for side, position in enumerate((across, down)):
            value = _lateral(self.formula, position, self.centre[side], self.factor[side], d, self.units[level]).astype(
                "f8"
            )
            if self.bends is not None:
                value += _bend(self.bends[side], 2 * across / self.width - 1, 2 * down / self.width - 1) * d
            model[:, AXES[self.axes][side]] = value
        return model


def read_depth(stream, memory, n, dtype, placement=None):
    camera = Camera(stream, n)
    width, packed, pixels, depths = camera.width, camera.packed, camera.pixels, camera.depths

    near = back(pixels, 1, 2, width, width + 1, max(width - 1, 1), 2 * width, 1, max(width - 2, 1))
    follows = (old := memory.before.get("camera")) and old.width == width
    past, old_row = np.full((pixels, 2), -1), np.full(pixels, -1)
    if follows:
        for i in range(min(pixels, len(old.row))):
            old_row[i], past[i, 0] = old.row[i], (depths < old.depth[i]).sum() if old.depth[i] != 0 else -1
        past[:-1, 1] = past[1:, 0]
    patterns, which = read_blanks(stream, memory, dtype, near, past[:, 0] >= 0)
    filled, kind = which == 0, BLANK * (which != 0)
    if follows and not stream.flag():
        past[:] = -1
    level, hints = read_ranges(stream, memory.net("depth"), near, kind, np.ones(pixels), past)

    (down, across), d, model = divmod(np.arange(pixels), width), depths[level], camera.model(level)
    if placement:
        model = placement.placed(stream, memory, model, np.zeros(pixels), near, kind)
    xyz = read_target(stream, memory, model, dtype, near, kind)
    xyz[~filled] = patterns[which[~filled] - 1]

    row, kept = (np.maximum(filled.cumsum() - 1, 0), filled) if packed else (np.arange(pixels), slice(None))
    memory.kept["camera"] = SimpleNamespace(width=width, depth=(measure := np.where(filled, d, 0)), row=row)
    kind, keys = (down & 1) * 2 + (across & 1) + 4 * ~filled, np.int32([across, np.minimum(down, 2**20)])
    facts = row[near[kept]], kind[kept], hints[kept], keys[:, kept], [measure[kept]]
    return xyz[kept], Surroundings("depth", *facts, old_row[kept] if follows else None)


def _lateral(formula, position, centre, f, d, units):
    if formula:
        position, centre, f, d, units = map(f32, (position, centre, f, d, units))
    o = position - centre
    return [o * f * d, o * d * f, o * f * d, o * units * f, o * d / f, o / f * d][formula]


def _bend(weights, u, v):
    rows, total = np.split(weights, np.arange(8, 1, -1).cumsum()), 0
    for w in rows[::-1]:
        line = 0
        for weight in w[::-1]:
            line = line * u + weight
        total = total * v + line
    return total
