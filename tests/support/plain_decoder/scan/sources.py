"""scan-frames.md: Sources."""

from types import SimpleNamespace

import numpy as np

from .arithmetic import length
from .depth import read_depth
from .gridded import read_gridded
from .learners import Memory
from .placement import Placement
from .spinning import read_spinning
from .surroundings import Surroundings


def read_sources(stream, memory, n, dtype):
    k = stream.number(7) + 1
    label = np.array(_read_labels(stream, memory.counts("source labels", n), n, k) if k > 1 else [0] * n)
    xyz, parts, rows = read_each_source(stream, memory, dtype, k, label, [read_gridded, read_depth, read_spinning])
    return xyz, parts[0] if k == 1 else _merged(parts, rows, label)


def read_each_source(stream, memory, dtype, k, label, readers):
    old, left, xyz, parts = memory.before.get("sources", []), [], np.zeros((len(label), 3), dtype), []
    for number in range(k):
        rows, own = np.flatnonzero(label == number), Memory(old[number].memory if number < len(old) else None)
        model, roll = stream.number(2), stream.number(2)
        placement = [Placement(stream)] if model and stream.flag() else []
        points, part = readers[model](stream, own, len(rows), dtype, *placement)
        xyz[rows] = points[:, [(axis - roll) % 3 for axis in range(3)]]
        if part.past is not None:
            part.past = np.where(part.past < 0, -1, old[number].rows[part.past])
        if readers[model] is read_gridded and k > 1:
            part.keys = part.measures = []
        left.append(SimpleNamespace(memory=own, rows=rows))
        parts.append(part)
    memory.kept["sources"] = left
    return xyz, parts, [each.rows for each in left]


def _read_labels(stream, counts, n, k):
    labels, recent, run, run_before = [], 0, 0, 0
    for _ in range(n):
        last = recent & 7
        contexts = run * 8 + last, (run * 4097 + run_before) * 8 + last, recent & 511, recent
        labels.append(counts.symbol(stream, last, length(k - 1), *contexts))
        run, run_before = (min(run + 1, 4096), run_before) if labels[-1] == last else (0, run)
        recent = (recent * 8 + labels[-1]) % 2**36
    return labels


def _merged(parts, rows, label):
    def joined(columns, missing=0):
        present = [column for column in columns if column is not None]
        same = all(column.dtype == present[0].dtype for column in present)
        whole = np.full((len(label), *present[0].shape[1:]), missing, present[0].dtype if same else "f8")
        for own, column in zip(rows, columns):
            if column is not None:
                whole[own] = column
        return whole

    keys, measures = (
        [joined([each[i] if i < len(each) else None for each in lists]) for i in range(max(map(len, lists)))]
        for lists in ([part.keys for part in parts], [part.measures for part in parts])
    )
    keys = [*(np.int32(first + 512 * label) for first in keys[:1]), *keys[1:], np.uint8(label)]
    pasts = [part.past for part in parts]
    past = joined(pasts, -1).astype(int) if any(each is not None for each in pasts) else None
    near = joined([own[part.near] for own, part in zip(rows, parts)])
    kind, hints = joined([part.kind for part in parts]), joined([part.hints for part in parts])
    return Surroundings(parts[0].name, near, kind, hints, keys, measures, past)
