"""Between a scanner's own coordinates, as an E57 file stores them, and the frame that all its scans share.

Users get placed points. A lossless .vpc file holds the stored ones, which are exact and far smaller.
"""

from dataclasses import replace

import numpy as np

from pccodec.cloud.metadata import Metadata, Scan
from pccodec.cloud.points import PointCloud
from pccodec.errors import InputError

SCAN = "scan"  # the field that numbers a file's scans, if it has several
AS_STORED = "e57 stored"  # the origin of a cloud whose points are yet to be placed


class PlacedCloud(PointCloud):
    """A chunk of a file that remembers the coordinates it was placed from."""

    stored: np.ndarray


def placed(cloud: PointCloud) -> PointCloud:
    """The cloud in the common frame, if it is not there yet."""
    if cloud.metadata.origin != AS_STORED:
        return cloud
    scans, xyz = cloud.metadata.scans, np.empty((len(cloud), 3))
    for number, rows in rows_by_scan(cloud):
        xyz[rows] = to_common_frame(cloud.xyz[rows], scans[number])
    result = PlacedCloud(xyz, cloud.fields, replace(cloud.metadata, origin=""))
    result.stored = cloud.xyz
    return result


def as_stored(metadata: Metadata) -> Metadata:
    return replace(metadata, origin=AS_STORED)


def rows_by_scan(cloud: PointCloud) -> list[tuple[int, slice | np.ndarray]]:
    if len(cloud.metadata.scans) == 1:
        return [(0, slice(None))]
    if not has_scan_numbers(cloud):
        raise InputError(f"its scans cannot be placed without their field {SCAN!r}; decode the whole file")
    numbers = cloud.fields[SCAN]
    if len(cloud) and not 0 <= numbers.min() <= numbers.max() < len(cloud.metadata.scans):
        raise InputError(f"field {SCAN!r} must number the file's {len(cloud.metadata.scans)} scans from 0")
    return [(int(number), numbers == number) for number in np.unique(numbers)]


def has_scan_numbers(cloud: PointCloud) -> bool:
    numbers = cloud.fields.get(SCAN)
    return numbers is not None and numbers.ndim == 1 and numbers.dtype.kind in "iu"


def _rotation(scan: Scan) -> np.ndarray:
    w, x, y, z = scan.pose[:4]
    s = 2 / (w * w + x * x + y * y + z * z or 1)  # files round their quaternions, and some leave them at zero
    return np.array(
        [
            [1 - s * (y * y + z * z), s * (x * y - z * w), s * (x * z + y * w)],
            [s * (x * y + z * w), 1 - s * (x * x + z * z), s * (y * z - x * w)],
            [s * (x * z - y * w), s * (y * z + x * w), 1 - s * (x * x + y * y)],
        ]
    )


def _rotated(xyz: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Not a matrix product, whose last bits depend on the processor."""
    x, y, z = xyz.T
    return np.stack([row[0] * x + row[1] * y + row[2] * z for row in matrix], axis=1)


@np.errstate(invalid="ignore", over="ignore")
def to_common_frame(stored: np.ndarray, scan: Scan) -> np.ndarray:
    xyz = stored.astype(np.float64)
    if scan.is_spherical:
        distance, azimuth, elevation = xyz.T
        level = distance * np.cos(elevation)
        xyz = np.stack([level * np.cos(azimuth), level * np.sin(azimuth), distance * np.sin(elevation)], axis=1)
    return xyz if scan.pose == Scan().pose else _rotated(xyz, _rotation(scan)) + scan.pose[4:]


@np.errstate(invalid="ignore", over="ignore")
def to_scanner_frame(xyz: np.ndarray, scan: Scan) -> np.ndarray:
    """The inverse of `to_common_frame`, but for rounding."""
    local = xyz if scan.pose == Scan().pose else _rotated(xyz - np.array(scan.pose[4:]), _rotation(scan).T)
    if not scan.is_spherical:
        return local
    x, y, z = local.astype(np.float64).T
    return np.stack([np.sqrt(x * x + y * y + z * z), np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))], axis=1)
