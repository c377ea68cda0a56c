"""scan-frames.md: Rays."""

import numpy as np

from .arithmetic import LAST, ROW, clip, exp2, f32, lean, length, log2, nearest
from .ranges import FIRST, LATER, link, read_ranges
from .surroundings import Surroundings


def read_rays(stream, memory, n, tops):
    origin, beams = [stream.integer() for _ in range(3)], stream.number(511) + 1
    beam, pulse, like = np.array(_read_beams(stream, memory, n, beams)).T
    near, kind, gap, _, _ = link(2, 1, range(beams), [0] * beams, beam, pulse)
    r, hints = read_ranges(stream, memory.net("ray range"), near, kind, gap, np.full((n, 2), -1))
    given = near, kind, like
    a = _read_directions(stream, memory.net("ray azimuth"), np.maximum(r, 1.0), 8, *given) % np.maximum(8 * r, 1)
    x, y = clip(np.maximum(3 * r - a, a - 7 * r), -r, r), clip(np.minimum(a - r, 5 * r - a), -r, r)
    z = _read_directions(stream, memory.net("ray elevation"), np.sqrt((x * x + y * y).astype("f8") + 1), 0, *given)
    return clip(np.column_stack([x, y, z]) + origin, 0, tops), Surroundings("rays", near, kind, hints, [np.int32(beam)])


def _read_beams(stream, memory, n, beams):
    """Each row's beam, pulse and `like`."""
    of_beams, of_echoes, rows = memory.counts("ray beams", n), memory.counts("ray echoes", n), []
    (follower, earlier, echoed, parity), pairs = ([0] * beams for _ in range(4)), [0] * 2**14
    recent = before = b = 0
    for row in range(n):
        if beams > 1:
            contexts = recent & 1023, recent & 0xFFFFF, (recent & 1023) * 512 + earlier[before], recent
            b = min(of_beams.symbol(stream, follower[before], length(beams - 1), *contexts), beams - 1)
        o, same = echoed[b], b == before
        contexts = (c * 2 + same for c in (o & 3, o * 2 + (recent & 1), b * 4 + (o & 3)))
        again = of_echoes.symbol(stream, 0, 1, *contexts, recent * 512 + b)
        parity[b] ^= 1 - again
        echoed[b], earlier[before], follower[before] = (o * 2 + again) & 255, follower[before], b
        rows.append((b, parity[b], pairs[i := (before * 1031 + b * 2 + again) % 2**14]))
        pairs[i], recent, before = row, (recent * 1024 + b * 2 + again) % 2**30, b
    return rows


def _read_directions(stream, net, reach, period, near, kind, like):
    def wrapped(s):
        return s - nearest(s / period) * period if period else s

    def flush(s):
        return s if abs(s) > 2**-60 else 0

    n, x = len(reach), net.x
    level, residuals, (slope, turn), value = np.full((2, 4), -8, f32), np.zeros((n, 4), f32), np.zeros((2, n)), []
    for row in range(n):
        later, before = int(kind[row] == LATER), max(row - 1, 0)
        last = near[row, ROW] if later else near[row, LAST]
        s, beside = slope[last], slope[before] + slope[like[row]] - slope[max(like[row] - 1, 0)]
        step = wrapped(slope[before] - slope[near[before, LAST]])
        centre = reach[row] * np.array([s + (0 if later else turn[last]), s + step, s, s + wrapped(beside - s)])
        here, best = f32(reach[row]), level[later].argmin()
        base = np.maximum(level[later] + log2(here), -2)
        guess, least = centre[best], base[best]
        usual = exp2(least)
        x[0:2], x[2:4] = (1, least * 0.125), clip(log2(here) - log2(reach[[before, last]]), -2, 2)
        x[4:8] = clip(guess - nearest(guess), -1, 1), later, kind[row] == FIRST, last == before
        x[8:12], x[12:16] = lean(centre - guess, usual * 2), np.minimum(base - least, 16) * 0.25
        for i, m in ((16, residuals[before] * here), (24, residuals[last] * here)):
            x[i : i + 8] = *lean(m, usual * 2), *clip((log2(abs(m) + 0.25) - least) * 0.25, -4, 4)
        net.centre[:], net.base[:] = centre, base
        if stream.fast:
            net.centre[0], net.base[0] = guess, least
        value.append(v := clip(net.predicted(stream), -(2**40), 2**40))
        e = v - centre
        residuals[row] = np.where(abs(e) > 2**-8, e / reach[row], 0)
        level[later] += (log2(abs(e) + 0.125) - log2(reach[row]) - level[later]) * (1 / 32)
        s = (v + clip(guess - v, -0.375, 0.375)) / reach[row]
        slope[row] = wrapped(flush(s))
        moved, t = s - slope[last], turn[last]
        if not later:
            t += (moved - t) * 0.25
            t = moved if abs(moved) < 0.25 * abs(t) else t
        turn[row] = flush(t)
    return np.array(value)
