"""The model of a depth camera's frame: which pixels have a depth, each one's level, and then x and y from those."""

from dataclasses import dataclass, replace
from typing import final

import numpy as np

from pccodec.codecs.scan.frames.blanks import Blanks, code_blanks
from pccodec.codecs.scan.frames.camera import Camera, code_camera
from pccodec.codecs.scan.frames.last_places import code_places
from pccodec.codecs.scan.frames.placement import SensorPlacement, code_placed
from pccodec.codecs.scan.frames.places import GRID, Places, code_spacing
from pccodec.codecs.scan.frames.ranges import BLANK, code_ranges
from pccodec.codecs.scan.frames.targets import Target, check_type, code_target
from pccodec.codecs.scan.lists import code_choice, code_flag, code_list
from pccodec.codecs.scan.model import Fit, Geometry, Setup
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.errors import CorruptStreamError

MOST_PIXELS = 1 << 22
NEAREST = 1e-6  # of a depth; its reciprocal is the farthest


def most_pixels(points: int) -> int:
    return min(16 * points, MOST_PIXELS)


@final
@dataclass(kw_only=True)
class DepthFit(Fit):
    """Arrays have a row for each pixel."""

    camera: Camera
    packed: bool  # the cloud leaves out the empty pixels
    blanks: Blanks
    levels: Places
    level: np.ndarray
    resembles: bool  # the frame before is a guide to the levels
    placement: SensorPlacement | None  # for `sources` to code
    target: Target


def code(
    coder: SerialCoder, setup: Setup, picture: DepthFit | None, placement: SensorPlacement | None = None
) -> Geometry:
    check_type(setup)
    camera = code_camera(coder, picture and picture.camera)
    pixels = setup.count
    if packed := code_flag(coder, picture and picture.packed):
        pixels = code_choice(coder, most_pixels(setup.count) - 1, picture and len(picture.level) - 1) + 1
    image, near = replace(setup, count=pixels), _neighbours(pixels, camera.width)
    depths, units = code_levels(coder, setup.count, picture and picture.levels)

    past, past_rows = _past(setup, camera.width, pixels, depths)
    blanks = code_blanks(coder, image, near, (past[:, 0] >= 0).view(np.uint8), picture and picture.blanks)
    kind = (blanks.which != 0) * np.uint8(BLANK)
    gaps = np.ones(pixels, np.uint8)
    if past_rows is not None and not code_flag(coder, picture and picture.resembles):
        past.fill(-1)
    level, hints = code_ranges(coder, setup.memory.net("depth"), near, kind, gaps, past, picture and picture.level)
    if level.max() >= len(depths):
        raise CorruptStreamError("a depth frame names a level that it does not have")
    lines = np.pad(level, (0, -pixels % camera.width)).reshape(-1, camera.width)
    depth = depths.take(lines)
    model = camera.points(depth, units.take(lines))[:pixels]
    model = code_placed(placement, model, None, lambda each, given: code_places(coder, image, each, near, kind, given))
    xyz = code_target(coder, image, model, near, kind, picture and picture.target)
    blanks.fill(xyz)

    down, across = np.divmod(np.arange(pixels, dtype=np.int32), np.int32(camera.width))
    depth, rows = np.where(kind, 0, depth.ravel()[:pixels]), np.arange(pixels, dtype=np.int32)
    # A colour camera's filter repeats every two pixels each way.
    filters = ((down & 1) * 2 + (across & 1)).astype(np.uint8) + (kind & 1) * np.uint8(4)
    geometry = Geometry(xyz, near, filters, hints, [across, np.minimum(down, 1 << 20)], [depth], past_rows, "depth")
    if packed:
        geometry, rows = _packed(geometry, kind != BLANK, setup.count)
    setup.memory.keep("depth image", (camera.width, depth, rows))
    return geometry


def _neighbours(pixels: int, width: int) -> np.ndarray:
    back = np.array([1, 2, width, width + 1, max(width - 1, 1), 2 * width, 1, max(width - 2, 1)], np.int32)
    near = np.arange(pixels, dtype=np.int32)[:, None] - back
    top = near[: 2 * width + 2]
    top[:] = np.where(top < 0, np.maximum(top[:, :1], 0), top)
    return near


def code_levels(coder: SerialCoder, most: int, given: Places | None) -> tuple[np.ndarray, np.ndarray]:
    """The depths that occur; and the same in the sensor's units, if they lie on a grid."""
    spacing = code_spacing(coder, given)
    count = code_choice(coder, most - 1, given and len(given.values) - 1) + 1
    levels = replace(spacing, values=code_list(coder, count, given and given.values))
    with np.errstate(all="ignore"):
        depths = levels.coordinates(np.dtype("f8"))
    if not np.all((np.abs(depths) >= NEAREST) & (np.abs(depths) <= 1 / NEAREST)):
        raise CorruptStreamError("a depth frame has an impossible depth")
    return depths, levels.values.clip(-MOST_PIXELS, MOST_PIXELS) if levels.of == GRID else depths


def _past(setup: Setup, width: int, pixels: int, depths: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """The frame before, in this one's levels, at each pixel and the next; and its rows."""
    past = np.full((pixels, 2), -1, np.int32)
    known = setup.memory.recall("depth image")
    if known is None or known[0] != width:
        return past, None
    depth, rows = known[1][:pixels], np.full(pixels, -1, np.int32)
    rows[: len(depth)] = known[2][:pixels]
    past[: len(depth), 0] = np.where(depth == 0, -1, np.searchsorted(np.sort(depths), depth))
    past[:-1, 1] = past[1:, 0]
    return past, rows


def _packed(image: Geometry, kept: np.ndarray, count: int) -> tuple[Geometry, np.ndarray]:
    """Without the empty pixels; and each pixel's row. The row before stands in for a neighbour that is gone."""
    pixels, rows = np.flatnonzero(kept), np.maximum(np.cumsum(kept, dtype=np.int32) - 1, 0)
    if len(pixels) != count:
        raise CorruptStreamError("a depth frame has the wrong number of points")
    xyz, near, kind, hints = (each.take(pixels, 0) for each in (image.xyz, image.near, image.kind, image.hints))
    keys, measures = ([each[pixels] for each in arrays] for arrays in (image.keys, image.measures))
    past = None if image.past is None else image.past[pixels]
    return Geometry(xyz, rows.take(near), kind, hints, keys, measures, past, image.name), rows
