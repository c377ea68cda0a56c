"""Vectors and poses. A pose is the 3 x 4 matrix that took points out of a sensor's own frame."""

import numpy as np


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (length(vectors)[..., None] + 1e-30)


def length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...j,...j->...", vectors, vectors))


def local(pose: np.ndarray, xyz: np.ndarray) -> np.ndarray:
    return (xyz - pose[:, 3]) @ np.linalg.inv(pose[:, :3]).T


def cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """np.cross spends longer on its arguments than on so few points."""
    return a[..., [1, 2, 0]] * b[..., [2, 0, 1]] - a[..., [2, 0, 1]] * b[..., [1, 2, 0]]


def pose_of(origin: np.ndarray, x: np.ndarray, z: np.ndarray) -> np.ndarray:
    """With the axis `z`, and its x axis as near to `x` as may be."""
    y = unit(cross(z, x))
    return np.column_stack([cross(y, unit(z)), y, unit(z), origin])


def stepped(pose: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Turned by a small rotation vector and then shifted, both in its own frame."""
    left, _, right = np.linalg.svd(np.eye(3) + cross(step[:3], np.eye(3)).T)
    return np.column_stack([pose[:, :3] @ left @ right, pose[:, 3] + pose[:, :3] @ step[3:6]])


def effects_of(points: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """How much each of a step's six numbers lowers a function of the local points that has this gradient."""
    return np.concatenate([cross(points, gradient), gradient], -1)


def solved(effects: np.ndarray, weight: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """A step of Gauss-Newton, which leaves alone whatever the residuals do not show."""
    weighted = effects.T * weight
    system = weighted @ effects
    return np.linalg.solve(system + np.eye(len(system)) * (1e-12 * np.trace(system) + 1e-30), weighted @ residuals)


def robust(residuals: np.ndarray, share: float = 0.5) -> tuple[np.ndarray, float]:
    """Weights that follow the smallest `share` of the residuals; and the largest of those."""
    place = int(share * len(residuals))
    scale = float(np.partition(np.abs(residuals), place)[place]) + 1e-15
    return 1 / (1 + (residuals / (3 * scale)) ** 2) ** 2, scale


def principal_errors(errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The deviations of [n, 3] errors, strays aside, from the least; and their directions, as columns."""
    errors, axes = errors[:: len(errors) // 4000 | 1], np.eye(3)
    for _ in range(3):
        weight = robust(errors @ axes[:, 0], 0.7)[0] * robust(length(errors), 0.7)[0]
        variances, axes = np.linalg.eigh(errors.T * weight @ errors / weight.sum())
    return np.sqrt(np.abs(variances)), axes


def turned_about_z(pose: np.ndarray, angle: float) -> np.ndarray:
    x, y, z, origin = pose.T
    return np.column_stack([x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle), z, origin])
