"""lanes.md: Spinning LiDAR, Depth cameras, From the model to the points, and Sources."""

import numpy as np

from ..scan.arithmetic import clip, f32, log2
from ..scan.calibration import Calibration, moved_by, turns
from ..scan.columns import cast
from ..scan.depth import Camera
from ..scan.ranges import read_patterns
from ..scan.sources import read_each_source
from ..scan.targets import GRID, Spacing, tame
from .coding import LANE, bits, by, in_order, labels, low, model, where, widen, wrap32, zeros
from .gridded import given, merged, read_gridded


def read_spinning(stream, memory, n, dtype, placement=None):
    follows = stream.flag()
    sensor, places = memory.before["spinning"][:2] if follows else (Calibration(stream), stream.number(8191) + 1)
    deal, beam, tick, firing = (_rings if stream.flag() else _firings)(stream, n, sensor)
    patterns, which, deal = _blanks(stream, dtype, deal)
    c = (places << 32) // sensor.ticks
    spots = list(zip(beam.tolist(), (deal.kind & 1).tolist(), (tick * c + (c >> 1) >> 32).tolist()))
    if follows:
        deal = deal.having(past=np.array([memory.before["spots"].get(spot, -1) for spot in spots]))
    memory.kept["spinning"], memory.kept["spots"] = (
        (sensor, places),
        {spots[row]: row for row in np.flatnonzero(which == 0)},
    )
    count, trace = low(stream, memory, "range", deal, blanks=False)
    count = count.clip(0, 2**30 - 1) * (which == 0)
    points = np.array([sensor.trace(*ray) for ray in zip(beam.tolist(), tick.tolist(), count.tolist())])
    if stream.flag():
        points = _last_places(stream, memory, deal, tame(points), "f8")[0]
    if stream.flag():
        m = [clip(each, -1e3, 1e3) for each in stream.floats(6)]
        points = np.array([moved_by(m, turns(*point[:2]), *point) for point in tame(points).tolist()])
    idle = (which == len(patterns)) & (which != 0) & bool(placement and placement.idles)
    time, own = 2 * firing / max(firing.max(), 1) - 1, deal.having(kind=where(idle, 0, deal.kind))
    xyz = _target(stream, memory, own, where(idle[:, None], 0, points), dtype, placement, time)
    xyz[own.kind == 2] = patterns[which[own.kind == 2] - 1]
    keys = [beam, tick, firing, *([(beam + 1) * (which == 0)] if len(patterns) else [])]
    angles = np.array([sensor.angle(t)[0] for t in tick.tolist()]) + sensor.azimuth[beam]
    measures = wrap32(count), angles.astype("f4" if sensor.joining in (1, 3) else "f8")
    return xyz, given("spinning", deal, trace, map(wrap32, keys), measures)


def _turns(stream, period, advance, *guide):
    return (advance + wrap32(labels(stream, in_order(len(advance)), *guide))).cumsum() % period


def _rings(stream, n, sensor):
    stride, lengths = stream.number(sensor.ticks - 1), np.diff([0, *stream.rows(n), n])
    beam = np.clip(stream.list(len(lengths)), 0, sensor.beams - 1).repeat(lengths)
    fired = np.array(stream.rows(sensor.ticks) or range(sensor.ticks))
    firing = _turns(stream, len(fired), np.full(n, stride))
    return in_order(n).having(lag=int(lengths[0]) * (len(set(lengths)) == 1)), beam, fired[firing], firing


def _firings(stream, n, sensor):
    stride, slots = stream.number(sensor.ticks - 1), stream.number(1023) + 1
    beam_of, offset = np.clip(stream.list(slots), 0, sensor.beams - 1), np.array(stream.list(slots)) % sensor.ticks
    F = stream.number(16 * n // slots + 1) + 1
    firing, slot = labels(stream, in_order(slots * F).having(lag=F)).astype("u1").reshape(slots, F).T.nonzero()
    advance = wrap32(np.diff(firing * stride + offset[slot], prepend=0)).astype(int)
    tick, deal = _turns(stream, sensor.ticks, advance, slot, slots), by(beam_of[slot])
    if len(set(beam_of)) < slots:
        deal.kind[deal.line[:-1]] = np.diff(firing[deal.line]) == 0
    return deal, beam_of[slot], tick, firing


def _blanks(stream, dtype, deal):
    patterns = read_patterns(stream, dtype)
    which = labels(stream, deal).astype("u1") if len(patterns) else np.zeros(deal.n, int)
    return patterns, which, deal.having(kind=where(which, 2, deal.kind))


def read_depth(stream, memory, n, dtype, placement=None):
    camera = Camera(stream, n)
    patterns, which, deal = _blanks(stream, dtype, in_order(camera.pixels).having(lag=camera.width))
    memory.kept["image"] = image = None if camera.packed else (camera.width, camera.pixels)
    if image and memory.before.get("image") == image:
        deal = deal.having(past=deal.line)
    level, trace = low(stream, memory, "depth", deal, blanks=False)
    level *= (filled := which == 0)
    level = level.clip(0, len(camera.depths) - 1)
    xyz = _target(stream, memory, deal, camera.model(level), dtype, placement, np.zeros(camera.pixels))
    xyz[~filled] = patterns[which[~filled] - 1]
    kept = filled if camera.packed else slice(None)
    if camera.packed:
        deal = (
            in_order(n).having(rows=np.append(where(filled, filled.cumsum() - 1, n), n)[deal.rows]).having(lag=deal.lag)
        )
    down, across = divmod(np.arange(camera.pixels, dtype="i4")[kept], camera.width)
    return xyz[kept], given("depth", deal, trace, [across, down], [(camera.depths[level] * filled)[kept]])


def _target(stream, memory, deal, points, dtype, placement, time):
    if placement:
        readers = (
            lambda _, __, own, kind, *___: _last_places(stream, memory, deal, own, kind)[0],
            lambda _, __, own, *___: _last_places(stream, memory, deal, own, "f8"),
        )
        points = placement.placed(stream, memory, points, time, None, None, *readers)
    points = tame(points)
    if not stream.flag():
        return _last_places(stream, memory, deal, points, dtype)[0]
    step = stream.float()
    return cast(points + _residuals(stream, memory, deal, points, "steps", lambda _: (0, 0, 1)) * step, dtype)


def _last_places(stream, memory, deal, points, dtype):
    spacing, points[deal.kind == 2] = Spacing(stream), 1
    v = np.reshape([spacing.locate(x)[0] for x in points.ravel().tolist()], (-1, 3))
    xyz = spacing.coordinate(v := v + _residuals(stream, memory, deal, points, spacing.of, spacing.locate), dtype)
    if spacing.of == GRID and len(zero := np.flatnonzero(v == 0)):
        xyz.flat[zero[stream.rows(len(zero))]] = -0.0
    return xyz, v


def _residuals(stream, memory, deal, points, of, locate):
    residuals = np.zeros((deal.n, 3), int)
    if stream.flag():
        named = stream.rows(3 * deal.n)
        residuals.flat[named] = stream.list(len(named))
        return residuals
    deal = deal if stream.flag() else in_order(deal.n).having(kind=deal.kind)
    located = np.reshape([locate(x)[1:] for x in points.ravel().tolist()], (-1, 3, 2))
    hashes = (points.view("u8") + np.arange(3, dtype="u8")) * np.uint64(0x1E3779B97F4A7C15)
    usual, error, (tags, twins) = zeros(3) + 0.25, zeros(3), np.zeros((2, 2**16), "i4")
    for _, row, kind in deal.steps():
        idle, minor = kind >= 2, (abs(points[row, 0]) >= abs(points[row, 1])).astype(int)
        axes = np.array([minor, 1 - minor, LANE * 0 + 2])
        above, spacing = f32(located[row, axes, 0]), f32(np.maximum(located[row, axes, 1], 2.0**-100))
        point, slot, tag = f32(points[row, axes]), hashes[row, axes] >> 48, wrap32(hashes[row, axes] >> 16) | 1
        found = tags[slot] == tag
        origin = where(found, twins[slot], 0)
        for turn, axis in enumerate(axes):
            fine = np.minimum(spacing.max(0) / spacing[turn], 2**30)
            level = log2(usual[turn] * fine + 0.125)
            last, first, second = (
                error[turn] * fine,
                error[max(turn - 1, 0)] * fine * (turn > 0),
                error[0] * fine * (turn > 1),
            )
            slope = point[2 if turn == 2 else 0] * point[1] / (point[1] * point[1] + 2**-20)
            P, F = [last, first * clip(slope, -4, 4)], [bits(x * 4) - level for x in (last, first, second)]
            F += log2(0.51 - abs(above[turn])), log2(fine), level, 1
            mean, base = where(found[turn], 0, above[turn]), where(found[turn], -3, level)
            M = model(memory, ("places", of, turn), (), ())
            value, busy = M.numbers(stream, origin[turn], found[turn], idle, mean, base, P, F)[0], ~idle
            error[turn] = where(idle, error[turn], f32(value) / fine)
            usual[turn] += busy * (np.minimum(abs(error[turn]) + 2**-10, usual[turn] * 4 + 1) - usual[turn]) * 0.03125
            residuals[row[busy], axis[busy]] = twins[slot[turn, busy]] = value[busy]
            tags[slot[turn, busy]] = tag[turn, busy]
    return np.column_stack([widen(stream, memory, deal, column) for column in residuals.T])


def read_sources(stream, memory, n, dtype):
    k = stream.number(7) + 1
    label = labels(stream, in_order(n)).astype("u1") if k > 1 else np.zeros(n, "u1")
    xyz, parts, rows = read_each_source(stream, memory, dtype, k, label, [read_gridded, read_depth, read_spinning])
    if k > 1:
        parts = [merged(parts, rows)]
        parts[0].keys.append(label)
    return xyz, parts[0]
