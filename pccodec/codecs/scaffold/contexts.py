"""Contexts for a node's occupancy along each axis, from the nodes of its level that were coded before it.

Depth cameras, range scanners, fused volumes and decimal formats put coordinates on a few distinct values. Nodes that
share a *slab* (one coordinate) or a *line* (two) then tend to fill the same *sides*: 1 for the lower half of an axis,
2 for the upper, 3 for both. No fixed network knows how strongly, so the odds for each context are learned while coding.
"""

from typing import NamedTuple

import numpy as np
from numba import types

from pccodec.jit.compiling import compiled, inner
from pccodec.jit.vectors import I32, I64, FlatArray, Lanes, constant, vectorised
from pccodec.models.octree import HALVES
from pccodec.models.surroundings import MARGIN, Surroundings, distances, entry_part

FEATURES, CONTEXTS = 4, 256  # for each axis; and the values that each may take
SIDES = ((np.arange(256)[:, None, None] & HALVES > 0) @ [1, 2]).astype(np.uint8)  # by occupancy and axis
_LOWER, _UPPER, _LATEST = range(3)  # of a slab: how often each side was filled, and its last four nodes' sides
_MOST_COUNTED, _FURTHEST, _NOBODY = 63, 127, 1 << 20
_DISTANCE_CLASS = np.searchsorted([2, 4, 6, 12, 32], np.arange(_FURTHEST + 1), "right").astype(np.uint8)


def _contexts_of_counts() -> np.ndarray:
    """By how often a slab's nodes have filled the lower side, and the upper: how lopsided, and how sure."""
    lower, upper = np.ogrid[: _MOST_COUNTED + 1, : _MOST_COUNTED + 1]
    halves = np.array([3, 5, 8, 16, 32, 64, 128, 256])[:, None, None]
    lead, lag = (((8 * a + 2) > halves * (4 * b + 1)).sum(0) for a, b in ((lower, upper), (upper, lower)))
    return (6 * (8 + lead - lag) + np.searchsorted([1, 2, 4, 10, 32], lower + upper, "right")).astype(np.uint8)


_BY_COUNTS = _contexts_of_counts()


class FilledSides(NamedTuple):
    """What a level's coded nodes have filled."""

    slabs: np.ndarray
    line: np.ndarray  # [n, 3]: each node's line along each axis
    lines: np.ndarray  # the occupancy of each line's last node in the low byte, and of the one before in the high

    @classmethod
    def of(cls, level: Surroundings) -> "FilledSides":
        line, latest = np.empty_like(level.slab), np.full((len(level.edges), 2), -1, np.int32)
        lines = _number_lines(level.edges, level.slab, level.member, latest, line)
        return cls(np.zeros((len(level.edges), 4), np.uint8), line, np.zeros(lines, np.uint16))


@compiled
def _number_lines(edges: np.ndarray, slab: np.ndarray, member: np.ndarray, latest: np.ndarray, line: np.ndarray) -> int:
    """Slab by slab, the nodes that also share their slab of the next axis are a line along the third."""
    lines = 0
    for own in range(len(edges) - 1):
        axis = (edges[own] - MARGIN) // len(slab)
        following, third = (axis + 1) % 3, (axis + 2) % 3
        for at in range(edges[own], edges[own + 1]):
            crossing = slab[member[at], following]
            if latest[crossing, 0] != own:
                latest[crossing, 0], latest[crossing, 1] = own, lines
                lines += 1
            line[member[at], third] = latest[crossing, 1]
    return lines


@vectorised(types.int64)
def _nearest_two(entries: FlatArray, at: Lanes, low: Lanes, high: Lanes) -> Lanes:
    """Among the coded mates within MARGIN entries. Each is its distance, place and occupancy; the nearer is on top."""
    own, window = entries[at], entries.load(2 * MARGIN, at - MARGIN)
    steps = constant(at, range(-MARGIN, MARGIN), I32)
    occupancy, distance = entry_part(window, 0, 255), distances(window, own).at_most(_FURTHEST)
    is_known = (occupancy > 0) & (steps >= (low - at).to(I32)) & (steps < (high - at).to(I32))
    keys = is_known.where(distance << 13 | steps + MARGIN << 8 | occupancy, _NOBODY)
    nearest = keys.fold(Lanes.at_most)
    return nearest.to(I64) << 32 | (keys > nearest).where(keys, _NOBODY).fold(Lanes.at_most).to(I64)


@inner
def _run(line: int, axis: int) -> int:
    """The sides of a line's last node, and whether the one before it had the same."""
    last = SIDES[line & 255, axis]
    return last + 4 * (last == SIDES[line >> 8, axis])


@inner
def find_contexts(level: Surroundings, filled: FilledSides, node: int, contexts: np.ndarray) -> None:
    """`contexts` is [FEATURES, 3]: by the slab's counts, the lines, the nearest mates and the slab's latest nodes."""
    x, y, z = filled.lines[filled.line[node, 0]], filled.lines[filled.line[node, 1]], filled.lines[filled.line[node, 2]]
    for axis in range(3):
        slab = np.uint32(level.slab[node, axis])
        both = _nearest_two(level.entries, level.place[node, axis], level.edges[slab], level.edges[slab + 1])
        near, far = both >> 32, both
        distance, further = _DISTANCE_CLASS[near >> 13 & _FURTHEST], _DISTANCE_CLASS[far >> 13 & _FURTHEST]
        mates_sides = 4 * SIDES[near & 255, axis] + SIDES[far & 255, axis]
        contexts[0, axis] = _BY_COUNTS[filled.slabs[slab, _LOWER], filled.slabs[slab, _UPPER]]
        contexts[1, axis] = 8 * _run(y if axis == 0 else x, axis) + _run(y if axis == 2 else z, axis)
        contexts[2, axis] = 12 * mates_sides + 2 * distance + (further > distance)
        contexts[3, axis] = filled.slabs[slab, _LATEST]


@inner
def note(level: Surroundings, filled: FilledSides, node: int, occupancy: int) -> None:
    """Reveal a node, to the network too."""
    level.occupancy[node] = occupancy
    for axis in range(3):
        level.entries[np.uint32(level.place[node, axis])] |= occupancy
        slab, line = np.uint32(level.slab[node, axis]), np.uint32(filled.line[node, axis])
        sides = np.int64(SIDES[occupancy, axis])
        lower, upper = filled.slabs[slab, _LOWER] + (sides & 1), filled.slabs[slab, _UPPER] + (sides >> 1)
        is_full = max(lower, upper) > _MOST_COUNTED
        filled.slabs[slab, _LOWER], filled.slabs[slab, _UPPER] = lower >> is_full, upper >> is_full
        filled.slabs[slab, _LATEST] = filled.slabs[slab, _LATEST] << 2 | sides
        filled.lines[line] = filled.lines[line] << 8 | occupancy
