"""A small renderer of Gaussian splats, after Kerbl et al. (2023), and cameras that look around a scene."""

from typing import NamedTuple

import numba
import numpy as np
from scipy.spatial.transform import Rotation
from scipy.special import expit

from pccodec import PointCloud

FIELD_OF_VIEW = np.radians(60)
DILATION = 0.3  # squared pixels, added to each splat's variance on the screen
FAINTEST, DENSEST, OPAQUE = 1 / 255, 0.99, 1e-4


class Camera(NamedTuple):
    position: np.ndarray
    axes: np.ndarray  # rows: right, down and forward
    near: float


def cameras_around(xyz: np.ndarray, count: int, distance: float) -> list[Camera]:
    """From all sides, facing the middle, at `distance` times the radius that holds nine splats in ten."""
    centre = np.median(xyz, 0)
    radius = float(np.quantile(np.linalg.norm(xyz - centre, axis=1), 0.9))
    turns = Rotation.random(count, np.random.default_rng(0)).as_matrix()
    return [Camera(centre - distance * radius * axes[2], axes, radius / 10) for axes in turns]


def harmonics(directions: np.ndarray) -> np.ndarray:
    """[n, 16] real spherical harmonics up to degree 3, in the order and with the signs that splat files use."""
    x, y, z = directions.T
    xx, yy, zz = x * x, y * y, z * z
    terms = [np.ones_like(x), -y, z, -x, x * y, -y * z, 3 * zz - 1, -x * z, xx - yy]
    terms += [-y * (3 * xx - yy), x * y * z, -y * (5 * zz - 1), z * (5 * zz - 3)]
    terms += [-x * (5 * zz - 1), z * (xx - yy), -x * (xx - 3 * yy)]
    squares = np.array([8, 24, 24, 24, 120, 120, 10, 120, 30, 35, 840, 21, 14, 21, 210, 35]) / (32 * np.pi)
    return np.stack(terms, 1) * np.sqrt(squares)


def columns(cloud: PointCloud, prefix: str) -> np.ndarray:
    count = sum(name.startswith(prefix) for name in cloud.fields)
    return np.array([cloud.fields[f"{prefix}{index}"] for index in range(count)], float).reshape(count, len(cloud)).T


def render(cloud: PointCloud, camera: Camera, size: int) -> np.ndarray:
    """[size, size, 3] from 0 to 1, on black."""
    depth = (cloud.xyz - camera.position) @ camera.axes[2]
    order = np.argsort(depth, kind="stable")
    cloud = cloud[order[depth[order] > camera.near]]
    rays = cloud.xyz - camera.position
    seen, tangent = rays @ camera.axes.T, np.tan(FIELD_OF_VIEW / 2)
    slopes, focal = seen[:, :2] / seen[:, 2:], size / 2 / tangent

    projection = camera.axes[:2] - slopes.clip(-1.3 * tangent, 1.3 * tangent)[:, :, None] * camera.axes[2]
    sizes = np.exp(columns(cloud, "scale_"))
    turns = Rotation.from_quat(columns(cloud, "rot_"), scalar_first=True).as_matrix()[:, :, : sizes.shape[1]]
    on_screen = projection @ (turns * sizes[:, None]) * (focal / seen[:, 2, None, None])
    covariance = on_screen @ on_screen.transpose(0, 2, 1) + DILATION * np.eye(2)

    rest = columns(cloud, "f_rest_")
    weights = np.dstack([columns(cloud, "f_dc_"), rest.reshape(len(cloud), 3, rest.shape[1] // 3)])
    basis = harmonics(rays / np.linalg.norm(rays, axis=1, keepdims=True))[:, : weights.shape[2]]
    colour = np.maximum(np.einsum("nck,nk->nc", weights, basis) + 0.5, 0)
    opacity = expit(cloud.fields["opacity"].astype(float))
    return _composite(slopes * focal + (size - 1) / 2, covariance, opacity, colour, size).clip(0, 1)


@numba.njit(cache=True)
def _composite(centre: np.ndarray, covariance: np.ndarray, opacity: np.ndarray, colour: np.ndarray, size: int):
    """Front to back."""
    image, light = np.zeros((size, size, 3)), np.ones((size, size))
    for splat in range(len(centre)):
        if opacity[splat] < FAINTEST:
            continue
        (x, y), reach = centre[splat], 2 * np.log(opacity[splat] / FAINTEST)
        xx, xy, yy = covariance[splat, 0, 0], covariance[splat, 0, 1], covariance[splat, 1, 1]
        height, across = np.sqrt(reach * yy), xx - xy * xy / yy
        for row in range(max(int(np.ceil(y - height)), 0), min(int(np.floor(y + height)) + 1, size)):
            middle, down = x + (row - y) * xy / yy, (row - y) ** 2 / yy
            width = np.sqrt(max(reach - down, 0) * across)
            for column in range(max(int(np.ceil(middle - width)), 0), min(int(np.floor(middle + width)) + 1, size)):
                if light[row, column] > OPAQUE:
                    alpha = min(opacity[splat] * np.exp(-0.5 * (down + (column - middle) ** 2 / across)), DENSEST)
                    for channel in range(3):
                        image[row, column, channel] += colour[splat, channel] * alpha * light[row, column]
                    light[row, column] *= 1 - alpha
    return image


def psnr(first: list[np.ndarray], second: list[np.ndarray]) -> float:
    return float(-10 * np.log10(np.mean((np.array(first) - np.array(second)) ** 2)))
