"""lanes.md: Gridded, and merging."""

from types import SimpleNamespace

import numpy as np

from ..scan.arithmetic import clip, f32, length, nearest, wrap
from ..scan.columns import listed, mapping, values
from .coding import (
    Deal,
    bits,
    by,
    in_order,
    labels,
    low,
    model,
    quantities,
    round32,
    settle,
    soft,
    where,
    widen,
    wrap32,
    zeros,
)


def given(name, deal, trace=None, keys=(), measures=(), kind=None):
    """What a model gives the fields."""
    kind = deal.kind if kind is None else kind
    return SimpleNamespace(name=name, deal=deal, trace=trace, keys=[*keys], measures=[*measures], kind=kind, past=None)


def merged(parts, rows):
    def joined(columns):
        whole = np.zeros(sum(map(len, rows)), columns[0].dtype)
        for own, column in zip(rows, columns):
            whole[own] = column
        return whole

    deal = Deal(np.concatenate([own[part.deal.line] for own, part in zip(rows, parts)]))
    layouts = {(part.name, len(part.keys), *(x.dtype for x in part.keys + part.measures)) for part in parts}
    alike = parts if len(layouts) == 1 else parts[:1]
    keys, measures = (map(joined, zip(*(getattr(part, name) for part in alike))) for name in ("keys", "measures"))
    return given(parts[0].name, deal.having(kind=joined([part.kind for part in parts])), None, keys, measures)


def read_gridded(stream, memory, n, dtype):
    has_blank = stream.flag()
    blank = labels(stream, in_order(n)).astype("u1") != 0 if has_blank else np.zeros(n, bool)
    m = n - int(blank.sum())
    mappings = [mapping(stream, dtype, m) for _ in range(3)]
    pulses, tops = _pulses(stream, memory, m) if stream.flag() else None, [each.top for each in mappings]
    way = stream.number(3)
    cells, out = [_survey, _lines, _scattered, _rays][way](stream, memory, m, tops, pulses)
    xyz = np.zeros((n, 3), dtype)
    xyz[~blank] = np.column_stack([values(stream, each, axis.clip(0, each.top)) for each, axis in zip(mappings, cells)])
    if pulses:
        out.keys, out.measures = out.keys + pulses.keys, pulses.measures
    if has_blank:
        xyz[blank] = np.column_stack([listed(stream, dtype, n - m) for _ in range(3)])
        blanks = given("", in_order(n - m), kind=np.full(n - m, 2))
        out = merged([out, blanks], [np.flatnonzero(~blank), np.flatnonzero(blank)])
    if width := stream.number(65535):
        out.keys += divmod(np.arange(n, dtype="i4"), width)
        out.deal = in_order(n).having(kind=out.kind, lag=width) if has_blank else out.deal
    return xyz, out


def _pulses(stream, memory, m):
    def waits(name, guide):
        if stream.flag():
            return labels(stream, deal, guide, 4)
        return quantities(stream, memory, name, deal.having(kind=guide == 0))[0]

    deal = by(channel := labels(stream, in_order(m)).astype("u1") & 3)
    number, returns = divmod(labels(stream, deal).astype("u1"), 16)
    kind, pulses, measures = (number < returns).astype(int), (number <= 1).astype(int), []
    if stream.flag():
        pulses[deal.line] = np.r_[0, kind[deal.line[:-1]]] == 0
    if stream.flag():
        times = mapping(stream, ["f8", "f4", "i8", "u8", "i4", "u4"][stream.number(5)], m, 62, tables=False)
        beat, tick, ticks = stream.real(), stream.integer(), [0] * m
        left = waits("ticks", (beats := waits("beats", pulses)).clip(0, 3))
        for row in deal.line:
            tick = wrap(tick + nearest(float(beats[row]) * beat) + int(left[row]))
            ticks[row] = clip(tick, 0, times.top)
        measures = [values(stream, times, ticks)]
        pulses = beats.clip(0, 255) if stream.flag() else pulses
    return SimpleNamespace(
        deal=deal.having(kind=kind), pulses=pulses, keys=[channel, number, returns], measures=measures
    )


def _survey(stream, memory, m, tops, pulses):
    z, trace = quantities(stream, memory, "z", deal := pulses.deal)
    major, height, noise = stream.flag(), 2.0 ** stream.number(40), 2.0 ** stream.number(40)
    first = dict.fromkeys(["place", "speed", "slope", "lost", "innovation", "older"], 0)
    first |= dict.fromkeys(["p10", "p20", "p21", "p30", "p31", "p32"], 0)
    first |= {"p00": 1, "p11": 1e5, "p22": 0.1, "p33": 1 / height**2, "bend": -1 / height, "noise": noise}
    A, B = (SimpleNamespace(at=zeros(kind="i4"), read=[], **{k: zeros() + v for k, v in first.items()}) for _ in "AB")
    (product, square), was, last_z = zeros(2), zeros(kind=int), 0
    for step, row, kind in deal.steps():
        p, rise, last_z = f32(pulses.pulses[row]), f32(wrap32(z[row]) - last_z) * (step > 0), wrap32(z[row])
        for t in (A, B):
            _advance(t, p, rise)
        for k, (t, u) in enumerate([(A, B), (B, A)]):
            whole, level, limit = round32(t.place), bits(np.sqrt(t.variance)), np.sqrt(t.variance) * 4 + 1
            lead, gain = A.innovation * k, product / (square + 0.03)
            heading = A.speed * B.speed / (A.speed * A.speed + 1)
            P = [t.place - f32(whole), f32(whole), *(soft(x, x, limit) for x in (t.innovation, t.older))]
            P += lead * gain, lead * (heading - gain)
            F = [bits(x) - level for x in (t.innovation, t.older, u.innovation, rise, t.speed)]
            F += bits(p), bits(A.lost + B.lost), level, 1
            M = model(memory, ("track", k), (1, 0, 0, 0, 1, 0.25), (0.1, 0.1, 0.2, 0.1, -0.1, -1, 0.25, 0, -0.5 * k))
            t.read.append(value := M.numbers(stream, t.at + whole, was & 1, kind >= 2, 0, level, P, F)[0])
            t.older, t.innovation, t.at = t.innovation, f32(value - t.at) * (step > 0) - t.place, value
        a, b, was = A.innovation, B.innovation, kind
        c = a / (a * a + b * b + A.variance + B.variance)
        product, square = (settle(x + (c * y - x) * (1 / 32), 2**-20) for x, y in ((product, b), (square, a)))
        for t, u in ((A, B), (B, A)):
            _correct(t, u, rise)
    xy = [widen(stream, memory, deal, deal.by_row(t.read)) for t in ((B, A) if major else (A, B))]
    return [*xy, z], given("survey", deal, trace)


def _advance(t, p, rise):
    moved = t.speed * p
    f0, f1 = t.p00 + t.p10 * p + t.p20 * rise, t.p10 + t.p11 * p + t.p21 * rise
    f2, f3 = t.p20 + t.p21 * p + t.p22 * rise, t.p30 + t.p31 * p + t.p32 * rise
    t.p00 = clip(f0 + f1 * p + f2 * rise + t.noise * (np.minimum(p, 4) * 2 + 0.002), 0, 1e18)
    t.p10, t.p20, t.p30, turned = f1, f2 + f3 * moved, f3, t.p32 + t.p33 * moved
    t.p21, t.p22 = t.p21 + t.p31 * moved, t.p22 + ((t.p32 + turned) * moved + p * (t.noise + 1) * 1e-8)
    t.p32, t.p11, t.p33 = turned, t.p11 + t.noise * p * 0.012, np.maximum(t.p33, t.bend * t.bend * 0.001)
    t.place, t.slope = clip(t.place + moved + t.slope * rise, -1e8, 1e8), t.slope + t.bend * moved
    t.variance = t.p00 + t.noise * 0.3 + 0.15


def _correct(t, u, rise):
    i, inverse = t.innovation, 1 / t.variance
    excess, slip = i * i * inverse, i * i / (rise * rise + 1)
    jumped = (excess > 20) | (u.innovation * u.innovation > u.variance * 20) & (excess > 1.5)
    t.lost = t.lost * 0.7 + f32(where(jumped, 1, 0.001))
    g0, g1, g2, g3 = t.p00 * inverse, t.p10 * inverse, t.p20 * inverse, t.p30 * inverse
    d = t.p22 + i * (t.p32 * 2 + i * t.p33) + f32(where(t.lost < 2, 5e-6, 0.001)) + where(slip < 0.25, slip * 0.03, 0)
    known = (d > 0) & (d < 0.1)
    table = {
        "place": (0, (g0 - 1) * i, 1e8),
        "speed": (t.speed, t.speed + g1 * i, 1e7),
        "slope": (clip(t.slope + t.bend * i, -2, 2), t.slope + g2 * i, 30),
        "bend": (t.bend, t.bend + g3 * i, 0.01),
        "p00": (t.noise * 0.3 + 0.1, t.p00 - g0 * t.p00, 1e18),
        "p10": (0, t.p10 - g1 * t.p00, 1e18),
        "p20": (0, t.p20 - g2 * t.p00, 1e18),
        "p30": (0, t.p30 - g3 * t.p00, 1e18),
        "p21": (0, t.p21 - g2 * t.p10, 1e18),
        "p31": (0, t.p31 - g3 * t.p10, 1e18),
        "p11": (t.p11 + f32(where(t.lost < 1.5, 0.01, 1)) * (t.speed * t.speed + 1), t.p11 - g1 * t.p10, 1e12),
        "p22": (where(known, d, 0.1), t.p22 - g2 * t.p20, 1),
        "p32": (where(known, t.p32 + i * t.p33, 0), t.p32 - g3 * t.p20, 1),
        "p33": (t.p33, t.p33 - g3 * t.p30, 1),
    }
    t.noise = clip(t.noise * ((clip(excess, 0, 4) - 1) * 0.02 + 1), 0.003, 1e12)
    vars(t).update(
        {name: settle(clip(where(jumped, a, b), -most, most), 2**-40) for name, (a, b, most) in table.items()}
    )
    t.p11, t.p22 = abs(t.p11), abs(t.p22)


def _lines(stream, memory, m, tops, _):
    cells, deal, keys, traces = np.zeros((3, m), int), in_order(m), (), []
    if m >= 128:
        period, line = stream.number(65535) + 1, stream.number(65535) + 1
        keys = divmod(np.arange(m, dtype="i4"), period) if period > 1 else ()
        deal = by(keys[1]).having(lag=(m + period - 1) // period) if keys else deal.having(lag=line)
    for axis in np.flatnonzero(tops):
        cells[axis], trace = (stream.list(m), None) if m < 128 else quantities(stream, memory, "axis", deal, traces)
        traces = [trace, *traces]
    return cells, given("lines", deal, traces[0] if traces else None, keys)


def _scattered(stream, memory, m, tops, _):
    keys, left = np.cumsum(stream.list(m)), max(length(max(tops)) - 20, 0)
    coarse = [sum((keys >> 3 * bit + 2 - axis & 1) << bit for bit in range(21)) for axis in range(3)]
    cells = [x << left | [stream.raw(min(left, length(top))) for _ in range(m)] for x, top in zip(coarse, tops)]
    return cells, given("scattered", in_order(m))


def _rays(stream, memory, m, tops, _):
    origin, beams = [stream.integer() for _ in range(3)], stream.number(511) + 1
    firing_order = np.array(stream.list(beams)) % beams
    deal = by(beam := firing_order[labels(stream, in_order(m)).cumsum() % beams])
    deal = deal.having(kind=labels(stream, deal) & 1)
    r, trace = low(stream, memory, "ray range", deal)
    r, in_turn = r.clip(0, 2**30 - 1), in_order(m, 64 * beams).having(kind=deal.kind)
    a = _across(stream, memory, in_turn, beam, f32(np.maximum(r, 1)), 8) % np.maximum(8 * r, 1)
    x, y = clip(np.maximum(3 * r - a, a - 7 * r), -r, r), clip(np.minimum(a - r, 5 * r - a), -r, r)
    z = _across(stream, memory, in_turn, beam, f32(np.sqrt(x * x + y * y + 1)), 0)
    return [x + origin[0], y + origin[1], z + origin[2]], given("rays", deal, trace, [wrap32(beam)], kind=0 * beam)


def _across(stream, memory, deal, beam, reach, period):
    def wrapped(x):
        return x - f32(round32(clip(x * (period / 64), -1, 1))) * period

    six = np.dtype([(name, "f4") for name in ("slope", "steady", "turn", "error", "offset", "seen")])
    M, usual = model(memory, ("across", period), (1, 1), (0.2, 0.2, 0, 0, -8, 8)), zeros() + 2**-10
    kept, before, read = zeros(beam.max() + 1, kind=six).view(np.recarray), zeros(kind=six).view(np.recarray), []
    for _, row, kind in deal.steps():
        R, own = reach[row], kept[beam[row], np.arange(32)]
        last = where(own.seen > 0, own.slope, before.slope)
        ahead, level = clip(last * R, -(2**30), 2**30), bits(usual * R)
        limit, jolt = usual * 16 + abs(own.steady), before.turn - before.steady
        beside = wrapped(before.slope + own.offset - last) * own.seen - own.steady
        P = [ahead - f32(round32(ahead)), own.steady * R]
        P += [*(soft(x, x, limit) * R for x in (own.turn - own.steady, jolt, beside)), beside * R]
        F = [*(bits(x * R) - level for x in (own.error, before.error, beside, jolt)), own.seen, 1, bits(R) * 0.25]
        value, r = M.numbers(stream, round32(ahead), kind == 1, kind == 3, 0, level, P, F)
        slope, error, first = (f32(value) - clip(r, -0.375, 0.375)) / R, r / R * own.seen, kind != 1
        turn, most = wrapped(slope - last) * own.seen, usual * 4 + abs(own.steady) + 2**-14
        steady = own.steady + clip(turn - own.steady, 0 - most, most) * 0.25
        usual = where(first, usual + (np.minimum(abs(error) + 2**-30, usual * 4) - usual) * 0.125 * own.seen, usual)
        new = settle(np.stack([slope, steady, turn, error, slope - before.slope, zeros() + 1], 1), 2**-20)
        kept[beam[row][first], np.flatnonzero(first)] = before[first] = new.view(six)[first, 0]
        read.append(value)
    return widen(stream, memory, deal, deal.by_row(read))
