"""Which float32 arithmetic a driver used. With the right formula, most coordinates need no further bits."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from pccodec.tiles.scan.frames import calibration as c
from pccodec.tiles.scan.frames.calibration import Calibration, Formula, f32
from pccodec.tiles.scan.frames.search.calibrating import Returns, refined, shifted
from pccodec.tiles.scan.frames.search.cones import wrapped

POINTS_A_BEAM = 32
FIRING_TICKS = 48  # a beam's own tick lies within this many of its firing's
LOOKUP_ORIGINS = 0.02  # how far along its ray a lookup table's origin may lie from the axis


def find_formula(sensor: Calibration, returns: Returns, free: np.ndarray) -> tuple[Calibration, Returns]:
    """`sensor` is exact but for rounding. A formula may need ticks and counts to start from other zeros."""
    size = max(POINTS_A_BEAM * len(sensor.rays), 1500)
    sample = returns.sample(size)
    if np.quantile(np.abs(_slips(sensor, sample)), 0.8) > 4e-8:
        sensor, returns = _with_angles(sensor, returns, sample)
        sensor, sample = refined(sensor, returns, 0, free), returns.sample(size)
    choices = [(sensor, sample)]
    for step in dict.fromkeys([sensor.step, float(f32(sensor.step))]):
        rays = sensor.rays.copy()
        rays[:, [c.SINE, c.COSINE]] *= sensor.step / step
        for joining in dict.fromkeys([sensor.formula.joining, c.ROTATED]):
            formula = sensor.formula._replace(products=c.POLAR, joining=joining)
            choices.append((replace(sensor, step=step, rays=rays, formula=formula), sample))
    lookup, moves = _as_lookup(sensor, sample)
    choices.append((lookup, replace(sample, count=sample.count - moves[sample.beam])))
    best = min(choices, key=lambda choice: _misses(*choice).sum())[0]
    if best is lookup:
        return best, replace(returns, count=np.maximum(returns.count - moves[returns.beam], 0))
    return _polished(best, sample) if best.formula.products else best, returns


def _misses(sensor: Calibration, sample: Returns) -> np.ndarray:
    """How many coordinates are wrong, for each beam."""
    wrong = (sample.model(sensor).astype(f32) != sample.xyz).view(np.uint8)
    return np.bincount(sample.beam, wrong[:, 0] + wrong[:, 1] + wrong[:, 2], len(sensor.rays))


def _slips(sensor: Calibration, sample: Returns) -> np.ndarray:
    """How far each point's azimuth is from the model's."""
    (x, y, _), (u, v, _) = sample.model(sensor).T, sample.xyz.T
    return ((x * v - y * u) / (x * x + y * y + 1e-30) * (-1 if sensor.mirrored else 1)).clip(-1e-6, 1e-6)


@functools.lru_cache(3)
def _pattern(ticks: int, angles: int) -> tuple[np.ndarray, np.ndarray]:
    errors = c.tick_angles(ticks, angles) - c.tick_angles(ticks, c.EXACT)
    return errors, np.fft.rfft(errors / (np.std(errors) + 1e-30))


def _with_angles(sensor: Calibration, returns: Returns, sample: Returns) -> tuple[Calibration, Returns]:
    """Rounding a tick's angle leaves a pattern in the azimuths, which also shows where the driver's ticks start."""
    ticks, beams, still = sensor.ticks, len(sensor.rays), np.zeros(len(sensor.rays), np.int64)
    choices = [(Formula(), still), *((Formula(joining=c.SUMMED, quadrant=each), still) for each in range(4))]
    one = returns[np.flatnonzero(returns.beam == np.bincount(sample.beam).argmax())]
    seen = np.fft.rfft(np.bincount(one.tick, _slips(sensor, one), ticks)).conj()
    matches = np.array([np.fft.irfft(seen * _pattern(ticks, angles)[1], ticks) for angles in (1, 2, 3)])
    angles, ahead = (int(each) for each in divmod(matches.argmax(), ticks))
    quadrant = round(4 * ahead / ticks) % 4
    tried = np.arange(-FIRING_TICKS, FIRING_TICKS + 1)
    tried = tried[np.argsort(np.abs(tried), kind="stable")] + ahead
    order = np.argsort(sample.beam, kind="stable")
    present, starts = np.unique(sample.beam[order], return_index=True)
    errors = _pattern(ticks, angles + 1)[0].astype(f32).take(sample.tick[order] + tried[:, None], mode="wrap")
    errors -= _slips(sensor, sample)[order].astype(f32)
    sums, squares = (np.add.reduceat(each, starts, 1) for each in (errors, errors * errors))
    shift = np.full(beams, ahead)
    shift[present] = tried[(squares - sums * sums / np.diff(starts, append=len(order))).argmin(0)]
    shift = wrapped(shift - quadrant * ticks // 4, ticks).astype(np.int64)
    choices += [(Formula(c.EXACT, angles + 1, joining, quadrant), shift) for joining in (c.EXACT, c.SUMMED)]

    def unexplained(choice: Any) -> float:
        moved, points = shifted(replace(sensor, formula=choice[0]), sample, choice[1])
        return float(np.abs(_slips(moved, points)).mean())

    formula, shift = min(choices, key=unexplained)
    return shifted(replace(sensor, formula=formula), returns, shift)


def _as_lookup(sensor: Calibration, sample: Returns) -> tuple[Calibration, np.ndarray]:
    """Where a beam's counts start decides how its products round, and z alone shows that."""
    moves = np.arange(-2, min(int(LOOKUP_ORIGINS / sensor.step), 16) + 2, dtype=np.int32)[:, None]
    rise, up = sensor.step * sensor.rays[sample.beam, c.SINE], sensor.rays[sample.beam, c.UP]
    right = (sample.count - moves).astype(f32) * rise.astype(f32) + (up + moves * rise).astype(f32) == sample.xyz[:, 2]
    best = moves[np.argmax([np.bincount(sample.beam, each, len(sensor.rays)) for each in right], 0), 0]
    rays = sensor.rays.copy()
    rays[:, [c.FORWARD, c.UP]] += (best * sensor.step)[:, None] * rays[:, [c.COSINE, c.SINE]]
    return replace(sensor, rays=rays, formula=sensor.formula._replace(products=c.LOOKUP)), best


def _polished(sensor: Calibration, sample: Returns) -> Calibration:
    """The driver's own float32 constants may be next to the fitted ones."""
    least = _misses(sensor, sample)
    for column in (c.SINE, c.COSINE, *[c.AZIMUTH] * (sensor.formula.angles != c.EXACT)):
        rounded = sensor.rays[:, column].astype(f32)
        for value in (np.nextafter(rounded, f32(way)) for way in (-9, 9) if least.any()):
            rays = sensor.rays.copy()
            rays[:, column] = value
            misses = _misses(replace(sensor, rays=rays), sample)
            sensor = replace(sensor, rays=np.where((misses < least)[:, None], rays, sensor.rays))
            least = np.minimum(least, misses)
    return sensor
