"""Where to stand to look at a cloud, and what colour its points are."""

from typing import NamedTuple

import numpy as np

from pccodec.cloud.points import PointCloud
from pccodec.codecs.fields.groups import find_groups
from pccodec.verification.field_errors import white_level

_TURN, _TILT = np.radians([20, 25])
_BULK = 1  # percent of the points left out at each end of each axis
_MARGIN = 0.2  # of the bulk's longest side: enough for a wing tip or a head, too little for outliers to matter


class Viewpoint(NamedTuple):
    centre: np.ndarray
    reach: np.ndarray  # along each axis; fitting points farther from the centre into the view would shrink the rest
    axes: np.ndarray  # rows: right, up, and towards the viewer
    vertical: int  # the cloud's axis that stays upright

    @classmethod
    def facing(cls, xyz: np.ndarray) -> "Viewpoint":
        """Files do not say which way is up, so face the broadest side, a little askew to show depth."""
        low = np.percentile(xyz, _BULK, axis=0, method="lower")
        high = np.percentile(xyz, 100 - _BULK, axis=0, method="higher")
        if (low == high).all():  # nearly all rows are one point, as where a sensor had no return
            low, high = xyz.min(0), xyz.max(0)
        extent = high - low
        thinnest = 2 - int(extent[::-1].argmin())
        vertical = 1 if thinnest == 2 or (thinnest == 0 and extent[1] > extent[2]) else 2
        towards, up = np.eye(3)[[thinnest, vertical]]
        right = np.cross(up, towards)
        if thinnest == 2 and 2 * extent[2] < extent[:2].min():  # ground, seen from above and a little to the south
            up, towards = _rotated(up, towards, _TILT)
            vertical = 2
        else:
            right, towards = _rotated(right, towards, -_TURN)
            up, towards = _rotated(up, towards, -_TILT)
        return cls((low + high) / 2, extent / 2 + _MARGIN * extent.max(), np.stack([right, up, towards]), vertical)

    def frames(self, xyz: np.ndarray) -> np.ndarray:
        """Which points a view should be fitted to."""
        return (np.abs(xyz - self.centre) <= self.reach).all(1)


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
