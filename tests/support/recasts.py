"""Clouds that have been through what software does to them."""

import numpy as np
from scipy.spatial.transform import Rotation

from pccodec import PointCloud

TURN, SHIFT = Rotation.from_rotvec([0.3, -0.5, 2]).as_matrix(), np.array([1.234567, -2.1, 0.77])


def path(count, seed=0):
    """float32 that uses all its bits, on both sides of zero."""
    angles = np.linspace(0, 9, count)[:, None] * [1, 2, 3]
    return (np.sin(angles) * [40, 30, 3] + np.random.default_rng(seed).normal(0, 0.01, (count, 3))).astype("f4")


def through_text(values, form):
    return np.array([float(form % value if form else str(value)) for value in values.ravel()]).reshape(values.shape)


def posed(xyz):
    return xyz.astype("f8") @ TURN.T + SHIFT


def with_repeats(cloud, firing=20):
    """Each firing twice, as a sensor's two echoes are where they agree."""
    return cloud[np.arange(len(cloud)).reshape(-1, 1, firing).repeat(2, 1).ravel()]


def noise_columns(count):
    """With each one's entropy in bits."""
    random = np.random.default_rng(0)
    wide, half, rare = random.integers(0, 1 << 18, count), random.random(count) < 0.5, random.random(count) < 0.05
    return {
        "normal": (random.normal(size=count).astype("f4"), 26.5),
        "two humps": (np.where(half, wide >> 8, 10**9 + (wide >> 8)), 11),
        "half NaN": (np.where(half, np.nan, random.random(count)).astype("f4"), 13.5),
        "mostly thousands": (wide * 1000 + rare * random.integers(0, 1000, count), 18.8),
        "fixed low bits": ((wide << 12 | np.where(rare, 1, 0x5A5)).astype("u4"), 18.3),
    }


def widened(count):
    """With a field for each way that floats become doubles."""
    xyz, names = path(count), {"decimals": "%.7f", "digits": "%.9g", "long": "%.15g", "shortest": "", "coarse": "%g"}
    fields = {name: through_text(path(count, seed)[:, 0], form) for seed, (name, form) in enumerate(names.items(), 1)}
    fields["halves"] = through_text(path(count, 9)[:, :2].astype("f2"), "%.6f")
    fields["fixed"] = (posed(xyz)[:, 0] + 3000) - np.where(np.arange(count) % 50, 3000, 3000.1)
    fields["name"] = np.array(["a", "bc"])[np.arange(count) % 2]
    xyz = xyz.astype("f8")
    xyz[[5, 9]] = [np.nan, -np.nan, np.inf], [-0.0, 1e-42, 0.1]
    return PointCloud(xyz, fields)
