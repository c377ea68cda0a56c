"""Surveys in degrees are coded in metres, so that an error or a cell is as large along each axis."""

import math

import numpy as np

from pccodec.codecs.frame import shortened
from pccodec.format.header import ONE, Triple
from pccodec.io import Source

_LONGEST_DEGREE = 111_872.0  # metres: of latitude at a pole, 10 km above the ellipsoid
_SAMPLE_POINTS = 1 << 16
FINEST_ERROR = 1e-6  # metres: near the rounding of the conversion itself


def ground_units(source: Source, *, at_most: bool) -> Triple:
    """Metres in a unit of each axis if x and y are longitude and latitude, and otherwise ones.

    `at_most` gives bounds that hold anywhere, so that tiles of one survey share them. Otherwise they suit this place.
    """
    metadata = source.template.metadata
    if not source.count or source.template.xyz.dtype != np.float64 or not _is_in_degrees(source):
        return ONE
    longitude, latitude = np.nan_to_num(next(iter(source.chunks(1))).xyz[0, :2])
    if abs(longitude) > 360 or abs(latitude) > 90:  # some projected files name only their datum
        return ONE
    narrowing = 1 if at_most else shortened(max(math.cos(math.radians(latitude)), 0.01), 6)
    return _LONGEST_DEGREE * narrowing, _LONGEST_DEGREE, metadata.crs.z_unit if metadata.crs else 1.0


def _is_in_degrees(source: Source) -> bool:
    metadata = source.template.metadata
    if metadata.grid is None:
        return all(axis.name.lower().startswith(start) for axis, start in zip(metadata.axes, ("lon", "lat")))
    if metadata.crs:
        return metadata.crs.in_degrees
    # With no coordinate system, degrees still show: only they are stored so much more finely than heights,
    # or span so much less.
    scale = np.abs(metadata.grid[0])
    if scale[:2].max() <= min(1e-6, scale[2] / 100):
        return True
    if scale[:2].max() > 1e-5:
        return False
    spans = np.ptp(next(iter(source.chunks(_SAMPLE_POINTS))).xyz, axis=0)
    return bool(0 < spans[:2].max() < spans[2] / 100)
