"""A survey's x and y, given z and the pulses between its points, by a Kalman filter in each lane.

For each axis the filter follows the place, its speed a pulse, its slope against z along the ray, and that slope's bend
along the scan line. The place is counted from the latest point, so float32 serves.
"""

from typing import Any

import numpy as np

from pccodec.codecs.lanes.layout import BLANK, Deal, deliver, fetch
from pccodec.codecs.lanes.quantities import learners
from pccodec.codecs.scan.lists import code_choice, code_flag, magnitude_bits
from pccodec.codecs.scan.memory import FrameMemory
from pccodec.entropy.lanes.numbers import add_terms, begin, code_numbers, log_size, rounded, settled
from pccodec.entropy.lanes.streams import LanesCoder
from pccodec.entropy.lanes.tokens import LANES
from pccodec.entropy.serial.range_coder import aligned_zeros
from pccodec.jit.compiling import compiled
from pccodec.jit.vectors import F32, I32, FlatArray, Lanes, vectorised

LONGEST_OCTAVES = 40  # of the flying height, and of the first noise
_SAMPLE = 512
_PART = 16  # lanes of the filter at a time, so that its values mostly stay in registers

# pij is the covariance of the place (0), the speed (1), the slope (2) and the bend (3).
_STATE = "place speed slope bend p00 p10 p11 p20 p21 p22 p30 p31 p32 p33 noise lost variance innovation older stride"
_TRACKS = np.dtype(
    [
        *((name, "f4", (2, LANES)) for name in _STATE.split()),
        ("at", "i4", (2, LANES)),
        *((name, "f4", LANES) for name in ("pulses", "rise", "product", "square")),
        *((name, "i4", LANES) for name in ("waited", "z", "last_z", "was_earlier")),
    ]
)


def code_tracks(
    coder: LanesCoder, memory: FrameMemory, lanes: Deal, cells: list[np.ndarray], pulses: np.ndarray, octaves: int
) -> None:
    """Fills in the low 32 bits of x and y when decoding. `pulses` are uint8, and the flying height is 2**octaves."""
    rows = lanes.order[len(lanes.order) // 2 :][: 0 if coder.decoding else _SAMPLE]
    steps, bends = ([magnitude_bits(np.diff(axis[rows], order)) for axis in cells[:2]] for order in (1, 2))
    major = int(code_flag(coder, steps[1] > steps[0]))
    height, noise = (
        2.0 ** code_choice(coder, LONGEST_OCTAVES, min(max(each, 0), LONGEST_OCTAVES))
        for each in (octaves, 2 * min(bends) - 3)
    )
    tracks = aligned_zeros(1, _TRACKS)[0]
    tracks["p00"], tracks["p11"], tracks["p22"], tracks["p33"] = 1, 1e5, 0.1, 1 / (height * height)
    tracks["bend"], tracks["noise"] = -1 / height, noise
    models, tables = zip(
        *(
            learners(
                memory, f"track {axis}", (1, 0, 0, 0, 1, 0.25), (0.1, 0.1, 0.2, 0.1, -0.1, -1, 0.25, 0, -0.5 * axis)
            )
            for axis in range(2)
        )
    )
    axes = cells[major], cells[1 - major], cells[2]
    coder.run(_code, 2 * lanes.rows.size, 1, models, tables, tracks, lanes.rows, lanes.kinds, axes, pulses)


class _Axis:
    """One axis's part of the state, as attributes that load and store."""

    def __init__(self, tracks: Any, axis: Lanes, first: Lanes | int = 0, width: int = LANES) -> None:
        vars(self).update(_tracks=tracks, _start=axis * LANES + first, _width=width)

    def __getattr__(self, name: str) -> Lanes:
        return getattr(self._tracks, name).load(self._width, self._start)

    def __setattr__(self, name: str, value: Lanes) -> None:
        getattr(self._tracks, name).store(value, self._start)


@vectorised()
def _begin_step(tracks: Any, step: Lanes) -> None:
    """How far z and the pulses have moved on."""
    z = tracks.z.load(LANES)
    tracks.rise.store((z - tracks.last_z.load(LANES)).to(F32) * (step > 0).to(F32))
    tracks.pulses.store(tracks.waited.load(LANES).to(F32))
    tracks.last_z.store(z)


@vectorised()
def _advance(tracks: Any, axis: Lanes, first: Lanes) -> None:
    """The filter's prediction, and its variance."""
    t, pulses, rise = (
        _Axis(tracks, axis, first, _PART),
        tracks.pulses.load(_PART, first),
        tracks.rise.load(_PART, first),
    )
    noise, bend, moved = t.noise, t.bend, t.speed * pulses
    rows = (t.p00, t.p10, t.p20), (t.p10, t.p11, t.p21), (t.p20, t.p21, t.p22), (t.p30, t.p31, t.p32)
    f0, f1, f2, f3 = (place + speed * pulses + slope * rise for place, speed, slope in rows)
    t.p00 = (f0 + f1 * pulses + f2 * rise + noise * (pulses.at_most(4) * 2 + 0.002)).clip(0, 1e18)
    t.p10, t.p20, t.p30 = f1, f2 + f3 * moved, f3
    turned = t.p32 + t.p33 * moved
    t.p21 += t.p31 * moved
    t.p22 += (t.p32 + turned) * moved + pulses * (noise + 1) * 1e-8
    t.p32, t.p11, t.p33 = turned, t.p11 + noise * pulses * 0.012, t.p33.at_least(bend * bend * 0.001)
    t.place = (t.place + moved + t.slope * rise).clip(-1e8, 1e8)
    t.slope += bend * moved
    t.variance = t.p00 + noise * 0.3 + 0.15


@vectorised()
def _predict(coder: Any, model: Any, tracks: Any, axis: Lanes, kinds: FlatArray) -> None:
    """From the filter's prediction and its last innovations; the second axis also from the first's innovation."""
    t, first, second = (_Axis(tracks, each) for each in (axis, axis * 0, axis * 0 + 1))
    whole, level, pulses, rise = (
        rounded(t.place),
        log_size(t.variance.sqrt()),
        tracks.pulses.load(LANES),
        tracks.rise.load(LANES),
    )
    begin(coder, t.at + whole, tracks.was_earlier.load(LANES) > 0, kinds.load(LANES).to(I32) >= BLANK, level)
    leading, ahead = first.innovation * axis.to(F32), whole.to(F32)
    heading = first.speed * second.speed / (first.speed * first.speed + 1)
    gain = tracks.product.load(LANES) / (tracks.square.load(LANES) + 0.03)
    limit = t.variance.sqrt() * 4 + 1
    predictors = [
        t.place - ahead,
        ahead,
        *(each * limit / (abs(each) + limit) for each in (t.innovation, t.older)),
        leading * gain,
        leading * (heading - gain),
    ]
    sizes = [t.innovation, t.older, _Axis(tracks, 1 - axis).innovation, rise, t.speed]
    features = [*(log_size(each) - level for each in sizes), log_size(pulses), log_size(first.lost + second.lost)]
    add_terms(coder, model, predictors, [*features, level, level * 0 + 1])


@vectorised()
def _observe(coder: Any, tracks: Any, axis: Lanes, step: Lanes) -> None:
    """A lane's first point is no innovation."""
    t, value = _Axis(tracks, axis), coder.value.load(LANES)
    t.stride, t.older, t.at = (value - t.at).to(F32) * (step > 0).to(F32), t.innovation, value
    t.innovation = t.stride - t.place


@vectorised()
def _end_step(tracks: Any, kinds: FlatArray) -> None:
    """Tracks how the second axis's innovations have lately gone with the first's."""
    first, second = (tracks.innovation.load(LANES, axis * LANES) for axis in range(2))
    weighted = first / (
        first * first + second * second + tracks.variance.load(LANES) + tracks.variance.load(LANES, LANES)
    )
    for mean, latest in ((tracks.product, weighted * second), (tracks.square, weighted * first)):
        mean.store(settled(mean.load(LANES) + (latest - mean.load(LANES)) * (1 / 32), 2.0**-20))
    tracks.was_earlier.store(kinds.load(LANES).to(I32) & 1)


@vectorised()
def _correct(tracks: Any, axis: Lanes, first: Lanes) -> None:
    """The filter's update. After a jump, as to a new scan line, it keeps its speed and slope but doubts them."""
    t, other = (_Axis(tracks, each, first, _PART) for each in (axis, 1 - axis))
    rise = tracks.rise.load(_PART, first)
    innovation, noise, speed, slope, bend, inverse = t.innovation, t.noise, t.speed, t.slope, t.bend, 1 / t.variance
    squared = innovation * innovation
    excess = squared * inverse
    jumped = (excess > 20) | (other.innovation * other.innovation > other.variance * 20) & (excess > 1.5)
    t.lost = lost = t.lost * 0.7 + jumped.where(1, excess * 0 + 0.001)
    p0, p1, p2, p3, p11, p22, p32, p33 = t.p00, t.p10, t.p20, t.p30, t.p11, t.p22, t.p32, t.p33
    g0, g1, g2, g3 = p0 * inverse, p1 * inverse, p2 * inverse, p3 * inverse
    slip, zero = squared / (rise * rise + 1), lost * 0
    doubted = p22 + innovation * (p32 * 2 + innovation * p33) + (lost < 2).where(5e-6, zero + 0.001)
    doubted += (slip < 0.25).where(slip * 0.03, 0)
    known = (doubted > 0) & (doubted < 0.1)

    def pick(after_jump: Lanes, otherwise: Lanes, limit: float) -> Lanes:
        return settled(jumped.where(after_jump, otherwise).clip(-limit, limit), 2.0**-40)

    t.place, t.speed = pick(zero, (g0 - 1) * innovation, 1e8), pick(speed, speed + g1 * innovation, 1e7)
    t.slope = pick((slope + bend * innovation).clip(-2, 2), slope + g2 * innovation, 30)
    t.bend = pick(bend, bend + g3 * innovation, 0.01)
    t.p00 = pick(noise * 0.3 + 0.1, p0 - g0 * p0, 1e18)
    t.p10, t.p20, t.p30 = (pick(zero, each, 1e18) for each in (p1 - g1 * p0, p2 - g2 * p0, p3 - g3 * p0))
    t.p21, t.p31 = pick(zero, t.p21 - g2 * p1, 1e18), pick(zero, t.p31 - g3 * p1, 1e18)
    t.p11 = abs(pick(p11 + (lost < 1.5).where(0.01, zero + 1) * (speed * speed + 1), p11 - g1 * p1, 1e12))
    t.p22 = abs(pick(known.where(doubted, 0.1), p22 - g2 * p2, 1))
    t.p32, t.p33 = pick(known.where(p32 + innovation * p33, 0), p32 - g3 * p2, 1), pick(p33, p33 - g3 * p3, 1)
    t.noise = (noise * ((excess.clip(0, 4) - 1) * 0.02 + 1)).clip(0.003, 1e12)


@compiled
def _code(coder: Any, models: Any, tables: Any, tracks: Any, rows: Any, kinds: Any, axes: Any, pulses: Any) -> None:
    """The low 32 bits of the first two `axes`. The third is z."""
    for step in range(len(rows)):
        fetch(tracks.z, axes[2], rows[step])
        fetch(tracks.waited, pulses, rows[step])
        _begin_step(tracks, step)
        for axis in range(2):
            for first in range(0, LANES, _PART):
                _advance(tracks, axis, first)
        for axis in range(2):
            if not coder.decoding:
                fetch(coder.value, axes[axis], rows[step])
            _predict(coder, models[axis], tracks, axis, kinds[step])
            code_numbers(coder, models[axis], tables[axis])
            _observe(coder, tracks, axis, step)
            if coder.decoding:
                deliver(coder.value, axes[axis], rows[step])
        _end_step(tracks, kinds[step])
        for axis in range(2):
            for first in range(0, LANES, _PART):
                _correct(tracks, axis, first)
