"""The model of a spinning LiDAR's frame: each row's beam and tick, its range, and then what the calibration leaves."""

from dataclasses import replace

import numpy as np

from pccodec.entropy.streams import Coder
from pccodec.errors import CorruptStreamError
from pccodec.tiles.scan.frames.blanks import code_blanks
from pccodec.tiles.scan.frames.calibration import Calibration, code_calibration
from pccodec.tiles.scan.frames.last_places import code_places
from pccodec.tiles.scan.frames.motion import move, posed
from pccodec.tiles.scan.frames.neighbours import MOST_PLACES, Image, Links, empty_image, link
from pccodec.tiles.scan.frames.ranges import BLANK, LATER, code_ranges, code_resemblance
from pccodec.tiles.scan.frames.search.frame import Frame
from pccodec.tiles.scan.frames.search.frame import fit as fit
from pccodec.tiles.scan.frames.sequence import Firings, Rings, code_firings, code_rings
from pccodec.tiles.scan.frames.targets import check_type, code_target, tame
from pccodec.tiles.scan.lists import code_choice, code_flag
from pccodec.tiles.scan.model import Geometry, Setup

_WAVERING = 32  # counts


def code(coder: Coder, setup: Setup, frame: Frame | None) -> Geometry:
    check_type(setup)
    sensor, past = _code_sensor(coder, setup, frame)
    sequence = frame and frame.sequence
    if code_flag(coder, isinstance(sequence, Rings)):
        assert not isinstance(sequence, Firings)
        beam, tick, firing = code_rings(coder, setup, sensor, sequence)
    else:
        assert not isinstance(sequence, Rings)
        beam, tick, firing = code_firings(coder, setup, sensor, past, sequence)
    image = empty_image(sensor, past.rows.shape[1])
    links = link(sensor.ticks, image, beam, tick)
    near, kind, after = links.near, links.kind, np.roll(past.counts, -1, 1)

    seen = past.echoes | np.roll(past.echoes, -1, 1) << 2
    blanks = code_blanks(coder, setup, near, seen.take(links.place), frame and frame.blanks)
    kind[blanks.which != 0] = BLANK
    earlier = np.stack([past.counts, after], 2).reshape(-1, 2).take(links.place, 0)
    resembles = code_resemblance(coder, near, kind, earlier, frame and frame.count)
    count, hints = code_ranges(coder, setup.memory.net("range"), near, kind, links.gaps, earlier, frame and frame.count)
    xyz = _code_points(coder, setup, sensor.points(beam, tick, count), links, frame)
    blanks.fill(xyz)

    setup.memory.keep("spinning", (sensor, _filled(image, _averaged(count, earlier[:, 0]), kind)))
    count *= kind != BLANK
    measures = [count, sensor.azimuths(beam, tick)]
    rows = past.rows.take(links.place) if resembles else None
    keys = [beam, tick, np.minimum(firing, 1 << 20)]
    if len(blanks.patterns):
        keys.append((beam + 1) * (kind != BLANK))  # a field of ranges has each beam's own zero, but 0 for no return
    return Geometry(xyz, near, kind, hints, keys, measures, rows, "spinning")


def _code_sensor(coder: Coder, setup: Setup, frame: Frame | None) -> tuple[Calibration, Image]:
    """The calibration, and the frame before if that had the same one."""
    known = setup.memory.recall("spinning")
    if code_flag(coder, frame and known and frame.sensor is known[0]):
        if known is None:
            raise CorruptStreamError("this frame continues a stream, and needs the frame before it")
        return known
    sensor = code_calibration(coder, frame and frame.sensor)
    return sensor, empty_image(sensor, code_choice(coder, MOST_PLACES - 1, frame and frame.places - 1) + 1)


def _code_points(coder: Coder, setup: Setup, model: np.ndarray, links: Links, frame: Frame | None) -> np.ndarray:
    """From the calibration's points to the cloud's."""
    if code_flag(coder, frame and frame.unmoved):
        tame(model)
        unmoved = code_places(coder, setup, model, links.near, links.kind, frame and frame.unmoved)
        model = unmoved.coordinates(np.dtype("f8"))
    if (motion := _code_numbers(coder, 6, 1e3, frame and frame.motion)) is not None:
        tame(model)
        move(motion, model)
    if (pose := _code_numbers(coder, 12, 1e6, frame and frame.pose)) is not None:
        model = posed(pose.reshape(3, 4), model)
    return code_target(coder, setup, model, links.near, links.kind, frame and frame.target)


def _code_numbers(coder: Coder, count: int, limit: float, values: np.ndarray | None) -> np.ndarray | None:
    if not code_flag(coder, values is not None):
        return None
    return coder.floats(count, values).clip(-limit, limit)


def _averaged(count: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """A range that only wavers is remembered as a running mean, which has less noise than any one frame."""
    change = count - earlier
    return count - ((earlier >= 0) & (np.abs(change) <= _WAVERING)) * (change >> 1)


def _filled(image: Image, count: np.ndarray, kind: np.ndarray) -> Image:
    """What the next frame may know of this one. A place that rounding left empty repeats the one before it."""
    rows = np.where(image.rows < 0, np.roll(image.rows, 1, 1), image.rows)
    kinds = np.append(kind, np.uint8(BLANK)).take(rows)
    echoes = (kinds != BLANK).view(np.uint8) + (kinds == LATER)
    return replace(image, rows=rows, counts=np.where(kinds == BLANK, -1, count.take(rows)), echoes=echoes)
