"""What a spinning LiDAR's frame takes from the frame before, and leaves for the next."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pccodec.codecs.scan.frames.calibration import Calibration
from pccodec.codecs.scan.frames.neighbours import Image, Links
from pccodec.codecs.scan.frames.ranges import BLANK, LATER
from pccodec.codecs.scan.frames.warping import MOST_MOTION, MOTION_UNIT, warped
from pccodec.codecs.scan.lists import code_flag, code_list
from pccodec.entropy.serial.streams import SerialCoder

WAVERING = 32  # counts: a smaller change of range from one frame to the next is taken for noise


class Guide(NamedTuple):
    """What use the frame before is. From a fast vehicle it only misleads, unless it is warped."""

    resembles: bool = False
    travel: np.ndarray | None = None  # of the sensor, in MOTION_UNITs
    moved: Image | None = None  # the frame before, as `warped` by that


def code_guide(
    coder: SerialCoder, sensor: Calibration, past: Image, links: Links, given: Guide | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """For each row, the frame before's counts as `code_ranges` takes them, and its row if that is any guide."""
    resembles, travel, moved = given or Guide()
    if past.points and code_flag(coder, moved):
        travel = code_list(coder, 6, travel).clip(-MOST_MOTION, MOST_MOTION)
        past = moved or warped(sensor, past, travel * MOTION_UNIT)
    elif not code_flag(coder, resembles):
        return np.full((len(links.place), 2), -1, np.int32), None
    return _counts_at(past, links), past.rows.take(links.place)


def remembered(image: Image, kind: np.ndarray, count: np.ndarray, earlier: np.ndarray) -> Image:
    """A place that rounding left empty repeats the one before it."""
    rows = np.where(image.rows < 0, np.roll(image.rows, 1, 1), image.rows)
    kinds, change = _kinds(rows, kind), count - earlier
    # A range that only wavers is kept as a running mean, which has less noise than any one frame.
    count = count - ((earlier >= 0) & (np.abs(change) <= WAVERING)) * (change >> 1)
    echoes = (kinds != BLANK).view(np.uint8) + (kinds == LATER)
    return replace(image, rows=rows, counts=np.where(kinds == BLANK, -1, count.take(rows)), echoes=echoes)


def _kinds(rows: np.ndarray, kind: np.ndarray) -> np.ndarray:
    """Row -1 is blank."""
    return np.append(kind, np.uint8(BLANK)).take(rows)


def _counts_at(past: Image, links: Links) -> np.ndarray:
    return np.stack([past.counts, np.roll(past.counts, -1, 1)], 2).reshape(-1, 2).take(links.place, 0)
