"""Symmetric objects, coded as a half, a quarter or an eighth that the decoder reflects.

Sets of CAD models are centred and aligned, so only the three planes through the origin are tried.
"""

from dataclasses import replace

import numpy as np

from pccodec.codecs.frame import Box
from pccodec.format.file import EncodedFile
from pccodec.format.modes import CellsTile
from pccodec.spatial.distances import Searchable

_OBJECT_POINTS = range(256, 10_001)
_HIGHEST_BPP = 0.8  # above it, latents begin to place single points, and those are not symmetric
_OFF_CENTRE = 0.1  # of the extent: a box that is further off rules an axis out at no cost
# The squared distance from a reflected point to the object may be this much over that between neighbouring points.
_ASYMMETRY = 0.35
_QUERIES = 512


def symmetric_axes(xyz: np.ndarray, bpp: float) -> list[int]:
    """Those on which a mirror would lose less than it saves."""
    if len(xyz) not in _OBJECT_POINTS or bpp > _HIGHEST_BPP:
        return []
    xyz = xyz.astype(np.float64)
    low, high = xyz.min(0), xyz.max(0)
    if not len(centred := np.flatnonzero(np.abs(low + high) < _OFF_CENTRE * (high - low))):
        return []
    cloud, sample = Searchable(xyz), xyz[:: len(xyz) // _QUERIES | 1]
    spacing = np.mean(cloud.nearest(sample, 2)[0][:, 1] ** 2)
    axes: list[int] = []
    gaps = {axis: np.mean(cloud.nearest(sample * np.where(np.arange(3) == axis, -1, 1))[0] ** 2) for axis in centred}
    allowance = _ASYMMETRY * spacing
    for axis in sorted(gaps, key=gaps.__getitem__):
        allowance -= max(gaps[axis] - spacing, 0)
        if allowance > 0 and np.mean(sample[:, axis] ** 2) > 4 * spacing:  # a sheet in the plane is its own image
            axes.append(int(axis))
    return axes


def folded(xyz: np.ndarray, axes: list[int]) -> np.ndarray:
    """All points on the positive side of each mirror."""
    return np.where(np.isin(range(3), axes), np.abs(xyz), xyz)


def with_mirrors(file: EncodedFile, axes: list[int]) -> EncodedFile | None:
    """From the file of a `folded` object, with no run densities. None if its tile cannot have mirrors."""
    coded = file.tiles[0]
    if not isinstance(tile := coded.tile, CellsTile) or tile.lattice or not tile.bounds:
        return None
    low, high = np.reshape(tile.bounds, (2, 3))
    bounds = Box(tuple(np.where(np.isin(range(3), axes), -high, low).tolist()), tuple(high.tolist())).bounds
    mirrored = replace(tile, mirrors=sum(4 >> axis for axis in axes), bounds=bounds)
    return replace(file, tiles=[coded._replace(tile=mirrored)])
