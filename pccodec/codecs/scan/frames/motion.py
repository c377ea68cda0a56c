"""What may move a frame's points after the driver: a correction for the vehicle's motion, or a pose."""

from typing import Any

import numpy as np
from numba import types

from pccodec.jit.compiling import compiled, inner
from pccodec.jit.vectors import BLOCK, FlatArray, Lanes, block, vectorised

# atan(x) / x as a series in x * x. Two halvings bring an angle under pi / 16, where twelve terms reach 1e-18.
ARCTANGENT = [(-1) ** term / (2 * term + 1) for term in range(12)]


@vectorised(types.float64)
def turns_of(x: Lanes, y: Lanes) -> Lanes:
    """atan2(y, x) in revolutions, from -0.5 to 0.5."""
    low, high = abs(x).at_most(abs(y)), abs(x).at_least(abs(y))
    is_far = high > 1e-30
    for _ in range(2):
        high += (low * low + high * high).sqrt()
    ratio = low / high
    total = ratio * ratio * ARCTANGENT[-1] + ARCTANGENT[-2]
    for term in ARCTANGENT[-3::-1]:
        total = total * (ratio * ratio) + term
    turns = total * ratio * (2 / np.pi)
    turns = (abs(y) > abs(x)).where(0.25 - turns, turns)
    turns = (x < 0).where(0.5 - turns, turns)
    return is_far.where((y < 0).where(turns * -1, turns), 0)


@inner
def turned(motion: Any, share: Any, x: Any, y: Any, z: Any) -> tuple[Any, Any, Any]:
    """A point turned by a share of the motion's rotation vector, which is small."""
    a, b, c = share * motion[0], share * motion[1], share * motion[2]
    square = a * a + b * b + c * c
    once, twice = 1 - square * (1 / 6 - square * (1 / 120)), 0.5 - square * (1 / 24 - square * (1 / 720))
    u, v, w = b * z - c * y, c * x - a * z, a * y - b * x
    return (
        x + once * u + twice * (b * w - c * v),
        y + once * v + twice * (c * u - a * w),
        z + once * w + twice * (a * v - b * u),
    )


@vectorised()
def _move_block(motion: FlatArray, xyz: FlatArray, first: Lanes, count: Lanes) -> None:
    """`move`, for a block of rows."""
    rows = block(first, count)
    point = [xyz.take(rows, 3, axis) for axis in range(3)]
    share = turns_of.body(*point[:2])
    for axis, coordinate in enumerate(turned(motion, share, *point)):
        xyz.put(coordinate + share * motion[3 + axis], rows, 3, axis)


@compiled
def move(motion: np.ndarray, xyz: np.ndarray) -> None:
    """Give each point the share of one revolution's motion that its azimuth has, as KITTI odometry did.

    Both arrays are contiguous float64.
    """
    for first in range(0, len(xyz), BLOCK):
        _move_block(motion, xyz, first, len(xyz))


def posed(pose: np.ndarray, xyz: np.ndarray) -> np.ndarray:
    """Points through a 3 x 4 matrix. A library's matrix product might add in another order."""
    return np.stack([xyz[:, 0] * a + xyz[:, 1] * b + xyz[:, 2] * c + d for a, b, c, d in pose], 1)
