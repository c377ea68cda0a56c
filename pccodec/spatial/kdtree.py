"""The compiled loops behind `distances`: a k-d tree that halves each node's bounding box, and normals."""

from typing import Any

import numpy as np

from pccodec.jit.compiling import compiled, inner

_LEAF = 24  # points
DEEPEST = 3 * 2200  # a double can be halved about 2,100 times
_SQUARINGS = 12
_RIDGE = 1e-9  # or points in a line would have an adjugate of zero

# A node holds the points from `start` to `end`, which in a pile are all equal. Its children are `child`, below the
# `cut`, and the next node. A leaf's `child` is 0.
_PLACES = [(name, "i8") for name in ("start", "end", "child")]
NODE = np.dtype([("low", "f8", 3), ("high", "f8", 3), ("cut", "f8"), *_PLACES, ("axis", "u4"), ("is_pile", "?")], True)


@compiled
def build(xyz: np.ndarray, order: np.ndarray, nodes: np.ndarray, waiting: np.ndarray) -> int:
    """Sorts `xyz` and `order` into the tree. Returns the number of nodes, or 0 if there is no room for them."""
    nodes[0].start, nodes[0].end, waiting[0] = 0, len(xyz), 0
    count = top = 1
    while top:
        top -= 1
        node = nodes[waiting[top]]
        _enclose(xyz, node)
        axis = 0
        for other in range(1, 3):
            if node.high[other] - node.low[other] > node.high[axis] - node.low[axis]:
                axis = other
        low, high = node.low[axis], node.high[axis]
        node.child, node.axis, node.is_pile = 0, axis, low == high
        if node.end - node.start > _LEAF and not node.is_pile:
            if count + 2 > len(nodes):
                return 0
            node.cut = low / 2 + high / 2 if low < low / 2 + high / 2 <= high else high
            middle = _partition(xyz, order, node)
            nodes[count].start, nodes[count].end = node.start, middle
            nodes[count + 1].start, nodes[count + 1].end = middle, node.end
            node.child, waiting[top], waiting[top + 1] = count, count + 1, count
            count, top = count + 2, top + 2
    return count


@inner
def _enclose(xyz: np.ndarray, node: Any) -> None:
    """Sets a node's box to that of its points."""
    x0 = y0 = z0 = np.inf
    x1 = y1 = z1 = -np.inf
    for at in range(np.uint64(node.start), np.uint64(node.end)):  # unsigned indices need no check for their sign
        x, y, z = xyz[at, 0], xyz[at, 1], xyz[at, 2]
        x0, y0, z0 = x0 if x0 < x else x, y0 if y0 < y else y, z0 if z0 < z else z
        x1, y1, z1 = x1 if x1 > x else x, y1 if y1 > y else y, z1 if z1 > z else z
    node.low[0], node.low[1], node.low[2], node.high[0], node.high[1], node.high[2] = x0, y0, z0, x1, y1, z1


@inner
def _partition(xyz: np.ndarray, order: np.ndarray, node: Any) -> np.int64:
    """Moves the points below the cut to the front. Always swapping is quicker than a branch that cannot be foreseen."""
    middle, axis, cut = np.uint64(node.start), np.uint64(node.axis), node.cut
    for at in range(np.uint64(node.start), np.uint64(node.end)):
        is_below = xyz[at, axis] < cut
        for column in range(3):
            xyz[at, column], xyz[middle, column] = xyz[middle, column], xyz[at, column]
        order[at], order[middle] = order[middle], order[at]
        middle += np.uint64(is_below)
    return np.int64(middle)


@compiled
def search(xyz: Any, nodes: Any, queries: Any, squares: Any, found: Any, waiting: Any, gaps: Any) -> None:
    """Fills each query's row of `found` with its nearest points, and of `squares` with their squared distances."""
    k = found.shape[1]
    for row in range(len(queries)):
        for place in range(k):
            squares[row, place], found[row, place] = np.inf, 0
        x, y, z = queries[row, 0], queries[row, 1], queries[row, 2]
        worst, top, waiting[0], gaps[0] = np.inf, 1, 0, 0.0
        while top:
            top -= 1
            node = nodes[waiting[top]]
            if not (gaps[top] < worst and _to_box(node, x, y, z) < worst):
                continue
            while node.child:
                beyond = queries[row, node.axis] - node.cut
                waiting[top], gaps[top] = node.child + (beyond < 0), beyond * beyond
                top += 1
                node = nodes[node.child + (beyond >= 0)]
            end = min(node.end, node.start + k) if node.is_pile else node.end
            for at in range(np.uint64(node.start), np.uint64(end)):
                square = _squared(xyz[at, 0] - x, xyz[at, 1] - y, xyz[at, 2] - z)
                if square < worst:
                    place = k - 1
                    while place > 0 and squares[row, place - 1] > square:
                        squares[row, place], found[row, place] = squares[row, place - 1], found[row, place - 1]
                        place -= 1
                    squares[row, place], found[row, place] = square, at
                    worst = squares[row, k - 1]


@inner
def _squared(x: float, y: float, z: float) -> float:
    """A vector's squared length."""
    return x * x + y * y + z * z


@inner
def _to_box(node: Any, x: float, y: float, z: float) -> float:
    """The squared distance from a point to a node's box."""
    return _squared(
        max(node.low[0] - x, x - node.high[0], 0.0),
        max(node.low[1] - y, y - node.high[1], 0.0),
        max(node.low[2] - z, z - node.high[2], 0.0),
    )


@compiled
def fit_normals(xyz: np.ndarray, around: np.ndarray, normals: np.ndarray) -> None:
    """For each row of points, the direction of least variance: what powers of their covariance's adjugate keep."""
    k = around.shape[1]
    for row in range(len(around)):
        first = around[row, 0]
        sx = sy = sz = xx = yy = zz = xy = xz = yz = 0.0
        for place in range(k):
            at = around[row, place]
            x, y, z = xyz[at, 0] - xyz[first, 0], xyz[at, 1] - xyz[first, 1], xyz[at, 2] - xyz[first, 2]
            sx, sy, sz = sx + x, sy + y, sz + z
            xx, yy, zz, xy, xz, yz = xx + x * x, yy + y * y, zz + z * z, xy + x * y, xz + x * z, yz + y * z
        unit = 1 / (k * (xx + yy + zz) + 1e-300)
        xy, xz, yz = (k * xy - sx * sy) * unit, (k * xz - sx * sz) * unit, (k * yz - sy * sz) * unit
        xx, yy, zz = (k * xx - sx * sx) * unit, (k * yy - sy * sy) * unit, (k * zz - sz * sz) * unit
        xx, yy, zz = xx + _RIDGE, yy + _RIDGE, zz + _RIDGE
        a, b, c = yy * zz - yz * yz, xx * zz - xz * xz, xx * yy - xy * xy
        ab, ac, bc = xz * yz - xy * zz, xy * yz - xz * yy, xy * xz - xx * yz
        for _ in range(_SQUARINGS):
            unit = 1 / ((a + b + c) * (a + b + c))
            a, b, c, ab, ac, bc = (
                _squared(a, ab, ac) * unit,
                _squared(ab, b, bc) * unit,
                _squared(ac, bc, c) * unit,
                (a * ab + ab * b + ac * bc) * unit,
                (a * ac + ab * bc + ac * c) * unit,
                (ab * ac + b * bc + bc * c) * unit,
            )
        x, y, z = (a, ab, ac) if a >= max(b, c) else (ab, b, bc) if b >= c else (ac, bc, c)
        length = np.sqrt(_squared(x, y, z))
        normals[row, 0], normals[row, 1], normals[row, 2] = x / length, y / length, z / length
