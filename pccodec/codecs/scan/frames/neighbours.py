"""Each row's earlier neighbours, found in a range image: a line for each beam and a place for each firing's azimuth."""

from dataclasses import dataclass
from typing import Any, final

import numpy as np

from pccodec.codecs.scan.frames.calibration import AZIMUTH, SINE, Calibration
from pccodec.codecs.scan.frames.ranges import FIRST, LATER
from pccodec.codecs.scan.model import EXTRA, LAST, NEIGHBOURS, OTHER, ROW, SECOND, SIDE, SIDE_AFTER, SIDE_BEFORE
from pccodec.jit.compiling import compiled

MOST_PLACES = 1 << 13
SEARCHED = np.array([-1, 1, -2, 2, -3, 3])  # the lines tried for SIDE and OTHER


@final
@dataclass(frozen=True)
class Image:
    """Where a calibration's beams lie in the range image, and what a frame put there."""

    rank: np.ndarray  # of each beam, by elevation
    shifts: np.ndarray  # ticks to add, for each beam's true azimuth and for rounding to a place
    rows: np.ndarray  # [beams, places] int32: the last row at each place, or -1
    counts: np.ndarray  # the same for that row's count
    echoes: np.ndarray  # [beams, places] uint8: 0, 1 or 2
    points: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None  # the rows with a return, their beams and their xyz


def empty_image(sensor: Calibration, places: int) -> Image:
    beams = len(sensor.rays)
    rank = np.argsort(np.argsort(sensor.rays[:, SINE], kind="stable"))
    shifts = np.rint(sensor.rays[:, AZIMUTH] * (sensor.ticks / (2 * np.pi))).astype(np.int64) + sensor.ticks // (
        2 * places
    )
    rows = np.full((beams, places), -1, np.int32)
    return Image(rank, shifts % sensor.ticks, rows, rows, np.zeros((beams, places), np.uint8))


@dataclass(frozen=True)
class Links:
    near: np.ndarray
    kind: np.ndarray  # SINGLE, FIRST or LATER
    gaps: np.ndarray  # places between a row and its LAST, up to 127
    place: np.ndarray  # of each row in the flattened image


def link(ticks: int, image: Image, beam: np.ndarray, tick: np.ndarray) -> Links:
    """Fills in `image.rows`."""
    count, beams = len(beam), len(image.rank)
    kind, gaps = np.zeros((2, count), np.uint8)
    near, place = np.zeros((count, NEIGHBOURS), np.int32), np.zeros(count, np.int32)
    place_of_tick = (np.arange(2 * ticks) % ticks * image.rows.shape[1] // ticks).astype(np.int32)
    lines, latest = np.pad(np.argsort(image.rank), 3, constant_values=-1), np.full((3, beams), -1, np.int32)
    _link((image.rank, lines, image.shifts, place_of_tick), image.rows, latest, beam, tick, near, kind, gaps, place)
    return Links(near, kind, gaps, place)


@compiled
def _link(
    layout: Any, image: Any, latest: Any, beam: Any, tick: Any, near: Any, kind: Any, gaps: Any, where: Any
) -> None:
    """Each row's kind of echo, its place in the range image and its earlier neighbours there, from beam and tick."""
    (rank, lines, shifts, place_of_tick), places = layout, image.shape[1]
    for row in range(len(beam)):
        before = latest[2, beam[row]]
        near[row, ROW], latest[2, beam[row]] = max(row - 1, 0), row
        if before >= 0 and tick[before] == tick[row]:
            kind[row], kind[before], near[row, ROW] = LATER, max(kind[before], FIRST), before
    for row in range(len(beam)):
        b = beam[row]
        place = place_of_tick[tick[row] + shifts[b]]
        back, on = place - 1 if place else places - 1, place + 1 if place + 1 < places else 0
        # `latest` has the first and the final echo of each beam's latest pulse.
        if kind[row] == LATER:
            twin = near[row, ROW]
            last, extra = near[twin, EXTRA], near[twin, LAST]
        else:
            first, final = (latest[0, b], latest[1, b]) if latest[0, b] >= 0 else (near[row, ROW], near[row, ROW])
            last, extra = (first, final) if kind[row] == FIRST else (final, first)
            latest[0, b] = row
        side = other = -1
        for away in SEARCHED:
            line = lines[rank[b] + 3 + away]
            if line >= 0:
                found = image[line, place] if image[line, place] >= 0 else image[line, back]
                if found >= 0:
                    if side >= 0:
                        other = found
                        break
                    side = found
        before = after = side if side >= 0 else last
        if side >= 0:
            line = beam[side]
            before = image[line, where[last] - b * places] if beam[last] == b and row else -1
            before = before if before >= 0 and before != side else near[side, LAST]
            after = image[line, on] if image[line, on] >= 0 else side
        side = side if side >= 0 else last
        near[row, LAST], near[row, SECOND], near[row, EXTRA] = last, near[last, LAST], extra
        near[row, SIDE], near[row, SIDE_BEFORE], near[row, SIDE_AFTER] = side, before, after
        near[row, OTHER] = other if other >= 0 else side
        where[row] = b * places + place
        gaps[row] = min(abs(where[row] - where[last]), 127)
        latest[1, b] = image[b, place] = row
