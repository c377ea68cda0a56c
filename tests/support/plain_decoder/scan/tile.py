"""scan.md: The tile, and Order."""

import numpy as np

from .arithmetic import clip
from .columns import safe
from .depth import read_depth
from .fields import Columns, read_fields
from .gridded import read_gridded
from .polar import read_polar
from .sources import read_sources
from .spinning import read_spinning
from .surroundings import curve_cells, morton

P = [(0, 1, 2), (0, 2, 1), (1, 0, 2), (1, 2, 0), (2, 0, 1), (2, 1, 0)]


READERS = read_gridded, read_depth, read_spinning, None, read_sources, read_polar


def read_scan(geometry, parts, n, dtype, fields, memory, readers=READERS, columns=Columns):
    """The points, and a field for each of `parts`. `fields` are the head's."""
    stored = n * 3 * np.dtype(dtype).itemsize
    if len(geometry) == stored:
        shapes = [(f"<{code}", (n, columns) if columns else n) for _, code, columns in fields]
        given = zip([geometry, *parts], [(f"<{dtype}", (n, 3)), *shapes], strict=True)
        return [np.frombuffer(data, code).reshape(shape) for data, (code, shape) in given]
    stream = columns.Stream(geometry)
    model, stream.fast = divmod(stream.raw(5), 2)
    xyz, around = readers[model](stream, memory, n, dtype)
    order = slice(None)
    if stream.flag():
        r = safe(xyz) - safe(xyz).min(0)
        order = read_order(stream, (r * (2**30 - 1) / max(r.max(), 2**-100)).astype(int))
    if len(geometry) != stored + 1:
        stream.end()
    return [each[order] for each in (xyz, *read_fields(parts, fields, stream.fast, memory, xyz, around, columns))]


def read_order(stream, cells):
    n, line, curve = len(cells), stream.number(15), curve_cells(cells)
    if line < 2:
        keys = range(n)
    elif line < 8:
        keys = cells[:, P[line - 2]].tolist()
    elif line < 14:
        keys = morton(*curve.T[list(P[line - 8])])
    else:
        keys = morton(curve[:, line - 14], curve[:, 15 - line], 0)
    free, order = sorted(range(n), key=keys.__getitem__), []
    if line == 1:
        while free:
            order.append(free[k := stream.uniform(len(free))])
            free[k] = free[-1]
            free.pop()
        return order
    moved = range(n) if stream.flag() else stream.rows(n)
    steps, k = dict(zip(moved, stream.list(len(moved)))), 0
    for row in range(n):
        k = (k + clip(steps.get(row, 0), -n, n)) % len(free)
        order.append(free.pop(k))
    return order
