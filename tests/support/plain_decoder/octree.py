"""formats/octree.md: octree tiles and overviews."""

import struct
from itertools import accumulate

import numpy as np

from .primitives import RangeDecoder, normalised
from .scaffold import read_scaffold
from .scan.columns import mapping, values
from .scan.fields import read_fields
from .scan.learners import Memory
from .scan.stream import Stream
from .scan.surroundings import spatial
from .scan.tile import read_order


def read_list(stream, k):
    K, tokens = stream.uniform(130) + 1, []
    seen = np.zeros(K, int)
    while K > 1 and (t := len(tokens)) < k:
        tokens += stream.symbols(normalised(32 + seen[None]).repeat(min(max(t // 4, 16), 16384, k - t), 0)).tolist()
        seen = seen * 2**18 // max(seen.sum(), 2**18) + 256 * np.bincount(tokens[t:], minlength=K)
    widths = [t // 2 - 2 if t >= 8 else 0 for t in tokens or [0] * k]
    return [((2 + t % 2) << w) + raw if w else t for t, w, raw in zip(tokens or [0] * k, widths, stream.bits(widths))]


def read_counts(stream, g, t):
    counts = [t // g] * g if g in (1, t) else [more + 1 for more in read_list(stream, g)]
    assert sum(counts) == t
    return counts


def read_cells(scaffold, stream, n):
    widths = [stream.uniform(65) for _ in range(3)]
    distinct, levels = n - stream.uniform(n), 0
    while levels < min(max(widths), 21) and stream.uniform(2):
        levels += 1
    nodes, r = read_scaffold(scaffold, levels, distinct), max(widths) - levels
    nodes = nodes.repeat(read_counts(stream, len(nodes), distinct), 0)
    low = np.array([stream.bits([min(width, r)] * distinct) for width in widths]).T
    return (nodes << r | low).repeat(read_counts(stream, distinct, n), 0)


def read_octree(tile, parts, dtype, fields):
    """The points, and a field for each of `parts`."""
    geometry, first, second = tile.parts[0], tile.scaffold_size, tile.scaffold_size + tile.cells_size
    cells, stream = (
        read_cells(geometry[:first], RangeDecoder(geometry[first:second]), tile.points),
        Stream(geometry[second:]),
    )
    xyz = np.column_stack([values(stream, mapping(stream, dtype, tile.points), axis) for axis in cells.T])
    order = read_order(stream, cells) if stream.flag() else slice(None)
    stream.end()
    fields = read_fields(parts, fields, False, Memory(), xyz, spatial(cells, False)) if parts else []
    return [each[order] for each in (xyz, *fields)]


def read_overview(tile):
    stream = RangeDecoder(tile.parts[2])
    reals = (stream.bits([8 * stream.uniform(9)])[0].to_bytes(8, "little") for _ in range(4))
    *corner, side = struct.unpack(">4d", b"".join(reals))
    keys = np.array([key % 2**63 for key in accumulate(read_list(stream, tile.overview))])
    cells = sum((keys[:, None] >> 3 * k + np.array([2, 1, 0]) & 1) << k for k in range(21))
    return (cells + 0.5) * side + corner
