"""From points and their beams to a calibration, and each point's tick and count."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pccodec.codecs.scan.frames.calibration import (
    AZIMUTH,
    COSINE,
    FINEST,
    FORWARD,
    MOST_TICKS,
    SIDEWAYS,
    SINE,
    UP,
    Calibration,
)
from pccodec.codecs.scan.frames.ranges import MOST_COUNT
from pccodec.encoder.scan.frames.cones import fit_lines, reach_of, solve_lines, spread, tolerance
from pccodec.encoder.scan.frames.lattices import find_sideways, find_step, find_ticks, phases
from pccodec.jit.compiling import compiled

HUNDREDTHS = 36000  # of a degree: drivers round from these, even if a steady rotor uses only every so many
ON_AXIS = 0.99  # the coherence of azimuths that shows beams to have no sideways offsets
LATTICE = 0.45  # the least coherence that counts as one


@dataclass(frozen=True)
class Returns:
    """Points in the sensor's own frame, and what the sensor counted for each."""

    xyz: np.ndarray
    beam: np.ndarray
    tick: np.ndarray
    count: np.ndarray

    def sample(self, most: int) -> "Returns":
        return self[spread(len(self.beam), most)]

    def __getitem__(self, rows: np.ndarray) -> "Returns":
        return Returns(self.xyz.take(rows, 0), self.beam[rows], self.tick[rows], self.count[rows])

    def model(self, sensor: Calibration) -> np.ndarray:
        return sensor.points(self.beam, self.tick, self.count)

    def errors(self, sensor: Calibration) -> np.ndarray:
        gaps = self.model(sensor) - self.xyz
        return np.sqrt(np.einsum("ij,ij->i", gaps, gaps))


def first_calibration(
    xyz: np.ndarray, beam: np.ndarray, cones: Any, mirrored: bool, noise: float, max_error: float, known: int
) -> tuple[Calibration, bool, bool]:
    """From a sample; and whether ticks and steps of range were found. If not, fine enough ones stand in.

    `known` is the number of ticks, or 0.
    """
    beams, reach = len(cones.slope), reach_of(xyz)
    order = np.argsort(beam + reach / (reach.max() + 1))
    xyz, beam, reach = xyz[order], beam[order], reach[order]
    turns = np.arctan2(-xyz[:, 1] if mirrored else xyz[:, 1], xyz[:, 0]) / (2 * np.pi)
    rays, kept_steps = np.zeros((beams, 6)), 0.0
    chance = np.sqrt(beams / len(beam))  # what unrelated values would score
    # Rounding hides fine ticks from `find_ticks`, which then finds only the firings. Far points still show them.
    for ticks, nearest_share in ((known or find_ticks(turns, 1 / reach, beam), 0.0), (HUNDREDTHS, 0.75)):
        aside = ticks and not nearest_share and phases(turns * ticks, beam, beams)[1] < ON_AXIS
        sideways = find_sideways(turns, 1 / reach, beam, beams, ticks) if aside else np.zeros(beams)
        cycles = (turns - np.arcsin((sideways[beam] / reach).clip(-1, 1)) / (2 * np.pi)) * ticks
        far = reach >= np.quantile(reach, nearest_share)
        if on_ticks := ticks and phases(cycles[far], beam[far], beams)[1] > LATTICE + np.sqrt(beams / far.sum()):
            rays[:, AZIMUTH], rays[:, SIDEWAYS] = phases(cycles, beam, beams)[0] * 2 * np.pi / ticks, sideways
            break
    else:
        ticks = int(np.clip(8 * np.quantile(reach, 0.9) / max_error, 2048, MOST_TICKS)) if max_error else MOST_TICKS
    ahead = np.sqrt(np.maximum(reach**2 - rays[beam, SIDEWAYS] ** 2, 0))
    off = (xyz[:, 2] - cones.height[beam] - cones.slope[beam] * reach) / (tolerance(reach) * max(3 * cones.misfit, 0.3))
    height, slope = fit_lines(ahead, xyz[:, 2], beam, 1 / (1 + reach**2) / (1 + off**2) ** 2, beams)
    rays[:, COSINE], rays[:, SINE], rays[:, UP] = (
        1 / np.hypot(1, slope),
        slope / np.hypot(1, slope),
        height.clip(-1e3, 1e3),
    )
    along = ahead * rays[beam, COSINE] + (xyz[:, 2] - height[beam]) * rays[beam, SINE]
    if step := find_step(along, beam):
        phase, kept_steps = phases(along / step, beam, beams)
    if on_steps := kept_steps > LATTICE + chance:
        rays[:, [FORWARD, UP]] += (phase * step)[:, None] * rays[:, [COSINE, SINE]]
    else:
        step = max(2 * noise, 2.0**-20, 4 * float(along.max()) / MOST_COUNT)
    return Calibration(ticks, step, 0.0, mirrored, rays), bool(on_ticks), bool(on_steps)


def count_returns(sensor: Calibration, xyz: np.ndarray, beam: np.ndarray) -> Returns:
    return Returns(xyz, beam, *sensor.ticks_and_counts(xyz, beam))


def refined(sensor: Calibration, returns: Returns, noise: float, free: Any = True) -> Calibration:
    """One step of robust least squares. `free` says which of an origin's three numbers may move."""
    model, sums = returns.model(sensor), np.zeros((len(sensor.rays), 9))
    some = spread(len(model), 1024)
    # Rounding to a grid moves all points alike; rounding to floats moves each in proportion to its range.
    growth = 0.0 if noise else 1.0
    scale = np.median(np.sum((model[some] - returns.xyz[some]) ** 2, 1) / (0.1 + growth * np.sum(model[some] ** 2, 1)))
    _add_sums(returns.xyz, model, returns.beam, returns.count, growth, 1 / (25 * scale + 1e-40), sums)
    total, x, xx = sums[:, :1], sums[:, 1:2] * sensor.step, sums[:, 2:3] * sensor.step**2
    y, xy = sums[:, 3:6], sums[:, 6:] * sensor.step
    shift = solve_lines(total, x, xx, y, xy)[0] * free
    hand = [1, -1 if sensor.mirrored else 1, 1]
    tilt, shift, rays = (xy - shift * x) / np.maximum(xx, 1e-300) * hand, shift * hand, sensor.rays.copy()
    turn = np.arctan2(tilt[:, 1], rays[:, COSINE] + tilt[:, 0])
    rays[:, COSINE], rays[:, SINE] = np.hypot(rays[:, COSINE] + tilt[:, 0], tilt[:, 1]), rays[:, SINE] + tilt[:, 2]
    rays[:, AZIMUTH] += turn
    rays[:, FORWARD:] += shift
    rays[:, SIDEWAYS] -= turn * rays[:, FORWARD]
    sound = (np.abs(np.hypot(rays[:, COSINE], rays[:, SINE]) - 1) < 0.01) & (np.abs(rays).max(1) < 1e3)
    return replace(sensor, rays=np.where(sound[:, None], rays, sensor.rays))


@compiled
def _add_sums(xyz: Any, model: Any, beam: Any, count: Any, growth: float, strictness: float, sums: Any) -> None:
    """Each beam's weighted sums for regressing its errors (outwards, sideways, up) on the count."""
    for row in range(len(beam)):
        x, y, z = model[row, 0], model[row, 1], model[row, 2]
        dx, dy, dz = xyz[row, 0] - x, xyz[row, 1] - y, xyz[row, 2] - z
        reach, weight = np.sqrt(x * x + y * y) + 1e-30, 1 / (0.1 + growth * (x * x + y * y + z * z))
        stray = 1 + (dx * dx + dy * dy + dz * dz) * weight * strictness
        weight /= stray * stray
        to, steps, errors = (
            sums[beam[row]],
            np.float64(count[row]),
            ((dx * x + dy * y) / reach, (dy * x - dx * y) / reach, dz),
        )
        to[0], to[1], to[2] = to[0] + weight, to[1] + weight * steps, to[2] + weight * steps * steps
        for axis in range(3):
            to[3 + axis] += weight * errors[axis]
            to[6 + axis] += weight * steps * errors[axis]


def rescued(sensor: Calibration, xyz: np.ndarray, beam: np.ndarray, noise: float) -> Calibration:
    """A beam that saw only one distance cannot show its origin. Where one fits badly, try a sound neighbour's."""
    beams, reach = len(sensor.rays), reach_of(xyz)
    sizes = np.bincount(beam, minlength=beams)
    allowed = _allowed(reach, noise)
    strays = np.bincount(beam, count_returns(sensor, xyz, beam).errors(sensor) > allowed, beams)
    bad, sound = np.flatnonzero(strays > sizes / 2), np.flatnonzero((strays < sizes / 4) & (sizes > 8))
    if not len(bad) or not len(sound):
        return sensor
    rows, rays = np.flatnonzero(np.isin(beam, bad)), sensor.rays.copy()
    xyz, beam, reach = xyz[rows], beam[rows], reach[rows]
    slopes = np.bincount(beam, xyz[:, 2] / reach, beams)[bad] / sizes[bad]
    donors = np.abs(slopes[:, None] - (rays[:, SINE] / rays[:, COSINE])[sound]).argmin(1)
    rays[bad, FORWARD:] = rays[sound[donors], FORWARD:]
    ahead = np.sqrt(np.maximum(reach**2 - rays[beam, SIDEWAYS] ** 2, 0))
    rise, run = (
        np.bincount(beam, each, beams)[bad] for each in (xyz[:, 2] - rays[beam, UP], ahead - rays[beam, FORWARD])
    )
    rays[bad, SINE], rays[bad, COSINE] = np.sin(np.arctan2(rise, run)), np.cos(np.arctan2(rise, run))
    turns = np.arctan2(-xyz[:, 1] if sensor.mirrored else xyz[:, 1], xyz[:, 0]) - np.arctan2(
        rays[beam, SIDEWAYS], ahead
    )
    rays[bad, AZIMUTH] = phases(turns * sensor.ticks / (2 * np.pi), beam, beams)[0][bad] * 2 * np.pi / sensor.ticks
    other = replace(sensor, rays=rays)
    better = np.bincount(beam, count_returns(other, xyz, beam).errors(other) > allowed[rows], beams) < strays
    return replace(sensor, rays=np.where(better[:, None], rays, sensor.rays))


def simplified(sensor: Calibration, xyz: np.ndarray, beam: np.ndarray, noise: float) -> tuple[Calibration, np.ndarray]:
    """With zero for each of an origin's numbers that seems to be so for all beams; and which numbers are left free.

    In a cropped frame, most beams may have seen too little to show that.
    """
    origins, choices = np.abs(sensor.rays[np.unique(beam), FORWARD:]), []
    for free in np.unique(np.quantile(origins, [0.2, 0.7], axis=0) > max(4e-6, noise / 4), axis=0):
        choices.append((rescued(replace(sensor, rays=sensor.rays * np.r_[1, 1, 1, free]), xyz, beam, noise), free))

    def strays(choice: tuple[Calibration, np.ndarray]) -> float:
        returns = count_returns(choice[0], xyz, beam)
        errors = returns.errors(refined(choice[0], returns, noise, choice[1]))
        return float(np.mean(errors > _allowed(reach_of(xyz), noise)) + 0.01 * choice[1].sum())

    return min(choices, key=strays) if len(choices) > 1 else choices[0]


def _allowed(reach: np.ndarray, noise: float) -> np.ndarray:
    """The error of a point that its beam's calibration has caught."""
    return 4 * noise + 1e-4 + 2e-6 * reach


def quantised(sensor: Calibration, direction: float, origin: float) -> Calibration:
    """As it is stored, to about these precisions."""
    bits = [int(np.clip(np.ceil(-np.log2(max(each, 1e-30))), 0, FINEST)) for each in (direction, origin)]
    sensor = replace(sensor, rays=np.nan_to_num(sensor.rays).clip(-1e3, 1e3), precision=(bits[0], bits[1]))
    return replace(sensor, rays=sensor.whole_numbers() / np.repeat(2.0 ** np.array(bits), 3))


def shifted(sensor: Calibration, returns: Returns, shift: np.ndarray) -> tuple[Calibration, Returns]:
    """The same points, with each beam's ticks counted from another zero."""
    rays = sensor.rays.copy()
    rays[:, AZIMUTH] -= shift * (2 * np.pi / sensor.ticks)
    tick = (returns.tick + shift.astype(np.int32).take(returns.beam)) % sensor.ticks
    return replace(sensor, rays=rays), replace(returns, tick=tick)
