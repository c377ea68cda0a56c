"""lanes.md: Streams, Deals, Labels and Quantities."""

from collections import defaultdict
from copy import copy
from types import SimpleNamespace

import numpy as np

from ..scan.arithmetic import clip, exp2, f32, fold, log2
from ..scan.stream import Stream

LANE = np.arange(32)
where = np.where


def wrap32(v):
    return np.asarray(v).astype("i4")


def bits(x):
    return log2(abs(x) + 0.5)


def round32(x):
    return wrap32(x + f32(where(x < 0, -0.5, 0.5)))


def settle(x, bias):
    return x + bias - bias


def soft(x, by, limit):
    return x * limit / (abs(by) + limit)


def zeros(*shape, kind="f4"):
    return np.zeros((*shape, 32), kind)


class LanesStream(Stream):
    def __init__(self, data, fast=False):
        words, plain = np.frombuffer(data[1:9], "<u4").tolist() if data[0] else (0, 0)
        self.state = np.frombuffer(data[9:41], "<u4").tolist() if data[0] else [2**16] * 8
        self.words = np.frombuffer(data[41:][: 2 * words], "<u2").tolist()[::-1]
        self.plain_bits, self.left = int.from_bytes(data[41 + 2 * words :][:plain], "little"), 8 * plain
        super().__init__(data[41 + 2 * words + plain :] if data[0] else data[1:])

    def end(self):
        assert not self.words and 0 <= self.left < 8 and self.state == [2**16] * 8
        super().end()

    def plain(self, k):
        value, self.plain_bits, self.left = self.plain_bits & (1 << k) - 1, self.plain_bits >> k, self.left - k
        return value

    def tokens(self, tables, prior):
        """`tables` has each lane's."""
        token = []
        for T in tables:
            if T.wait <= 0:
                total = (weight := T.count + prior).sum()
                T.start = np.r_[((weight.cumsum() - weight) * ((32704 << 16) // total) >> 16) + np.arange(64), 32768]
                T.count, T.wait = T.count >> int(total >= 2**17), clip(int(total) >> 7, 1, 255)
        for lane, T in enumerate(tables):
            slot = (x := self.state[lane & 7]) & 32767
            token.append(t := int(T.start.searchsorted(slot, "right")) - 1)
            x = int(T.start[t + 1] - T.start[t]) * (x >> 15) + slot - int(T.start[t])
            self.state[lane & 7] = x << 16 | self.words.pop() if x < 2**16 else x
        for T, t in zip(tables, token):
            T.count[t] += 32
            T.wait -= 1
        return np.array(token)


def new_table(count=0):
    return SimpleNamespace(count=np.zeros(64, int) + count, wait=0)


class Model:
    def __init__(self, w, v):
        self.w, self.v = (np.tile(f32([*each, *[0] * (20 - len(each))]), (2, 1)) for each in (w, v))
        self.energy, self.steps = np.zeros((2, 2, 20), "f4"), 0
        steepness = [(8, 8, 8, 6, 5, 4, 3, 2, 1)[min(c // 12, 8)] for c in range(125)]
        self.tables = [new_table(128 >> np.minimum((np.arange(64) + 1 >> 1) * each >> 1, 8)) for each in steepness]
        self.tables[124].count[0] = 65536

    def numbers(self, stream, origin, s, idle, mean, level, predictors, features):
        s, predictors, features = s.astype(int), *([zeros() + f32(x) for x in each] for each in (predictors, features))
        for j, x in enumerate(predictors):
            mean = mean + self.w[s, j] * x
        for j, x in enumerate(features):
            level = level + self.v[s, j] * x
        mean, level = settle(clip(mean, -(2**30), 2**30), 1536), clip(level, -3, 29)
        whole, band = round32(mean), (level * 2 + 6).astype(int)
        part = mean - f32(whole)
        margin = np.minimum(sum(abs(part) > x for x in (0.175, 0.325, 0.425, 0.475, 0.4925)), where(band < 3, 5, 2))
        context = where(band < 8, band * 6 + margin, np.minimum(band, 20 + (band & 1)) + 40) * 2 + s
        shift = where(idle, 0, np.maximum(band - 8 >> 1, 0))
        token = stream.tokens([self.tables[c] for c in where(idle, 124, context)], 1)
        rank = token + 1 >> 1
        extra = where(rank < 8, 0, where(rank < 12, rank - 4 >> 1, rank - 7))
        least = where(rank < 8, rank, where(rank < 12, 2 + (rank & 1), 1) << extra)
        rest = np.array([stream.plain(k) for k in where(rank < 31, np.minimum(extra + shift, 32), 32).tolist()])
        m = least + (rest >> shift)
        away = where(rank < 31, where(token & 1, m, -m) << shift | rest & (1 << shift) - 1, rest) - (1 << shift >> 1)
        value = where(idle, origin, wrap32(origin + whole + where(part < 0, -away, away)))
        residual = where(idle, 0, f32(value - origin) - mean)
        if self.steps < 96 or self.steps % 8 == 0:
            precision = where(idle, 0, 4 / (exp2(level) * exp2(level) * 3 + 0.25 + residual * residual))
            _learn(self.w, self.energy[0], s, predictors, residual * precision, precision)
            slope = where(idle, 0, residual * residual * precision - (level > -3))
            _learn(self.v, self.energy[1], s, features, slope, f32(~idle))
        self.steps += 1
        return value, residual


def _learn(w, energy, s, terms, slope, curvature):
    x, own = np.array(terms).T[:, None], (s[:, None] == [0, 1])[..., None]  # as [lane, set, term]
    g, h = (fold(where(own, each, 0)) for each in (slope[:, None, None] * x, curvature[:, None, None] * x * x))
    e, w = energy[:, : len(terms)], w[:, : len(terms)]
    e[:] = np.fmin(e * 0.99 + h, e * 1.25 + 64) + 2**-30
    w[:] = settle(clip(w + g / (e * 0.1 + h * 5), -(2**16), 2**16), 2**-10)


def model(memory, name, w, v):
    return memory._learner(("lanes", name), lambda: Model(w, v))


class Deal:
    def __init__(self, line, shortest=256):
        self.line, self.n, self.lag, self.past, self.kind = line, len(line), 0, None, np.zeros(len(line), int)
        steps = max((self.n + 31) // 32, min(self.n, shortest))
        steps += 16 * (steps > shortest and steps % 128 == 0)
        self.rows = np.r_[line, [self.n] * (32 * steps - self.n)].astype(int).reshape(32, steps).T

    def having(self, **changes):
        vars(other := copy(self)).update(changes)
        other.lag *= 2 <= other.lag < len(self.rows)
        return other

    def steps(self):
        """Each one's number, the rows that give its inputs, and its kinds."""
        return zip(range(len(self.rows)), np.minimum(self.rows, self.n - 1), np.append(self.kind, 3)[self.rows])

    def by_row(self, by_step):
        values = np.zeros(self.n + 1, int)
        values[self.rows] = by_step
        return values[:-1]


def in_order(n, shortest=256):
    return Deal(np.arange(n), shortest)


def by(keys):
    return Deal(np.argsort(keys, kind="stable"))


def labels(stream, deal, guide=None, guides=1):
    common = np.array(stream.list(stream.number(62) + 1))
    if len(common) == 1:
        values, rare = common.repeat(deal.n), stream.rows(deal.n)
    else:
        rank = _ranks(stream, deal, len(common), guide, guides)
        values, rare = common[np.minimum(rank, len(common) - 1)], np.flatnonzero(rank == 63)
    values[rare] = stream.list(len(rare))
    return values


def _ranks(stream, deal, listed, guide, guides):
    prior = np.array([max(24 >> min(k >> 1, 8), 2) if k < listed else k == 63 for k in range(64)])
    tables, rank, (last, second, third, run, g) = defaultdict(new_table), [], zeros(5, kind=int)
    for step, row, kind in deal.steps():
        if guide is not None:
            g = guide[row]
        elif step >= deal.lag > 0:
            g = 2 * (rank[step - deal.lag] > 0) + (rank[step - deal.lag + 1] > 0)
        history = last.clip(0, 15) * 8 + second.clip(0, 3) * 2 + third.clip(0, 1)
        history = where(run < 2, history, 128 + last.clip(0, 3) * 16 + np.minimum(run - 2, 15))
        contexts = zip(kind == 3, g.tolist(), (last.clip(0, 3) if guides > 8 else history).tolist())
        rank.append(stream.tokens([tables[None if padding else (a, b)] for padding, a, b in contexts], prior))
        run, third, second, last = where(rank[-1] == last, run + 1, 0), second, last, rank[-1]
    return deal.by_row(rank)


def _follow(usual, x):
    return usual + (np.minimum(abs(x) + 0.01, usual * 4 + 8) - usual) * 0.125


def low(stream, memory, name, deal, guides=(), blanks=True):
    """The caller finishes the values in place, since the next frame has them as they end."""
    M = model(memory, (name, len(guides), deal.lag > 0), (), (0.2, 0.05, 0.1, 0.1, 0, 0.5, -0.3))
    old, lag, trace, value = memory.before.get(("values", name)), deal.lag, SimpleNamespace(change=[], residual=[]), []
    old = None if old is None or deal.past is None else np.append(wrap32(old), wrap32(-1))[deal.past]
    last, was = zeros(2, kind="i4") + wrap32(stream.integer()), zeros()
    (change, older, error, trend, off, usual_off, product, square), usual, previous = (
        zeros(8, 2),
        zeros(2) + 2 ** stream.number(31),
        last[0] + 0,
    )
    for step, row, kind in deal.steps():
        s, idle = (kind > 0).astype(int), kind >= (3 if blanks else 2)
        own = s, LANE
        origin, level, limit = last[own], bits(usual[own]), usual[own] * 2 + 1
        P = [change[own], *(soft(x[own], x[own], limit) for x in (change, older)), trend[own], f32(previous - origin)]
        F = [
            *(bits(x) - level for x in (error[own], f32(origin), change[own], older[own], f32(last[0] - last[1]))),
            was,
            1,
        ]
        for k, guide in enumerate(guides):
            c, r = guide.change[step], guide.residual[step]
            P, F = [*P, c, r, r * (product[k] / (square[k] + 2**-20))], [*F, bits(r) - level, bits(c) - level]
        if step > lag > 0:
            a, b, c = value[step - lag - 1 : step - lag + 2]
            rise, slope, ahead, behind = f32([b - origin, b - a, c - b, a - origin])
            P += rise, soft(rise, rise, limit), soft(slope, behind, limit), soft(ahead, ahead, limit)
            F += (bits(x) - level for x in (rise, *trace.residual[step - lag : step - lag + 2], behind))
        elif lag:
            P, F = P + [0] * 4, F + [0] * 4
        if old is not None:
            known = (earlier := old[row]) >= 0
            rise, o = where(known, f32(earlier - origin), 0), where(known, off[own], 0)
            P += rise * limit / (usual_off[own] + limit), soft(rise, rise, limit), soft(o, o, limit)
            F += [*(bits(x) - level for x in (rise, o, usual_off[own])), known]
        now, r = M.numbers(stream, origin, s, idle, 0, level, P, F)
        if old is not None:
            off[own] = where(known & ~idle, f32(now - earlier), off[own])
            usual_off[own] = where(known & ~idle, _follow(usual_off[own], off[own]), usual_off[own])
        c, r = f32(now - origin) * (step > 0), r * (step > 0)
        news = change[own], c, r, now, settle((trend[own] + soft(c, c * 0.5, limit)) * 0.75, 1), _follow(usual[own], r)
        for variable, new in zip((older, change, error, last, trend, usual), news):
            variable[own] = where(idle, variable[own], new)
        last[:] = last if step else now
        previous, was, value, trace.change, trace.residual = (
            now,
            s,
            [*value, now],
            [*trace.change, c],
            [*trace.residual, r],
        )
        for k, guide in enumerate(guides):
            u = (r := guide.residual[step]) / (r * r + c * c + 16)
            product[k], square[k] = (
                settle(product[k] * 0.875 + u * c, 2**-20),
                settle(square[k] * 0.875 + u * r, 2**-20),
            )
    memory.kept["values", name] = values = deal.by_row(value)
    return values, trace


def widen(stream, memory, deal, values):
    if stream.flag():
        values += low(stream, type(memory)(), "", deal)[0] << 32
    return values


def quantities(stream, memory, name, deal, guides=(), blanks=True):
    values, trace = low(stream, memory, name, deal, guides, blanks)
    return widen(stream, memory, deal, values), trace
