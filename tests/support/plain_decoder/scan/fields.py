"""scan.md: Fields, Labels and Relations."""

import numpy as np

from .arithmetic import LAST, clip, length, wrap
from .columns import cast, from_ordinals, listed, mapping, ordinals, safe, values
from .learners import Memory
from .quantities import Trace, read_trace
from .stream import Stream

RUNS, COPY, LABELS, QUANTITIES, RAW, RELATED, BYTES, UNIT = range(8)
PLAIN = (RUNS, LABELS, QUANTITIES, RAW)


def read_fields(parts, fields, fast, memory, xyz, around, kind=None):
    columns = (kind or Columns)(memory, xyz, around)
    for data, (_, code, count) in zip(parts, fields, strict=True):
        field = np.zeros((len(xyz), count or 1), code)
        if data:
            columns.stream = columns.Stream(data, fast)
            for column in field.T:
                column[:] = columns.text(code) if code[0] == "U" else columns.source(code)
            columns.stream.end()
        else:
            columns.empty(count or 1)
        yield field if count else field[:, 0]


class Columns:
    Stream = Stream

    def __init__(self, memory, xyz, around):
        x, y, z = safe(xyz).T
        self.memory, self.around, self.n, self.K = memory, around, len(xyz), 0
        self.sources = [*xyz.T, np.sqrt(x * x + y * y + z * z), *around.keys, *around.measures]
        self.traces, self.p = [], [0] * self.n

    def empty(self, count):
        """An empty stream leaves no source."""

    def text(self, code):
        k, room = self.stream.number(self.n - 1) + 1, int(code[1:])
        characters = np.zeros((k, room), "u4")
        for place in range(self.stream.number(room)):
            characters[:, place] = listed(self.stream, "u4", k)
        return characters.view(code)[clip(self.source("i4"), 0, k - 1), 0]

    def source(self, dtype):
        column = self.column(dtype, range(8))
        self.sources.append(column)
        return column

    def column(self, dtype, allowed=PLAIN):
        method = self.stream.number(7)
        assert method in allowed
        if method in (LABELS, QUANTITIES, RAW):
            m = mapping(self.stream, dtype, self.n)
            read = {LABELS: self.labels, QUANTITIES: self.quantities, RAW: self.raw}[method]
            column = values(self.stream, m, read(m.top))
        else:
            read = {RUNS: self.runs, COPY: self.copy, RELATED: self.related, BYTES: self.bytes, UNIT: self.unit}[method]
            column = read(np.dtype(dtype))
        self.K += 1
        return column

    def learners(self):
        return self.memory if self.K < 32 else Memory()

    def chosen_source(self):
        return self.sources[self.stream.number(len(self.sources) - 1)]

    def runs(self, dtype):
        ends = self.stream.rows(self.n - 1)
        return listed(self.stream, dtype, len(ends) + 1).repeat(np.diff([-1, *ends, self.n - 1]))

    def copy(self, dtype):
        source = self.chosen_source()
        return source if source.dtype == dtype else from_ordinals(ordinals(source), dtype)

    def raw(self, top):
        return [min(self.stream.raw(length(top)), top) for _ in range(self.n)]

    def bytes(self, dtype):
        planes = [self.column("u1", (*PLAIN, COPY)) for _ in range(dtype.itemsize)]
        return np.column_stack(planes).view(dtype.newbyteorder("<"))[:, 0]

    def unit(self, dtype):
        k, negative = 2 + self.stream.flag(), self.column("u1")
        rest = np.sqrt(np.maximum(1 - sum(safe(source) * safe(source) for source in self.sources[-k:]), 0))
        self.sources.append(np.where(negative, -rest, rest))
        return self.column(dtype, (*PLAIN, RELATED))

    def bins(self, top):
        k = self.stream.number(1023) + 1
        lows, widths, ranks = (self.stream.list(k) for _ in range(3))
        by_rank = sorted(range(k), key=ranks.__getitem__)
        bins = [by_rank[clip(rank, 0, k - 1)] for rank in self.stream.list(self.n)]
        indices = [clip(wrap(lows[b] + self.stream.raw(clip(widths[b], 0, length(top)))), 0, top) for b in bins]
        trace = Trace(np.array(indices, float), np.zeros(self.n, "f4"), np.zeros(self.n, "f4"))
        self.learners().kept[f"column {self.K} trace"] = trace
        self.traces.insert(0, trace)
        return indices

    def labels(self, top):
        if top >= 2048:
            return self.bins(top)
        stream, p, labels = self.stream, self.p, [self.stream.number(top)]
        assert 1 <= top <= 1023
        surroundings = zip(self.around.near.tolist(), self.around.kind.tolist(), self.around.hints.tolist())
        if is_brief := stream.fast and top <= 15:
            tables = self.learners().tables(f"column {self.K}", 2048)
        else:
            counts = self.learners().counts(f"column {self.K} counts", self.n)
        for row, (near, kind, hints) in list(enumerate(surroundings))[1:]:
            last, second, side, side_before, side_after, other, in_row, _ = (labels[each] for each in near)
            if is_brief:
                rise = clip(int(hints[0] * 2 + 4), 0, 7)
                label = stream.token(tables[((last * 8 + kind) * 8 + rise) * 2 + (second == last)].tokens)
            else:
                rise, height = int(hints[0] * 4 + 16), int(hints[1] * 6 + 24)
                worth = zip((1, 2, 4, 8, 32, 64), (side, side_after, other, in_row, second, side_before))
                agree = sum(value for value, each in worth if each == last) + 16 * (p[row] != p[near[LAST]])
                contexts = (
                    (agree * 8 + kind) * 16 + (rise >> 1),
                    (side * 64 + rise) * 8 + kind,
                    ((side * 1024 + side_after) * 1024 + other) * 8 + kind,
                    ((in_row * 1024 + p[row]) * 64 + height) * 8 + kind,
                )
                label = counts.symbol(stream, last, length(top), *contexts)
            labels.append(min(label, top))
        self.p = labels
        return labels

    def quantities(self, top):
        offered, name = self.traces[: clip(2**22 // self.n, 4, 64)], f"column {self.K} trace"
        if self.around.past is not None and (old := self.learners().before.get(name)):
            rows = [0]
            for past in self.around.past:
                rows.append(rows[-1] if past < 0 else min(past, len(old.value) - 1))
            offered.append(Trace(*(each[rows[1:]] for each in old)))
        j = self.stream.number(min(len(offered), 2))
        partners = [offered[self.stream.number(len(offered) - 1)] for _ in range(j)]
        network = self.learners().net(f"column {self.K} net", f"{self.around.name} field{j}")
        network.eager = self.around.name == "scattered"
        self.learners().kept[name] = trace = read_trace(self.stream, network, self.around, top, partners)
        self.traces.insert(0, trace)
        return trace.value

    def related(self, dtype):
        stream = self.stream
        scale, offset = stream.real(), stream.real()
        p = safe(self.chosen_source()) * scale + offset if scale != 0 else np.full(self.n, offset)
        for _ in range(stream.number(2)):
            distinct, rank = np.unique(ordinals(self.chosen_source()) & 2**20 - 1, return_inverse=True)
            p += safe(listed(stream, "f8", len(distinct)))[rank]
        if stream.flag():
            period, low = stream.real(), stream.real()
            p -= np.floor((p - low) / period) * period
        if dtype.kind == "f" and stream.flag():
            return from_ordinals(ordinals(cast(p, dtype)) + self.column("i8"), dtype)
        m = mapping(stream, dtype, self.n)
        return values(stream, m, clip(self.column("i8") + np.rint(clip(p, 0, 2**40)).astype(int), 0, m.top))
