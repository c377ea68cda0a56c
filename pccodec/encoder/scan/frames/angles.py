"""How a driver rounded its azimuths. That leaves a pattern in the points, which also shows where its ticks start."""

import functools
from dataclasses import replace

import numpy as np

from pccodec.codecs.scan.frames.calibration import (
    EXACT,
    FROM_DEGREES,
    IN_SINGLES,
    ROUNDED,
    SUMMED,
    Calibration,
    Formula,
    f32,
    tick_angles,
)
from pccodec.encoder.scan.frames.calibrating import Returns, shifted
from pccodec.encoder.scan.frames.cones import wrapped

ROUNDINGS = (ROUNDED, FROM_DEGREES, IN_SINGLES)
FIRING_TICKS = 40  # a beam's own tick lies within this many of its firing's


def _slips(sensor: Calibration, sample: Returns) -> np.ndarray:
    """How far each point's azimuth is from the model's."""
    (x, y, _), (u, v, _) = sample.model(sensor).T, sample.xyz.T
    return ((x * v - y * u) / (x * x + y * y + 1e-30) * (-1 if sensor.mirrored else 1)).clip(-1e-6, 1e-6)


def has_rounded_angles(sensor: Calibration, sample: Returns) -> bool:
    return bool(np.quantile(np.abs(_slips(sensor, sample)), 0.8) > 5e-8)


@functools.lru_cache(3)
def _pattern(ticks: int, angles: int) -> tuple[np.ndarray, np.ndarray]:
    """Each tick's rounding error, and their spectrum."""
    errors = tick_angles(ticks, angles) - tick_angles(ticks, EXACT)
    return errors.astype(f32), np.fft.rfft((errors / (np.std(errors) + 1e-30)).astype(f32))


def _best_match(sensor: Calibration, points: Returns) -> tuple[int, int]:
    """The rounding whose pattern these points show, and how many ticks ahead."""
    seen = np.fft.rfft(np.bincount(points.tick, _slips(sensor, points) * 1e7, sensor.ticks).astype(f32)).conj()
    matches = [np.fft.irfft(seen * _pattern(sensor.ticks, angles)[1], sensor.ticks) for angles in ROUNDINGS]
    best = int(np.argmax([each.max() for each in matches]))
    return ROUNDINGS[best], int(matches[best].argmax())


def _each_beam(sensor: Calibration, sample: Returns, angles: int, ahead: int) -> np.ndarray:
    """Beams that fire one after another each have their own tick, near the firing's."""
    tried = np.arange(-FIRING_TICKS, FIRING_TICKS + 1, dtype=np.int32)
    tried = tried[np.argsort(np.abs(tried), kind="stable")]
    order = np.argsort(sample.beam, kind="stable")
    present, starts = np.unique(sample.beam[order], return_index=True)
    pattern = np.pad(np.roll(_pattern(sensor.ticks, angles)[0], -ahead), FIRING_TICKS, "wrap")
    errors = pattern.take(sample.tick[order] + (tried + FIRING_TICKS)[:, None]) - _slips(sensor, sample)[order].astype(
        f32
    )
    sums, squares = (np.add.reduceat(each, starts, 1) for each in (errors, errors * errors))
    shift = np.full(len(sensor.rays), ahead)
    shift[present] += tried[(squares - sums * sums / np.diff(starts, append=len(order))).argmin(0)]
    return shift


def with_angles(sensor: Calibration, returns: Returns, sample: Returns) -> tuple[Calibration, Returns]:
    """The beams of a firing start with the same tick."""
    ticks, still = sensor.ticks, np.zeros(len(sensor.rays), np.int64)
    choices = [(Formula(), still), *((Formula(joining=SUMMED, quadrant=each), still) for each in range(4))]

    def add(angles: int, shift: np.ndarray, joining: int) -> None:
        quadrant = round(4 * shift[0] / ticks) % 4
        choices.append(
            (Formula(EXACT, angles, joining, quadrant), wrapped(shift - quadrant * ticks // 4, ticks).astype(np.int64))
        )

    def unexplained(choice: tuple[Formula, np.ndarray]) -> float:
        slips = _slips(*shifted(replace(sensor, formula=choice[0]), sample, choice[1]))
        return float(np.abs(slips).mean())

    angles, ahead = _best_match(sensor, returns.sample(4 * len(sample.beam)))
    add(angles, still + ahead, SUMMED)
    add(angles, still + ahead, EXACT)
    best = min(choices, key=unexplained)
    if unexplained(best) > 3e-8:
        angles, ahead = _best_match(sensor, returns[np.flatnonzero(returns.beam == np.bincount(sample.beam).argmax())])
        add(angles, _each_beam(sensor, sample, angles, ahead), EXACT)
        best = min(best, choices[-1], key=unexplained)
    sensor = replace(sensor, formula=best[0])
    if best[0].joining == SUMMED and best[0].angles == EXACT:
        return shifted(sensor, returns, still - _first_tick(sensor, returns))
    return shifted(sensor, returns, best[1])


def _first_tick(sensor: Calibration, returns: Returns) -> int:
    """Where the driver starts a revolution: azimuths round coarsely before that, and finely after."""
    window, still = sensor.ticks // 20, np.zeros(len(sensor.rays), np.int64)
    tick = (returns.tick + sensor.formula.quadrant * sensor.ticks // 4 + window) % sensor.ticks - window
    rows = np.flatnonzero(tick < window)
    rows = rows[np.argsort(tick[rows], kind="stable")]
    coarse, fine = (np.abs(_slips(*shifted(sensor, returns[rows], still + way * window))) for way in (-1, 1))
    return int(tick[rows[np.cumsum(coarse - fine).argmin()]]) + 1 if len(rows) else 0
