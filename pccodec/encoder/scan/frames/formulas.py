"""Which float32 arithmetic a driver used. With the right formula, most coordinates need no further bits."""

from dataclasses import replace

import numpy as np

from pccodec.codecs.scan.frames.calibration import (
    AZIMUTH,
    COSINE,
    FORWARD,
    LOOKUP,
    POLAR,
    ROTATED,
    SIDEWAYS,
    SINE,
    SUMMED_IN_NUMPY,
    UP,
    Calibration,
    f32,
)
from pccodec.encoder.scan.frames.angles import has_rounded_angles, with_angles
from pccodec.encoder.scan.frames.calibrating import Returns, refined, shifted
from pccodec.encoder.scan.frames.cones import fit_lines

POINTS_A_BEAM = 32
SNAP = 3e-8  # an angle this near a round number of degrees is taken for it


def find_formula(sensor: Calibration, returns: Returns, free: np.ndarray, posed: bool) -> tuple[Calibration, Returns]:
    """`sensor` is exact but for rounding. A formula may need ticks and counts to start from other zeros."""
    size = max(POINTS_A_BEAM * len(sensor.rays), 1500)
    if free[1] and not posed and (found := _from_ring(sensor, returns)):
        sensor, returns = found
    elif has_rounded_angles(sensor, sample := returns.sample(size)):
        sensor, returns = with_angles(sensor, returns, sample)
        sensor = refined(sensor, returns.sample(8 * size), 0, free)
    if posed:  # rounding again has hidden how the products were rounded
        return sensor, returns
    sample = returns.sample(size)
    choices = [sensor, replace(sensor, formula=sensor.formula._replace(products=LOOKUP))]
    for step in dict.fromkeys([sensor.step, float(f32(sensor.step))]):
        rays = sensor.rays.copy()
        rays[:, [SINE, COSINE]] *= sensor.step / step
        for joining in dict.fromkeys([sensor.formula.joining, ROTATED, SUMMED_IN_NUMPY]):
            formula = sensor.formula._replace(products=POLAR, joining=joining)
            choices.append(replace(sensor, step=step, rays=rays, formula=formula))
    best = min(choices, key=lambda choice: _misses(choice, sample).sum())
    return _polished(best, sample, free) if best.formula.products == POLAR else best, returns


def _misses(sensor: Calibration, sample: Returns) -> np.ndarray:
    """How many coordinates are wrong, for each beam."""
    wrong = (sample.model(sensor).astype(f32) != sample.xyz).view(np.uint8)
    return np.bincount(sample.beam, wrong[:, 0] + wrong[:, 1] + wrong[:, 2], len(sensor.rays))


def _round_degrees(angles: np.ndarray) -> np.ndarray:
    return np.radians(np.round(np.degrees(angles), 3))


def _from_ring(sensor: Calibration, returns: Returns) -> tuple[Calibration, Returns] | None:
    """In Ouster's sensors all beams leave from one point that circles the axis, and ranges count from there.

    Its radius and height fix every origin far more exactly than a beam's own points can.
    """
    rays, used = sensor.rays, np.bincount(returns.beam, minlength=len(sensor.rays)) > 100
    if used.sum() < 4:
        return None
    slope, before = rays[:, SINE] / rays[:, COSINE], np.median(returns.sample(1000).errors(sensor))
    crossing, (ahead, weight) = rays[:, UP] - slope * rays[:, FORWARD], np.ones((2, len(rays)))
    for _ in range(6):
        line = fit_lines(-slope * ahead, crossing, np.zeros(len(rays), int), used * weight, 1)
        height, radius = np.round(line, 6).ravel()
        left = np.abs(height - radius * slope * ahead - crossing)
        weight = 1 / (1e-12 + np.median(left[used]) ** 2 + left**2)
        ahead = np.sqrt(np.maximum(1 - (rays[:, SIDEWAYS] / max(radius, 1e-6)) ** 2, 0))
    if not (radius > 1e-3 and np.median(left[used]) < 2e-6):
        return None
    aside = np.arcsin((-rays[:, SIDEWAYS] / radius).clip(-1, 1))
    shift = np.rint((rays[:, AZIMUTH] - aside) * sensor.ticks / (2 * np.pi)).astype(np.int64)
    sensor, returns = shifted(sensor, returns, shift)
    new = _on_ring(sensor.rays, radius, height)
    moves = (new[:, FORWARD] - rays[:, FORWARD]) / (rays[:, COSINE] * sensor.step)
    fits = (np.abs(moves - np.rint(moves)) < 0.05) & (np.abs(new[:, SIDEWAYS] - rays[:, SIDEWAYS]) < 5e-5)
    moves = np.where(fits, np.rint(moves), 0).astype(np.int32)
    returns = replace(returns, count=np.maximum(returns.count - moves.take(returns.beam), 0))
    sensor = replace(sensor, rays=np.where(fits[:, None], new, sensor.rays))
    new = refined(sensor, returns.sample(300 * len(rays)), 0, ~fits[:, None]).rays
    elevation = np.arctan2(new[:, SINE], new[:, COSINE])
    snapped, turned = _round_degrees(elevation), _round_degrees(new[:, AZIMUTH])
    near = (np.abs(snapped - elevation) < SNAP) & (np.abs(turned - new[:, AZIMUTH]) < SNAP)
    new[near, :FORWARD] = np.stack([np.sin(snapped), np.cos(snapped), turned], 1)[near]
    sensor = replace(sensor, rays=new)
    # Other makers' beams leave from such a ring too, but their ranges do not count from the axis.
    return (sensor, returns) if np.median(returns.sample(1000).errors(sensor)) < 2 * before else None


def _on_ring(rays: np.ndarray, radius: float, height: float) -> np.ndarray:
    forward, sideways = np.cos(rays[:, AZIMUTH]) - rays[:, COSINE], -np.sin(rays[:, AZIMUTH])
    return np.column_stack([rays[:, :FORWARD], radius * forward, radius * sideways, height - radius * rays[:, SINE]])


def _polished(sensor: Calibration, sample: Returns, free: np.ndarray) -> Calibration:
    """The driver's own float32 constants may be next to the fitted ones."""
    start, beams, least = sensor.rays, len(sensor.rays), _misses(sensor, sample)
    reach, weight = (sample.count * sensor.step).astype(f32), 1 / (sample.xyz[:, 2] ** 2 + 1e-4)
    tried = [(AZIMUTH, _round_degrees(start[:, AZIMUTH]))]
    for column, aways in ((SINE, (0, -1, 1)), (COSINE, (-1, 1))):
        rounded = start[:, column].astype(f32)
        tried += [(column, rounded + np.spacing(np.abs(rounded) + f32(1e-20)) * f32(away)) for away in aways]
    for column, values in tried:
        rays = sensor.rays.copy()
        rays[:, column] = values
        if column == SINE and free[2]:
            left = sample.xyz[:, 2] - reach * values[sample.beam] - start[sample.beam, UP]
            close = weight * (np.abs(left) < 1e-5)
            rays[:, UP] = start[:, UP] + np.bincount(sample.beam, left * close, beams) / (
                np.bincount(sample.beam, close, beams) + 1e-9
            )
        misses = _misses(replace(sensor, rays=rays), sample)
        better = (misses < least) | (misses == least) & (column == AZIMUTH) & (np.abs(values - start[:, column]) < 1e-7)
        sensor, least = replace(sensor, rays=np.where(better[:, None], rays, sensor.rays)), np.minimum(least, misses)
    return sensor
