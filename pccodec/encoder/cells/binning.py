"""Points sorted into a frame's cells."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from pccodec.codecs.frame import corner_of
from pccodec.format.modes import CellsTile, Frame
from pccodec.models.analysis import SPOTS, spots_of
from pccodec.models.cells import density_class_of
from pccodec.models.octree import depth_of
from pccodec.models.threads import one_thread
from pccodec.spatial import morton

_BLOCK = 1 << 15
_LEEWAY = 2  # half octaves by which the density class that was planned may differ from a tile's own


class Binned(NamedTuple):
    leaves: np.ndarray  # the occupied cells' Morton keys
    counts: np.ndarray
    spots: np.ndarray  # of the points, cell after cell


def bin_points(columns: np.ndarray, frame: Frame) -> Binned:
    keys, spots, corner = np.empty(columns.shape[1], np.int64), np.empty(columns.shape[1], np.int32), corner_of(frame)
    for start in range(0, len(keys), _BLOCK):
        block = slice(start, start + _BLOCK)
        local = columns[:, block] - corner
        local /= frame.side
        # Rounding can put a point just outside; far outside, if its coordinates are too large to resolve cells.
        cell = np.floor(local.clip(0, (1 << morton.DEEPEST) - 1, out=local))
        keys[block] = morton.interleave(cell.T)
        with one_thread():
            spots[block] = spots_of(torch.from_numpy((local - cell).astype(np.float32)).T).numpy()
    keys, order = morton.sort(keys)
    return Binned(*morton.runs(keys), spots[order])


def tile_for(binned: Binned, tile: CellsTile) -> CellsTile:
    """`tile`, which gives the frame, the quality and the lattice, with all that follows from the points."""
    voxels = 0
    if tile.lattice:
        along = np.arange(SPOTS) * tile.lattice // SPOTS
        voxel_at = ((along[:, None, None] * tile.lattice + along[:, None]) * tile.lattice + along).astype(np.uint64)
        marks = (np.uint64(1) << voxel_at).take(binned.spots)
        voxels = int(np.bitwise_count(np.bitwise_or.reduceat(marks, binned.counts.cumsum() - binned.counts)).sum())
    own = density_class_of(tile.points, len(binned.leaves))
    density_class = min(max(tile.density_class, own - _LEEWAY), own + _LEEWAY)
    return replace(tile, depth=depth_of(binned.leaves), voxels=voxels, density_class=density_class)
