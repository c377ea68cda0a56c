"""What a tile's last places are worth: where a stricter promise gives a smaller tile, and where they are noise."""

import math
from collections.abc import Iterator

import numpy as np

from pccodec.codecs.scan.gridded.model import GriddedFit
from pccodec.codecs.scan.model import Options
from pccodec.encoder.choices import decided
from pccodec.encoder.scan.columns.describing import own_spacing
from pccodec.encoder.scan.encoding import CodedScan
from pccodec.format.findings import WORTH_SAYING, Finding, Found, is_sensors_frame

_SAMPLE, _FEWEST_PAIRS, _MOST_COLUMNS = 256, 16, 4  # rows; those that make a case; and columns of one field
_GRID_MISFIT = 3  # bits a point that a grid may waste on values that lie on another
_SENSORS_STEP = 2.0**-13  # of the usual range, about a millimetre: a bound that keeps every count of a sensor's ranges
_WORTH_A_TRY = 0.01  # of a tile's bytes, in fields that follow its geometry
_MOST_RUNGS = 16  # of stricter bounds that `best` tries, down to the points' own last place
_ALIKE = 0.1  # the relative difference between ratios that count as the same

_FEWEST_ROWS = 4096  # for a word on noise
_NOISY_BITS = 20  # a point: geometry that takes less has been explained
_UNSEEN = 0.01  # of the distance between neighbours: an error that no use of the points notices
_MOST_NOISE = 0.75  # of the geometry's bytes


def finer_bits(xyz: np.ndarray, options: Options) -> np.ndarray:
    """For each axis, how many bits the points have below the step of the grid that meets `max_error`."""
    return np.log2(options.steps or options.max_error) - [own_spacing(axis) for axis in xyz.T]


def stricter_bounds(
    xyz: np.ndarray, fields: list[np.ndarray], finer: np.ndarray, bound: float, scan: CodedScan
) -> Iterator[float]:
    """Those that may give a smaller tile than `scan`, which was coded within `bound`. 0 is lossless.

    Moving the points costs as much as it saves where they were on a coarse grid, where a sensor's model explains
    them exactly, and where a field repeats them.
    """
    if (tried := decided("bound", None, [0.0, *_ladder(bound, finer, scan)])) is not None:
        yield tried
        return
    rows = slice(None, None, len(xyz) // _SAMPLE | 1)
    points = xyz[rows].astype(np.float64)
    repeated = sum(
        len(part)
        for field, part in zip(fields, scan.parts)
        if len(part) > _WORTH_A_TRY * scan.size and field.dtype.kind in "fiu" and _follows(field[rows], points)
    )
    returns = points[np.isfinite(points).all(1) & points.any(1)]
    ranges = np.linalg.norm(returns - np.median(returns, 0), axis=1) if len(returns) else ()  # the sensor is near
    is_frame = bool(scan.fit and is_sensors_frame(scan.fit.findings) and len(ranges))
    keeps_counts = float(2 ** np.rint(np.log2(np.median(ranges) * _SENSORS_STEP))) if is_frame else 0.0
    if repeated and 0 < keeps_counts < bound / 2:
        yield keeps_counts
    is_close = np.maximum(finer, -_GRID_MISFIT).sum() < _GRID_MISFIT + 8 * repeated / len(xyz)
    if is_close or (is_frame and (repeated or bound < keeps_counts / 4)):
        yield 0.0


def _ladder(bound: float, finer: np.ndarray, scan: CodedScan) -> list[float]:
    """Powers of two, so that a looser bound tries all that a stricter one does. A finer grid never gains."""
    rungs = 0 if isinstance(scan.fit, GriddedFit | None) else int(np.clip(finer.max(), 0, _MOST_RUNGS))
    return [2.0 ** (math.ceil(math.log2(bound)) - 1 - rung) for rung in range(rungs)]


def _follows(field: np.ndarray, points: np.ndarray) -> bool:
    """Whether a field's differences are mostly one multiple of those in a coordinate, a distance or an angle.

    Only float32 is compared with the angles, which a spinning sensor's times follow too, but not to their last places.
    """
    for column in field.reshape(len(field), -1).T[:_MOST_COLUMNS].astype(np.float64):
        rows = np.isfinite(column**2 + np.square(points).sum(1)) & (column != 0)
        (x, y, z), values = (own := points[rows]).T, column[rows]
        if (moved := np.diff(values) != 0).sum() < _FEWEST_PAIRS:
            continue
        # The square of a distance from any origin is linear in these.
        factors = np.linalg.lstsq(np.stack([x * x + y * y + z * z, x, y, z, np.ones(len(x))], 1), values**2)[0]
        measures = [x, y, z, np.linalg.norm(own + factors[1:4] / (2 * factors[0]), axis=1)]
        measures += [np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))] if field.dtype == np.float32 else []
        ratios = np.diff(measures)[:, moved] / np.diff(values)[moved]
        if (np.abs(ratios / np.median(ratios, 1, keepdims=True) - 1) < _ALIKE).mean(1).max() > 0.5:
            return True
    return False


def noise_in(scan: CodedScan, count: int, recipe_bytes: int) -> tuple[Finding, ...]:
    """For a lossless tile of `count` rows, which was recast as `scan`: what a bound that suits it would save."""
    xyz, is_reordered = scan.xyz, scan.fit and scan.fit.order is not None and scan.order is None
    order_bytes = len(xyz) * np.log2(len(xyz) / math.e) / 8 if is_reordered else 0  # at most
    geometry_bytes, tile_bytes = len(scan.geometry) + recipe_bytes, scan.size + recipe_bytes
    if len(xyz) < _FEWEST_ROWS or xyz.dtype.kind != "f" or 8 * geometry_bytes < _NOISY_BITS * len(xyz):
        return ()
    sample = xyz[:: len(xyz) // _FEWEST_ROWS | 1].astype(np.float64)
    is_point = np.isfinite(sample).all(1) & sample.any(1)
    points = sample[is_point]
    squares = sum(np.square(axis - axis[:: len(axis) // 24 + 1, None]) for axis in points.T) + np.zeros((1, 1))
    # On a surface, neighbours come closer with the square root of their number.
    apart = np.sqrt(np.median(np.where(squares > 0, squares, np.inf).min(1, initial=np.inf)) * len(sample) / len(xyz))
    if not 1e-12 < apart < np.inf:
        return ()
    place = max(round(-np.log10(apart * _UNSEEN)), 0)
    below = np.maximum(finer_bits(xyz, Options(max_error=2 / np.sqrt(3) * 10.0**-place)), 0).sum()
    saved = min(below * is_point.mean() * len(xyz) / 8 + recipe_bytes, _MOST_NOISE * (geometry_bytes - order_bytes))
    if saved < WORTH_SAYING * tile_bytes:
        return ()
    return Finding(Found.NOISE, round(8 * saved / count)), Finding(Found.NOISE_PLACE, place)
