"""scan-surveys.md: Cells, The map, Heights and Places."""

from collections import defaultdict

import numpy as np

from .arithmetic import (
    LAST,
    SIDE,
    clip,
    exp2,
    f32,
    fold,
    lean,
    length,
    log2,
    median,
    nearest,
    singles,
    size,
    unword,
    word,
)
from .surroundings import Surroundings
from .tracks import Track


def read_survey(stream, memory, tops, pulses):
    survey = Survey(stream, memory, tops, pulses)
    for row in range(1, len(pulses.echo)):
        survey.read(row)
    cells = np.column_stack([survey.X, survey.Z]).astype(int)
    return cells, Surroundings("survey", survey.near, survey.kind, survey.hints)


def tame(*values):
    return np.where(np.abs(values) > 2**-10, f32(clip(np.array(values), -(2**40), 2**40)), 0)


class Map:
    def __init__(self, n, side):
        self.M, self.scale, self.cells = min(1 << length(n), 65536), 1 / side, defaultdict(lambda: [(0, 0, 0, 0)] * 4)

    def cell(self, u, v):
        return self.cells[(u + v * 0x9E37) & (self.M - 1)]

    def insert(self, x, y, z, row):
        cell = self.cell(nearest(x * self.scale), nearest(y * self.scale))
        cell[:] = (x, y, z, row), *cell[:3]

    def find(self, at, z, slopes, steep, last):
        """`found`, `lowest` and `remote`."""
        (u, v), scale = (nearest(each * self.scale - 0.5) for each in at), self.scale
        xs, ys, zs, rows = f32([self.cell(u + (j >> 2 & 1), v + (j >> 3))[j & 3] for j in range(16)]).T
        rise = zs - f32(z)
        east, north = xs - f32(at[0]) - rise * f32(slopes[0]), ys - f32(at[1]) - rise * f32(slopes[1])
        flat = east * east + north * north + 2**-4
        present = (rows > 0) & (flat * f32(scale * scale) < 16)
        key = np.where(present, word(flat + rise * rise * steep) & -16 | np.arange(16), 0x70000000)
        found = [int(rows[j]) for j in key.argsort() if present[j]] or [last]
        remote = min(unword(key.min()) * f32(scale * scale * 16), 256)
        return (found + found[-1:] * 3)[:4], np.where(present, zs, f32(z)).min(), remote


class Survey:
    """Its attributes are the page's variables."""

    def __init__(self, stream, memory, tops, pulses):
        self.stream, self.tops, self.given, self.echo = stream, tops, pulses, pulses.echo
        self.side, height = (2.0 ** (k >> 1) * (1.5 if k & 1 else 1) for k in (stream.number(80), stream.number(80)))
        n = len(self.echo)
        self.X, self.Z, self.residuals, self.map = np.zeros((n, 2)), np.zeros(n), np.zeros(n, f32), Map(n, self.side)
        *self.X[0], self.Z[0] = (stream.number(top) for top in tops)
        self.near, self.kind, self.hints = np.zeros((n, 8), int), np.zeros(n, int), np.zeros((n, 4), f32)
        self.channels = [(Track(self.X[0], height), [0] * 4) for _ in range(4)]
        self.bias, self.older = np.zeros(2, f32), np.zeros((2, 4), f32)
        self.networks = [memory.net(f"survey {name}") for name in ("z", "major", "minor")]
        self.counts = memory.counts("skips", n)
        self.skips = self.behind = self.busy = self.skipped = self.remote = 0

    def read(self, row):
        X, Z, near, echo, fast = self.X, self.Z, self.near, self.echo, self.stream.fast
        returns, nth, (track, latest) = echo[row] & 15, echo[row] >> 4 & 15, self.channels[echo[row] >> 8]
        self.sort = sort = 0 if nth >= returns else 1 if nth <= 1 else 2
        anchor, floor, last = latest[3], latest[0], latest[sort] or row - 1
        second, beside = near[last, LAST], near[last, SIDE]
        third = near[second, LAST]
        self.row, self.track, self.rows = row, track, (anchor, floor, last, second, third, beside)
        self.follows = echo[row] == echo[anchor] + 16
        self.pulses = self.pulses_since(anchor)
        k = self.pulses if abs(self.pulses) < 300 else 1

        sought = track.position + track.speed * k + track.slope * (Z[last] - Z[anchor])
        if not fast:
            self.found, self.lowest, self.remote = self.map.find(sought, Z[last], track.slope, 2**-6, last)
        self.read_height(self.networks[0])
        track.advance(k, Z[row] - Z[anchor])
        self.read_place(self.networks[1], 0)
        self.read_place(self.networks[2], 1)
        track.correct(X[row])

        if fast:
            self.found, self.lowest = (third, anchor, floor, last), Z[floor]
        else:
            if abs(X[row, 0] - sought[0]) + abs(X[row, 1] - sought[1]) + abs(Z[row] - Z[last]) > self.side * 0.5:
                self.found, self.lowest, self.remote = self.map.find(X[row], Z[row], (0, 0), 0.25, last)
            if row > 12:
                self.map.insert(*X[row - 12], Z[row - 12], row - 12)
        found, unit = self.found, f32(self.side * 0.2)
        near[row] = last, second, found[0], beside, found[1], found[2], anchor, found[3]
        self.kind[row] = 2 * (returns > 1) + (echo[last] & 15 > 1) if sort == 0 else sort + 3
        sizes = size((f32(Z[row] - self.lowest) / unit * 8, self.remote, self.residuals[row] / unit * 8))
        self.hints[row] = clip(singles(lean(Z[row] - Z[last], unit), *sizes), -2, 2)
        latest[sort] = latest[3] = row

    def pulses_since(self, anchor):
        if self.given.fine:
            waited, beat = float(self.given.ticks[self.row] - self.given.ticks[anchor]), self.given.beat
            whole = float(nearest(waited / beat))
            return whole if abs(waited - whole * beat) < 1.5 else waited / beat
        pulses = 0 if self.follows else 1
        if not self.stream.fast:
            self.skipped = self.skip(pulses, anchor)
        return float(pulses + self.skipped)

    def skip(self, pulses, anchor):
        speed, noise, lost, skips = self.track.speed, self.track.noise, self.track.lost, self.skips
        if speed[0] * speed[0] + speed[1] * speed[1] < 5 * (noise[0] + noise[1] + 1) or lost[0] + lost[1] > 3:
            return 0
        b, echoes = min(self.behind, 63), self.echo[self.row] * 1024 + self.echo[anchor]
        contexts = (skips & 63) * 2 + pulses, (b * 64 + (skips & 63)) * 2 + pulses, skips & 0x3FFFF
        fourth = (echoes * 2 + (b > 0)) * 8 + min(nearest(self.busy * 8), 7)
        s = self.counts.symbol(self.stream, 32, 6, *contexts, fourth) - 32
        self.skips, self.behind = (skips << 6 | s & 63) % 2**64, max(self.behind - s - pulses, 0) & 127
        self.busy += ((s != 0) + 2**-20 - self.busy) / 8
        return s

    def read_height(self, network):
        Z, residuals, row, (anchor, floor, last, second, third, beside) = self.Z, self.residuals, self.row, self.rows
        x, centre, base, z = network.x, network.centre, network.base, Z[last]
        centre[0] = z + median(z - Z[second], Z[second] - Z[third], 0) * 0.5
        levels = log2(abs(residuals[[last, second, third, beside]]) + 0.5)
        b = base[0] = fold(levels * singles(0.375, 0.25, 0.1875, 0.1875)) + 0.25
        if not self.stream.fast:
            found = self.found
            s = f32(Z[[*found, second, beside, anchor, floor]] - z)
            apart = singles(s[0] - s[5], s[6] if self.follows else s[4], s[0])
            centre[1:], base[1:] = z + apart, (b, *log2(abs(apart[1:]) * 0.25 + exp2(b)))
            x[0:4] = clip(singles(1, b * 0.25, size(self.remote), size(clip(self.pulses, -4096, 4096))), -4, 4)
            x[4:8] = [min(self.echo[each] & 15, 4) * 0.5 - 0.5 for each in (row, last, *found[:2])]
            x[8:16] = lean(s - f32(centre[0] - z), exp2(b))
            sizes = size((s[0], s[4], s[5], s[0] - s[1], residuals[last], residuals[found[0]], self.lowest - z, s[6]))
            x[16:24] = clip(sizes - b * 0.25, -4, 4)
            x[24:28] = lean((apart[0], Z[second] - Z[third], residuals[last], residuals[found[0]]), exp2(b))
            x[28:32] = self.follows, self.sort == 0, self.sort == 1, size(row - last)
        Z[row] = clip(float(network.predicted(self.stream)), 0, self.tops[2])
        residuals[row] = nearest(4 * (Z[row] - clip(network.best, 0, self.tops[2]))) / 4

    def read_place(self, network, minor):
        X, row, track, (anchor, _, last, second, _, beside) = self.X, self.row, self.track, self.rows
        x, centre, base, bias, older = network.x, network.centre, network.base, self.bias, self.older
        position, speed, variance, innovation = track.position, track.speed, track.variance, track.innovation
        major = int(abs(speed[1]) > abs(speed[0]))
        a = major ^ minor
        sign, origin = -1 if speed[a] < 0 else 1, X[anchor, a]
        overshoot = X[row, major] - position[major] if minor else 0
        together = overshoot * (track.moments[2] / (track.moments[major] + 0.03125))
        along = overshoot * (speed[0] * speed[1] / (speed[major] * speed[major] + 1))
        level = (
            log2(min(variance[a], 2.0**80)) * 0.5 + log2(min(overshoot * overshoot / variance[major], 2**40) + 1) * 0.25
        )
        c = centre[0] = (position[a] - origin + together) * sign
        b = base[0] = level + bias[minor]
        if not self.stream.fast:
            spread, pace, jump, rise = exp2(b), abs(speed[a]), track.leap[a] * sign, self.Z[row] - self.Z[anchor]
            stride, ahead = (X[last, a] - X[second, a]) * sign, (X[beside, a] - X[last, a]) * sign
            filtered, w = (position[a] - origin) * sign, clip(self.pulses, -4096, 4096)
            centre[1] = (position[a] - origin + along) * sign if minor else c + pace
            centre[2], centre[3], apart = filtered if minor else 0, filtered + jump, centre[1] - c
            wide = f32(np.minimum((0 if minor else abs(stride) + abs(rise) * 0.2, abs(jump) * 0.2), 2**40))
            base[1], base[2:] = b, log2(wide + spread)
            lost = min(track.lost[0], 3) + min(track.lost[1], 3)
            facts = 1, b * 0.25, self.follows, lost, bias[minor] * 0.5, self.skipped != 0, self.sort > 0, size(w)
            x[0:8] = clip(singles(*facts), -4, 4)
            sizes = size(tame(rise, pace, stride, apart, overshoot, jump, c - filtered, innovation[a]))
            x[8:16] = clip(sizes * 0.5 - b * 0.125, -4, 4)
            x[16:20] = lean(older[minor] * sign, spread)
            leaning = tame(apart, c - filtered, track.slope[a] * rise * sign, stride - pace)
            x[20:24] = lean(leaning, spread * singles(1, 1, 8, 2))
            x[24:28] = clip(size((*older[minor, :2], older[1 - minor, 0], self.residuals[row])) - b * 0.25, -4, 4)
            x[28:32] = lean(tame(rise, w - 1, innovation[a] * sign, ahead), (100, 0.125, spread, spread * 8))
        v = float(network.predicted(self.stream))
        X[row, a] = clip(origin + v * sign, 0, self.tops[a])
        off = f32(clip(v - c, -(2**40), 2**40))
        bias[minor] += (clip(log2(abs(off) + 0.25) - level, -6, 3) + 0.3125 - bias[minor]) * 0.125
        older[minor] = off * sign if abs(off) > 2**-10 else 0, *older[minor, :3]
