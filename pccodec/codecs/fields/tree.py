"""The binary tree that all fields are coded over: the octree of the positions, one axis at a time.

A node is a run of points in Morton order. A left child keeps its parent's number and a right child takes the
next free one, so a node's state lives in place in an array that ends with one entry a point, and the few
nodes of a coarse level lie together in memory.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pccodec.entropy.bulk.integers import bit_length
from pccodec.spatial import morton

_BATCH = 16384  # splits handled at once: few enough to stay in cache
_TIE_LEVELS = 32  # levels below the cells, which part points that share one


class Batch(NamedTuple):
    """Nodes of one level that split together, each `left` into itself and `right`."""

    left: np.ndarray
    right: np.ndarray
    phase: int  # colour on a checkerboard: phase 1 comes second, and sees how its neighbours split
    points: np.ndarray  # in each node
    right_share: np.ndarray  # of those points
    gain: np.ndarray  # turns right's mean less left's into an orthonormal coefficient
    links: np.ndarray  # [6, n] neighbours, the two along the split axis first
    nearness: np.ndarray  # [6, n] the weight of each neighbour
    slope: np.ndarray  # [6, n] turns neighbours' means, less the node's, into right's mean less left's


class _Splits(NamedTuple):
    """A level's splits, in Morton order. The right children are numbered in a row."""

    axis: int
    phase: np.ndarray
    left: np.ndarray
    right: slice
    points: np.ndarray
    right_points: np.ndarray
    left_centre: np.ndarray  # [3, n]
    right_centre: np.ndarray


class RahtTree:
    def __init__(self, positions: np.ndarray) -> None:
        cells = positions >> max(int(positions.max()).bit_length() - morton.DEEPEST, 0)
        keys, order = morton.sort(morton.interleave(cells))
        heights = _heights(keys)
        firsts = np.concatenate([[0], 1 + np.argsort(-heights, kind="stable")])  # of each node's run
        self.size = len(keys)
        self.order = gather(order, firsts)  # the point that each number ends as
        centres = np.array([gather(column.astype(np.float32), self.order) for column in cells.T])
        self.levels = list(_descend(_ascend(keys, heights, firsts, centres), centres))
        self.batches = [batch for level in self.levels for batch in level]

    def unsort(self, values: np.ndarray) -> np.ndarray:
        """Rows in the tree's order, back to the order of the positions."""
        return values.take(_invert(self.order), 0)


def gather(values: np.ndarray, index: np.ndarray) -> np.ndarray:
    """`values[..., index]`. Every index is in range; this mode is only the fastest."""
    return values.take(index, -1, mode="wrap")


def total(rows: np.ndarray) -> np.ndarray:
    """The sum of the rows, added in order: numpy's own order of addition is not a promise."""
    result = rows[0] + rows[1]
    for row in rows[2:]:
        result += row
    return result


def _heights(keys: np.ndarray) -> np.ndarray:
    """Between each point and the next: the highest bit in which their keys differ, or below 0 if none does."""
    heights = bit_length(keys[1:] ^ keys[:-1]).astype(np.int8) - 1
    ties = np.flatnonzero(heights < 0)
    rank = ties + 1 - np.searchsorted(keys, keys[ties])
    heights[ties] = bit_length(rank & -rank) - 1 - _TIE_LEVELS
    return heights


def _ascend(keys: np.ndarray, heights: np.ndarray, firsts: np.ndarray, centres: np.ndarray) -> list[_Splits]:
    """Merges runs from the leaves up, and their `centres` in place. Returns the levels, root first."""
    number = _invert(firsts)
    before, after = np.arange(-1, len(keys)), np.arange(1, len(keys) + 1)
    levels, stop = [], len(keys)
    for height, count in enumerate(np.bincount(heights + _TIE_LEVELS), -_TIE_LEVELS):
        if not count:
            continue
        right = slice(stop - count, stop)
        middle = firsts[right]
        start, end = gather(before, middle), gather(after, middle)
        after[start], before[end] = end, start
        left = gather(number, start)
        phase = np.bitwise_count(gather(keys, middle) >> max(height + 1, 0) & 7) & 1
        points, right_points = (end - start).astype(np.float32), (end - middle).astype(np.float32)
        left_centre, right_centre = gather(centres, left), centres[:, right].copy()
        _put(centres, left, left_centre + (right_centre - left_centre) * (right_points / points))
        levels.append(_Splits(2 - height % 3, phase, left, right, points, right_points, left_centre, right_centre))
        stop -= count
    return levels[::-1]


def _descend(levels: list[_Splits], centres: np.ndarray) -> Iterator[list[Batch]]:
    """Splits nodes from the root down, handing each one's neighbours to its children."""
    nodes, links = np.zeros(1, np.intp), np.zeros((6, 1), np.int32)  # only nodes that have yet to split
    size = centres.shape[1]
    to_right, plane, divisible = np.zeros(size, np.int32), np.zeros(size, np.float32), np.zeros(size, bool)
    for splits in levels:
        axis, left, right = splits.axis, splits.left, splits.right
        to_right[left] = np.arange(right.start, right.stop) - left
        plane[left] = (splits.left_centre[axis] + splits.right_centre[axis]) * 0.5
        divisible[left], divisible[right] = splits.points - splits.right_points > 1, splits.right_points > 1
        to_sibling = gather(to_right, nodes)
        yield list(_batches(splits, links, np.flatnonzero(to_sibling > 0), centres))
        _put(centres, left, splits.left_centre)

        children = np.stack([nodes, nodes + to_sibling], 1).ravel()
        unfinished = gather(divisible, children)
        unfinished[1::2] &= to_sibling > 0
        kept = np.flatnonzero(unfinished)
        parents, nodes, links = gather(nodes, kept >> 1), gather(children, kept), gather(links, kept >> 1)
        for start in range(0, len(nodes), _BATCH):
            part = slice(start, start + _BATCH)
            node, parent, link = nodes[part], parents[part], links[:, part]
            linked = link.astype(np.intp)
            link += gather(to_right, linked) * (gather(centres[axis], node) > gather(plane, linked))
            sibling = node + gather(to_right, node)
            link[2 * axis] += (parent - link[2 * axis]) * (parent != node)
            link[2 * axis + 1] += (sibling - link[2 * axis + 1]) * (sibling != node)
        to_right[left] = 0


def _batches(splits: _Splits, links: np.ndarray, columns: np.ndarray, centres: np.ndarray) -> Iterator[Batch]:
    axis_first = (np.arange(6) + 2 * splits.axis) % 6
    apart = splits.right_centre - splits.left_centre
    for phase in (0, 1):
        members = np.flatnonzero(splits.phase == phase)
        for start in range(0, len(members), _BATCH):
            at = members[start : start + _BATCH]
            left, points, right_points = (gather(row, at) for row in (splits.left, splits.points, splits.right_points))
            share = right_points / points
            gain = np.sqrt((points - right_points) * share)
            linked = gather(links, gather(columns, at))[axis_first]
            nearness, slope = _weigh(linked.astype(np.intp), left, gather(apart, at), centres)
            yield Batch(
                left, splits.right.start + at, phase, points, share, gain, linked.view(np.uint32), nearness, slope
            )


def _weigh(links: np.ndarray, nodes: np.ndarray, apart: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, ...]:
    """A line fitted through the neighbours, along the vector from the left child to the right one."""
    distance, along = np.zeros(links.shape, np.float32), np.zeros(links.shape, np.float32)
    for coordinate, step in zip(centres, apart):
        offset = gather(coordinate, links)
        offset -= gather(coordinate, nodes)
        along += offset * step
        offset *= offset
        distance += offset
    length = total(apart * apart) + 2.0**-10
    nearness = length * 1.5 / (distance + length * 2)
    nearness *= distance > 0  # a node with no neighbour on some side is linked to itself
    along /= length
    slope = nearness * nearness * along
    slope /= total(slope * along) + 3 / 64
    return nearness, slope


def _invert(permutation: np.ndarray) -> np.ndarray:
    inverse = np.empty_like(permutation)
    inverse[permutation] = np.arange(len(permutation))
    return inverse


def _put(table: np.ndarray, columns: np.ndarray, values: np.ndarray) -> None:
    for row, new in zip(table, values):  # several times as fast as table[:, columns] = values
        row[columns] = new
