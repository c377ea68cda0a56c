"""Points in a scanner's frame, and how well their ranges and angles are known."""

from typing import NamedTuple

import numpy as np

from pccodec.codecs.scan.frames.places import DIGITS, GRID, SINGLES, Places
from pccodec.encoder.scan.frames.rigid import length

FINEST_ANGLE = 2.0**-44  # revolutions
SURVEYED = 2048  # rows in which steps and repeats are looked for


class PolarSamples(NamedTuple):
    xyz: np.ndarray
    spacings: np.ndarray  # of each coordinate's last place
    tolerances: np.ndarray  # how far each coordinate may be from the true point's

    def take(self, rows: np.ndarray) -> "PolarSamples":
        return PolarSamples(*(each.take(rows, 0) for each in self))

    def along(self, axes: tuple[int, int, int]) -> "PolarSamples":
        return PolarSamples(*(each.take(axes, 1) for each in self))

    def blurred(self, noise: float) -> "PolarSamples":
        """By a share of each point's range."""
        return self._replace(tolerances=self.tolerances + noise * length(self.xyz)[:, None]) if noise else self

    def ranges(self) -> tuple[np.ndarray, np.ndarray]:
        """And their tolerances."""
        ranges = length(self.xyz)
        return ranges, np.einsum("ij,ij->i", np.abs(self.xyz), self.tolerances) / ranges

    def angles(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Azimuth and elevation in revolutions, each with its tolerances."""
        (x, y, z), (dx, dy, dz) = self.xyz.T, self.tolerances.T
        radius = np.sqrt(x * x + y * y)
        least = np.maximum(radius, dx + dy)
        across, outward = (np.abs(x) * dy + np.abs(y) * dx) / least, (np.abs(x) * dx + np.abs(y) * dy) / least
        errors = (
            np.where(radius < least, np.pi, across / least),
            (np.abs(z) * outward + least * dz) / (least**2 + z * z),
        )
        angles = np.arctan2(y, x), np.arctan2(z, radius)
        return [(each / (2 * np.pi), error / (2 * np.pi) + FINEST_ANGLE / 64) for each, error in zip(angles, errors)]


def samples_of(xyz: np.ndarray, places: Places) -> PolarSamples:
    """A point is known to half its last place, and to a few roundings of the arithmetic that made it."""
    xyz = xyz.astype(np.float64)
    sizes = np.maximum(np.abs(xyz), 2.0**-60)
    if places.of == GRID:
        spacings = np.full_like(xyz, places.unit)
    elif places.of == DIGITS:
        spacings = 10 ** np.floor(np.log10(sizes)) / places.unit
    else:
        spacings = np.spacing(sizes.astype(np.float32 if places.of == SINGLES else np.float64)).astype(np.float64)
    singles = sizes * 2.0**-23  # but places far finer than a float32's were worked out in doubles
    arithmetic = np.where(singles < 64 * spacings, singles, sizes * 2.0**-50)
    return PolarSamples(xyz, spacings, spacings / 2 + arithmetic)
