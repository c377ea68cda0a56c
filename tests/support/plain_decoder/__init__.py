"""A second decoder, which follows the pages in formats/ line by line and shares no code with pccodec.

It is slow, and checks little of a file's validity. Names follow the specification's.
"""

import zlib
from types import SimpleNamespace

import numpy as np

from . import scaffold, scaffold_version1
from .cells import cell_positions
from .container import read_file
from .lanes.tile import read_lanes
from .octree import read_octree, read_overview
from .primitives import RangeDecoder
from .recast import read_recast
from .scan.columns import listed
from .scan.learners import Memory
from .scan.stream import Stream
from .scan.tile import read_scan
from .shape import shape_points

__all__ = ["cloud_arrays", "read_file", "read_overview", "tile_points"]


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


def _listed_array(part, n, dtype, columns):
    stream = Stream(part)
    table = np.stack([listed(stream, dtype, n) for _ in range(columns or 1)], 1)
    stream.end()
    return table if columns else table[:, 0]


def _tile_arrays(cloud, tile):
    is_exact = cloud.promise != "rate" or cloud.holds_everything
    parts, fields = (tile.parts[3:], cloud.fields) if is_exact else ([], [])
    if tile.recipe:

        def inner(points, types):
            own = {"type": types[0], "fields": [(x[0], code, *x[2:]) for x, code in zip(fields, types[1:])]}
            smaller = {"points": points, "recipe": 0, "parts": [tile.parts[0][: -tile.recipe], *tile.parts[1:]]}
            return _tile_arrays(SimpleNamespace(**vars(cloud) | own), SimpleNamespace(**vars(tile) | smaller))

        return read_recast(tile.parts[0][-tile.recipe :], tile.points, [cloud.type, *(x[1] for x in fields)], inner)
    if tile.mode == "listed":
        kinds = [(cloud.type, 3), *(field[1:] for field in fields)]
        return [_listed_array(part, tile.points, *kind) for part, kind in zip([tile.parts[0], *parts], kinds)]
    if tile.mode in ("scan", "lanes"):
        return (read_scan if tile.mode == "scan" else read_lanes)(
            tile.parts[0], parts, tile.points, cloud.type, fields, tile.memory
        )
    return read_octree(tile, parts, cloud.type, fields) if tile.mode == "octree" else [tile_points(tile, cloud.type)]


def _row_keys(tile):
    if not tile.runs_size:
        return [0] * tile.points
    planes = np.frombuffer(zlib.decompress(tile.runs), np.uint8).reshape(8, -1)
    gaps, lengths = 256 ** np.arange(4) @ planes[:4], 256 ** np.arange(4) @ planes[4:] + 1
    return gaps.cumsum().repeat(lengths)


@np.errstate(all="ignore")
def cloud_arrays(cloud):
    """The points of a cloud of version 2 or 3, and then any exact fields. The frames of a group must come in turn."""
    for tile in cloud.tiles:
        earlier = [each for each in cloud.before.tiles if each.mode == tile.mode] if cloud.follows else []
        tile.memory = Memory(earlier[0].memory if earlier else None)
    tiles = [_tile_arrays(cloud, tile) for tile in cloud.tiles]
    for tile, arrays in zip(cloud.tiles, tiles):
        points, *fields = (array.astype(array.dtype.newbyteorder("<")).tobytes() for array in arrays)
        covered = [points, *fields] if len(tile.checksums) == len(arrays) else [points, b"".join(fields)]
        assert all(zlib.crc32(data) == expected for data, expected in zip(covered, tile.checksums) if data)
    if not cloud.ordered and sum(tile.points for tile in cloud.tiles) <= 32768:
        tiles = [[each[np.argsort(np.arange(len(each)) * 0x9E3779B9 % 2**32)] for each in tile] for tile in tiles]
    groups = np.cumsum([not tile.joins for tile in cloud.tiles]).repeat([tile.points for tile in cloud.tiles])
    order = np.lexsort([[key for tile in cloud.tiles for key in _row_keys(tile)], groups])
    arrays = [np.concatenate(each)[order] for each in zip(*tiles)]
    return [arrays[0] / cloud.units, *arrays[1:]] if cloud.units else arrays
