"""One level of an octree, by counts in the context of each node's 26 neighbours.

Along each axis a node's children lie in its lower half, its upper half or both. Only what that leaves open is then
coded child by child, so a sparse node takes few decisions.
"""

from itertools import product
from typing import Any

import numpy as np

from pccodec.entropy.serial.contexts import pack
from pccodec.entropy.serial.range_coder import code_uniform
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.entropy.serial.symbols import code_symbol
from pccodec.jit.compiling import compiled, inner
from pccodec.jit.maths import ones
from pccodec.spatial import morton

_LOWER, _UPPER, _BOTH = 1, 2, 3
_X, _Y = 1 << 2 * morton.DEEPEST, 1 << morton.DEEPEST  # a step along each in a raster key
_AROUND = np.array(list(product((-1, 0, 1), repeat=3)))
_CHILDREN = np.array(list(product((0, 1), repeat=3)))
_SELF = 13  # in `_AROUND`: those before it are coded first


def _board(places: np.ndarray) -> np.ndarray:
    """A bit for each of the 4 x 4 x 4 cells in and around a node's children. Other places have none."""
    inside = ((places >= -1) & (places <= 2)).all(-1)
    return np.where(inside, 1 << ((places + 1) @ [16, 4, 1] & 63), 0)


_HAS_CHILD = np.arange(256)[:, None] >> np.arange(8) & 1
# A neighbour's children on the board, by its occupancy.
_SPREAD = _board(2 * _AROUND[:, None] + _CHILDREN) @ _HAS_CHILD.T
# The cells that share a face, and those that share at least an edge, with any of a set of children.
_BY_FACE, _BY_EDGE = (
    np.bitwise_or.reduce(
        np.bitwise_or.reduce(_board(_CHILDREN[:, None] + _AROUND[np.abs(_AROUND).sum(1) <= reach]), 1) * _HAS_CHILD, 1
    )
    for reach in (1, 2)
)
_LOWER_HALF = np.array([0x0F, 0x33, 0x55])
_BAND = np.searchsorted([1, 2, 3, 5, 7, 10, 15], np.arange(256), side="right")


def _tallies() -> np.ndarray:
    """What a neighbour adds to each axis's four sums, a byte each: below, above, and beside each half."""
    tallies = np.zeros((len(_AROUND), 256, 3), np.int64)
    for axis, half in enumerate(_LOWER_HALF):
        lower, upper = np.arange(256) & half > 0, np.arange(256) & ~half > 0
        for place, offset in enumerate(_AROUND):
            weight = 4 - np.abs(offset).sum()
            if offset[axis]:
                touches = upper if offset[axis] < 0 else lower
                tallies[place, :, axis] = weight * (1 + touches * (place < _SELF)) << 8 * int(offset[axis] > 0)
            elif place < _SELF:
                tallies[place, :, axis] = weight * (lower << 16 | upper << 24)
    return tallies


_TALLIES = _tallies()


def code_occupancy(
    coder: SerialCoder, counts: list[Any], nodes: np.ndarray, occupancy: np.ndarray | None, splits: int
) -> np.ndarray:
    """A byte for each node, given their Morton keys. Bit `axis` of `splits` says that the axis has two halves."""
    keys, order = morton.sort(morton.deinterleave(nodes) @ [_X, _Y, 1])
    masks = np.zeros(len(nodes), np.uint8) if occupancy is None else occupancy[order]
    coder.reserve(3 * len(nodes))
    _code(coder.state, *counts, np.append(keys, (1 << 63) - 1), masks, splits, np.zeros(12, np.int64))
    coder.check()
    if occupancy is None:
        occupancy = np.empty_like(masks)
        occupancy[order] = masks
    return occupancy


@inner
def _nearness(known: int, unknown: int, children: int) -> int:
    """From 0 to 31: how much is filled, or may be, next to these children."""
    faces, edges = _BY_FACE[children], _BY_EDGE[children]
    return _BAND[ones(known & faces) + ones(known & edges)] * 4 + min(ones(unknown & edges) + 2 >> 2, 3)


@compiled
def _code(coder: Any, boths: Any, sides: Any, children: Any, keys: Any, masks: Any, splits: int, work: Any) -> None:
    """Each node's children from those of its neighbours, or their presence where they are still to come.

    `work` has a cursor for each of the nine rows of neighbours, and then the three axes' sums.
    """
    busy = 0  # how often nodes have had several children lately, in 4096ths
    for node in range(len(masks)):
        known = unknown = present = work[9] = work[10] = work[11] = 0
        for line in range(9):
            first, at = keys[node] + (line // 3 - 1) * _X + (line % 3 - 1) * _Y - 1, work[line]
            while keys[at] < first:
                at += 1
            work[line] = at
            while keys[at] <= first + 2:
                place = 3 * line + keys[at] - first
                if place != _SELF:
                    mask = masks[at] if place < _SELF else 255
                    known |= _SPREAD[place, mask] if place < _SELF else 0
                    unknown |= 0 if place < _SELF else _SPREAD[place, mask]
                    present |= 1 << place
                    for axis in range(3):
                        work[9 + axis] += _TALLIES[place, mask, axis]
                at += 1

        wanted, possible, halves, wide, crowd = masks[node], 255, 0, 0, min(ones(present), 15)
        for axis in range(3):
            lower, upper, half = possible & _LOWER_HALF[axis], possible & ~_LOWER_HALF[axis], _LOWER
            if splits >> axis & 1:
                sums, stage = work[9 + axis], axis * 3 + wide
                ends = _BAND[sums & 255] * 8 + _BAND[sums >> 8 & 255]
                beside = _BAND[sums >> 16 & 255] * 8 + _BAND[sums >> 24]
                near = _nearness(known, unknown, lower) * 32 + _nearness(known, unknown, upper) if present else 0
                both = wanted & lower != 0 and wanted & upper != 0
                by_crowd, by_near = pack(crowd, (busy >> 8, 16), (stage, 9)), pack(near, (stage, 9))
                by_ends, by_beside = pack(ends, (stage, 9)), pack(beside, (stage, 9))
                if code_symbol(coder, boths, 0, 1, both, by_crowd, by_ends, by_beside, by_near):
                    half = _BOTH
                elif present:
                    by_both = pack(ends >> 1 & 27, (beside >> 1 & 27, 64), (axis, 3))
                    by_ends, by_beside = pack(ends, (axis, 3)), pack(beside, (axis, 3))
                    half += code_symbol(coder, sides, 0, 1, wanted & upper != 0, by_both, by_ends, by_beside, by_near)
                else:
                    half += code_uniform(coder, 2, np.int64(wanted & upper != 0))
            possible = (lower if half & _LOWER else 0) | (upper if half & _UPPER else 0)
            halves, wide = halves * 4 + half, wide + (half == _BOTH)

        mask = possible
        for child in range(8 if wide > 1 else 0):
            if possible >> child & 1 and _is_optional(mask, child):
                shift = (child >> 2) * 16 + (child >> 1 & 1) * 4 + (child & 1)
                before = mask & (1 << child) - 1
                filled, state = known | _SPREAD[_SELF, before], halves * 8 + child
                by_siblings = pack(halves, (before | 1 << child, 256), (crowd >> 2, 4))
                by_faces = pack(((filled | unknown) & _BY_FACE[1 << child]) >> shift, (state, 512))
                by_near = pack(_nearness(filled, unknown, 1 << child), (ones(before), 8), (state, 512))
                by_edges = pack(((filled | unknown) & _BY_EDGE[1 << child]) >> shift, (state, 512))
                bit = code_symbol(coder, children, 0, 1, wanted >> child & 1, by_siblings, by_faces, by_near, by_edges)
                mask ^= (1 - bit) << child
        masks[node] = mask
        busy += (wide > 0) * 4095 - busy >> 4


@inner
def _is_optional(mask: int, child: int) -> bool:
    """Whether each of the three halves that the child lies in has another that is or may be occupied."""
    others = mask & ~(1 << child)
    x, y, z = 0x0F << (child & 4), 0x33 << (child & 2), 0x55 << (child & 1)
    return others & x != 0 and others & y != 0 and others & z != 0
