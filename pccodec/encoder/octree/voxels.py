"""Voxelised surfaces, on which the learned octree beats every scan by so much that no scan need be tried."""

import numpy as np

from pccodec.cloud.points import PointCloud
from pccodec.codecs.scan.model import Options
from pccodec.encoder.scan.columns.describing import own_spacing
from pccodec.spatial import morton

_FEWEST_POINTS = 1 << 16  # for which a scan's time matters
_SLAB = 4  # voxels
_DENSE = 2.5  # voxels in each of twice the size; a surface has about four
_COLOUR_BYTES = 4  # a point: more fields than a colour may suit the file's own order


def are_dense_voxels(cloud: PointCloud, options: Options) -> bool:
    """For a cloud in any order, and no bound or one that is finer than the voxels. A map of heights does not count."""
    xyz, field_bytes = cloud.xyz, sum(field[:1].nbytes for field in cloud.fields.values())
    if options.keep_order or len(xyz) < _FEWEST_POINTS or field_bytes > _COLOUR_BYTES:
        return False
    steps = 2.0 ** np.array([own_spacing(axis) for axis in xyz.T])
    if options.max_error and not (options.steps and (steps >= options.steps).all()):
        return False
    middle = xyz[len(xyz) // 2].astype(np.float64)
    cells = np.rint(
        (xyz[(xyz[:, 0] >= middle[0]) & (xyz[:, 0] < middle[0] + (_SLAB - 0.5) * steps[0])] - middle) / steps
    )
    if not len(cells) or not np.abs(cells).max() < 1 << morton.DEEPEST - 1:
        return False
    cells = cells.astype(np.int64) + (1 << morton.DEEPEST - 1)
    columns = (len(np.unique(morton.interleave(cells * flat))) for flat in ([1, 1, 0], [1, 0, 1]))
    distinct, parents = (len(np.unique(morton.interleave(cells >> level))) for level in (0, 1))
    return distinct == len(cells) > max(_DENSE * parents, *columns)
