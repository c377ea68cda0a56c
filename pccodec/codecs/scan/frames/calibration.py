"""A spinning LiDAR's calibration, and how its driver makes a point from a beam, a tick and a count."""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple, final

import numpy as np

from pccodec.codecs.scan.frames.motion import turns_of
from pccodec.codecs.scan.frames.ranges import MOST_COUNT
from pccodec.codecs.scan.lists import code_choice, code_flag, code_list, code_real
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.errors import CorruptStreamError
from pccodec.jit.compiling import compiled
from pccodec.jit.maths import cos_sin
from pccodec.jit.vectors import BLOCK, F32, F64, I32, FlatArray, Lanes, block, constant, vectorised

MOST_BEAMS, MOST_TICKS = 512, 1 << 16
FINEST = 50  # a ray's numbers are multiples of 2**-precision

# The columns of `Calibration.rays`: the elevation's sine and cosine, the azimuth at tick 0 in radians, and the origin.
SINE, COSINE, AZIMUTH, FORWARD, SIDEWAYS, UP = range(6)

EXACT = 0
POLAR, LOOKUP = 1, 2  # float32 products of range, elevation and azimuth; or of range and a direction for each pixel
SMOOTHED = 3  # as EXACT, from counts that a filter has refined
ROUNDED, FROM_DEGREES, IN_SINGLES = 1, 2, 3  # how a tick becomes a float32 angle: see `tick_angles`
SUMMED, ROTATED = 1, 2  # a beam's azimuth is added to that in float32; or its float32 sine and cosine turn the tick's
SUMMED_IN_NUMPY = 3  # as SUMMED, and then NumPy's float32 sine and cosine, which are often a last place out

f32 = np.float32

_QUARTER_TURN, _COSINE, _SINE = (
    np.array([float.fromhex(each) for each in terms.split()])
    for terms in (
        "1.921fb0p0 1.5110b4p-22 1.846988p-48",
        "1.98e616p-16 -1.6c06dcp-10 1.55553cp-5 -1p-1 1",
        "1.7d3bbcp-19 -1.a06bbap-13 1.11119ap-7 -1.555556p-3 0",
    )
)


class Formula(NamedTuple):
    """Where a driver rounds to float32. Following it makes most points exact."""

    products: int = EXACT
    angles: int = EXACT
    joining: int = EXACT
    quadrant: int = 0  # the driver's own tick is this many quarter turns ahead


@final
@dataclass(frozen=True)
class Calibration:
    ticks: int  # in a revolution
    step: float  # a range is start + step * count
    start: float
    mirrored: bool  # the sensor turns clockwise
    rays: np.ndarray  # [beams, 6]
    formula: Formula = Formula()  # noqa: RUF009
    precision: tuple[int, int] = (FINEST, FINEST)  # of a ray's direction, and of its origin

    def points(self, beam: np.ndarray, tick: np.ndarray, count: np.ndarray) -> np.ndarray:
        products, angles, joining, quadrant = self.formula
        (rays, turns), xyz = self._aimed, np.empty((len(beam), 3))
        sensor = self.step, self.start, -1.0 if self.mirrored else 1.0
        _trace(
            sensor,
            (products, joining, quadrant),
            rays,
            turns,
            tick_table(self.ticks, angles, quadrant),
            beam,
            tick,
            count,
            xyz,
        )
        return xyz

    def ticks_and_counts(self, xyz: np.ndarray, beam: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The inverse of `points`."""
        sensor = np.array([self.ticks, self.step, self.start, -1 if self.mirrored else 1], np.float64)
        rays, xyz = (np.ascontiguousarray(each, np.float64) for each in (self.rays, xyz))
        _count(sensor, rays, xyz, np.ascontiguousarray(beam, np.int32), found := np.empty((2, len(beam)), np.int32))
        return found[0], found[1]

    def cones(self) -> tuple[np.ndarray, np.ndarray]:
        """Each beam keeps to z = height + slope * reach, where reach is the distance from the axis."""
        slope = self.rays[:, SINE] / np.maximum(self.rays[:, COSINE], 1e-9)
        return self.rays[:, UP] - slope * self.rays[:, FORWARD], slope

    def azimuths(self, beam: np.ndarray, tick: np.ndarray) -> np.ndarray:
        """As the driver has them, in radians."""
        angles = tick_table(self.ticks, self.formula.angles, self.formula.quadrant)[:, 2]
        azimuths = angles.take(tick) + self._first_azimuths().take(beam)
        return azimuths.astype(f32) if self.formula.joining in (SUMMED, SUMMED_IN_NUMPY) else azimuths

    @functools.cached_property
    def _aimed(self) -> tuple[np.ndarray, np.ndarray]:
        """The rays with the driver's azimuths, and the cosines and sines of those."""
        rays = self.rays.copy()
        rays[:, AZIMUTH] = self._first_azimuths()
        return rays, np.stack(cos_sin(rays[:, AZIMUTH] / (2 * np.pi)), 1)

    def _first_azimuths(self) -> np.ndarray:
        return self.rays[:, AZIMUTH].astype(f32).astype(np.float64) if self.formula.angles else self.rays[:, AZIMUTH]

    def whole_numbers(self) -> np.ndarray:
        return np.rint(self.rays * _scales(self.precision)).astype(np.int64)


def tick_angles(ticks: int, angles: int) -> np.ndarray:
    """Each tick in radians, rounded as a driver does."""
    exact, degrees = np.arange(ticks) * (2 * np.pi / ticks), np.arange(ticks, dtype=f32) * f32(360 / ticks)
    if angles == FROM_DEGREES:
        return (degrees.astype(np.float64) * (np.pi / 180)).astype(f32).astype(np.float64)
    return (
        exact if angles == EXACT else exact.astype(f32) if angles == ROUNDED else degrees * f32(np.pi / 180)
    ).astype(np.float64)


@functools.lru_cache(4)
def _circle(ticks: int) -> tuple[np.ndarray, np.ndarray]:
    return cos_sin(np.arange(ticks) / ticks)


@functools.lru_cache(8)
def tick_table(ticks: int, angles: int, quadrant: int) -> np.ndarray:
    """For each tick: its cosine and sine, the driver's angle, and how far rounding has moved that."""
    angle, exact = (np.roll(tick_angles(ticks, each), -(quadrant * ticks // 4)) for each in (angles, EXACT))
    return np.stack([*_circle(ticks), angle, angle - exact], 1)


def code_calibration(coder: SerialCoder, given: Calibration | None) -> Calibration:
    ticks = code_choice(coder, MOST_TICKS - 1, given and given.ticks - 1) + 1
    beams = code_choice(coder, MOST_BEAMS - 1, given and len(given.rays) - 1) + 1
    step, start = code_real(coder, given and given.step), code_real(coder, given and given.start)
    mirrored = code_flag(coder, given and given.mirrored)
    limits = Formula(SMOOTHED, IN_SINGLES, SUMMED_IN_NUMPY, 3)
    formula = Formula(*(code_choice(coder, most, given and given.formula[place]) for place, most in enumerate(limits)))
    precision = (
        code_choice(coder, FINEST, given and given.precision[0]),
        code_choice(coder, FINEST, given and given.precision[1]),
    )
    numbers = given.whole_numbers() if given else np.zeros((beams, 6), np.int64)
    rays, scales = np.zeros((beams, 6)), _scales(precision)
    for column in range(6):
        guess = np.rint(np.sqrt(np.maximum(1 - rays[:, SINE] ** 2, 0)) * scales[column]).astype(np.int64) * (
            column == COSINE
        )
        rays[:, column] = (code_list(coder, beams, given and numbers[:, column] - guess) + guess) / scales[column]
    if not (1e-12 <= step <= 1e6 and abs(start) <= 1e6 and np.abs(rays).max() <= 4096):
        raise CorruptStreamError("a frame's calibration is out of range")
    return Calibration(ticks, step, start, mirrored, rays, formula, precision)


def _scales(precision: tuple[int, int]) -> np.ndarray:
    return np.repeat([float(1 << bits) for bits in precision], 3)


def _fused(a: Lanes, b: Lanes | float, c: Lanes | float) -> Lanes:
    """A float32 multiply-add. The product of two float32 values is exact in float64."""
    return (a * b + c).to(F32).to(F64)


@vectorised()
def _numpy_cos_sin(xyz: FlatArray, quadrant: Lanes, first: Lanes, count: Lanes) -> None:
    """Turns a block's x, an angle, into x and y: its float32 cosine and sine, back by some quarter turns."""
    left = xyz.take(rows := block(first, count), 3).to(F32).to(F64)
    quarters = (left * (2 / np.pi) + (left < 0).where(-0.5, constant(left, 0.5, F64))).to(I32)
    for part in _QUARTER_TURN.tolist():
        left = _fused(quarters.to(F64), -part, left)
    square = _fused(left, left, 0.0)
    cos = sin = square * 0
    for of_cos, of_sin in zip(_COSINE.tolist(), _SINE.tolist()):
        cos, sin = _fused(cos, square, of_cos), _fused(sin, square, of_sin)
    sin = _fused(sin, left, left)
    is_odd, is_behind = ((quarters - quadrant.to(I32) & bit) > 0 for bit in (1, 2))
    for axis, value in enumerate((is_odd.where(sin * -1, cos), is_odd.where(cos, sin))):
        xyz.put(is_behind.where(value * -1, value), rows, 3, axis)


@compiled
def _trace(
    sensor: Any, formula: Any, rays: Any, turns: Any, table: Any, beam: Any, tick: Any, count: Any, xyz: Any
) -> None:
    """Each row's point from its beam, tick and count, rounded where the driver rounds."""
    (step, start, hand), (products, joining, quadrant) = sensor, formula
    if joining == SUMMED_IN_NUMPY:
        for row in range(len(beam)):
            xyz[row, 0] = table[np.uint32(tick[row]), 2] + rays[np.uint32(beam[row]), AZIMUTH]
        for first in range(0, len(beam), BLOCK):
            _numpy_cos_sin(xyz, quadrant, first, len(beam))
    for row in range(len(beam)):
        b, t = np.uint32(beam[row]), np.uint32(tick[row])
        cos, sin, slip = table[t, 0], table[t, 1], table[t, 3]
        if joining == SUMMED:
            angle = table[t, 2] + rays[b, AZIMUTH]
            slip += np.float64(f32(angle)) - angle
        cos, sin = cos - sin * slip, sin + cos * slip
        if joining == ROTATED:
            c, s, beam_c, beam_s = f32(cos), f32(sin), f32(turns[b, 0]), f32(turns[b, 1])
            cos, sin = np.float64(c * beam_c - s * beam_s), np.float64(s * beam_c + c * beam_s)
        elif joining == SUMMED_IN_NUMPY:
            cos, sin = xyz[row, 0], xyz[row, 1]
        else:
            cos, sin = cos * turns[b, 0] - sin * turns[b, 1], sin * turns[b, 0] + cos * turns[b, 1]
        level, rise = rays[b, COSINE], rays[b, SINE]
        forward, sideways, up = rays[b, FORWARD], rays[b, SIDEWAYS], rays[b, UP]
        reach = np.float64(count[row]) * step + start
        if products == POLAR:
            ahead = f32(reach) * f32(level) + f32(forward)
            x = np.float64(ahead * f32(cos) - f32(sideways) * f32(sin))
            y = np.float64(ahead * f32(sin) + f32(sideways) * f32(cos))
            z = np.float64(f32(reach) * f32(rise) + f32(up))
        elif products == LOOKUP:
            x = np.float64(f32(count[row]) * f32(step * level * cos) + f32(forward * cos - sideways * sin))
            y = np.float64(f32(count[row]) * f32(step * level * sin) + f32(forward * sin + sideways * cos))
            z = np.float64(f32(count[row]) * f32(step * rise) + f32(up))
        else:
            flat = reach * level + forward
            x, y, z = flat * cos - sideways * sin, flat * sin + sideways * cos, reach * rise + up
        xyz[row, 0], xyz[row, 1], xyz[row, 2] = x, y * hand, z


@vectorised()
def _count_block(
    sensor: FlatArray, rays: FlatArray, xyz: FlatArray, beam: FlatArray, found: FlatArray, first: Lanes, count: Lanes
) -> None:
    """`_count`, for a block of rows."""
    rows, (ticks, step, start, hand) = block(first, count), (sensor[place] for place in range(4))
    rise, level, azimuth, forward, sideways, up = (rays.take([beam[row] for row in rows], 6, k) for k in range(6))
    x, y, z = xyz.take(rows, 3, 0), xyz.take(rows, 3, 1) * hand, xyz.take(rows, 3, 2)
    ahead = (x * x + y * y - sideways * sideways).at_least(0).sqrt()
    turns = turns_of.body(x * ahead + y * sideways, y * ahead - x * sideways) - azimuth * (0.5 / np.pi)
    along = ((ahead - forward) * level + (z - up) * rise) / (level * level + rise * rise)
    tick = (turns * ticks).clip(-MOST_COUNT, MOST_COUNT)
    tick = ((abs(tick) + 0.5) * (tick < 0).where(-1, tick * 0 + 1)).to(I32)
    tick -= (tick.to(F64) / ticks).to(I32) * ticks.to(I32)
    found.put((tick < 0).where(tick + ticks.to(I32), tick), rows)
    found.put((((along - start) / step).clip(0, MOST_COUNT) + 0.5).to(I32), [row + count for row in rows])


@compiled
def _count(sensor: Any, rays: Any, xyz: Any, beam: Any, found: Any) -> None:
    """Each point's nearest tick and count, given its beam."""
    for first in range(0, len(beam), BLOCK):
        _count_block(sensor, rays, xyz, beam, found, first, len(beam))
