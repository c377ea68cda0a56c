"""A depth camera's frame: which pixels have a depth, each one's level, and then x and y from those."""

from dataclasses import replace

import numpy as np

from pccodec.codecs.lanes.last_places import code_places, code_target
from pccodec.codecs.lanes.layout import PADDING, Deal, DealtGeometry, as_they_come, dealt
from pccodec.codecs.lanes.quantities import code_low_bits
from pccodec.codecs.lanes.spinning import code_blanks
from pccodec.codecs.scan.frames.camera import code_camera
from pccodec.codecs.scan.frames.depth import DepthFit, code_levels, most_pixels
from pccodec.codecs.scan.frames.placement import SensorPlacement, code_placed
from pccodec.codecs.scan.frames.targets import check_type
from pccodec.codecs.scan.lists import code_choice, code_flag
from pccodec.codecs.scan.model import Setup
from pccodec.entropy.lanes.streams import LanesCoder
from pccodec.errors import CorruptStreamError


def code(
    coder: LanesCoder, setup: Setup, picture: DepthFit | None, placement: SensorPlacement | None = None
) -> DealtGeometry:
    check_type(setup)
    camera, pixels = code_camera(coder, picture and picture.camera), setup.count
    if packed := code_flag(coder, picture and picture.packed):
        pixels = code_choice(coder, most_pixels(setup.count) - 1, picture and len(picture.level) - 1) + 1
    depths, units = code_levels(coder, setup.count, picture and picture.levels)
    lanes, kind = as_they_come(pixels).with_lag(camera.width), np.zeros(pixels, np.uint8)
    blanks, lanes = code_blanks(coder, setup, lanes, kind, picture and picture.blanks)
    if setup.memory.recall("lanes image") == (camera.width, pixels, packed) and not packed:
        lanes = replace(lanes, past=lanes.order)
    setup.memory.keep("lanes image", (camera.width, pixels, packed))
    level, trace = code_low_bits(
        coder, setup.memory, "depth", lanes, picture and picture.level.astype(np.int64), blanks=False
    )
    level *= kind == 0
    lines = np.pad(level, (0, -pixels % camera.width)).reshape(-1, camera.width)
    depth = depths.take(lines, mode="clip")
    model = camera.points(depth, units.take(lines, mode="clip"))[:pixels]
    model = code_placed(placement, model, None, lambda each, given: code_places(coder, setup, each, lanes, kind, given))
    xyz = code_target(coder, setup, model, lanes, kind, picture and picture.target)
    blanks.fill(xyz)

    kept = np.flatnonzero(kind == 0) if packed else slice(None)
    points = dealt(
        "depth", xyz[kept], kind[kept], _without_blanks(lanes, kind, setup.count) if packed else lanes, trace
    )
    if setup.has_fields:
        down, across = np.divmod(np.arange(pixels, dtype=np.int32)[kept], np.int32(camera.width))
        points.keys, points.measures = [across, down], [(depth.ravel()[:pixels] * (kind == 0))[kept]]
    return points


def _without_blanks(lanes: Deal, kind: np.ndarray, count: int) -> Deal:
    """The pixels keep their places in the lanes, where the blank ones become padding."""
    if len(kind) - np.count_nonzero(kind) != count:
        raise CorruptStreamError("a depth frame has the wrong number of points")
    rows = np.append(np.where(kind, count, np.cumsum(kind == 0) - 1), count).astype(np.int32).take(lanes.rows)
    return Deal(np.arange(count, dtype=np.int32), rows, (rows == count).view(np.uint8) * np.uint8(PADDING), lanes.lag)
