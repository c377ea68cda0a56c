"""Random changes that make one cloud into many. Clouds are [n, 3] arrays, and matrices act from the right."""

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation


def any_rotation(rng: Generator) -> np.ndarray:
    return Rotation.from_quat(rng.normal(size=4)).as_matrix()


def heading(rng: Generator) -> np.ndarray:
    """A turn about z, mirrored half the time."""
    return Rotation.from_rotvec([0, 0, rng.uniform(0, 2 * np.pi)]).as_matrix() * [1, rng.choice([-1, 1]), 1]


def cube_symmetry(rng: Generator, upright: float) -> np.ndarray:
    """A signed permutation. A share `upright` of them leaves y alone, which is up in most object data."""
    signs = rng.choice([-1, 1], 3)
    if rng.random() < upright:
        return np.eye(3)[:: rng.choice([-1, 1])] * [signs[0], 1, signs[2]]
    return np.eye(3)[rng.permutation(3)] * signs


def warp(xyz: np.ndarray, strength: float, frequency: float, rng: Generator) -> np.ndarray:
    """Bend smoothly, by six random waves."""
    wave, push = rng.standard_normal((2, 3, 6), np.float32)
    return xyz + np.sin(xyz @ wave * frequency + rng.random(6, np.float32) * 2 * np.pi) @ push.T * strength


def graft(one: np.ndarray, other: np.ndarray, rng: Generator) -> np.ndarray:
    """Opposite halves of two centred objects."""
    axis = rng.integers(3)
    return np.vstack([one, other])[np.hstack([one[:, axis], -other[:, axis]]).argsort()[: len(one)]]


def unit_sphere(xyz: np.ndarray) -> np.ndarray:
    centred = xyz - xyz.mean(0)
    return (centred / (np.linalg.norm(centred, axis=1).max() or 1)).astype(np.float32)
