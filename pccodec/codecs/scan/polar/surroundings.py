"""Each row's earlier neighbours in direction, in this frame and the one before."""

import numpy as np

from pccodec.codecs.scan.frames.ranges import FIRST, LATER
from pccodec.codecs.scan.model import EXTRA, LAST, NEIGHBOURS, ROW
from pccodec.codecs.scan.polar.tracks import rows_above
from pccodec.spatial import morton

CELLS = 1 << 18  # to the length of a unit vector
REACH = np.arange(-3, 3)[:, None]  # places along the curve, at which the frame before is searched


def link(
    indices: np.ndarray, track: np.ndarray, above: np.ndarray, along_tracks: bool
) -> tuple[np.ndarray, np.ndarray]:
    """`near` and `kind`. A row that looks exactly where the one above it did is a later echo of that one."""
    rows = np.arange(len(track), dtype=np.int32)
    later = (indices == indices.take(above, 1)).all(0) & (rows > 0)
    kind = np.zeros(len(rows), np.uint8)
    if not later.any():
        return _in_image(above, along_tracks), kind
    firsts, echoes, twins = rows[~later], rows[later], above[later]
    near = np.zeros((len(rows), NEIGHBOURS), np.int32)
    near[firsts] = firsts.take(_in_image(rows_above(track.take(firsts)), along_tracks))
    first = np.where(later, above, rows)
    while later.take(first).any():
        first = first.take(first)
    second = np.full(len(rows), len(rows), np.int32)
    np.minimum.at(second, twins, echoes)
    # A later echo's neighbours are the second echoes of its first's neighbours, where those have come.
    own = near.take(first.take(echoes), 0)
    near[echoes] = np.where(second.take(own) < echoes[:, None], second.take(own), own)
    near[echoes, ROW], near[echoes, EXTRA] = twins, own[:, LAST]
    kind[twins], kind[echoes] = FIRST, LATER
    return near, kind


def _in_image(above: np.ndarray, along_tracks: bool) -> np.ndarray:
    before = np.maximum(np.arange(len(above), dtype=np.int32) - 1, 0)
    corner, after = above.take(before), np.minimum(above + 1, before)
    if along_tracks:
        return np.stack([above, above.take(above), before, corner, after, before.take(before), before, above], 1)
    return np.stack([before, before.take(before), above, corner, after, above.take(above), before, before], 1)


def direction_cells(directions: np.ndarray) -> np.ndarray:
    return ((directions.clip(-1, 1) + 1) * CELLS).astype(np.int64)


def nearest_earlier(cells: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """For each row, the nearest row of the frame before among a few beside it on the Morton curve."""
    keys, order = morton.sort(morton.interleave(earlier.T))
    rows = order.take(np.searchsorted(keys, morton.interleave(cells.T)) + REACH, mode="clip")
    gaps = sum((earlier[axis].take(rows) - cells[axis]) ** 2 for axis in range(3))
    return np.take_along_axis(rows, np.argmin(gaps, 0)[None], 0)[0].astype(np.int32)
