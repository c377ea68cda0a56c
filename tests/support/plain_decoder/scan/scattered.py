"""scan.md: Scattered points, and Occupancy."""

from functools import cache
from itertools import product

import numpy as np

from .arithmetic import clip, length
from .surroundings import morton, spatial

CHILDREN = list(product((0, 1), repeat=3))
LOWER = (0x0F, 0x33, 0x55)  # the children in each axis's lower half
OFFSETS = [offset for offset in product((-1, 0, 1), repeat=3) if any(offset)]


def read_scattered(stream, memory, m, tops):
    widths, nodes = [length(top) for top in tops], [(0, 0, 0)]
    learners = [memory.counts(f"octree {name}", m) for name in ("both", "side", "child")]
    left = max(widths)
    while max(widths) - left < 20 and left > 0 and stream.flag():
        left -= 1
        level = _read_level(stream, learners, nodes, [width > left for width in widths])
        nodes = sorted(place for node, mask in level.items() for place in _places(mask, node))
        assert len(nodes) <= m
    nodes = np.array(nodes)[np.argsort(morton(*np.array(nodes).T))]
    if len(nodes) < m:
        nodes = nodes.repeat([clip(more, 0, m) + 1 for more in stream.list(len(nodes))], 0)
    assert len(nodes) == m
    new, alike = np.ones(m, bool), np.flatnonzero((nodes[1:] == nodes[:-1]).all(1)) + 1
    if left > 0 and len(alike):
        new[alike[stream.rows(len(alike))]] = False
    low = np.array([[stream.raw(min(left, width)) for _ in range(new.sum())] for width in widths]).T
    cells = np.minimum(nodes[new] << left | low, tops)[new.cumsum() - 1]
    return cells, spatial(cells, stream.fast)


def _places(mask, node=(0, 0, 0)):
    return [tuple(2 * a + b for a, b in zip(node, child)) for c, child in enumerate(CHILDREN) if mask >> c & 1]


def _board(places):
    return sum(
        1 << 16 * (x + 1) + 4 * (y + 1) + z + 1 for x, y, z in set(places) if -1 <= min(x, y, z) <= max(x, y, z) <= 2
    )


@cache
def _children(mask, offset=(0, 0, 0)):
    return _board(_places(mask, offset))


@cache
def _around(mask, axes):
    """`faces` for one axis, and `edges` for two."""
    steps = [step for step in product((-1, 0, 1), repeat=3) if np.count_nonzero(step) <= axes]
    return _board([(x + a, y + b, z + c) for x, y, z in _places(mask) for a, b, c in steps])


def band(v):
    return sum(edge <= v for edge in (1, 2, 3, 5, 7, 10, 15))


def _read_level(stream, learners, nodes, splits):
    occupancy, busy = dict.fromkeys(nodes), 0
    for x, y, z in nodes:
        beside = {offset: (x + offset[0], y + offset[1], z + offset[2]) for offset in OFFSETS}
        neighbours = {offset: occupancy[node] for offset, node in beside.items() if node in occupancy}
        occupancy[x, y, z], wide = _read_occupancy(stream, learners, neighbours, splits, busy)
        busy += ((wide > 0) * 4095 - busy) >> 4
    return occupancy


def _sums(neighbours, axis):
    under = over = low = high = 0
    for offset, mask in neighbours.items():
        w = 4 - sum(map(abs, offset))
        has_lower, has_upper = bool((mask or 0) & LOWER[axis]), bool((mask or 0) & ~LOWER[axis])
        if offset[axis] < 0:
            under += w << has_upper
        elif offset[axis] > 0:
            over += w << has_lower
        else:
            low, high = low + w * has_lower, high + w * has_upper
    return band(under) * 8 + band(over), band(low) * 8 + band(high)


def _read_occupancy(stream, learners, neighbours, splits, busy):
    """`neighbours` has each one's occupancy by its offset, or None if it is later."""
    (both, side, child), crowd = learners, min(len(neighbours), 15)
    known = sum(_children(mask, offset) for offset, mask in neighbours.items() if mask)
    unknown = sum(_children(255, offset) for offset, mask in neighbours.items() if not mask)

    def nearness(filled, children):
        faces, edges = _around(children, 1), _around(children, 2)
        seen = (filled & faces).bit_count() + (filled & edges).bit_count()
        return band(seen) * 4 + min((unknown & edges).bit_count() + 2 >> 2, 3)

    possible, halves, wide = 255, 0, 0
    for axis in range(3):
        lower, upper, half = possible & LOWER[axis], possible & ~LOWER[axis], 1
        if splits[axis]:
            stage, (ends, beside) = axis * 3 + wide, _sums(neighbours, axis)
            near = nearness(known, lower) * 32 + nearness(known, upper)
            if both.symbol(stream, 0, 1, *(c * 9 + stage for c in (crowd * 16 + (busy >> 8), ends, beside, near))):
                half = 3
            elif crowd > 0:
                joint = (ends >> 1 & 27) * 64 + (beside >> 1 & 27)
                half += side.symbol(stream, 0, 1, *(c * 3 + axis for c in (joint, ends, beside)), near * 9 + stage)
            else:
                half += stream.uniform(2)
        possible = (lower if half & 1 else 0) | (upper if half & 2 else 0)
        halves, wide = halves * 4 + half, wide + (half == 3)
    mask = possible
    for c in range(8 if wide > 1 else 0):
        holding = [low if low >> c & 1 else ~low for low in LOWER]
        if possible >> c & 1 and all(mask & half & ~(1 << c) for half in holding):
            before, state = mask & (1 << c) - 1, halves * 8 + c
            filled, shift = known | _children(before), (c >> 2) * 16 + (c >> 1 & 1) * 4 + (c & 1)
            f, e = (((filled | unknown) & _around(1 << c, axes)) >> shift for axes in (1, 2))
            first = (halves * 256 + (before | 1 << c)) * 4 + (crowd >> 2)
            third = nearness(filled, 1 << c) * 8 + before.bit_count()
            if not child.symbol(stream, 0, 1, first, *(each * 512 + state for each in (f, third, e))):
                mask &= ~(1 << c)
    return mask, wide
