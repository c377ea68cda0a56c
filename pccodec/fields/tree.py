"""The binary tree that all fields are coded over: the octree of the positions, one axis at a time.

Points are in Morton order and a node is a run of them, named by its first point. A left child keeps its
parent's name, so a node's state lives in place in an array with one entry a point.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pccodec import morton
from pccodec.entropy.adaptive import bit_length

BATCH = 16384  # splits handled at once: few enough to stay in cache
_TIE_LEVELS = 32  # levels below the cells, which part points that share one


class Batch(NamedTuple):
    """Nodes of one level that split together. Each `left` becomes the runs left:right and right:end."""

    left: np.ndarray
    right: np.ndarray
    end: np.ndarray
    phase: int  # colour on a checkerboard: phase 1 comes second, and sees how its neighbours split
    links: np.ndarray  # [6, n] neighbours, the two along the split axis first; the node itself where there is none
    nearness: np.ndarray  # [6, n] the weight of each neighbour
    slope: np.ndarray  # [6, n] turns neighbours' means, less the node's, into right's mean less left's
    gain: np.ndarray  # turns that difference into an orthonormal coefficient
    right_share: np.ndarray  # of the node's points


class _Splits(NamedTuple):
    height: int  # the bit of the Morton key that differs; negative among points that share a cell
    left: np.ndarray
    right: np.ndarray
    end: np.ndarray
    left_centre: np.ndarray  # [3, n]
    right_centre: np.ndarray


class Tree:
    def __init__(self, positions: np.ndarray) -> None:
        cells = positions >> max(int(positions.max()).bit_length() - morton.DEEPEST, 0)
        keys, self.order = morton.sort(morton.interleave(cells))
        self.size = len(keys)
        centres = np.ascontiguousarray(cells.astype(np.float32).take(self.order, 0).T)
        self.levels = list(_descend(_ascend(keys, centres), keys, centres))
        self.batches = [batch for level in self.levels for batch in level]

    def unsort(self, values: np.ndarray) -> np.ndarray:
        """Rows in the tree's order, back to the order of the positions."""
        rank = np.empty_like(self.order)
        rank[self.order] = np.arange(self.size)
        return values.take(rank, 0)


def _heights(keys: np.ndarray) -> np.ndarray:
    """The height of the split between each point and the next."""
    heights = bit_length(keys[1:] ^ keys[:-1]).astype(np.int8) - 1
    ties = np.flatnonzero(heights < 0)
    rank = ties + 1 - np.searchsorted(keys, keys[ties])
    heights[ties] = bit_length(rank & -rank) - 1 - _TIE_LEVELS
    return heights


def _ascend(keys: np.ndarray, centres: np.ndarray) -> list[_Splits]:
    """Merges runs from the leaves up, leaving the root's centroid in `centres`. Returns the levels, root first."""
    heights = _heights(keys)
    rights = np.argsort(heights, kind="stable") + 1
    before, after = np.arange(-1, len(keys)), np.arange(1, len(keys) + 1)
    levels, start = [], 0
    for height, count in enumerate(np.bincount(heights + _TIE_LEVELS), -_TIE_LEVELS):
        if count:
            right = rights[start : start + count]
            left, end = before.take(right), after.take(right)
            after[left], before[end] = end, left
            splits = _Splits(height, left, right, end, centres.take(left, 1), centres.take(right, 1))
            apart = splits.right_centre - splits.left_centre
            _put(centres, left, splits.left_centre + apart * _right_share(left, right, end))
            levels.append(splits)
            start += count
    return levels[::-1]


def _descend(levels: list[_Splits], keys: np.ndarray, centres: np.ndarray) -> Iterator[list[Batch]]:
    """Splits nodes from the root down, handing each one's neighbours to its children."""
    nodes, links = np.zeros(1, np.intp), np.zeros((6, 1), np.int32)  # only nodes that have yet to split
    sibling, end_of = np.zeros(len(keys), np.int32), np.full(len(keys), len(keys), np.int32)
    plane = np.full(len(keys), np.inf, np.float32)
    for splits in levels:
        axis, left, right = 2 - splits.height % 3, splits.left, splits.right
        sibling[left], end_of[left], end_of[right] = right - left, right, splits.end
        plane[left] = (splits.left_centre[axis] + splits.right_centre[axis]) * np.float32(0.5)
        to_sibling = sibling.take(nodes)
        yield list(_batches(splits, axis, links, np.flatnonzero(to_sibling), keys, centres))
        _put(centres, left, splits.left_centre)
        _put(centres, right, splits.right_centre)

        children = np.stack([nodes, nodes + to_sibling], 1).ravel()
        unfinished = end_of.take(children) - children > 1
        unfinished[1::2] &= to_sibling > 0
        kept = np.flatnonzero(unfinished)
        parents, nodes, links = nodes.take(kept >> 1), children.take(kept), links.take(kept >> 1, 1)
        for start in range(0, len(nodes), BATCH):
            part = slice(start, start + BATCH)
            linked = links[:, part].astype(np.intp)
            links[:, part] += sibling.take(linked) * (centres[axis].take(nodes[part]) > plane.take(linked))
        np.copyto(links[2 * axis], parents, where=nodes != parents)
        np.copyto(links[2 * axis + 1], nodes + sibling.take(nodes), where=sibling.take(nodes) > 0)
        sibling[left], plane[left] = 0, np.inf


def _batches(
    splits: _Splits, axis: int, links: np.ndarray, columns: np.ndarray, keys: np.ndarray, centres: np.ndarray
) -> Iterator[Batch]:
    odd = np.bitwise_count(keys.take(splits.left) >> max(splits.height + 1, 0) & 7) & 1
    axis_first = np.roll(np.arange(6), -2 * axis)
    for phase in (0, 1):
        members = np.flatnonzero(odd == phase)
        for start in range(0, len(members), BATCH):
            at = members[start : start + BATCH]
            left, right, end = splits.left.take(at), splits.right.take(at), splits.end.take(at)
            linked = links.take(columns.take(at), 1)[axis_first].astype(np.intp)
            apart = splits.right_centre.take(at, 1) - splits.left_centre.take(at, 1)
            nearness, slope = _weigh(linked, left, apart, centres)
            share = _right_share(left, right, end)
            gain = np.sqrt((right - left).astype(np.float32) * share)
            yield Batch(left, right, end, phase, linked, nearness, slope, gain, share)


def _weigh(links: np.ndarray, nodes: np.ndarray, apart: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, ...]:
    """A line fitted through the neighbours, along the vector from the left child to the right one."""
    distance, along = np.zeros(links.shape, np.float32), np.zeros(links.shape, np.float32)
    for coordinate, step in zip(centres, apart):
        offset = coordinate.take(links)
        offset -= coordinate.take(nodes)
        along += offset * step
        offset *= offset
        distance += offset
    length = total(apart * apart) + np.float32(2**-10)
    nearness = length * 1.5 / (distance + length * 2)
    nearness *= distance > 0
    along /= length
    slope = nearness * nearness * along
    slope /= total(slope * along) + 3 / 64
    return nearness, slope


def gather(values: np.ndarray, index: np.ndarray) -> np.ndarray:
    """`values[index]`. Every index is in range; this mode is only the fastest."""
    return values.take(index, mode="wrap")


def total(rows: np.ndarray) -> np.ndarray:
    """The sum of the rows, added in order: numpy's own order of addition is not a promise."""
    result = rows[0] + rows[1]
    for row in rows[2:]:
        result += row
    return result


def _right_share(left: np.ndarray, right: np.ndarray, end: np.ndarray) -> np.ndarray:
    return (end - right).astype(np.float32) / (end - left).astype(np.float32)


def _put(table: np.ndarray, columns: np.ndarray, values: np.ndarray) -> None:
    for row, new in zip(table, values):  # several times as fast as table[:, columns] = values
        row[columns] = new
