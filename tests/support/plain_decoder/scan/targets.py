"""scan-frames.md: From the model to the points."""

from bisect import bisect_right

import numpy as np

from .arithmetic import LAST, ROW, clip, f32, length, log2, nearest, word, wrap
from .columns import cast, from_ordinals
from .ranges import BLANK

SINGLES, DOUBLES, GRID, DIGITS = range(4)
DECADE = [float(f"1e{k - 12}") for k in range(20)]


def tame(model):
    return np.where(abs(model) > 2**-60, clip(model, -1e12, 1e12), 0)


def read_target(stream, memory, model, dtype, near, kind):
    return (_read_corrections if stream.flag() else read_places)(stream, memory, tame(model), dtype, near, kind)


def _read_corrections(stream, memory, model, dtype, near, kind):
    step, drifting, usual = stream.float(), stream.flag(), 0
    chance, table = memory.states("corrections", 32), memory.tables("corrections", 48)
    moves, far = np.zeros((len(model), 3), int), [0] * len(model)
    for row, last in enumerate(near[:, LAST]):
        if drifting:
            moves[row] = moves[last]
        if kind[row] == BLANK:
            continue
        reach, moving = min(length(nearest(abs(model[row, 0]) + abs(model[row, 1]))), 7), 0
        far[row] = stream.learned_bit(chance, reach * 4 + 2 * far[last] + far[near[row, ROW]])
        for axis in range(3 * far[row]):
            move = stream.residual(table[(axis * 2 + moving) * 8 + min(usual >> 3, 7)], clip((usual >> 4) - 2, 0, 56))
            moves[row, axis] += move
            usual += (16 * length(abs(move)) - usual) >> 3
            moving |= move != 0
        model[row] += moves[row] * step
    return cast(model, dtype)


class Spacing:
    def __init__(self, stream):
        self.of = stream.number(3)
        if self.of == GRID:
            self.scale, self.divisor = stream.floats(2)
            self.unit = self.scale / self.divisor
        if self.of == DIGITS:
            self.digits = stream.number(8) + 1
            self.unit = 10 ** (self.digits - 1)

    def coordinate(self, v, dtype):
        if self.of == GRID:
            return cast(v * self.scale / self.divisor, dtype)
        if self.of != DIGITS:
            return from_ordinals(v, "f4" if self.of == SINGLES else "f8").astype(dtype)
        p = np.where(v < 0, ~v, v)
        decade, m = divmod(p - 1, 9 * self.unit)
        e, powers = clip(decade, 0, 19) - 12 - (self.digits - 1), np.array([float(10**k) for k in range(21)])
        magnitude = np.where(p == 0, 0, (m + self.unit) * powers[np.maximum(e, 0)] / powers[np.maximum(-e, 0)])
        return np.where(v < 0, -magnitude, magnitude).astype(dtype)

    def locate(self, x):
        if self.of == GRID:
            return nearest(x / self.unit), clip(x / self.unit - nearest(x / self.unit), -0.5, 0.5), self.unit
        s = abs(x) if abs(x) > 2**-70 else 0.0
        if self.of == SINGLES:
            place = int(word(s))
            spacing = 2.0 ** ((place >> 23) - 150)
            above = (s - float(f32(s))) / spacing
        elif self.of == DOUBLES:
            place, above = _bits(s), 0
            spacing = 2.0 ** (max((place >> 52) - 52, 800) - 1023)
        else:
            k = max(bisect_right(DECADE, s) - 1, 0)
            spacing = DECADE[k] / self.unit
            exact = s / spacing + (9 * k - 1) * self.unit + 1 if s >= DECADE[0] else 0
            place, above = nearest(exact), clip(exact - nearest(exact), -0.5, 0.5)
        return (~place, -above, spacing) if x < 0 else (place, above, spacing)


def _bits(x):
    return int(np.float64(x).view("i8"))


def _margin(above):
    return 5 - min(length(int((0.5 - abs(above)) * 63)), 5)


def read_places(stream, memory, model, dtype, near, kind):
    spacing, v, negative = read_cells(stream, memory, model, near, kind)
    xyz = spacing.coordinate(v, dtype)
    xyz.flat[negative] = -0.0
    return xyz


def read_cells(stream, memory, model, near, kind):
    spacing, seeks, model = Spacing(stream), stream.flag(), model.tolist()
    chance, table = memory.states(f"last places {spacing.of}", 192), memory.tables(f"last places {spacing.of}", 1152)
    levels, latest, v, exact = np.full(144, -1, f32), {}, np.ones((len(model), 3), int), (kind == BLANK).tolist()
    for row in np.flatnonzero(kind != BLANK):
        known = doubtful = widest = 0
        for axis, x in enumerate(model[row]):
            slot = axis, _bits(x) * 0x1E3779B97F4A7C15 >> 49 & 0x7FFF
            twin, latest[slot] = latest.get(slot, -1) if seeks else -1, row
            v[row, axis], above, step = spacing.locate(x)
            widest = max(widest, step)
            if twin >= 0 and model[twin][axis] == x:
                v[row, axis], known = v[twin, axis], known | 1 << axis
            else:
                doubtful = max(doubtful, abs(above))
        context = (known * 6 + _margin(doubtful)) * 4 + 2 * exact[near[row, LAST]] + exact[near[row, ROW]]
        exact[row] = stream.learned_bit(chance, context)
        if not exact[row]:
            _read_departures(stream, table, levels, spacing, model[row], v[row], known, widest)
    zeros = np.flatnonzero(v == 0) if spacing.of == GRID else []
    return spacing, v, zeros[stream.rows(len(zeros))] if len(zeros) else []


def _read_departures(stream, table, levels, spacing, point, v, known, widest):
    """Changes `v`, which has the places expected of one point."""
    minor, slip, so_far = 0 if abs(point[0]) < abs(point[1]) else 1, 0, 0
    for turn, axis in enumerate((minor, 1 - minor, 2)):
        place, above, step = spacing.locate(point[axis] + slip)
        if repeats := known >> axis & 1:
            place, above = int(v[axis]), 0
        role = 3 * repeats + turn
        i = role * 24 + clip(int(log2(widest) - log2(step)), 0, 23)
        level = int(2 * float(levels[i]) + 4)
        shift = min(max(level - 6, 0) >> 1, 56)
        doubt = so_far + 1 if so_far else turn == 2 or (known >= 4 and (turn == 1 or known >> (1 - axis) & 1))
        t = ((role * 4 + doubt) * 8 + min(level, 6 + (level & 1))) * 6 + (0 if shift else _margin(above))
        r = stream.residual(table[t], shift) * (-1 if above < 0 else 1)
        v[axis], slip, away = wrap(place + r), 0, abs(float(r))
        levels[i] += (log2(away + 0.25) - levels[i]) * (1 / 16)
        so_far = max(so_far, int(min(away, 2)))
        if turn == 0 and away > 1 and not repeats and point[1 - minor] != 0:
            slip = clip((above - r) * step * point[minor] / point[1 - minor], -1, 1)
