"""Write examples/terrain.ply: a made-up survey of rolling ground, two huts and a dome, with colour."""

from pathlib import Path

import numpy as np

import pccodec

POINTS = 30_000
HUTS = (((-9, 6), 3.5, 3.0), ((7, -9), 2.5, 2.2))  # centre, half width, wall height
DOME, DOME_RADIUS = (8, 8), 5.0


def terrain() -> pccodec.PointCloud:
    rng = np.random.default_rng(0)
    xy = rng.uniform(-20, 20, (POINTS, 2))
    z = 1.2 * np.sin(xy[:, 0] / 6) * np.cos(xy[:, 1] / 7) + 0.3 * np.sin(xy.sum(1) / 2.5)
    colour = [70, 130, 60] + z[:, None] * [28, 20, 10]
    for centre, half, wall in HUTS:
        offset = np.abs(xy - centre)
        inside = offset.max(1) < half
        z[inside], colour[inside] = wall + 0.6 * (half - offset[inside, 0]), [175, 75, 55]
    above = DOME_RADIUS**2 - ((xy - DOME) ** 2).sum(1)
    z[above > 0], colour[above > 0] = np.sqrt(above[above > 0]) + 0.5, [205, 205, 215]
    xyz = np.column_stack([xy, z + rng.normal(0, 0.01, POINTS)]).astype(np.float32)
    red, green, blue = (colour + rng.normal(0, 3, (POINTS, 1))).clip(0, 255).astype(np.uint8).T
    return pccodec.PointCloud(xyz, {"red": red, "green": green, "blue": blue})


if __name__ == "__main__":
    pccodec.write(Path(__file__).with_name("terrain.ply"), terrain())
