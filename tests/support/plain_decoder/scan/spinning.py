"""scan-frames.md: Spinning LiDAR, Firing order and Ring order."""

from math import pi
from types import SimpleNamespace

import numpy as np

from .arithmetic import clip
from .calibration import Calibration, moved_by, turns
from .ranges import BLANK, LATER, link, read_blanks, read_ranges
from .smoothing import read_smoothing
from .surroundings import Surroundings
from .targets import read_places, read_target, tame
from .warp import warp


def read_spinning(stream, memory, n, dtype, placement=None):
    if stream.flag():
        sensor, places, old = memory.before["spinning"]
    else:
        sensor, places = Calibration(stream), stream.number(8191) + 1
        nothing = np.full((sensor.beams, places), -1)
        old = SimpleNamespace(row=nothing, count=nothing, echoes=nothing + 1, points=None)
    ticks, rank = sensor.ticks, sensor.rays[:, 0].argsort(kind="stable").argsort().tolist()
    shift = [(round(azimuth * (ticks / (2 * pi))) + ticks // (2 * places)) % ticks for azimuth in sensor.rays[:, 2]]
    if stream.flag():
        beam, tick, firing = np.array(_read_rings(stream, memory, n, sensor)).T
    else:
        beam, tick, firing = np.array(_read_firings(stream, memory, n, sensor, rank, shift, old.echoes)).T
    near, kind, gap, place, image = link(ticks, places, rank, shift, beam, tick)
    here, after = (beam, place), (beam, (place + 1) % places)
    patterns, which = read_blanks(stream, memory, dtype, near, old.echoes[here] + 4 * old.echoes[after])
    kind[which != 0] = BLANK
    if moved := old.points is not None and stream.flag():
        m = [clip(each, -(2**24), 2**24) * 2.0**-14 for each in stream.list(6)]
        old = warp(m, old.points, sensor, rank, shift, places)
    resembles = moved or stream.flag()
    past = np.column_stack([old.count[here], old.count[after]]) if resembles else np.full((n, 2), -1)
    count, hints = read_ranges(stream, memory.net("range"), near, kind, gap, past)

    fine, parts = (read_smoothing(stream, near, count), 64) if sensor.products == 3 else (count.tolist(), 1)
    traced = tame(np.array([sensor.trace(*ray, parts) for ray in zip(beam.tolist(), tick.tolist(), fine)]))
    model = traced
    if stream.flag():
        model = read_places(stream, memory, model, "f8", near, kind)
    if stream.flag():
        m = [clip(each, -1e3, 1e3) for each in stream.floats(6)]
        model = np.array([moved_by(m, turns(*point[:2]), *point) for point in tame(model).tolist()])
    if stream.flag():
        m, (x, y, z) = clip(np.array(stream.floats(12)), -1e6, 1e6), model.T
        model = np.column_stack([x * m[i] + y * m[i + 1] + z * m[i + 2] + m[i + 3] for i in (0, 4, 8)])
    idle = (which == len(patterns)) & (which != 0) & bool(placement and placement.idles)
    coded, filled = np.where(idle, 0, kind), (which != 0) & ~idle
    if placement:
        time = 2 * firing / max(firing.max(), 1) - 1
        model = placement.placed(stream, memory, np.where(idle[:, None], 0, model), time, near, coded)
    xyz = read_target(stream, memory, model, dtype, near, coded)
    xyz[filled] = patterns[which[filled] - 1]

    left = _left_for_the_next(image, kind, count, past[:, 0])
    left.points = None if stream.fast else [(row, beam[row], traced[row]) for row in np.flatnonzero(which == 0)]
    memory.kept["spinning"] = sensor, places, left
    keys = [beam, tick, np.minimum(firing, 2**20), *([(beam + 1) * (which == 0)] if len(patterns) else [])]
    angles = np.array([sensor.angle(t)[0] for t in tick.tolist()]) + sensor.azimuth[beam]
    measures = np.int32(count * (which == 0)), angles.astype("f4" if sensor.joining in (1, 3) else "f8")
    past = old.row[here] if resembles else None
    return xyz, Surroundings("spinning", near, kind, hints, map(np.int32, keys), measures, past)


def _left_for_the_next(image, kind, count, past):
    r, change = np.where(image >= 0, image, np.roll(image, 1, 1)), count - past
    mean, is_empty = count - (change >> 1) * ((past >= 0) & (abs(change) <= 32)), (r < 0) | (kind[r] == BLANK)
    echoes = np.where(is_empty, 0, 1 + (kind[r] == LATER))
    return SimpleNamespace(row=r, count=np.where(is_empty, -1, mean[r]), echoes=echoes)


def _read_tick(stream, counts, table, ticks, guess, contexts):
    s = counts.symbol(stream, 0, 4, *contexts)
    return (guess + (0 if s == 0 else stream.residual(table, 2) if s == 15 else s - 4)) % ticks, s


def _read_firings(stream, memory, n, sensor, rank, shift, echoes):
    """Each row's beam, tick and firing."""
    ticks, places, rows = sensor.ticks, echoes.shape[1], []
    stride, slots = stream.number(ticks - 1), stream.number(1023) + 1
    beam_of, offset = stream.list(slots), [each % ticks for each in stream.list(slots)]
    presence, of_ticks, table = memory.counts("slots", n), memory.counts("firing ticks", n), memory.tables("ticks", 2)
    own, when, fired_in = [0] * slots, [0] * (sensor.beams + 2), [0] * (sensor.beams + 2)
    at = number = base = recent = symbols = turned = slot = 0
    fresh = 1

    def lately(i):
        return fired_in[i] << min(number + 1 - when[i], 8)

    while len(rows) < n:
        b, guess = beam_of[at], (base + offset[at]) % ticks
        i, o = rank[b] + 1, own[at]
        fired, beside = when[i] == number + 1, (lately(i - 1) & 7) * 8 + (lately(i + 1) & 7)
        seen = int(echoes[b, (guess + shift[b]) * places // ticks % places]) if places > 1 else 0
        contexts = (o * 2 + fired) * 4 + seen, ((o & 7) * 64 + beside) * 2 + fired
        contexts += ((recent & 63) * 4 + (o & 3)) * 4 + seen, (at * 4 + (o & 3)) * 4 + (recent & 1) * 2 + fired
        present = presence.symbol(stream, o & 1, 1, *contexts)
        own[at], recent = (o * 2 + present) & 255, (recent * 2 + present) & 255
        if present:
            pair = at * 1024 + slot if rows else 0
            contexts = (
                (symbols & 255) * 2 + fresh if fresh or symbols == 0 else at * 2 + 2**20,
                pair * 16 + (symbols & 15),
            )
            contexts += (at * 16 + turned) * 2 + fresh, ((symbols & 4095) * 16 + turned) * 2 + fresh
            tick, s = _read_tick(stream, of_ticks, table[fresh], ticks, guess, contexts)
            base, symbols = (tick - offset[at]) % ticks, (symbols * 16 + s) & 0xFFFFFFFF
            if not fired:
                fired_in[i], when[i] = (lately(i) | 1) & 255, number + 1
            turned, slot, fresh = s if fresh else turned, at, 0
            rows.append((b, tick, number))
        at += 1
        if at == slots:
            at, fresh, number, base = 0, 1, number + 1, (base + stride) % ticks
    return rows


def _read_rings(stream, memory, n, sensor):
    stride, edges, rows = stream.number(sensor.ticks - 1), [0, *stream.rows(n), n], []
    beam_of, tick_of = stream.list(len(edges) - 1), stream.rows(sensor.ticks) or range(sensor.ticks)
    columns, of_ticks, table = len(tick_of), memory.counts("ring ticks", n), memory.tables("ticks", 2)
    used, start = [-9] * columns, 0
    for run, b in enumerate(beam_of):
        guess, symbols = start, 0
        for row in range(edges[run], edges[run + 1]):
            opens, ahead = row == edges[run], 0
            for k in range(4):
                ahead = ahead * 3 + clip(run - 1 - used[(guess + k) % columns], 0, 2)
            contexts = -1 if opens else (symbols & 255) * 3 + ahead // 27, ahead * 16 + (symbols & 15)
            contexts += symbols & 0xFFFF, ahead * 4 + ((symbols & 255) != 0) * 2 + (symbols != 0)
            column, s = _read_tick(stream, of_ticks, table[opens], columns, guess, contexts)
            start = column if opens else start
            used[column], symbols, guess = run, (symbols * 16 + s) & 0xFFFFFFFF, (column + stride) % columns
            rows.append((b, tick_of[column], column))
    return rows
