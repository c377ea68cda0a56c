"""The model of a spinning LiDAR's frame: each row's beam and tick, its range, and then what the calibration leaves."""

from dataclasses import dataclass, replace
from typing import final

import numpy as np

from pccodec.codecs.scan.frames.blanks import Blanks, code_blanks
from pccodec.codecs.scan.frames.calibration import SMOOTHED, Calibration, code_calibration
from pccodec.codecs.scan.frames.following import Guide, code_guide, remembered
from pccodec.codecs.scan.frames.last_places import code_places
from pccodec.codecs.scan.frames.motion import move, posed
from pccodec.codecs.scan.frames.neighbours import MOST_PLACES, Image, Links, empty_image, link
from pccodec.codecs.scan.frames.placement import SensorPlacement, code_placed, without_idles
from pccodec.codecs.scan.frames.places import Places
from pccodec.codecs.scan.frames.ranges import BLANK, code_ranges
from pccodec.codecs.scan.frames.sequence import Firings, Rings, code_firings, code_rings
from pccodec.codecs.scan.frames.smoothing import PARTS, code_smoothing
from pccodec.codecs.scan.frames.targets import Target, check_type, code_target, tame
from pccodec.codecs.scan.lists import code_choice, code_flag
from pccodec.codecs.scan.model import Fit, Geometry, Setup
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.errors import CorruptStreamError


@final
@dataclass(kw_only=True)
class SpinningFit(Fit):
    sensor: Calibration
    places: int  # of the range image, if the calibration is new
    sequence: Firings | Rings
    blanks: Blanks
    count: np.ndarray
    lost: np.ndarray | None = None  # of each count by rounding, if the formula smooths them
    guide: Guide
    unmoved: Places | None  # the points before `motion`, if they lie on a grid
    motion: np.ndarray | None
    placement: SensorPlacement | None  # for `sources` to code
    target: Target


def code(
    coder: SerialCoder, setup: Setup, frame: SpinningFit | None, placement: SensorPlacement | None = None
) -> Geometry:
    check_type(setup)
    sensor, past = code_sensor(coder, setup, frame)
    sequence = frame and frame.sequence
    if code_flag(coder, isinstance(sequence, Rings)):
        assert not isinstance(sequence, Firings)
        beam, tick, firing = code_rings(coder, setup, sensor, sequence)
    else:
        assert not isinstance(sequence, Rings)
        beam, tick, firing = code_firings(coder, setup, sensor, past, sequence)
    image = empty_image(sensor, past.rows.shape[1])
    links = link(sensor.ticks, image, beam, tick)
    near, kind = links.near, links.kind

    seen = past.echoes | np.roll(past.echoes, -1, 1) << 2
    blanks = code_blanks(coder, setup, near, seen.take(links.place), frame and frame.blanks)
    kind[blanks.which != 0] = BLANK
    earlier, past_rows = code_guide(coder, sensor, past, links, frame and frame.guide)
    count, hints = code_ranges(coder, setup.memory.net("range"), near, kind, links.gaps, earlier, frame and frame.count)
    if sensor.formula.products == SMOOTHED:
        finer = code_smoothing(coder, near, kind, count, frame and frame.lost)
        model = replace(sensor, step=sensor.step / PARTS).points(beam, tick, finer)
    else:
        model = sensor.points(beam, tick, count)
    tame(model)
    if not coder.fast:
        rows = np.flatnonzero(kind != BLANK)
        image = replace(image, points=(rows, beam.take(rows), model.take(rows, 0)))
    model = _code_moves(coder, setup, model, links, frame)
    filled, coded = without_idles(placement, blanks, kind, model)
    model = code_placed(
        placement, model, firing, lambda each, given: code_places(coder, setup, each, near, coded, given)
    )
    xyz = code_target(coder, setup, model, near, coded, frame and frame.target)
    filled.fill(xyz)

    setup.memory.keep("spinning", (sensor, remembered(image, kind, count, earlier[:, 0])))
    count *= kind != BLANK
    measures = [count, sensor.azimuths(beam, tick)]
    keys = [beam, tick, np.minimum(firing, 1 << 20)]
    if len(blanks.patterns):
        keys.append((beam + 1) * (kind != BLANK))  # a field of ranges has each beam's own zero, but 0 for no return
    return Geometry(xyz, near, kind, hints, keys, measures, past_rows, "spinning")


def code_sensor(coder: SerialCoder, setup: Setup, frame: SpinningFit | None) -> tuple[Calibration, Image]:
    """The calibration, and the frame before if that had the same one. Scan and lanes tiles do not follow each other."""
    known = setup.memory.recall("spinning") if setup.memory.recall("spinning coder") is type(coder) else None
    setup.memory.keep("spinning coder", type(coder))
    if code_flag(coder, frame and known and frame.sensor is known[0]):
        if known is None:
            raise CorruptStreamError("this frame continues a stream, and needs the frame before it")
        return known
    sensor = code_calibration(coder, frame and frame.sensor)
    return sensor, empty_image(sensor, code_choice(coder, MOST_PLACES - 1, frame and frame.places - 1) + 1)


def _code_moves(
    coder: SerialCoder, setup: Setup, model: np.ndarray, links: Links, frame: SpinningFit | None
) -> np.ndarray:
    """From the calibration's points to those that software moved."""
    if code_flag(coder, frame and frame.unmoved):
        unmoved = code_places(coder, setup, model, links.near, links.kind, frame and frame.unmoved)
        model = unmoved.coordinates(np.dtype("f8"))
    if (motion := _code_numbers(coder, 6, 1e3, frame and frame.motion)) is not None:
        tame(model)
        move(motion, model)
    if (pose := _code_numbers(coder, 12, 1e6, None)) is not None:  # later encoders use a Placement
        model = posed(pose.reshape(3, 4), model)
    return model


def _code_numbers(coder: SerialCoder, count: int, limit: float, values: np.ndarray | None) -> np.ndarray | None:
    if not code_flag(coder, values is not None):
        return None
    return coder.floats(count, values).clip(-limit, limit)
