"""The search from a tile's points to all that `depth.code` writes."""

from dataclasses import replace

import numpy as np

from pccodec.codecs.scan.frames.blanks import Blanks
from pccodec.codecs.scan.frames.camera import (
    AXES,
    DIVIDING,
    FORMULAS,
    IN_UNITS,
    MOST_WIDTH,
    TERMS,
    Camera,
    centred,
    f32,
    in_range,
)
from pccodec.codecs.scan.frames.corrections import Bounded
from pccodec.codecs.scan.frames.depth import NEAREST, DepthFit, most_pixels
from pccodec.codecs.scan.frames.placement import SensorPlacement
from pccodec.codecs.scan.frames.places import GRID, SINGLES, Places
from pccodec.codecs.scan.frames.targets import TYPES, Target
from pccodec.codecs.scan.model import Options, Points
from pccodec.encoder.scan.frames.blanks import find_blanks, measured
from pccodec.encoder.scan.frames.cones import spread
from pccodec.encoder.scan.frames.guides import depths_resemble
from pccodec.encoder.scan.frames.rigid import local
from pccodec.encoder.scan.frames.spacings import find_places, find_target
from pccodec.format.findings import Finding, Found

FEWEST_POINTS = 500
SAMPLE = 2000


def fit(points: Points, options: Options, pose: np.ndarray | None = None) -> DepthFit | None:
    """`pose` is what took the points out of the camera's frame, if anything did."""
    xyz = points.xyz
    if xyz.dtype not in TYPES or len(xyz) < FEWEST_POINTS or options.memory.recall("sources"):
        return None
    with np.errstate(all="ignore"):
        if (axes := _find_axes(xyz) if pose is None else 0) is None:
            return None
        if (blanks := find_blanks(xyz, pose is None and np.abs(xyz[:, AXES[axes][2]]) < NEAREST)) is None:
            return None
        rows, whole = np.flatnonzero(blanks.which == 0), blanks.without(xyz)
        own = whole if pose is None else local(pose, whole)
        *lateral, depth = (own[:, axis].take(rows) for axis in AXES[axes])
        if len(rows) < FEWEST_POINTS or not np.abs(depth).min() >= NEAREST:
            return None
        slopes = [each / depth.astype(np.float64) for each in lateral]
        if 1 < options.width <= MOST_WIDTH:
            width, pixel = options.width, rows
        elif found := _find_pixels(slopes, rows, len(xyz)):
            width, pixel = found
        else:
            return None
        if packed := pixel is not rows:
            blanks, points_only = Blanks(np.zeros((1, 3), xyz.dtype), np.ones(pixel[-1] + 1, np.uint8)), whole
            whole = np.ones((len(blanks.which), 3), xyz.dtype)
            whole[pixel], blanks.which[pixel] = points_only, 0
        target, some = find_target(whole, options.off_grid_error), spread(len(rows), SAMPLE)
        places = np.divmod(pixel[some], width)[::-1]
        camera, misfit = _find_camera(width, axes, places, [each[some] for each in slopes])
        if not (misfit < 0.5 and in_range(camera)):
            return None
        bound = (
            target.max_error / np.sqrt(1 + sum(np.quantile(np.abs(each[some]), 0.995) ** 2 for each in slopes))
            if isinstance(target, Bounded)
            else 0
        )
        if pose is not None:  # rounding has blurred each level
            bound = max(bound, 4 * _rounding(whole[pixel[some]], target))
            depth = depth.astype(f32)
        levels, level = _find_levels(depth, 0.98 * bound)
        if pose is None and isinstance(target, Places) and target.of == SINGLES and camera.bends is None:
            units = levels.values[level[some]] if levels.of == GRID else depth[some]
            camera = _find_formula(camera, places, [each[some] for each in lateral], depth[some], units)
    level_of_pixel = np.zeros(len(whole), np.int32)
    level_of_pixel[pixel] = level
    return DepthFit(
        camera=camera,
        packed=packed,
        blanks=blanks,
        levels=levels,
        level=level_of_pixel,
        resembles=depths_resemble(levels, level_of_pixel, blanks, options),
        placement=None if pose is None else SensorPlacement(pose),
        target=target,
        doubtful=misfit > 0.01,
        findings=(Finding(Found.DEPTH, camera.width),),
    )


def _rounding(xyz: np.ndarray, target: Target) -> float:
    """How far rounding may have moved these coordinates."""
    spacing = float(np.spacing(np.abs(xyz).max())) / 2
    return max(spacing, 1e-7, target.noise if isinstance(target, Places) else 0.0)


def _find_axes(xyz: np.ndarray) -> int | None:
    """The axes for which a few hundred rows step evenly across an image."""
    windows = [xyz[len(xyz) * part // 6 :][:400] for part in range(1, 6)]
    points = np.concatenate([each[measured(each)] for each in windows]).astype(np.float64)
    for number, (across, down, depth) in enumerate(AXES if len(points) > 50 else ()):
        if abs(np.sign(points[:, depth]).sum()) > 0.98 * len(points):
            steps, drifts = (np.diff(points[:, axis] / points[:, depth]) for axis in (across, down))
            step = np.median(steps)
            if np.mean((np.abs(steps - step) < 0.4 * abs(step)) & (np.abs(drifts) < 0.4 * abs(step))) > 0.5:
                return number
    return None


def _find_pixels(slopes: list[np.ndarray], rows: np.ndarray, count: int) -> tuple[int, np.ndarray] | None:
    """The image's width, and each point's pixel: `rows` itself, if the cloud has a row for every pixel."""
    steps = np.diff(slopes[0])
    step = np.median(steps[:: len(steps) // SAMPLE | 1])
    step = _mean_near(steps, step, 0.5)
    starts = np.flatnonzero(steps / step < -2) + 1
    if not 2 < len(starts) < len(rows) // 8:
        return None
    if len(rows) < count or np.ptp(np.diff(starts)) == 0:
        # From the end of a line to the start of the next, the rows passed and the way back add up to a width.
        width = int(np.rint(np.median(np.diff(rows)[starts - 1] - steps[starts - 1] / step)))
        width = int(starts[1] - starts[0]) if len(rows) == count else width
        return (width, rows) if 1 < width <= MOST_WIDTH else None
    drops = np.diff(np.add.reduceat(slopes[1], starts) / np.diff(starts, append=len(rows)))
    drop = _mean_near(drops, np.median(drops), 0.3)
    across, down = _whole(slopes[0] / step), _whole(slopes[1] / drop)
    width = int(across.max()) + 1
    pixel = down * width + across
    return (
        (width, pixel)
        if width <= MOST_WIDTH and 0 <= pixel[0] < pixel[-1] < most_pixels(count) and np.all(np.diff(pixel) > 0)
        else None
    )


def _mean_near(values: np.ndarray, usual: float, share: float) -> float:
    near = np.abs(values - usual) <= share * abs(usual)
    return values[near].sum() / near.sum()


def _whole(values: np.ndarray) -> np.ndarray:
    """The integers, from 0, of values that lie one apart."""
    values = np.nan_to_num(values).clip(-1e6, 1e6)
    values = np.rint(values - np.angle(np.exp(2j * np.pi * values[spread(len(values), SAMPLE)]).sum()) / (2 * np.pi))
    return (values - values.min()).astype(np.int64)


def _find_camera(
    width: int, axes: int, places: tuple[np.ndarray, ...], slopes: list[np.ndarray]
) -> tuple[Camera, float]:
    """A pinhole, with distortion if that explains much more; and the median misfit, in pixels."""
    pinholes = [
        _least_squares(np.stack([np.ones(len(pixel)), pixel], 1), slope) for pixel, slope in zip(places, slopes)
    ]
    offsets, factors = np.array([line for line, _ in pinholes]).T
    camera = Camera(width, axes, 0, np.round(-offsets / factors, 9), factors)
    misfit = max(np.median(np.abs(left)) for _, left in pinholes)
    if misfit > 2e-7:
        across, down = (np.vander(centred(each, width), 8, increasing=True) for each in places)
        powers = np.stack([down[:, a] * across[:, b] for a, b in TERMS], 1)
        bends, left = zip(*(_least_squares(powers, left) for _, left in pinholes))
        if (bent := max(np.median(np.abs(each)) for each in left)) < misfit / 3:
            camera, misfit = replace(camera, bends=np.array(bends)), bent
    return camera, float(misfit / np.abs(factors).min())


def _least_squares(terms: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weights, fitted again without the strays, and what they leave."""
    weight = np.ones(len(values))
    for _ in range(3):
        solution = np.linalg.lstsq(terms * weight[:, None], values * weight, rcond=1e-10)[0]
        left = values - terms @ solution
        weight = 1.0 * (np.abs(left) <= 8 * np.median(np.abs(left)))
    return solution, left


def _find_levels(depth: np.ndarray, bound: float) -> tuple[Places, np.ndarray]:
    """The depths to store, and each point's. Under a bound, each stands for those that lie within it."""
    depths = np.unique(depth)
    firsts = depths
    if bound:
        ends, starts = np.searchsorted(depths, depths + np.float64(2 * bound), "right"), [0]
        while (end := int(ends[starts[-1]])) < len(depths):
            starts.append(end)
        firsts = depths[starts]
        middles = (firsts + depths[ends[starts] - 1]) / 2
        depths = np.where(np.abs(middles) < NEAREST, firsts, middles)
    return find_places(depths), np.searchsorted(firsts, depth, "right") - 1


def _find_formula(
    camera: Camera, places: tuple[np.ndarray, ...], lateral: list[np.ndarray], depth: np.ndarray, units: np.ndarray
) -> Camera:
    """The float32 arithmetic, and the float32 constants, that give the most coordinates exactly."""

    def hits(choice: Camera, axis: int) -> int:
        return int(np.count_nonzero(choice.lateral(axis, places[axis], depth, units).astype(f32) == lateral[axis]))

    def polished(choice: Camera) -> Camera:
        for name in ("factors", "centres"):
            start = getattr(choice, name).astype(f32)
            tried = [
                replace(choice, **{name: (start + np.spacing(start) * f32(away)).astype(np.float64)})
                for away in (0, -1, 1, -2, 2)
            ]
            tried.append(replace(choice, **{name: np.round(start.astype(np.float64), 3)}))
            best = [getattr(max(tried, key=lambda each: hits(each, axis)), name)[axis] for axis in range(2)]
            choice = replace(choice, **{name: np.array(best)})  # type: ignore[arg-type]
        return choice

    choices = [camera]
    for formula in range(1, len(FORMULAS)):
        factors = camera.factors * (np.mean(depth / units.astype(np.float64)) if formula == IN_UNITS else 1)
        choices.append(
            polished(replace(camera, formula=formula, factors=1 / factors if formula in DIVIDING else factors))
        )
    return max(filter(in_range, choices), key=lambda each: hits(each, 0) + hits(each, 1))
