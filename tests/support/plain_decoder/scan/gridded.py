"""scan.md: The gridded model, and Lines."""

import numpy as np

from .arithmetic import EXTRA, ROW
from .columns import listed, mapping, values
from .pulses import read_pulses
from .quantities import read_trace
from .rays import read_rays
from .scattered import read_scattered
from .surroundings import Surroundings, back, spatial
from .survey import read_survey


def read_gridded(stream, memory, n, dtype):
    width, blank = stream.integer(), np.zeros(n, bool)
    for flip in stream.rows(n):
        blank[flip:] ^= True
    m = n - int(blank.sum())
    mappings = [mapping(stream, dtype, m) for _ in range(3)]
    tops, way = [each.top for each in mappings], stream.number(3)
    pulses = read_pulses(stream, memory, m) if stream.flag() else None
    if way == 0:
        cells, around = read_survey(stream, memory, tops, pulses)
    else:
        cells, around = [read_lines, read_scattered, read_rays][way - 1](stream, memory, m, tops)
    xyz = np.zeros((n, 3), dtype)
    xyz[~blank] = np.column_stack([values(stream, each, axis) for each, axis in zip(mappings, cells.T)])
    if pulses:
        echo = np.array(pulses.echo)
        around.keys += [echo >> 8, echo >> 4 & 15, echo & 15]
        around.measures += [] if pulses.times is None else [pulses.times]
    if m < n:
        xyz[blank] = np.column_stack([listed(stream, dtype, n - m) for _ in range(3)])
        around = with_blanks(around, blank, max(min(width, n), 3))
    if width:
        around.keys += divmod(np.arange(n), width)
    return xyz, around


def with_blanks(around, blank, w):
    def spread(column):
        whole = np.zeros((len(blank), *column.shape[1:]), column.dtype)
        whole[~blank] = column
        return whole

    near = back(len(blank), 1, 2, w, w + 1, w - 1, 2 * w, 1, 3)
    near[~blank] = np.flatnonzero(~blank)[around.near]
    keys, measures = [*map(spread, around.keys), blank.astype(int)], map(spread, around.measures)
    return Surroundings(around.name, near, spread(around.kind) + 7 * blank, spread(around.hints), keys, measures)


def read_lines(stream, memory, m, tops):
    p, q = (stream.number(65535) + 1, stream.number(65535) + 1) if stream.flag() else (1, 5)
    along = Surroundings("lines", back(m, p, 2 * p, 3 * p, 4 * p, q, q + p, q + 2 * p, 2 * q))
    cells, traces = np.zeros((m, 3), int), []
    for axis in np.flatnonzero(tops):
        traces.insert(0, read_trace(stream, memory.net(f"axis{len(traces)}"), along, tops[axis], traces, on_rays=True))
        cells[:, axis] = traces[0].value
    if stream.fast:
        around = Surroundings("lines", back(m, p, 2 * p, 3 * p, 4 * p, p + 1, 2, 1, 3))
    else:
        around = spatial(cells, False, "lines")
        around.near[:, [ROW, EXTRA]] = back(m, 1, max(p, 2))
    if p > 1:
        around.keys += divmod(np.arange(m), p)
    return cells, around
