"""What may move a frame's points after the driver: a correction for the vehicle's motion, or a pose."""

from typing import Any

import numpy as np

from pccodec.jit.compiling import compiled, inner

# atan(x) / x as a series in x * x. Two halvings bring an angle under pi / 16, where twelve terms reach 1e-18.
ARCTANGENT = np.array([(-1) ** term / (2 * term + 1) for term in range(12)])


@inner
def turns_of(x: float, y: float) -> float:
    """atan2(y, x) in revolutions, from -0.5 to 0.5."""
    low, high = min(abs(x), abs(y)), max(abs(x), abs(y))
    if not high > 1e-30:
        return 0.0
    for _ in range(2):
        high += np.sqrt(low * low + high * high)
    ratio, total = low / high, 0.0
    for term in range(len(ARCTANGENT) - 1, -1, -1):
        total = total * (ratio * ratio) + ARCTANGENT[term]
    turns = total * ratio * (2 / np.pi)
    turns = 0.25 - turns if abs(y) > abs(x) else turns
    turns = 0.5 - turns if x < 0 else turns
    return -turns if y < 0 else turns


@inner
def turned(motion: Any, share: float, x: float, y: float, z: float) -> tuple[float, float, float]:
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


@compiled
def move(motion: np.ndarray, xyz: np.ndarray) -> None:
    """Give each point the share of one revolution's motion that its azimuth has, as KITTI odometry did."""
    for row in range(len(xyz)):
        share = turns_of(xyz[row, 0], xyz[row, 1])
        x, y, z = turned(motion, share, xyz[row, 0], xyz[row, 1], xyz[row, 2])
        xyz[row, 0], xyz[row, 1], xyz[row, 2] = x + share * motion[3], y + share * motion[4], z + share * motion[5]


def posed(pose: np.ndarray, xyz: np.ndarray) -> np.ndarray:
    """Points through a 3 x 4 matrix. A library's matrix product might add in another order."""
    return np.stack([xyz[:, 0] * a + xyz[:, 1] * b + xyz[:, 2] * c + d for a, b, c, d in pose], 1)
