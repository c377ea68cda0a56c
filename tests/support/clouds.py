"""Generated clouds, and measures that owe nothing to the package."""

import numpy as np
from scipy.spatial import cKDTree
from support.recasts import through_text

from pccodec import PointCloud


def blob(count, seed=0):
    """Points on a smooth closed surface about 2 across."""
    xyz = np.random.default_rng(seed).normal(size=(count, 3))
    xyz /= np.linalg.norm(xyz, axis=1, keepdims=True)
    return xyz * (1 + 0.2 * np.sin(4 * xyz[:, :1])) * [1, 0.8, 0.6]


def voxels(radius):
    """A solid voxelised surface."""
    return np.unique((blob(150 * radius**2) * radius).round(), axis=0).astype(np.float32)


def depth_camera():
    column, row = np.mgrid[-50:50, -40:40].reshape(2, -1)
    depth = 9000 // np.round(30 + 4 * np.sin(column / 17) + row / 15)
    return np.column_stack([column * depth / 11, row * depth / 11, depth * 20])


def fused_volume():
    """As marching cubes leaves them: two coordinates of each point lie on a lattice."""
    xyz = blob(12_000) * 30
    is_free = np.arange(3) == np.abs(xyz).argmax(1)[:, None]
    return np.where(is_free, xyz, xyz.round()) * 11.3


def range_scan():
    """Rows and columns in slight perspective, so that no slab is alike throughout."""
    column, row = np.mgrid[-50:50, -50:50].reshape(2, -1)
    depth = 20 * np.sin(column / 17) * np.cos(row / 13)
    return np.column_stack([column * (1 + depth / 4000), row * (1 + depth / 4000), depth]) * 9.7


def coloured(count):
    xyz = blob(count)
    red, green, blue = (128 + 100 * xyz).astype(np.uint8).T
    fields = {"red": red, "green": green, "blue": blue, "label": np.where(xyz[:, 0] > 0, 2, 9).astype(np.int32)}
    return PointCloud(xyz.astype(np.float32), fields)


def shaded(xyz):
    """With a quantity and a label, which are decoded rightly only from the right surroundings."""
    seen, random = np.nan_to_num(np.asarray(xyz, float)), np.random.default_rng(0)
    wave = np.sin(seen @ (2 / (seen.reshape(-1, 3).std(0) + 1e-9)))
    light = (200 + 150 * wave + random.normal(0, 3, wave.shape)).astype("u2")
    return PointCloud(xyz, {"intensity": light, "label": (2 * wave + 2).astype("u1")})


def along_a_path(**fields):
    steps = np.random.default_rng(0).integers(0, 4, (len(next(iter(fields.values()))), 3))
    return PointCloud((steps.cumsum(0) / 8).astype("f4"), fields)


def with_every_method(xyz, random):
    count, normals = len(xyz), random.normal(size=(len(xyz), 3))
    smooth = (np.arange(count)[:, None] * [1, 2, 3, 0] // 9 + random.integers(0, 3, (count, 4))).astype(np.uint8)
    fields = {
        "normal": (normals / np.linalg.norm(normals, axis=1, keepdims=True)).astype(np.float32),
        "rgb": smooth.view(np.uint32)[:, 0],
        "name": random.choice(["a", "bcd"], count),
        "range": np.linalg.norm(np.nan_to_num(xyz), axis=1).astype(np.float32),
        "noise": random.integers(0, 8, count, np.uint8),
        "mostly": np.where(random.random(count) < 0.6, 0.5, random.random(count)),
        "digits": through_text(10 ** random.uniform(0, 3, count), "%g"),
        "sparse": np.where(np.arange(count) % 30, random.random(count) + 4096 - 4096, random.random(count)),
    }
    return PointCloud(xyz, fields)


def walk(count, seed=0, columns=3):
    return np.random.default_rng(seed).integers(-9, 10, (count, columns)).cumsum(0)


def ellipsoids(count, points=2048):
    """Centred in the unit sphere."""
    rng = np.random.default_rng(0)
    xyz = rng.normal(size=(count, points, 3))
    xyz *= rng.uniform(0.1, 1, (count, 1, 3)) / np.linalg.norm(xyz, axis=2, keepdims=True)
    xyz -= xyz.mean(1, keepdims=True)
    return (xyz / np.linalg.norm(xyz, axis=2).max(1)[:, None, None]).astype(np.float32)


def assorted():
    rng = np.random.default_rng(1)
    grid = rng.integers(0, 50, (200, 3))
    return {
        "a/coloured.ply": PointCloud(grid.astype("f4"), {"red": grid[:, 0].astype("u1")}),
        "a/also.ply": PointCloud(grid[:90].astype("f4") / 2, {"red": grid[:90, 1].astype("u1")}),
        "café": PointCloud(rng.normal(size=(60, 3)) + 7e6, {"label": rng.integers(0, 3, 60)}),
        "empty": PointCloud(np.zeros((0, 3))),
    }


def chamfer(a, b):
    a, b = np.asarray(a, float), np.asarray(b, float)
    return sum(np.mean(cKDTree(y).query(x)[0] ** 2) for x, y in ((a, b), (b, a)))


def rows(cloud):
    """Every point's values as bytes, in order."""
    columns = [cloud.xyz, *cloud.fields.values()]
    return [b"".join(column[i].tobytes() for column in columns) for i in range(len(cloud))]
