"""Files at a rate: cells, shapes, lossy fields and splats."""

import numpy as np
from support.cells_files import FILES
from support.clouds import blob, coloured, ellipsoids, voxels
from support.conformance_makers.gridded import shaded
from support.scanners import spinning
from support.small_files import forged
from support.splats import scene

import pccodec
from pccodec import PointCloud
from pccodec.format.file import CodedTile, EncodedFile
from pccodec.format.header import NUMBER_TYPES, Field, Header
from pccodec.format.modes import CellsTile, Frame, ShapeTile


def _geometry():
    for name, make in FILES.items():
        yield f"cells-{name.removeprefix('cells ').replace(' ', '-')}", make(), {"bpp": 0.05}
    yield "cells-lattice-2", pccodec.encode(voxels(9).repeat(2, 0), 0.7), {"bpp": 0.05}
    yield "cells-far-frame", pccodec.encode(blob(1500) * 40 + [5e5, -7e6, 0], 2)
    yield "cells-outlier", pccodec.encode(np.vstack([blob(2000), [[1e9, 0, 0]]]), 1)
    yield "large-cells", pccodec.encode(blob(40_000).astype("f4"), 1.5)
    yield "rate-holds-everything", pccodec.encode(coloured(100), 200)
    yield "rate-octree", pccodec.encode(shaded(voxels(7)), 6)
    yield "rate-scan", pccodec.encode(spinning(), 4), {"bpp": 0.1}
    unit = pccodec.encode(ellipsoids(1)[0], 0.09)
    yield "shape-unit-sphere", unit, {"bpp": 0.05}
    for quality, points in enumerate([1, 100, 2047, 2049, 4096, 5000, 8191, 8192]):
        tile = ShapeTile(points, Frame(1.5, (-9, 300, 7)), quality, prefix=min(40 * quality, 256))
        latents = np.random.default_rng(quality).bytes(tile.prefix)  # any bytes are a draw from the prior
        yield f"shape-{points}-points", EncodedFile(Header(), b"", [CodedTile(tile, latents=latents)]).to_bytes()
    yield "shape-constant-field", pccodec.encode(PointCloud(ellipsoids(1)[0], {"label": np.full(2048, 3, "u1")}), 0.1)


def _fields():
    random, xyz = np.random.default_rng(0), blob(3000).astype("f4")
    x, y, z = xyz.astype(float).T
    wave, normals = np.sin(3 * x + y), xyz / np.linalg.norm(xyz, axis=1, keepdims=True)
    colour = (128 + 100 * np.sin(3 * xyz) + random.normal(0, 4, xyz.shape)).astype("u1")
    holed = np.where(x > 0.8, np.nan, np.where(y > 0.7, np.inf, np.where(z > 0.5, -np.inf, wave)))
    heights = 60 + 50 * np.sin(3 * x + np.arange(len(NUMBER_TYPES))[:, None]) + random.normal(0, 2, len(x))
    groups = {
        "colours": {"rgba": np.column_stack([colour, colour[:, 0] // 2]), "colors": colour / np.float32(255)},
        "packed-colour": {"rgb": np.column_stack([colour, 0 * colour[:, 0]]).view("f4")[:, 0]},
        "normals": dict(zip(["nx", "ny", "nz"], normals.T)) | {"normals": normals.astype("f8")},
        "number-types": {f"height {code}": heights[at].astype(code) for at, code in enumerate(NUMBER_TYPES)},
        "non-finite": {
            "height": holed,
            "nothing": np.full(len(x), np.nan, "f4"),
            "pair": np.column_stack([wave, 0 * x]),
        },
        "labels": {
            "class": (2 * x + 3).astype("u1"),
            "instance": (y > 0).astype("i4") * 70_000,
            "flag": z > 0,
            "name": np.where(x > 0, "Zoë", "b"),
            "constant": np.full((len(x), 2), 7, "u2"),
            "zeros": np.zeros(len(x)),
        },
    }
    for name, fields in groups.items():
        yield (
            f"fields-{name}",
            pccodec.encode(
                PointCloud(xyz, fields), 2 + (3 if name == "number-types" else 0.8) * len(fields), field_share=0.8
            ),
        )
    instances = (np.floor(2 * xyz) @ [1, 5, 25] * 977 % 1009).astype("u2")
    yield "fields-many-labels", pccodec.encode(PointCloud(xyz, {"instance": instances}), 4, field_share=0.7)
    fields, parts = (Field("a", "f4", 2), Field("b", "U0")), (b"\1" + blob(6)[:, :2].astype(">f4").tobytes(), b"\0")
    yield "fields-raw", forged(CellsTile(6), fields=fields, parts=parts)
    yield "fields-few-points", pccodec.encode(coloured(12), 70, field_share=0.5)
    large = blob(20_000).astype("f4")
    noisy = (128 + 90 * np.sin(9 * large) + random.normal(0, 9, large.shape)).astype("u1")
    fields = {"rgb": noisy, "segment": (np.sin(7 * large) > 0) @ np.uint8([1, 2, 4])}
    yield "large-fields", pccodec.encode(PointCloud(large, fields), 3, field_share=0.7)


def _splats():
    cloud = scene(300)
    cloud.xyz[:20] = cloud.xyz[0]
    yield "splats", pccodec.encode(cloud, 120), {"bpp": 1}
    flat = scene(300, degree=0, axes=2)
    flat.fields["label"] = (flat.xyz[:, 0] > 0).astype("u1")
    yield "splats-flat-with-a-label", pccodec.encode(flat, 70)
    yield "splats-degree-3", pccodec.encode(scene(300, degree=3), 400)


def valid():
    for group in (_geometry, _fields, _splats):
        yield from group()
