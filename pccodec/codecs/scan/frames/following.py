"""What a spinning LiDAR's frame takes from the frame before, and leaves for the next."""

from dataclasses import replace

import numpy as np

from pccodec.codecs.scan.frames.calibration import Calibration
from pccodec.codecs.scan.frames.neighbours import Image, Links
from pccodec.codecs.scan.frames.ranges import BLANK, LATER, code_resemblance, resembles
from pccodec.codecs.scan.frames.warping import MOST_MOTION, MOTION_UNIT, warped
from pccodec.codecs.scan.lists import code_flag, code_list, magnitude_bits
from pccodec.codecs.scan.model import LAST
from pccodec.encoder.scan.frames.cones import spread
from pccodec.encoder.scan.frames.odometry import find_travel
from pccodec.entropy.serial.streams import SerialCoder

WAVERING = 32  # counts


def code_guide(
    coder: SerialCoder,
    sensor: Calibration,
    past: Image,
    image: Image,
    links: Links,
    given: tuple[np.ndarray, np.ndarray] | None,
) -> tuple[np.ndarray, np.ndarray | None]:
    """For each row, the frame before's counts as `code_ranges` takes them, and its row if that is any guide.

    The encoder gives this frame's counts and points.
    """
    earlier, travel, moved = _counts_at(past, links), None, None
    if given and past.points and not coder.fast:
        travel, moved = _find_warp(sensor, past, image, links, *given, earlier[:, 0])
    if past.points and code_flag(coder, moved):
        travel = code_list(coder, 6, travel).clip(-MOST_MOTION, MOST_MOTION)
        past = moved or warped(sensor, past, travel * MOTION_UNIT)
        earlier = _counts_at(past, links)
    elif not code_resemblance(coder, links.near, links.kind, earlier, given and given[0]):
        return earlier, None
    return earlier, past.rows.take(links.place)


def _find_warp(
    sensor: Calibration,
    past: Image,
    image: Image,
    links: Links,
    count: np.ndarray,
    xyz: np.ndarray,
    earlier: np.ndarray,
) -> tuple[np.ndarray, Image] | tuple[None, None]:
    """The sensor's travel and the frame before as warped by it, if that foresees more of the jumps in range."""
    if resembles(count, earlier, links.near, links.kind, fast=True):  # it stands
        return None, None
    returns = replace(image, rows=np.where(_kinds(image.rows, links.kind) == BLANK, -1, image.rows))
    if (travel := find_travel(sensor, past, returns, xyz)) is None:
        return None, None
    moved, rows = warped(sensor, past, travel * MOTION_UNIT), spread(len(count), 4000)
    rows = rows[links.kind[rows] != BLANK]
    jumps = np.abs(count[rows] - count[links.near[rows, LAST]])
    with_warp, without = (
        magnitude_bits(np.minimum(np.abs(count[rows] - guess), jumps))
        for guess in (moved.counts.take(links.place[rows]), earlier[rows])
    )
    return (travel, moved) if with_warp < without else (None, None)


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
