"""What one Morton sort tells of a cloud: its cell count at every size, and a sample on which to try settings."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pccodec.codecs.frame import Box
from pccodec.encoder.rate import tuning
from pccodec.format.header import Triple
from pccodec.spatial import morton
from pccodec.spatial.distances import Searchable

SMALLEST_SIDE = 1e-150
_OFF_GRID = 0.05  # of a step, that rounding may have moved a voxel
_OCTAVES = 2.0 ** np.arange(1, 64)


@dataclass(frozen=True)
class OccupancyHistogram:
    """Occupied cells at each octave of cell side, for each of some clouds."""

    curves: tuple[tuple[np.ndarray, np.ndarray], ...]  # log2 of sides, rising, and log2 of counts

    @classmethod
    def of(cls, keys: np.ndarray, finest: float, depth: int) -> "OccupancyHistogram":
        """From the sorted Morton keys of cells of side `finest`."""
        differing = (keys[1:] ^ keys[:-1]).astype(np.float32).view(np.int32) >> 23  # 126 + the bit length, or 0
        at_least = np.bincount(differing, minlength=192)[::-1].cumsum()[::-1]
        octaves = np.arange(depth + 1)
        counts = np.log2(1 + at_least[127 + 3 * octaves])
        # The curve bends as cells run out of points, so midpoints come from cubics and not from straight lines.
        curve = np.repeat(counts, 2)[:-1]
        cubic = np.convolve(np.pad(counts, (1, 2), "edge"), np.array([-1, 9, 9, -1]) / 16, "valid")[:depth]
        curve[1::2] = cubic.clip(counts[1:], counts[:-1])
        return cls(((np.log2(finest) + np.arange(len(curve)) / 2, curve),))

    def cells(self, sides: np.ndarray | float) -> np.ndarray:
        return np.sum([2 ** np.interp(np.log2(sides), *curve) for curve in self.curves], 0)

    @property
    def widest(self) -> float:
        """A side at which each cloud is about one cell."""
        return max(2.0 ** float(sides[-1] + 1) for sides, _ in self.curves)

    def scaffold_bits(self, sides: np.ndarray | float) -> np.ndarray:
        """Roughly, for a scaffold down to each side. It pays for each node that splits."""
        nodes = self.cells(np.multiply.outer(sides, _OCTAVES))
        a_node = np.interp(np.log2(self.distinct / nodes), *tuning.NODE_BITS)
        return ((nodes - len(self.curves)) * a_node).sum(-1) + 4

    def latent_bits(self, sides: np.ndarray | float, quality: int) -> np.ndarray:
        """Roughly, for the cells of each side."""
        cells = self.cells(sides)
        return cells * (np.interp(np.log2(self.distinct / cells), *tuning.CELL_BITS) + tuning.BITS_A_QUALITY * quality)

    @cached_property
    def distinct(self) -> float:
        return float(self.cells(SMALLEST_SIDE))


class Voxels(NamedTuple):
    step: float
    offset: Triple  # of a voxel's lowest corner


@dataclass(frozen=True)
class Summary:
    box: Box
    points: int
    histogram: OccupancyHistogram
    sample: np.ndarray  # columns
    voxels: Voxels | None
    has_runs: bool = True  # its tiles may give the densities of runs of cells, as all but mirrored ones do
    variation: int = 0  # others lead to other settings, for `best` to choose among

    @property
    def needs_latents(self) -> bool:
        """Optimising may bring them ahead of a setting that has none."""
        return self.variation % 2 == 1

    @cached_property
    def original(self) -> Searchable:
        return Searchable(self.sample.T)

    @cached_property
    def anchor(self) -> Triple:
        """Of a grid. Where along each axis the most points lie: a floor, a wall or the sensor."""
        columns = np.sort(self.sample[:, :: self.sample.shape[1] // 4096 | 1])
        span = columns.shape[1] // 16
        first = (columns[:, span:] - columns[:, : columns.shape[1] - span]).argmin(1)
        anchor = columns[range(3), first + span // 2]
        if self.variation > 1:
            random = np.random.default_rng(self.variation)
            anchor = anchor + random.random(3) * (random.random(3) < 0.7) * self.box.extent / 16
        return tuple(anchor.tolist())

    @property
    def is_whole(self) -> bool:
        return self.sample.shape[1] == self.points


def summarise(columns: np.ndarray, bpp: float, blocks: int) -> Summary:
    """The sample is `blocks` runs of neighbouring cells, spread evenly along the Morton curve."""
    box, points = Box.around(columns), columns.shape[1]
    wanted = bpp * points / tuning.BITS_A_CELL
    for depth in (14, morton.DEEPEST):  # shorter keys sort faster
        finest = max(box.extent * (1 + 1e-9) / 2**depth, SMALLEST_SIDE)
        keys, order = morton.sort(morton.interleave(((columns - np.c_[list(box.low)]) / finest).astype(np.int32).T))
        histogram = OccupancyHistogram.of(keys, finest, depth)
        if histogram.cells(finest) >= min(4 * wanted, 0.99 * points):
            break
    log_counts = histogram.curves[0][1][::2]
    octave = int(np.abs(log_counts - np.log2(max(wanted, 1))).argmin())
    counts = morton.runs(keys >> 3 * octave)[1]
    chosen, cells = np.arange(points), len(counts)
    affordable = 1 if points > tuning.SMALL_CLOUD else 8 if counts.max() > tuning.CROWDED * points else 1.5
    if cells > affordable * blocks * tuning.BLOCK_CELLS:
        edges, run = (
            np.append(0, counts.cumsum()),
            min(max(tuning.BLOCK_POINTS * cells // points, tuning.BLOCK_CELLS // 2), tuning.BLOCK_CELLS),
        )
        firsts = ((np.arange(blocks) + 0.5) * cells / max(blocks, 1) - run / 2).astype(int)
        chosen = np.concatenate([chosen[:0], *(chosen[edges[i] : edges[i + run]] for i in firsts)])
        cells = blocks * run
    voxels = _find_voxels(columns.take(order[chosen[:20_000]], 1)) if len(chosen) else None
    if len(chosen) > 2 * tuning.DENSEST * max(cells, 64):
        chosen = chosen[:: len(chosen) // (tuning.DENSEST * max(cells, 64))]
    return Summary(box, points, histogram, columns.take(order[chosen], 1), voxels)


def _find_voxels(columns: np.ndarray) -> Voxels | None:
    """The cubic grid that these neighbouring points lie on, if they fill it as a solid surface does."""
    gaps = np.concatenate([np.diff(np.unique(column)) for column in columns])
    if len(gaps) < 16 or len(gaps) > columns.shape[1] / 2:
        return None
    step, box = float(gaps[gaps < 1.5 * gaps.min()].mean()), Box.around(columns)
    if box.extent > step * 2**16:
        return None
    step = box.extent / round(box.extent / step)
    steps = (columns - np.c_[list(box.low)]) / step
    if np.abs(steps - steps.round()).max() > _OFF_GRID:
        return None
    keys = np.unique(morton.interleave(steps.round().T))
    if len(keys) < 2 * len(morton.runs(keys >> 3)[0]):
        return None
    return Voxels(step, tuple(low - round(low / step) * step - step / 2 for low in box.low))


def merged(summaries: Sequence[Summary]) -> Summary:
    """One summary of many tiles. Their samples stand side by side, however far apart the tiles are."""
    if len(summaries) == 1:
        return summaries[0]
    sampled, samples, reach = [part for part in summaries if part.sample.size], [], 0.0
    largest = max(sampled, key=lambda part: part.points)
    step, offset = largest.voxels or (SMALLEST_SIDE, (-SMALLEST_SIDE / 2,) * 3)
    for part in sampled:
        samples.append(part.sample - part.sample.min(1, keepdims=True) + np.c_[[reach, 0, 0]] + np.c_[list(offset)])
        samples[-1] += step / 2
        extent = 1.5 * Box.around(part.sample).extent
        reach += extent - extent % step
    return Summary(
        largest.box,
        sum(part.points for part in summaries),
        OccupancyHistogram(tuple(curve for part in summaries for curve in part.histogram.curves)),
        np.hstack(samples),
        largest.voxels,
    )
