"""Orders in which points are decoded many at a time, and the earlier points that predict each one."""

from abc import ABC, abstractmethod
from math import isqrt

import numpy as np

from pccodec.spatial import morton

NEIGHBOURS = 6
FRACTION = 4  # bits below the unit in a guess
OCTAVE = 8  # in the units of `log_size`
LONGEST_PERIOD = 128
_LONGEST_STEP = 8192  # points, to stay in cache
_CELL_BITS = 20  # a squared distance and an index then share an int64
_INDEX_BITS = 21
_SHALLOW = 14  # cells of so few bits allow narrower, quicker arithmetic with the same results
_CURVES = 3
_THIRD = (1 << _CELL_BITS) // 3
_REACH = 2  # candidates on each side, along each curve


def log_size(sizes: np.ndarray) -> np.ndarray:
    """8 log2(1 + size), linear within each octave and rounded down. The conversion to float is exact."""
    bounded = np.minimum(sizes.view(np.uint64), (1 << 52) - 1).view(np.int64)
    return ((bounded + 1).astype(np.float64).view(np.int64) >> 49) - 1023 * OCTAVE


class Neighbourhood(ABC):
    """Points are numbered by their place in `order`. The number `len(order)` stands for a missing neighbour."""

    order: np.ndarray  # [n] rows, as they are coded
    steps: list[slice]  # a step's neighbours are all in earlier steps
    neighbours: np.ndarray  # [NEIGHBOURS, n], the nearest first
    remoteness: np.ndarray  # [n] a hint of how hard each point is to predict

    @abstractmethod
    def guess(self, step: slice, offsets: np.ndarray) -> np.ndarray:
        """A first prediction, from the other neighbours' values. Both are less the nearest one's value."""


def threaded(count: int, period: int) -> np.ndarray:
    """Rows 0, period, 2 * period, ..., then 1, 1 + period, ...: a scanner's beams one after another."""
    rows = np.arange(-(-count // period) * period).reshape(-1, period).T.ravel()
    return rows[rows < count]


class ScanOrder(Neighbourhood):
    """The rows, beam by beam, cut into runs called lanes. Each step takes the next point of every lane."""

    def __init__(self, count: int, period: int) -> None:
        rows, length = threaded(count, period), isqrt(count)
        self.order = rows[threaded(count, length)]
        sizes = (count - np.arange(length) + length - 1) // length
        starts = np.cumsum(sizes) - sizes
        self.steps = [slice(start, start + size) for start, size in zip(starts.tolist(), sizes.tolist())]
        lane = np.arange(count) - np.repeat(starts, sizes)
        earlier = np.maximum(np.arange(length) - np.arange(1, NEIGHBOURS + 1)[:, None], 0)
        self.neighbours = np.repeat(starts[earlier].astype(np.int32), sizes, 1) + lane.astype(np.int32)
        self.neighbours[:, self.steps[0]] = count
        self.remoteness = np.repeat(OCTAVE * np.maximum(3 - np.arange(length), 0).astype(np.int16), sizes)

    def guess(self, step: slice, offsets: np.ndarray) -> np.ndarray:
        """The median of the last five moves, which a jump does not upset."""
        moves = -offsets
        moves[1:] += offsets[:-1]
        moves.sort(0)
        return moves[len(moves) // 2] << FRACTION


def coarse_cells(cells: np.ndarray) -> np.ndarray:
    """[3, n] indices, cut to the precision that the search for neighbours uses."""
    unsigned = cells.view(np.uint64)
    return (unsigned >> max(int(unsigned.max()).bit_length() - _CELL_BITS, 0)).astype(np.int32)


def curve_order(cells: np.ndarray, curve: int = 0) -> np.ndarray:
    """Morton order, shifted by thirds and with the axes rotated, so that no two curves break in the same place."""
    side = 1 << int(cells.max()).bit_length()
    moved = np.roll(cells, curve, 0) + curve * _THIRD & side - 1 if curve else cells
    return morton.sort(morton.interleave(moved.T))[1]


class LevelsOfDetail(Neighbourhood):
    """LevelsOfDetail of detail: each adds the points halfway between those before it in Morton order."""

    def __init__(self, cells: np.ndarray) -> None:
        """`cells` is [3, n] indices."""
        cells = coarse_cells(cells)
        count, along = cells.shape[1], curve_order(cells)
        strides = [1 << level for level in reversed(range((count - 1).bit_length()))]
        self.order = np.concatenate([along[:1], *(along[stride :: 2 * stride] for stride in strides)])
        self._cells = cells.take(self.order, 1).astype(np.int32 if cells.max() < 1 << _SHALLOW else np.int64)
        place = np.empty(count, np.intp)
        place[self.order] = np.arange(count)
        curves = [place[along], *(place[curve_order(cells, curve)] for curve in range(1, _CURVES))]
        self.neighbours = np.full((NEIGHBOURS, count), count, np.int32)
        self.remoteness = np.zeros(count, np.int16)
        self._shares = np.zeros((NEIGHBOURS - 1, count), np.int16)
        self.steps = []
        while (end := len(curves[0])) > 1:
            start = (end + 1) // 2
            slots = [_split(curve, start) for curve in curves]
            curves = [known for known, _ in slots]
            padded = [(np.pad(known, _REACH, "edge"), slot) for known, slot in slots]
            for first in reversed(range(start, end, _LONGEST_STEP)):
                step = slice(first, min(first + _LONGEST_STEP, end))
                within = slice(step.start - start, step.stop - start)
                reach = np.arange(2 * _REACH)[:, None]
                self._choose(step, np.concatenate([known.take(slot[within] + reach) for known, slot in padded]))
                self.steps.append(step)
        self.steps = [slice(0, 1), *reversed(self.steps)]

    def _choose(self, step: slice, candidates: np.ndarray) -> None:
        """Keeps the nearest distinct candidates, and gives each a share of the guess."""
        squared = np.zeros(candidates.shape, self._cells.dtype)
        for axis in self._cells:
            apart = axis.take(candidates)
            apart -= axis[step]
            apart *= apart
            squared += apart
        ranks = squared.astype(np.uint64)
        ranks <<= _INDEX_BITS
        ranks |= candidates.view(np.uint64)
        found = np.empty((NEIGHBOURS, ranks.shape[1]), np.uint64)
        for least in found:
            ranks.min(0, out=least)
            least += 1
            ranks -= least  # the nearest and its repeats wrap round to the back
        for number in range(1, NEIGHBOURS):
            found[number] += found[number - 1]
        nearest = found.view(np.int64) - 1
        self.neighbours[:, step] = nearest & (1 << _INDEX_BITS) - 1
        distances = 4 * (nearest >> _INDEX_BITS) + 1
        closeness = (distances[0] << 8) // distances
        closeness *= closeness
        self._shares[:, step] = closeness[1:] * ((1 << 32) // closeness.sum(0)) >> 24
        self.remoteness[step] = log_size(distances[0] + distances[1])

    def guess(self, step: slice, offsets: np.ndarray) -> np.ndarray:
        """The neighbours' mean, weighted by distance."""
        return np.einsum("ij,ij->j", offsets, self._shares[:, step]) >> 8 - FRACTION


def _split(curve: np.ndarray, start: int) -> tuple[np.ndarray, np.ndarray]:
    """The curve's points below `start`, and how many of them come before each of the other points."""
    is_new = curve >= start
    new = np.flatnonzero(is_new)
    slots = np.empty(len(new), np.intp)
    slots[curve[new] - start] = new - np.arange(len(new))
    return curve.compress(~is_new), slots
