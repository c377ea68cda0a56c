"""recast.md"""

from types import SimpleNamespace

import numpy as np

from .scan.arithmetic import wrap
from .scan.columns import cast, from_ordinals, grid, on_grid, ordinals, patched, safe, tens
from .scan.stream import Stream

DECADES = [1 / float(10**k) for k in range(22, 0, -1)] + [float(10**k) for k in range(23)]


def decimals(x, p):
    return tens(np.rint(tens(x, p)), -p)


def digits(x, p):
    return decimals(x, p - 1 - (22 if np.isnan(x) else sum(each <= abs(x) for each in DECADES) - 23))


def shortest(x, dtype):
    return next((y for y in (digits(x, p) for p in (6, 7, 8)) if cast(y, dtype) == x), digits(x, 9))


def read_step(stream, k):
    step = SimpleNamespace(kind=stream.number(7))
    if step.kind == 0:
        step.dtype, step.style = "f2" if stream.flag() else "f4", stream.number(3)
        step.p = stream.number(22) if step.style in (1, 2) else 0
    elif step.kind == 1:
        step.dtype, step.grids = "i8", [grid(stream, SimpleNamespace(precision=0)) for _ in range(k)]
    else:
        step.dtype, step.m = "f8", [[stream.real() for _ in range(k + 1)] for _ in range(k)]
    return step


def applied(step, u):
    if step.kind == 1:
        return np.array([[on_grid(m, int(count)) for m, count in zip(step.grids, row)] for row in u])
    d = np.where(np.isfinite(u), np.copysign(safe(u), u), u).astype("f8")
    if step.kind == 2:
        return np.array([[sum(x * factor for x, factor in zip([*row, 1], m)) for m in step.m] for row in d])
    styles = float, lambda x: decimals(x, step.p), lambda x: digits(x, step.p), lambda x: shortest(x, step.dtype)
    return np.array([[styles[step.style](x) for x in row] for row in d])


def read_outer(stream, step, u, dtype):
    v, dtype, columns = applied(step, u), np.dtype(dtype), []
    if dtype.kind == "f":
        predicted = np.where(np.isnan(v), dtype.type("nan"), cast(v, dtype))
    else:
        predicted = np.rint(safe(v).clip(-(2**62), 2**62)).astype("i8").astype(dtype)
    for column in predicted.T:
        own, tops = ordinals(column).tolist(), column.view(f"u{dtype.itemsize}") >> max(8 * dtype.itemsize - 12, 0)
        if stream.flag():
            for row, change in zip(sorted(range(len(own)), key=tops.__getitem__), stream.list(len(own))):
                own[row] = wrap(own[row] + change)
        else:
            own = patched(stream, own)
        columns.append(from_ordinals(own, dtype))
    return np.stack(columns, 1)


def read_recast(recipe, n, types, read_inner):
    """`types` are those of the points and of the fields. `read_inner` takes a number of points, and their types."""
    stream, back = Stream(recipe), [0] * n
    starts = stream.rows(n)
    for start, distance in zip(starts, stream.list(len(starts))):
        back[start:] = [distance] * (n - start)
    steps = {j: [read_step(stream, 1 if j else 3) for _ in range(stream.number(3) + 1)] for j in stream.rows(4097)}
    arrays = list(read_inner(back.count(0), [steps[j][-1].dtype if j in steps else x for j, x in enumerate(types)]))
    for j in (j for j in steps if j < len(types)):
        u = arrays[j].reshape(-1, 1 if j else 3)
        for step, dtype in reversed(list(zip(steps[j], [types[j], *(step.dtype for step in steps[j])]))):
            u = read_outer(stream, step, u, dtype)
        arrays[j] = u.reshape(arrays[j].shape)
    rows, inner = [], iter(range(n))
    for distance in back:
        rows.append(rows[-distance] if distance else next(inner))
    return [each[rows] for each in arrays]
