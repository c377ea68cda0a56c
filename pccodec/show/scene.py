"""Where to stand to look at a cloud, and what colour its points are."""

from typing import NamedTuple

import numpy as np

from pccodec.cloud import PointCloud
from pccodec.tiles.fields.groups import find_groups
from pccodec.tiles.fields.quality import white_level

_TURN, _TILT = np.radians([20, 25])
_BULK = (1, 99)  # percentiles
_STRAY = 5  # lengths of the bulk, from its centre


class Camera(NamedTuple):
    centre: np.ndarray
    reach: float  # points farther from the centre along any axis would shrink the rest to a dot
    axes: np.ndarray  # rows: right, up, and towards the viewer

    @classmethod
    def facing(cls, xyz: np.ndarray) -> "Camera":
        """Files do not say which way is up, so face the broadest side, a little askew to show depth."""
        low, high = np.percentile(xyz, _BULK, axis=0)
        extent = high - low
        thinnest = 2 - int(extent[::-1].argmin())
        upright = 1 if thinnest == 2 or (thinnest == 0 and extent[1] > extent[2]) else 2
        towards, up = np.eye(3)[[thinnest, upright]]
        right = np.cross(up, towards)
        if thinnest == 2 and 2 * extent[2] < extent[:2].min():  # ground, seen from above and a little to the south
            up, towards = _rotated(up, towards, _TILT)
        else:
            right, towards = _rotated(right, towards, -_TURN)
            up, towards = _rotated(up, towards, -_TILT)
        return cls((low + high) / 2, _STRAY * float(extent.max()) or np.inf, np.stack([right, up, towards]))

    def sees(self, xyz: np.ndarray) -> np.ndarray:
        return np.abs(xyz - self.centre).max(1) <= self.reach


def _rotated(first: np.ndarray, second: np.ndarray, angle: float) -> tuple[np.ndarray, np.ndarray]:
    return np.cos(angle) * first + np.sin(angle) * second, np.cos(angle) * second - np.sin(angle) * first


def colours_of(cloud: PointCloud) -> np.ndarray | None:
    """Red, green and blue as bytes [n, 3], if the cloud has them."""
    for group in find_groups(cloud.fields):
        if group.is_colour:
            values = group.gather(cloud.fields)
            shares = values[:, :3].astype(np.float64) / white_level(group, values)
            if group.names[0].lower() == "f_dc_0":  # a splat's colour is relative to mid grey
                shares += 0.5
            return np.rint(255 * np.nan_to_num(shares).clip(0, 1)).astype(np.uint8)
    return None


def error_ceiling(*errors: np.ndarray) -> float:
    """The top of an error map's scale. The very worst points would leave all the others one colour."""
    together = np.concatenate(errors)
    return float(np.percentile(together, 99) or together.max() or 1)
