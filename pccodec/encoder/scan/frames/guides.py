"""Whether the frame before predicts this one's ranges better than each point's neighbour does."""

from dataclasses import replace

import numpy as np

from pccodec.codecs.scan.frames.blanks import Blanks
from pccodec.codecs.scan.frames.calibration import Calibration
from pccodec.codecs.scan.frames.following import Guide
from pccodec.codecs.scan.frames.neighbours import Image
from pccodec.codecs.scan.frames.places import Places
from pccodec.codecs.scan.frames.ranges import MOST_TEMPERED
from pccodec.codecs.scan.frames.warping import MOTION_UNIT, place_of, warped
from pccodec.codecs.scan.lists import magnitude_bits
from pccodec.codecs.scan.model import Options
from pccodec.encoder.choices import decided
from pccodec.encoder.scan.frames.calibrating import Returns
from pccodec.encoder.scan.frames.cones import spread
from pccodec.encoder.scan.frames.odometry import find_travel

SAMPLE = 4000
NETWORK_BITS = 1.5  # the network still gains from a predictor that is this much worse than the neighbour


def find_guide(sensor: Calibration, past: Image | None, returns: Returns) -> Guide:
    if past is None:
        return Guide()
    place, rows = place_of(sensor, past, returns.beam, returns.tick), np.full(past.rows.size, -1, np.int32)
    rows[place] = np.arange(len(place), dtype=np.int32)
    place = place[spread(len(place), SAMPLE)]
    place = place[rows[place - 1] >= 0]
    now, last, before = returns.count[rows[place]], returns.count[rows[place - 1]], past.counts.take(place)
    if past.points and not _resembles(now, last, before, standing=True):  # or else the sensor stands
        travel = find_travel(sensor, past, replace(past, rows=rows.reshape(past.rows.shape)), returns.xyz)
        if travel is not None:
            moved = warped(sensor, past, travel * MOTION_UNIT)
            with_warp, without = (
                magnitude_bits(np.minimum(np.abs(now - each), np.abs(now - last)))
                for each in (moved.counts.take(place), before)
            )
            if decided("warp", with_warp < without):
                return Guide(True, travel, moved)
    return Guide(decided("guide", _resembles(now, last, before)))


def depths_resemble(levels: Places, level: np.ndarray, blanks: Blanks, options: Options) -> bool:
    if (known := options.memory.recall("depth image")) is None:
        return False
    depth = known[1]
    pixels = spread(min(len(level), len(depth)), SAMPLE)
    pixels = pixels[(depth[pixels] != 0) & (blanks.which[pixels] == 0) & (blanks.which[pixels - 1] == 0)]
    before = np.searchsorted(np.sort(levels.coordinates(np.dtype("f8"))), depth[pixels])
    return decided("guide", _resembles(level[pixels], level[pixels - 1], before))


def _resembles(now: np.ndarray, last: np.ndarray, before: np.ndarray, standing: bool = False) -> bool:
    now, last, before = (each[before >= 0] for each in (now, last, before))
    if standing:
        before = before + (last - before >> 1).clip(-MOST_TEMPERED, MOST_TEMPERED)
    return len(now) > 0 and magnitude_bits(now - before) < magnitude_bits(now - last) + (
        0 if standing else NETWORK_BITS
    )
