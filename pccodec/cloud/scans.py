"""Between the coordinates that a file stores, such as each scanner's own in E57, and the frame that all points share.

Users get placed points. A lossless .vpc file holds the stored ones, which are exact and far smaller.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from pccodec.cloud import packed_splats
from pccodec.cloud.metadata import MATRIX_POSE, Metadata, Scan
from pccodec.cloud.points import PointCloud, is_finite
from pccodec.errors import InputError

SCAN = "scan"  # the field that numbers a file's scans, if it has several
SCANNER_FRAMES = "scanner_frames"  # the value that has PTX scanners' places and axes, if they are not their poses'
AS_STORED = "e57 stored"  # the origin of a cloud whose points are yet to be placed
INVALID_STATES = ("cartesianInvalidState", "sphericalInvalidState")  # E57's fields; not 0 where there was no return
_BLOCK = 1 << 13  # angles at a time, which then stay in cache through the series
_NEWTON_STEPS = 4  # from an error of 45 degrees to none


def placed(cloud: PointCloud) -> PointCloud:
    """The cloud in the common frame, if it is not there yet."""
    if cloud.metadata.origin != AS_STORED:
        return cloud
    result = PointCloud(_placed_xyz(cloud.xyz, cloud), cloud.fields, replace(cloud.metadata, origin=""))
    result.stored = cloud.xyz
    return result


def _placed_xyz(stored: np.ndarray, cloud: PointCloud) -> np.ndarray:
    if not cloud.metadata.scans:
        return packed_splats.positions(stored, cloud)
    xyz = np.empty((len(cloud), 3))
    for number, rows in rows_by_scan(cloud):
        xyz[rows] = to_common_frame(stored[rows], cloud.metadata.scans[number])
    return xyz


def stored_xyz(cloud: PointCloud) -> np.ndarray | None:
    """The coordinates that the cloud was placed from, unless it has changed since."""
    if cloud.stored is not None and cloud.stored.shape == cloud.xyz.shape:
        with suppress(InputError):
            return cloud.stored if np.array_equal(_placed_xyz(cloud.stored, cloud), cloud.xyz, equal_nan=True) else None
    return None


def invalid_states(cloud: PointCloud) -> list[str]:
    """The fields that mark points whose coordinates mean nothing."""
    names = [name for name in INVALID_STATES if name in cloud.fields and cloud.fields[name].ndim == 1]
    return names if any(scan.is_spherical for scan in cloud.metadata.scans) else names[:1]


def has_position(cloud: PointCloud) -> np.ndarray:
    return is_finite(blanked(cloud).xyz)


def blanked(cloud: PointCloud) -> PointCloud:
    """With NaN for the coordinates of invalid points, so that they are known without their flag."""
    if not (states := invalid_states(cloud)):
        return cloud
    is_invalid = np.logical_or.reduce([cloud.fields[name] != 0 for name in states])[:, None]
    result = PointCloud(np.where(is_invalid, np.nan, cloud.xyz), cloud.fields, cloud.metadata)
    result.stored = None if cloud.stored is None else np.where(is_invalid, np.nan, cloud.stored)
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


def matrix_of(scan: Scan) -> np.ndarray:
    if len(scan.pose) == MATRIX_POSE:
        return np.reshape(scan.pose[:9], (3, 3))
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


def _cos_sin(angles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Not numpy's, whose last bits depend on the machine."""
    from pccodec.jit.maths import cos_sin  # loads numba

    turns = angles / (2 * np.pi)
    turns -= np.rint(turns)  # or a huge angle's quadrant would depend on how the processor's integers overflow
    blocks = np.array_split(turns, len(angles) // _BLOCK + 1)
    cos, sin = map(np.concatenate, zip(*map(cos_sin, blocks)))
    return cos, sin


def _angle(y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """As `np.arctan2`, by Newton's method from the nearest axis."""
    angle = np.where(np.abs(y) > np.abs(x), np.copysign(np.pi / 2, y), np.copysign(np.pi, y) * (x < 0))
    for _ in range(_NEWTON_STEPS):
        cos, sin = _cos_sin(angle)
        angle = angle + np.nan_to_num((y * cos - x * sin) / (x * cos + y * sin))
    return angle


@np.errstate(invalid="ignore", over="ignore")
def to_common_frame(stored: np.ndarray, scan: Scan) -> np.ndarray:
    xyz = stored.astype(np.float64)
    if scan.is_spherical:
        distance, azimuth, elevation = xyz.T
        (east, north), (level, up) = _cos_sin(azimuth), _cos_sin(elevation)
        xyz = np.stack([distance * level * east, distance * level * north, distance * up], axis=1)
    if len(scan.pose) == MATRIX_POSE:  # PTX's, where zeros stand for no return
        xyz[~xyz.any(1)] = np.nan
    if scan.pose != Scan().pose:
        xyz = _rotated(xyz, matrix_of(scan)) + scan.pose[-3:]
    if scan != Scan():
        xyz[np.isnan(xyz)] = np.nan  # processors disagree on its sign
    return xyz


@np.errstate(invalid="ignore", over="ignore", divide="ignore")
def to_scanner_frame(xyz: np.ndarray, scan: Scan) -> np.ndarray:
    """The inverse of `to_common_frame`, but for rounding."""
    matrix = matrix_of(scan)  # one of six decimals is too far from a rotation for its transpose to undo it
    cofactors = np.cross(matrix[[1, 2, 0]], matrix[[2, 0, 1]])
    inverse = cofactors.T / (cofactors[0] * matrix[0]).sum()
    local = xyz if scan.pose == Scan().pose else _rotated(xyz - np.array(scan.pose[-3:]), inverse)
    if not scan.is_spherical:
        return local
    x, y, z = local.astype(np.float64).T
    return np.stack([np.sqrt(x * x + y * y + z * z), _angle(y, x), _angle(z, np.sqrt(x * x + y * y))], axis=1)
