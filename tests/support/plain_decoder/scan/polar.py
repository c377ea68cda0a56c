"""scan-polar.md."""

from bisect import bisect_left
from math import copysign, sqrt
from types import SimpleNamespace

import numpy as np

from ..recast import digits
from .arithmetic import EXTRA, LAST, ROW, clip, cos_sin, exp2, f32, lean, length, log2, nearest, wrap
from .columns import cast, from_ordinals, ordinals, patched, safe
from .gridded import with_blanks
from .ranges import FIRST, LATER, read_blanks, read_ranges
from .surroundings import Surroundings, back, morton
from .targets import read_target


def read_polar(stream, memory, n, dtype):
    w = max(stream.number(65536), 3)
    patterns, which = read_blanks(stream, memory, dtype, back(n, 1, 2, w, w + 1, w - 1, 2 * w, 4, 3), np.zeros(n, int))
    rows = np.flatnonzero(which == 0)
    old = memory.before["polar"] if stream.flag() else None
    new = memory.kept["polar"] = SimpleNamespace(scanner=old.scanner if old else Scanner(stream), rows=rows)
    xyz = np.zeros((n, 3), dtype)
    xyz[rows], around = _read_points(stream, memory, dtype, old, new)
    if len(rows) < n:
        xyz[which != 0] = patterns[which[which != 0] - 1]
        past, around = around.past, with_blanks(around, which != 0, max(min(w, n), 3))
        if past is not None:
            around.past = np.full(n, -1)
            around.past[rows] = past
    return xyz, around


class Scanner:
    def __init__(self, stream):
        self.mantissa = stream.number(23) if stream.flag() else None
        self.range = (stream.real(), stream.real()) if self.mantissa is None else None
        self.length = stream.number(2**24 - 1)
        self.angles = [] if self.length else [(stream.real(), stream.real()) for _ in range(2)]
        z = stream.number(2)
        x = (z + 1 + stream.flag()) % 3
        self.axes, self.rounding, self.digits = [x, 3 - x - z, z], stream.number(3), stream.number(15)

    def points(self, count, direction, entries):
        if self.mantissa is None:
            d = count * self.range[0] + self.range[1]
        else:
            d = ((np.minimum(count, 80 << self.mantissa) << 52 - self.mantissa) + (983 << 52)).view("f8")
        d, model = _single(d) if self.rounding else d, np.zeros((len(count), 3))
        if self.angles and self.rounding != 3:
            (ca, sa), (ce, se) = entries
            radius = np.array([digits(each, self.digits) for each in d * ce]) if self.digits else d * ce
            radius = _single(radius) if self.rounding == 2 else radius
            model[:, self.axes] = np.column_stack([radius * ca, radius * sa, d * se])
        else:
            model[:, self.axes] = d[:, None] * (_single(direction) if self.rounding == 3 else direction)
        return model


def _single(x):
    return cast(x, "f4").astype("f8")


def _read_points(stream, memory, dtype, old, new):
    m, scanner, total = len(new.rows), new.scanner, stream.number(65535) + 1
    track = new.rows % total if stream.flag() else np.array(_read_tracks(stream, memory, m, total))
    above = _above(track)
    new.index = _read_indices(stream, memory, scanner, track, above, old)
    new.tables = [
        _read_table(stream, scale, new.index[k], old.tables[k] if old else {}) for k, scale in enumerate(scanner.angles)
    ]
    entries = [np.array([table[i] for i in index]).T for table, index in zip(new.tables, new.index.tolist())]
    if scanner.angles:
        (ca, sa), (ce, se) = entries
        direction = np.column_stack([ce * ca, ce * sa, se])
    else:
        direction = new.index.T / scanner.length
    new.cells = ((clip(direction, -1, 1) + 1) * 2**18).astype(int)
    near, kind = _link(new.index, track, above, stream.flag())
    earlier, past = np.full((m, 2), -1), None
    if old and stream.flag():
        found = _nearest(new.cells, old.cells)
        earlier[:, 0], past = old.count[found], old.rows[found]
    net = _network(memory, "polar range", "range", m)
    new.count, hints = read_ranges(stream, net, near, kind, np.ones(m, int), earlier)
    model = scanner.points(new.count, direction, entries)
    if stream.flag():
        x, y, z = model.T
        pose = clip(np.array(stream.floats(12)), -1e8, 1e8).reshape(3, 4)
        model = np.column_stack([x * a + y * b + z * c + d for a, b, c, d in pose])
    xyz = read_target(stream, memory, model, dtype, near, kind)
    xyz = from_ordinals(patched(stream, ordinals(xyz.ravel()).tolist()), dtype).reshape(m, 3)
    ranks = [np.searchsorted(sorted(table), index) for table, index in zip(new.tables, new.index)]
    keys = [np.int32(track), np.cumsum(np.diff(track, prepend=0) < 0), *ranks]
    return xyz, Surroundings("polar", near, kind, hints, keys, [np.int32(new.count), *new.index], past)


def _network(memory, name, role, m):
    net = memory.net(name, role)
    net.eager = net.coded + m <= 2**17
    return net


def _choose(stream, learner, usual, c, recent, above, other):
    pattern = 0
    for k in range(6, -1, -1):
        pattern = pattern * (k + 1) + c.index(c[k])
    last = recent & 7
    slot = ((pattern * 8 + last) * 0x9E3779B1 >> 16) % 4096
    contexts = (
        (pattern * 8 + last) * 8 + (other & 7),
        recent,
        above * 5040 + pattern,
        (other * 8 + last) * 8 + (above & 7),
    )
    usual[slot] = learner.symbol(stream, usual[slot], 3, *contexts)
    return usual[slot]


def _read_tracks(stream, memory, m, total):
    choices, jumps, usual = memory.counts("polar tracks", m), memory.counts("polar jumps", m), [0] * 4096
    successors, history, seen = [[0, 0, 0] for _ in range(total)], [0] * total, [0] * total
    track, b, recent, line = [], 0, 0, 1
    for _ in range(m):
        ahead = next((k for k in range(2, 64) if seen[(b + k) % total] >= line - 1), 64)
        c = [(b + 1) % total, b, *successors[b], (b + ahead) % total, (b + 2) % total]
        other = ((history[c[0]] & 7) * 8 + min(line - seen[b], 7)) * 8 + min(line - seen[c[0]], 7)
        choice = _choose(stream, choices, usual, c, recent, history[b], other)
        if choice == 7:
            t = (b + jumps.symbol(stream, 0, max(length(total - 1), 1), 0, recent & 7, b, b >> 3)) % total
        else:
            t = c[choice]
        successors[b].pop(successors[b].index(t) if t in successors[b] else 2)
        successors[b].insert(0, t)
        history[b], seen[b], recent = (history[b] * 8 + choice) % 4096, line, (recent * 8 + choice) % 4096
        line, b = line + (t < b), t
        track.append(t)
    return track


def _above(track):
    latest, above = {}, []
    for row, t in enumerate(track.tolist()):
        above.append(latest.get(t, max(row - 1, 0)))
        latest[t] = row
    return np.array(above)


def _read_indices(stream, memory, scanner, track, above, old):
    m = len(track)
    index, known = np.zeros((3 if scanner.length else 2, m), int), np.zeros(m, bool)
    if old and stream.flag():
        rows = np.flatnonzero(np.array(stream.list(m)) == 0)
        source = clip(np.cumsum(np.array(stream.list(len(rows)), int) + 1) - 1, -1, len(old.rows) - 1)
        known[rows[source >= 0]] = True
        index[:, known] = old.index[:, source[source >= 0]]
    progress, choices, implied = (track if track.any() else np.arange(m)).tolist(), [0] * m, None
    for part, values in enumerate(index):
        if part == 2:
            x, y = index[:2].astype("f8")
            implied = np.sqrt(np.maximum(float(scanner.length) ** 2 - x * x - y * y, 0))
        recurs, given = stream.flag(), [int(value) if is_known else None for value, is_known in zip(values, known)]
        values[:] = _read_part(stream, memory, part, recurs, given, above.tolist(), progress, choices, implied)
        if part == 0 and not recurs:
            progress = values.tolist()
    return index


def _read_part(stream, memory, part, recurs, given, above, progress, choices, implied):
    def extended(span):
        start = max(row - 1 - span, 0)
        run = progress[b] - progress[start]
        return v[b] + (v[b] - v[start]) * (clip((progress[row] - progress[b]) / run, -64, 64) if run else 0.0)

    def slot(value):
        return (wrap(value * 0x1E3779B97F4A7C15) >> 50) % 2**14

    m, name = len(given), f"polar part {part}"
    net, learner = _network(memory, name, name, m), memory.counts(f"{name} choices", m)
    v, turn, usual, successor = [0] * m, [0] * m, [0] * 4096, [0] * 2**14
    residual, level, recent, older, oldest = np.zeros((m, 4), f32), np.full(4, 4, f32), 0, 0, 0
    for row, value in enumerate(given):
        b, a, choice = max(row - 1, 0), above[row], 7
        last, own, parallel = v[b], v[a], v[a] + v[b] - v[above[b]]
        if value is None and recurs:
            c = [own, last, successor[slot(own)], parallel, own + turn[a], older, oldest]
            other = choices[row] + 8 * min(abs(progress[row] - progress[b]), 2)
            choice = _choose(stream, learner, usual, c, recent, choices[a] * 8 + choices[above[a]], other)
            value, recent = c[choice] if choice < 7 else None, (recent * 8 + choice) % 4096
        if value is None:
            centre = np.array([parallel, extended(1), own + turn[a], extended(2)], "f8")
            if implied is not None:
                centre[3] = implied[row] if centre[1] >= 0 else -implied[row]
            _describe(net, centre, level, [residual[r] for r in (b, max(row - 2, 0), max(row - 3, 0), a)])
            value = clip(net.predicted(stream), -(2**50), 2**50)
            residual[row] = np.where(abs(value - centre) > 2**-8, value - centre, 0)
            level += (log2(abs(value - centre) + 0.25) - level) * (1 / 16)
        value = v[row] = clip(value, -(2**50), 2**50)
        choices[row], turn[row] = choice, value - own or turn[a]
        if value != own:
            successor[slot(own)] = value
        if value != last:
            older, oldest = last, (older if value != older else oldest)
    return v


def _describe(net, centre, level, residuals):
    guess, least, x = centre[level.argmin()], level.min(), net.x
    usual = exp2(least) * 4
    x[0:3] = 1, least * 0.125, clip(guess - nearest(guess), -1, 1)
    x[3] = clip((log2(abs(f32(centre[0] - centre[1])) + 0.25) - least) * 0.25, -4, 4)
    x[4:8], x[8:12] = lean(centre - guess, usual), np.minimum(level - least, 16) * 0.25
    x[12:28] = lean(np.concatenate(residuals), usual)
    x[28:32] = clip((log2(abs(residuals[0]) + 0.25) - least) * 0.25, -4, 4)
    net.centre[:], net.base[:] = centre, level


def _read_table(stream, scale, index, old):
    distinct = sorted(set(index.tolist()))
    table = {i: list(cos_sin((t := i * scale[0] + scale[1]) - float(np.rint(t)))) for i in distinct}
    if (stored := stream.number(3)) < 2:
        return {i: _single(np.array(pair)).tolist() for i, pair in table.items()} if stored else table
    dtype = "f4" if stored == 2 else "f8"
    table = {i: list(old.get(i, pair)) for i, pair in table.items()}
    lesser = {i: int(abs(sin) <= abs(cos)) for i, (cos, sin) in table.items()}
    for greater in (0, 1):
        for group in ([i for i in distinct if i in old], [i for i in distinct if i not in old]):
            for i, change in zip(group, stream.list(len(group))):
                pair, k = table[i], lesser[i] ^ greater
                p = (
                    copysign(sqrt(max(1 - pair[1 - k] * pair[1 - k], 0)), pair[k])
                    if greater and i not in old
                    else pair[k]
                )
                ordinal = wrap(int(ordinals(cast(safe(np.array([p])), dtype))[0]) + change)
                pair[k] = float(clip(safe(from_ordinals([ordinal], dtype)), -2, 2)[0])
    return table


def _link(index, track, above, along_tracks):
    m = len(track)
    later = (index == index[:, above]).all(0) & (np.arange(m) > 0)
    firsts, near, kind = np.flatnonzero(~later), np.zeros((m, 8), int), np.zeros(m, int)
    up = _above(track[firsts])
    for k, row in enumerate(firsts):
        a, b = up[k], max(k - 1, 0)
        along, across = (a, up[a]), (b, max(b - 1, 0))
        (last, second), (side, other) = (along, across) if along_tracks else (across, along)
        near[row] = firsts[[last, second, side, up[b], min(a + 1, b), other, b, last]]
    first, second = list(range(m)), {}
    for row in np.flatnonzero(later):
        first[row] = first[above[row]]
        near[row] = [second.get(each, each) for each in near[first[row]]]
        near[row, ROW], near[row, EXTRA] = above[row], near[first[row], LAST]
        second.setdefault(above[row], row)
        kind[row], kind[above[row]] = LATER, kind[above[row]] or FIRST
    return near, kind


def _nearest(cells, old):
    keys = morton(*old.T)
    order = sorted(range(len(old)), key=keys.__getitem__)
    keys, found = sorted(keys), []
    for cell, key in zip(cells, morton(*cells.T)):
        rows = [order[clip(bisect_left(keys, key) + k, 0, len(old) - 1)] for k in range(-3, 3)]
        found.append(min(rows, key=lambda row: ((old[row] - cell) ** 2).sum()))
    return np.array(found)
