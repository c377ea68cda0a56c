"""Split a cloud of any size into pieces that become tiles, holding few of its points in memory."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from pccodec.cloud.points import PointCloud, concatenate, is_finite
from pccodec.format import header
from pccodec.io import Source
from pccodec.io.spool import Spool
from pccodec.spatial import morton

_SPILL_FROM = 8  # tiles
_SAMPLE = 1 << 18
_FILL = 0.9  # of a tile, leaving room for the sample's error
_SPREAD = 1 << 11  # an island's greatest extent, in spacings of 128 of its points


class Piece(NamedTuple):
    points: int
    load: Callable[[], PointCloud]


def _joined(pieces: list[Piece]) -> Piece:
    return Piece(sum(piece.points for piece in pieces), lambda: concatenate(piece.load() for piece in pieces))


def sample_of(source: Source, size: int) -> tuple[np.ndarray, int]:
    """About `size` of its finite points, as doubles, and how many points each stands for."""
    stride = source.count // size | 1
    parts = [chunk.xyz[::stride].astype(np.float64) for chunk in source.chunks(header.TILE_POINTS)]
    sample = np.vstack([np.zeros((0, 3)), *parts])
    return sample[is_finite(sample)], stride


def fits_in_memory(source: Source) -> bool:
    return source.count <= _SPILL_FROM * header.TILE_POINTS


def _spool_for(source: Source) -> Spool:
    return Spool(math.inf if fits_in_memory(source) else 0)


def spooled(source: Source) -> Source:
    """Read once, for a source that is slow to go through again. Its chunks are then tiles, whatever is asked for."""
    return _spool_for(source).keep_source(source.template, source.chunks(header.TILE_POINTS))


def regions(source: Source, *, keep_non_finite: bool, islands: bool = True) -> list[Piece]:
    """Compact regions of space. Non-finite points, if kept, are pieces of their own, and so are far `islands`."""
    spool, pieces, splits = _spool_for(source), [], _TileTree(source)

    def keep(cloud: PointCloud) -> Piece:
        return Piece(len(cloud), spool.keep_cloud(cloud))

    filling: dict[int, list[Piece]] = {}
    for chunk in source.chunks(header.TILE_POINTS):
        for region, part in splits.apply(chunk):
            if region < 0 and not keep_non_finite:
                continue
            if sum(piece.points for piece in filling.setdefault(region, [])) + len(part) > header.TILE_POINTS:
                pieces.append((region, _joined(filling.pop(region))))
            filling.setdefault(region, []).append(keep(part))
    pieces += [(region, _joined(parts)) for region, parts in sorted(filling.items())]
    found: list[Piece] = []
    for region, piece in pieces:
        parts = [] if region < 0 or not islands else list(_islands(piece.load()))
        found += map(keep, parts) if len(parts) > 1 or (parts and fits_in_memory(source)) else [piece]
    return found


class _TileTree:
    """A k-d tree, built on a sample, whose leaves each hold nearly a tile of points."""

    def __init__(self, source: Source) -> None:
        self._nodes = [(0, np.inf, 0, 0)]  # axis, value, and the nodes below and above it; a leaf leads to itself
        self._depth = 0
        if source.count > header.TILE_POINTS:
            sample, stride = sample_of(source, _SAMPLE)
            self._split(0, sample, int(np.ceil(len(sample) * stride / (_FILL * header.TILE_POINTS))), 1)

    def _split(self, node: int, sample: np.ndarray, leaves: int, depth: int) -> None:
        if leaves < 2 or len(sample) < 2:
            return
        low, high = np.quantile(sample / 2, [0.05, 0.95], axis=0)
        axis, middle = int((high - low).argmax()), len(sample) * (leaves // 2) // leaves
        sample = sample[sample[:, axis].argpartition(middle)]
        below, above = len(self._nodes), len(self._nodes) + 1
        self._nodes[node], self._depth = (axis, sample[middle, axis], below, above), max(self._depth, depth)
        self._nodes += [(0, np.inf, child, child) for child in (below, above)]
        self._split(below, sample[:middle], leaves // 2, depth + 1)
        self._split(above, sample[middle:], leaves - leaves // 2, depth + 1)

    def apply(self, chunk: PointCloud) -> Iterator[tuple[int, PointCloud]]:
        """Each region's points. Region -1 has those that are not finite."""
        finite, node = is_finite(chunk.xyz), np.zeros(len(chunk), np.int64)
        if not self._depth and finite.all():
            yield 0, chunk
            return
        axis, value, below, above = map(np.array, zip(*self._nodes))
        children = np.c_[below, above]
        flat, rows = chunk.xyz.ravel(), 3 * np.arange(len(chunk))
        for _ in range(self._depth):
            node = children.take(2 * node + (flat.take(rows + axis.take(node)) >= value.take(node)))
        node, order = morton.sort(np.where(finite, node + 1, 0))
        numbers, counts = morton.runs(node)
        for number, members in zip(numbers, np.split(order, counts.cumsum()[:-1])):
            yield int(number) - 1, chunk[members]


def _islands(cloud: PointCloud) -> Iterator[PointCloud]:
    """Halve the cloud wherever it is far wider than its points' spacing, so that outliers cost the rest nothing."""
    waiting = [cloud]
    while waiting:
        part = waiting.pop()
        # Halved, so that no difference overflows.
        low, high = np.array([(column.min(), column.max()) for column in part.xyz.T], np.float64).T / 2
        axis = int((high - low).argmax())
        sample = part.xyz[np.arange(128) * 2654435761 % len(part)].T.astype(np.float64) / 2
        apart = np.abs(sample[:, :, None] - sample[:, None]).max(0)
        spacing = np.sort(np.where(apart > 0, apart, np.inf).min(1))[64]
        if len(part) > 16 and (high - low)[axis] / _SPREAD > spacing:
            above = part.xyz[:, axis] > low[axis] + high[axis]
            waiting += [part[above], part[~above]]
        else:
            yield part
