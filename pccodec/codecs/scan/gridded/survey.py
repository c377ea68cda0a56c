"""A laser survey in the order of its pulses: each point's z, and then its x and y along the ray."""

from typing import Any

import numpy as np

from pccodec.codecs.scan.gridded.ground import find, insert, new_ground
from pccodec.codecs.scan.gridded.pulses import Pulses
from pccodec.codecs.scan.gridded.survey_inputs import (
    POINT,
    describe_height,
    describe_place,
    describe_point,
    expect_height,
    expect_place,
    record_place,
)
from pccodec.codecs.scan.gridded.tracks import advance, correct, new_tracks
from pccodec.codecs.scan.lists import code_choice
from pccodec.codecs.scan.memory import FrameMemory
from pccodec.codecs.scan.model import HINTS, LAST, NEIGHBOURS, SIDE, Geometry
from pccodec.entropy.serial.contexts import pack
from pccodec.entropy.serial.numbers import code_number
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.entropy.serial.symbols import code_symbol
from pccodec.jit.compiling import compiled, inner
from pccodec.jit.maths import nearest

_CHANNELS = 4
_DELAY = 12  # rows before a point joins the map, so that what is found there is from another line
_LONGEST_WAIT = 300  # pulses: a longer wait is taken as a new start
_TINY = 2.0**-20  # keeps a running mean from decaying into the slow denormals
_AS_EXPECTED = 0.5  # of a map cell's side: a point this near where it was sought keeps the neighbours found there


def _power(half_octaves: int) -> float:
    return float(1 << (half_octaves >> 1)) * (1.5 if half_octaves & 1 else 1.0)


def code_survey(
    coder: SerialCoder, memory: FrameMemory, tops: list[int], cells: np.ndarray, pulses: Pulses, scales: tuple[int, int]
) -> Geometry:
    """Fills in the [3, n] `cells` when decoding."""
    count, (side, height) = cells.shape[1], (_power(code_choice(coder, 80, each)) for each in scales)
    xyz = np.ascontiguousarray(cells.T, np.float64)
    xyz[0] = [code_choice(coder, top, first) for top, first in zip(tops, xyz[0])]
    points = Geometry(
        xyz, np.zeros((count, NEIGHBOURS), np.int32), np.zeros(count, np.uint8), np.zeros((count, HINTS), np.float32)
    )
    point, clock = np.zeros(1, POINT)[0], pulses.clock
    point["tops"], point["side"] = tops, side
    ticks, beat = (clock.time.indices, clock.beat) if clock and clock.fine else (np.zeros(0, np.int64), 0.0)
    learners = *(memory.net(f"survey {axis}") for axis in ("z", "major", "minor")), memory.counts("skips", count)
    tracks, ground = new_tracks(_CHANNELS, xyz[0, :2], 1 / height), new_ground(1 if coder.fast else count, side)
    filled = xyz, np.zeros(count, np.float32), points.near, points.kind, points.hints
    coder.reserve(3 * count)
    _code(coder.state, learners, point, tracks, ground, (pulses.echoes, ticks, beat), filled)
    coder.check()
    if coder.decoding:
        cells[:] = xyz.T
    return points


@inner
def _code_skipped(coder: Any, counts: Any, point: Any, track: Any, xyz: Any, echoes: Any, pulses: float) -> int:
    """Without fine times, how many more pulses than expected the line has moved on, while its pace is known."""
    row, anchor = point.row, point.anchor
    echo, was, east, north = echoes[row], echoes[anchor], track.state[1, 0], track.state[1, 1]
    pace, variance = east * east + north * north, track.noise[0] + track.noise[1] + 1
    if pace < 5 * variance or track.lost[0] + track.lost[1] > 3:
        return 0
    rise = xyz[row, 2] - xyz[anchor, 2]
    x = xyz[row, 0] - track.state[0, 0] - east * pulses - track.state[2, 0] * rise
    y = xyz[row, 1] - track.state[0, 1] - north * pulses - track.state[2, 1] * rise
    skipped = nearest((x * east + y * north) / pace)
    x, y = x - skipped * east, y - skipped * north
    if (
        abs(skipped) > 31
        or x * x + y * y > min(16 * variance + 1e-4 * (rise * rise + pace * skipped * skipped), pace * 0.15)
        or abs(point.drift) > 4
    ):
        skipped = 0
    recent, behind = point.skips, min(point.behind, 63)
    by_last, by_debt = pack(recent & 63, (pulses, 2)), pack(behind, (recent & 63, 64), (pulses, 2))
    by_echo = pack(echo, (was, 1024), (behind > 0, 2), (min(nearest(point.busy * 8), 7), 8))
    skipped = code_symbol(coder, counts, 32, 6, skipped + 32, by_last, by_debt, recent & 0x3FFFF, by_echo) - 32
    point.skips, point.behind = recent << 6 | skipped & 63, max(point.behind - skipped - int(pulses), 0) & 127
    point.drift += (skipped + _TINY - point.drift) / 32
    point.busy += ((skipped != 0) + _TINY - point.busy) / 8
    return skipped


@compiled
def _code(coder: Any, learners: Any, point: Any, tracks: Any, mapped: Any, fired: Any, filled: Any) -> None:
    """z from the latest echoes and the line before; then x and y from the filter that follows the scan line."""
    (z_net, major_net, minor_net, skips), (ground, search) = learners, mapped
    (echoes, ticks, beat), (xyz, residuals, near, kinds, hints) = fired, filled
    for row in range(1, len(echoes)):
        echo = echoes[row]
        channel, number, returns = echo >> 8 & 3, echo >> 4 & 15, echo & 15
        sort = 0 if number >= returns else 1 if number <= 1 else 2  # a pulse's last echo, its first, or one between
        track, anchor = tracks[channel], point.latest[4 * channel + 3]
        last = point.latest[4 * channel + sort] or row - 1
        point.row, point.anchor, point.last, point.floor = row, anchor, last, point.latest[4 * channel]
        follows = echo == echoes[anchor] + 16
        pulses = 0.0 if follows else 1.0
        if beat:
            waited = ticks[row] - ticks[anchor]
            pulses = waited / beat
            pulses = float(nearest(pulses)) if abs(waited - nearest(pulses) * beat) < 1.5 else pulses
        elif not coder.fast:
            point.skipped = _code_skipped(coder, skips, point, track, xyz, echoes, pulses)
            pulses += point.skipped
        point.second, point.beside = near[last, LAST], near[last, SIDE]
        point.third, point.sort, point.follows, point.pulses = near[point.second, LAST], sort, follows, pulses
        point.returns, point.last_returns = returns, echoes[last] & 15
        pulses = pulses if abs(pulses) < _LONGEST_WAIT else 1.0

        expect_height(z_net, point, xyz, residuals)
        along = xyz[last, 2] - xyz[anchor, 2]
        x = track.state[0, 0] + track.state[1, 0] * pulses + track.state[2, 0] * along
        y = track.state[0, 1] + track.state[1, 1] * pulses + track.state[2, 1] * along
        if not coder.fast:
            find(ground, search, x, y, xyz[last, 2], track.state, 2.0**-6, last)
            describe_height(z_net, point, search, xyz, residuals, echoes)
        z = min(max(float(code_number(coder, z_net, np.int64(xyz[row, 2]))), 0.0), point.tops[2])
        xyz[row, 2], residuals[row] = z, nearest(4 * (z - min(max(z_net.best, 0.0), point.tops[2]))) / 4

        advance(track, pulses, z - xyz[anchor, 2])
        for minor in range(2):
            net = minor_net if minor else major_net
            expect_place(net, point, track, xyz, minor)
            if not coder.fast:
                describe_place(net, point, track, xyz, residuals, minor)
            value = code_number(coder, net, np.int64((xyz[row, point.axis] - point.origin) * point.sign))
            record_place(net, point, xyz, minor, value)
        correct(track, xyz, row)

        if coder.fast:
            search.rows[0], search.rows[1], search.rows[2], search.rows[3] = point.third, anchor, point.floor, last
            search.lowest = xyz[point.floor, 2]
        else:
            if abs(xyz[row, 0] - x) + abs(xyz[row, 1] - y) + abs(z - xyz[last, 2]) > point.side * _AS_EXPECTED:
                find(ground, search, xyz[row, 0], xyz[row, 1], z, point.upright, 0.25, last)
            if row > _DELAY:
                insert(ground, search, xyz, row - _DELAY)
        describe_point(near, kinds, hints, point, search, xyz, residuals)
        point.latest[4 * channel + sort] = point.latest[4 * channel + 3] = row
