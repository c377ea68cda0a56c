"""A depth camera's calibration, and how its driver makes x and y from a pixel and its depth."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pccodec.codecs.scan.lists import code_choice, code_flag
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.errors import CorruptStreamError

f32 = np.float32
MOST_WIDTH = 1 << 14
DEGREE = 7  # of a lens's distortion
TERMS = [(down, across) for down in range(DEGREE + 1) for across in range(DEGREE + 1 - down)]

# Each is given the pixel less the principal point, a factor, the depth, and the depth in the sensor's own units.
FORMULAS = (
    lambda offset, factor, depth, _: offset * factor * depth,  # in float64; the others are in float32
    lambda offset, factor, depth, _: offset * depth * factor,  # PCL
    lambda offset, factor, depth, _: offset * factor * depth,
    lambda offset, factor, _, units: offset * units * factor,  # ROS's depth_image_proc
    lambda offset, factor, depth, _: offset * depth / factor,
    lambda offset, factor, depth, _: offset / factor * depth,  # librealsense
)
IN_UNITS, DIVIDING = 3, (4, 5)
AXES = ((0, 1, 2), (1, 2, 0), (0, 2, 1), (1, 0, 2), (2, 1, 0), (2, 0, 1))  # across the image, down it, and depth


@dataclass(frozen=True)
class Camera:
    width: int
    axes: int
    formula: int
    centres: np.ndarray  # across and down
    factors: np.ndarray
    bends: np.ndarray | None = None  # [2, TERMS]: a polynomial to add to x / z and to y / z

    def lateral(self, axis: int, pixel: np.ndarray, depth: np.ndarray, units: np.ndarray) -> np.ndarray:
        kind: Any = f32 if self.formula else np.float64
        offset = pixel.astype(kind) - kind(self.centres[axis])
        return FORMULAS[self.formula](offset, kind(self.factors[axis]), depth.astype(kind), units.astype(kind))

    def points(self, depth: np.ndarray, units: np.ndarray) -> np.ndarray:
        """`depth` and `units` are whole images."""
        xyz, axes = np.empty((*depth.shape, 3)), AXES[self.axes]
        pixels = np.arange(self.width), np.arange(len(depth))[:, None]
        for axis in range(2):
            xyz[..., axes[axis]] = self.lateral(axis, pixels[axis], depth, units)
            if self.bends is not None:
                xyz[..., axes[axis]] += (
                    _polynomial(self.bends[axis], *(centred(each, self.width) for each in pixels)) * depth
                )
        xyz[..., axes[2]] = depth
        return xyz.reshape(-1, 3)


def centred(pixel: np.ndarray, width: int) -> np.ndarray:
    return 2 * pixel / width - 1


def _polynomial(weights: np.ndarray, across: np.ndarray, down: np.ndarray) -> np.ndarray:
    total = np.zeros((len(down), len(across)))
    for power in range(DEGREE, -1, -1):
        line = np.zeros(len(across))
        for other in range(DEGREE - power, -1, -1):
            line = line * across + weights[TERMS.index((power, other))]
        total = total * down + line
    return total


def code_camera(coder: SerialCoder, given: Camera | None) -> Camera:
    width = code_choice(coder, MOST_WIDTH - 1, given and given.width - 1) + 1
    axes = code_choice(coder, len(AXES) - 1, given and given.axes)
    formula = code_choice(coder, len(FORMULAS) - 1, given and given.formula)
    centres, factors = coder.floats(2, given and given.centres), coder.floats(2, given and given.factors)
    bends = None
    if code_flag(coder, given and given.bends is not None):
        bends = coder.floats(2 * len(TERMS), given and given.bends).reshape(2, -1).clip(-1e6, 1e6)
    if not in_range(camera := Camera(width, axes, formula, centres, factors, bends)):
        raise CorruptStreamError("a depth camera's calibration is out of range")
    return camera


def in_range(camera: Camera) -> bool:
    """Such that no float32 product overflows or is denormal."""
    centres, factors = np.abs(camera.centres), np.abs(camera.factors)
    return bool(np.all(((centres == 0) | (centres >= 1e-9)) & (centres <= 1e9) & (factors >= 1e-9) & (factors <= 1e9)))
