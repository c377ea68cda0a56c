"""Every file that has a `cells` or `shape` tile, and the other files at a rate."""

from unittest.mock import patch

import numpy as np
from support.cells_files import FILES
from support.clouds import blob, coloured, ellipsoids, shaded, voxels
from support.conformance_makers import flipped, made, zeroed
from support.folders import put
from support.scanners import spinning
from support.small_files import small_file
from support.splats import scene

import pccodec
from pccodec import PointCloud
from pccodec.encoder import checks
from pccodec.format.file import GEOMETRY, LATENTS, open_vpc
from pccodec.format.members import POOL
from pccodec.format.opening import open_either

PREVIEW = {"bpp": 0.05}


def _fingerprinted():
    """With every case of the hash."""
    cloud = coloured(1500)
    cloud.xyz[[3, 4], 0] = -0.0, np.nan
    cloud.fields |= {"name": np.where(cloud.xyz[:, 2] > 0, "Zoë", "b"), "pair": np.full((1500, 2), [np.nan, -0.0])}
    return cloud


def valid(scratch):
    for name, make in FILES.items():
        yield f"cells-{name.removeprefix('cells ').replace(' ', '-')}", make(), PREVIEW
    yield "cells-lattice-2", pccodec.encode(voxels(9).repeat(2, 0), 0.7), PREVIEW
    yield "cells-segmented", small_file("segmented"), {"box": [1, -9, -9, 9, 9, 0.5]}, PREVIEW
    yield "large-cells", pccodec.encode(blob(40_000).astype("f4"), 1.5)
    yield "shape", pccodec.encode(ellipsoids(1)[0], 0.09)
    with patch.multiple(checks, _BYTES_A_CHECKSUM=1, _FINGERPRINTED_OBJECT=0):
        yield "rate-fingerprints", pccodec.encode(_fingerprinted(), 12, field_share=0.6)
        yield "rate-fingerprint-of-points", pccodec.encode(_fingerprinted(), 3, geometry_only=True)
        yield "rate-octree", pccodec.encode(shaded(voxels(7)), 6)
        yield "rate-scan", pccodec.encode(spinning(), 4), {"bpp": 0.1}
        yield "rate-smoothed", pccodec.encode(spinning(columns=512, fields=False).xyz, 2.5)
        yield "splats", pccodec.encode(scene(300), 120), {"bpp": 1}
    yield "fingerprints-original", pccodec.encode(_fingerprinted(), fast=True)
    yield "rate-holds-everything", pccodec.encode(coloured(100), 200)

    shapes = ellipsoids(70)
    yield "archive-blocks-of-shapes", pccodec.encode_archive(shapes, 0.06)
    for number in range(4):
        put(scratch / f"{number}.ply", PointCloud(shapes[number]))
    put(scratch / "notes.md", "four ellipsoids")
    yield "archive-pool-of-shapes", pccodec.encode_archive(scratch, 0.3)


def damaged(_):
    file = open_vpc(data := made("cells-segmented"))
    tile = next(index for index, tile in enumerate(file.header.tiles) if tile.prefix)
    for name, part in {"geometry": GEOMETRY, "latents": LATENTS}.items():
        yield f"cells-{name}", flipped(data, file.opened.spans[file.part_numbers(tile)[part]].start)
    data = made("archive-pool-of-shapes")
    (pool,) = (x for x in open_either(data).members if x.kind == POOL)
    yield "archive-pool-of-shapes-flipped", flipped(data, pool.segments[0].end - 12)
    yield "archive-pool-lost", zeroed(data, pool.segments[0].end - 20)
