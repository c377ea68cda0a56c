"""Stray points far from a cloud. Each needs an octree path of its own, so a few can take all of a low rate's bits."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pccodec.cloud.points import PointCloud, is_finite
from pccodec.encoder.tiling import sample_of
from pccodec.io import Source
from pccodec.spatial.distances import Searchable

_SAMPLE = 1 << 15
_TAIL = 0.02  # of the points, at each end of each axis, lie outside the cloud's body
_MARGIN = 1.0  # of the body's longest side: strays are further out than this
_CELLS = 16  # along that side, at the lowest rates
_TOO_DEAR, _AFFORDED = 0.2, 0.1  # of the budget: when strays are merged, and what they then take


def with_strays_merged(source: Source, bpp: float) -> Source | None:
    """The cloud with its strays moved to the nearest of a few of them, or of its body. None if it can afford them."""
    sample, stride = sample_of(source, _SAMPLE)
    if len(sample) * _TAIL < 1:
        return None
    low, high = np.quantile(sample, [_TAIL, 1 - _TAIL], axis=0)
    extent = float((high - low).max())

    def is_stray(xyz: np.ndarray) -> np.ndarray:
        return ((xyz < low - _MARGIN * extent) | (xyz > high + _MARGIN * extent)).any(1) & is_finite(xyz)

    strays, body = sample[outside := is_stray(sample)], sample[~outside]
    if not len(strays) or extent < 1e-100:
        return None
    crowds = np.unique(np.floor(strays * (_CELLS / extent)), axis=0, return_counts=True)[1]
    if 2 * np.count_nonzero(crowds == 1) < len(strays):  # they lie together, as a LiDAR's far walls and trees do
        return None
    cells = len(crowds) + (stride - 1) * np.count_nonzero(crowds == 1)  # a sample misses most lone points
    distances = np.linalg.norm(strays - (low + high) / 2, axis=1)
    octaves = math.log2(2 * float(np.median(distances)) * _CELLS / extent)
    budget = bpp * len(sample) * stride
    if cells * max(3 * octaves - math.log2(cells), 3) <= _TOO_DEAR * budget:
        return None
    kept = _farthest_first(strays, distances, int(_AFFORDED * budget / (3 * octaves)))
    anchors = Searchable(np.vstack([kept, body]))

    def chunks(size: int) -> Iterator[PointCloud]:
        for chunk in source.chunks(size):
            xyz, far = chunk.xyz.copy(), is_stray(chunk.xyz)
            xyz[far] = anchors.xyz[anchors.nearest(xyz[far])[1]]
            yield PointCloud(xyz, chunk.fields)

    return replace(source, chunks=chunks)


def _farthest_first(strays: np.ndarray, distances: np.ndarray, count: int) -> np.ndarray:
    """Each is the farthest from the body and from those before it, which keeps the worst error least."""
    chosen = []
    for _ in range(min(count, len(strays))):
        chosen.append(int(distances.argmax()))
        distances = np.minimum(distances, np.linalg.norm(strays - strays[chosen[-1]], axis=1))
    return strays[chosen]
