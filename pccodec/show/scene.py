"""Where clouds lie and in what unit, where to stand to look at them, and what colour their points are."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pccodec.cloud.crs import horizontal_unit
from pccodec.cloud.metadata import Axis, Metadata
from pccodec.cloud.points import PointCloud
from pccodec.codecs.fields.groups import find_groups
from pccodec.format.header import ONE
from pccodec.verification.field_errors import white_level
from pccodec.verification.loading import Space

_TURN, _TILT = np.radians([20, 25])
_BULK = 1  # percent of the points left out at each end of each axis
_MARGIN = 0.2  # of the bulk's longest side: enough for a wing tip or a head, too little for outliers to matter
_UNIT_NAMES = {1.0: "metres", 0.3048: "feet", 0.3048006: "US survey feet"}  # by their metres, to seven decimals
_NO_UNIT = "the cloud's units"
_IN_DEGREES = Metadata(axes=(Axis("longitude", 0), Axis("latitude", 1), Axis("height", 2)))
_NEEDLE = 100  # no scan is this many times taller than it is wide, and also as many widths from the origin


class Scene(NamedTuple):
    space: Space
    points: list[np.ndarray]  # each cloud's, in that space
    axis_units: tuple[str, str, str]  # of the coordinates as the files have them
    distance_unit: str
    is_z_up: bool  # for certain

    @classmethod
    def of(cls, clouds: Sequence[PointCloud]) -> "Scene":
        space = Space.of(clouds)
        if space.units == ONE and _looks_like_degrees(clouds[0].xyz):
            space = Space.of([PointCloud(clouds[0].xyz, metadata=_IN_DEGREES)])
        points, stated = [space.positions(cloud.xyz) for cloud in clouds], [cloud.metadata for cloud in clouds]
        if space.units != ONE:
            return cls(space, points, ("degrees", "degrees", _unit_name(space.units[2])), "metres", True)
        across, up = next(filter(None, map(_stated_units, stated)), (_NO_UNIT, _NO_UNIT))
        distance = across if across == up else f"{across} across and {up} up"
        return cls(space, points, (across, across, up), distance, any(each.las_header for each in stated))


def _looks_like_degrees(xyz: np.ndarray) -> bool:
    """For formats that cannot say so. Drawn as it is, such a survey would be an upright line."""
    if xyz.dtype != np.float64:
        return False
    *across, height = (np.ptp(axis) for axis in xyz.T)
    return bool(0 < _NEEDLE * max(across) < min(height, np.abs(xyz[0, :2]).max()))


def _stated_units(metadata: Metadata) -> tuple[str, str] | None:
    """Of x and y, and of z."""
    if metadata.e57:  # whose standard allows no other
        return "metres", "metres"
    across = horizontal_unit({record.record_id: record.data for record in metadata.las_records if record.is_crs})
    return (_unit_name(across), _unit_name(metadata.crs.z_unit)) if across and metadata.crs else None


def _unit_name(metres: float) -> str:
    return _UNIT_NAMES.get(round(metres, 7), f"units of {metres:g} m")


class Viewpoint(NamedTuple):
    centre: np.ndarray
    reach: np.ndarray  # along each axis; fitting points farther from the centre into the view would shrink the rest
    axes: np.ndarray  # rows: right, up, and towards the viewer
    vertical: int  # the cloud's axis that stays upright

    @classmethod
    def facing(cls, xyz: np.ndarray, is_z_up: bool = False) -> "Viewpoint":
        """Most formats do not say which way is up, so face the broadest side, a little askew to show depth."""
        low = np.percentile(xyz, _BULK, axis=0, method="lower")
        high = np.percentile(xyz, 100 - _BULK, axis=0, method="higher")
        if (low == high).all():  # nearly all rows are one point, as where a sensor had no return
            low, high = xyz.min(0), xyz.max(0)
        extent = high - low
        thinnest = 2 - int(extent[::-1].argmin())
        vertical = 1 if thinnest == 2 or (thinnest == 0 and extent[1] > extent[2] and not is_z_up) else 2
        towards, up = np.eye(3)[[thinnest, vertical]]
        right = np.cross(up, towards)
        if thinnest == 2 and (is_z_up or 2 * extent[2] < extent[:2].min()):  # ground, from above and to the south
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
    """Red, green and blue as bytes [n, 3], if the cloud has them. One grey throughout is a colour never filled in."""
    for group in find_groups(cloud.fields):
        if group.is_colour:
            values = group.gather(cloud.fields)
            if (values[:, :3] == values[0, 0]).all():
                continue
            shares = values[:, :3].astype(np.float64) / white_level(group, values)
            if group.names[0].lower() == "f_dc_0":  # a splat's colour is relative to mid grey
                shares += 0.5
            return np.rint(255 * np.nan_to_num(shares).clip(0, 1)).astype(np.uint8)
    return None
