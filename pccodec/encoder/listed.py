"""A tile of a few points, with no search but for each column's grid."""

from dataclasses import replace
from typing import Any

import numpy as np

from pccodec.cloud.points import PointCloud
from pccodec.codecs.checksums import with_checksums
from pccodec.codecs.frame import Box
from pccodec.codecs.listed import listed_part
from pccodec.codecs.scan.columns.arrays import split, store
from pccodec.codecs.scan.columns.column import WIDE_BITS, Column
from pccodec.codecs.scan.columns.grids import DIVISORS, Decimal
from pccodec.codecs.scan.model import Options
from pccodec.encoder.scan.columns.describing import describe, on_grid
from pccodec.encoder.scan.gridded.coordinates import describe_axes, is_within
from pccodec.format.file import CodedTile
from pccodec.format.modes import ListedTile, ScanTile

MOST_POINTS = 128  # up to here the searches save some tens of bytes, and take ten times as long
_DIVISORS = np.array(sorted(DIVISORS))[:, None]
_TELLING = 0.25  # of a step. Where rounding could move values by more, they lie near any grid.
_MOSTLY = 0.8  # of the values lie on a grid that is worth patching for the others


def encode_listed(cloud: PointCloud, options: Options) -> CodedTile[Any] | None:
    """None unless it has few points, and no text."""
    if len(cloud) > MOST_POINTS or any(values.dtype.kind == "U" for values in cloud.fields.values()):
        return None
    xyz, fields = cloud.xyz, list(cloud.fields.values())
    geometry = listed_part([_described(values) for values in split(xyz)])
    if options.max_error:
        axes = describe_axes(xyz, options, tables=False)
        moved, part = np.stack([axis.values for axis in axes], 1), listed_part(axes)
        if len(part) < len(geometry) and is_within(moved, xyz, options.max_error):
            xyz, geometry = moved, part
    parts = tuple(listed_part([_described(column) for column in split(values)]) for values in fields)
    coded: CodedTile[Any] = CodedTile(ListedTile(len(cloud)), geometry, fields=parts)
    if sum(map(len, coded.parts)) >= xyz.nbytes + sum(values.nbytes for values in fields):
        coded = CodedTile(ScanTile(len(cloud)), store(xyz), fields=tuple(map(store, fields)))
    return with_checksums(coded._replace(tile=replace(coded.tile, bounds=Box.of_points(xyz).bounds)), xyz, fields)


def _described(values: np.ndarray) -> Column:
    """The full search for a grid runs only if the values' differences are near the steps of one."""
    may_have_grid = False
    if values.dtype.kind == "f":
        slack = 4 * float(np.spacing(np.abs(values).max())) * _DIVISORS
        counts = values * _DIVISORS
        steps = counts - counts[:, :1]
        is_clear = slack[:, 0] < 1
        exact = np.flatnonzero(is_clear & ((np.rint(counts) / _DIVISORS).astype(values.dtype) == values).all(1))
        if len(exact):
            return on_grid(values, Decimal(float(_DIVISORS[exact[0], 0])), None, WIDE_BITS)
        is_near = (np.abs(steps - np.rint(steps)) <= slack + 1e-7).mean(1) > _MOSTLY
        may_have_grid = not np.isfinite(slack[0, 0]) or bool((is_near & (slack[:, 0] < _TELLING)).any())
    return describe(values, bits=WIDE_BITS, tables=may_have_grid, decimals=may_have_grid)
