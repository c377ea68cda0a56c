"""scan-frames.md: Neighbours, Blank rows and Ranges."""

import numpy as np

from .arithmetic import EXTRA, LAST, OTHER, ROW, SECOND, SIDE, clip, exp2, f32, fold, lean, length, log2, median, size

SINGLE, FIRST, LATER, BLANK = range(4)
SHARES = f32([0.25, 0.1875, 0.125, 0.0625, 0.125, 0.0625, 0.125, 0.0625])


def link(ticks, places, rank, shift, beam, tick):
    n, ranked = len(beam), {position: b for b, position in enumerate(rank)}
    near, (kind, gap, place), image = np.zeros((n, 8), int), np.zeros((3, n), int), np.full((len(rank), places), -1)
    latest, first, final = np.full((3, len(rank)), -1)
    for row, b in enumerate(beam):
        before, latest[b], near[row, ROW] = latest[b], row, max(row - 1, 0)
        if before >= 0 and tick[before] == tick[row]:
            kind[row], kind[before], near[row, ROW] = LATER, max(kind[before], FIRST), before
    for row, b in enumerate(beam):
        twin, p = near[row, ROW], (tick[row] + shift[b]) % ticks * places // ticks
        if kind[row] == LATER:
            last, extra = near[twin, EXTRA], near[twin, LAST]
        else:
            one, two = (first[b], final[b]) if first[b] >= 0 else (twin, twin)
            last, extra = (one, two) if kind[row] == FIRST else (two, one)
            first[b] = row
        lines = [image[ranked[rank[b] + away]] for away in (-1, 1, -2, 2, -3, 3) if rank[b] + away in ranked]
        found = [r for line in lines if (r := line[p] if line[p] >= 0 else line[p - 1]) >= 0]
        side = side_before = side_after = last
        if found:
            side, line = found[0], image[beam[found[0]]]
            r = line[place[last]] if row and beam[last] == b else -1
            side_before = r if r >= 0 and r != side else near[side, LAST]
            side_after = line[(p + 1) % places] if line[(p + 1) % places] >= 0 else side
        other = found[1] if len(found) > 1 else side
        near[row] = last, near[last, LAST], side, side_before, side_after, other, twin, extra
        place[row], final[b], image[b, p] = p, row, row
        gap[row] = min(abs((b - beam[last]) * places + p - place[last]), 127)
    return near, kind, gap, place, image


def read_patterns(stream, dtype):
    words = [stream.raw(32) for _ in range(stream.number(63) * 3 * np.dtype(dtype).itemsize // 4)]
    return np.array(words, "<u4").view(f"<{dtype}").reshape(-1, 3)


def read_blanks(stream, memory, dtype, near, seen):
    n, patterns, which = len(near), read_patterns(stream, dtype), [0] * len(near)
    if k := len(patterns):
        learner, near, seen = memory.counts("blanks", n), near.tolist(), seen.tolist()
        which[0] = learner.symbol(stream, 0, length(k), -1, -1, -1, -1)
        for row in range(1, n):
            last, second, side, _, after, *_ = near[row]
            further, wider = (near[second][LAST], near[second][SIDE], near[after][SIDE], near[side][SIDE]), 0
            for r in (*near[row], *further, min(after + 1, row - 1)):
                wider = 2 * wider + (which[r] != 0)
            contexts = (wider >> 5) * 16 + seen[row], wider, which[side] * 16 + seen[row], wider >> 8
            which[row] = learner.symbol(stream, which[last], length(k), *contexts)
    return patterns, np.array(which)


def read_ranges(stream, net, near, kind, gap, past):
    count, residuals, hints = np.zeros(len(near), int), np.zeros(len(near), f32), np.zeros((len(near), 4), f32)
    for row, (rl, _, rs, *_) in enumerate(near):
        if kind[row] == BLANK:
            count[row], residuals[row] = count[rl], residuals[rl]
        else:
            _describe(stream, net, row, near, kind, gap, past, count, residuals)
            count[row] = clip(net.predicted(stream), 0, 2**30 - 1)
            most = 4 * abs(count[row] - net.centre[0]) + 16
            residuals[row] = clip(count[row] - net.best, -most, most)
        hints[row, :3] = size(count[row] - [0, count[rl], count[rs]]) - f32([3, 0.5, 1])
        hints[row, 3] = lean(residuals[row], abs(residuals[rl]) + 1)
    return count, hints


def _describe(stream, net, row, near, kind, gap, past, count, residuals):
    rl, r2, rs, rb, ra, ro, _, _ = near[row]
    last, second, side, before, after, other, twin, extra = count[near[row]]
    r3, r4 = near[r2, LAST], near[r2, SECOND]
    third, fourth, other_before, side_second = count[[r3, r4, near[rl, OTHER], near[rb, LAST]]]
    known, later = past[row, 0] >= 0, kind[row] == LATER
    old = past[row, 0] if known else last
    old_before = past[rl, 0] if known and past[rl, 0] >= 0 else old
    old_after = past[row, 1] if past[row, 1] >= 0 else old
    repeats = later and extra == last
    guess = twin if repeats else last + median(last - second, side - before, old - old_before)
    m = residuals[[rl, r2, r3, r4, rs, rb, ra, ro]]
    level = fold(log2(abs(m) + 0.5) * SHARES)
    if stream.fast:
        net.centre[0], net.base[0] = old + clip((guess - old) >> 1, -4, 4) if known and not repeats else guess, level
        return
    usual, x = exp2(level), net.x
    x[0], x[1:9] = 1, lean([second, third, fourth, side, other, twin, extra, old] - last, usual * 2)
    steps = side - before, after - side, before - side_second, other - other_before, old - old_before, old_after - old
    x[9:16] = lean([*steps, m[0]], usual * 2)
    x[16:24] = size([*[second, side, before, old_before] - last, *steps[:2], m[0], m[4]]) - level * 0.25
    x[24:27] = level * 0.25, size(last) * 0.5 - 1, size(gap[row])
    x[27:32] = kind[row] == FIRST, later, known, kind[rl] == BLANK, kind[rs] == BLANK or rs == rl
    net.centre[:2] = guess, twin if later else last + side - before
    net.centre[2:] = old if known else second if extra == last else extra, side
    net.base[:] = level, level, level, log2(usual + f32(abs(side - last)) * 0.25)
