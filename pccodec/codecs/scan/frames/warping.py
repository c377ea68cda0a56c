"""The frame before, as the sensor would see it from where it has moved to."""

from dataclasses import replace
from typing import Any

import numpy as np

from pccodec.codecs.scan.frames.calibration import Calibration
from pccodec.codecs.scan.frames.motion import turned
from pccodec.codecs.scan.frames.neighbours import Image
from pccodec.jit.compiling import compiled

MOTION_UNIT, MOST_MOTION = 2.0**-14, 1 << 24  # a motion is a rotation vector and a translation, in these units


def project(
    sensor: Calibration, image: Image, motion: np.ndarray, xyz: np.ndarray, beam: np.ndarray
) -> tuple[Any, Any]:
    """Where points fall in the flattened image once they have moved, and their counts there."""
    xyz, beam = xyz.copy(), beam.copy()
    _move(motion, *sensor.cones(), image.rank, np.argsort(image.rank), xyz, beam)
    tick, count = sensor.ticks_and_counts(xyz, beam)
    return place_of(sensor, image, beam, tick), count


def place_of(sensor: Calibration, image: Image, beam: np.ndarray, tick: np.ndarray) -> np.ndarray:
    places = image.rows.shape[1]
    return beam * places + (tick + image.shifts.take(beam)) % sensor.ticks * places // sensor.ticks


def warped(sensor: Calibration, image: Image, motion: np.ndarray) -> Image:
    """Only `rows` and `counts` move: which pulses return depends more on the vehicle than on the scene."""
    assert image.points is not None
    rows, beam, xyz = image.points
    result = replace(image, rows=np.full_like(image.rows, -1), counts=np.full_like(image.counts, -1))
    _scatter(*project(sensor, image, motion, xyz, beam), rows, result.rows.ravel(), result.counts.ravel())
    empty = result.rows < 0
    rows, counts = (np.where(empty, np.roll(each, 1, 1), each) for each in (result.rows, result.counts))
    return replace(result, rows=rows, counts=counts)


@compiled
def _move(motion: Any, height: Any, slope: Any, rank: Any, lines: Any, xyz: Any, beam: Any) -> None:
    """Move each point, and give it the beam whose cone it then lies nearest."""
    for row in range(len(beam)):
        x, y, z = turned(motion, 1.0, xyz[row, 0], xyz[row, 1], xyz[row, 2])
        x, y, z = x + motion[3], y + motion[4], z + motion[5]
        reach, b = np.sqrt(x * x + y * y), beam[row]
        above = z - height[b] - slope[b] * reach
        way = 1 if above > 0 else -1
        while 0 <= rank[b] + way < len(lines):
            other = lines[rank[b] + way]
            beyond = z - height[other] - slope[other] * reach
            if not (above + beyond) * way > 0:
                break
            b, above = other, beyond
        xyz[row, 0], xyz[row, 1], xyz[row, 2], beam[row] = x, y, z, b


@compiled
def _scatter(place: Any, count: Any, row: Any, rows: Any, counts: Any) -> None:
    """Put each point at its place in the range image."""
    for point in range(len(place)):
        if counts[place[point]] < 0 or count[point] < counts[place[point]]:  # the nearer hides the farther
            rows[place[point]], counts[place[point]] = row[point], count[point]
