"""A decoder of lossy geometry that follows formats/vpc.md line by line, and shares no code with pccodec.

It is slow, and checks validity only by assertion. Names follow the specification's.
"""

import numpy as np

from . import scaffold, scaffold_version1
from .cells import cell_positions
from .container import read_file
from .primitives import RangeDecoder
from .shape import shape_points

__all__ = ["read_file", "tile_points"]


def tile_points(tile, dtype):
    """The coordinates of a `cells` or `shape` tile that `read_file` gave."""
    geometry, latents = tile.parts[0], RangeDecoder(tile.parts[1])
    corner = np.array([origin * tile.side / 4 for origin in tile.origin]) + tile.offset
    if tile.mode == "shape":
        xyz = shape_points(latents, tile) * 4 * tile.side + corner
    else:
        read = (scaffold_version1 if tile.version == 1 else scaffold).read_scaffold
        cells = read(geometry[tile.run_size :], tile.depth, tile.points)
        xyz = cell_positions(latents, cells, tile) * (tile.side / 8192) + corner
    return xyz.clip(np.finfo(dtype).min, np.finfo(dtype).max).astype(dtype)
