"""A spinning LiDAR's frame: each row's beam and tick, its range, and then what the calibration leaves."""

from dataclasses import replace
from typing import Any

import numpy as np

from pccodec.codecs.lanes.labels import code_labels
from pccodec.codecs.lanes.last_places import code_places, code_target
from pccodec.codecs.lanes.layout import BLANK, Deal, DealtGeometry, as_they_come, by_key, dealt
from pccodec.codecs.lanes.quantities import code_low_bits
from pccodec.codecs.scan.frames.blanks import Blanks, code_patterns
from pccodec.codecs.scan.frames.calibration import Calibration
from pccodec.codecs.scan.frames.motion import move
from pccodec.codecs.scan.frames.placement import SensorPlacement, code_placed, without_idles
from pccodec.codecs.scan.frames.ranges import MOST_COUNT
from pccodec.codecs.scan.frames.sequence import ANY_TICK, MOST_SLOTS, SLOTS_A_ROW, Firings, Rings
from pccodec.codecs.scan.frames.spinning import SpinningFit, code_sensor
from pccodec.codecs.scan.frames.targets import check_type, tame
from pccodec.codecs.scan.lists import code_choice, code_flag, code_list, code_rows
from pccodec.codecs.scan.model import Setup
from pccodec.entropy.lanes.streams import LanesCoder
from pccodec.errors import CorruptStreamError
from pccodec.jit.compiling import compiled

Sequence = tuple[Deal, np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # and each row's kind, beam, tick and firing


def code(
    coder: LanesCoder, setup: Setup, frame: SpinningFit | None, placement: SensorPlacement | None = None
) -> DealtGeometry:
    check_type(setup)
    setup.memory.keep("spinning", known := code_sensor(coder, setup, frame))
    sensor, sequence = known[0], frame and frame.sequence
    if code_flag(coder, isinstance(sequence, Rings)):
        assert not isinstance(sequence, Firings)
        lanes, kind, beam, tick, firing = _code_rings(coder, setup.count, sensor, sequence)
    else:
        assert not isinstance(sequence, Rings)
        lanes, kind, beam, tick, firing = _code_firings(coder, setup.count, sensor, sequence)
    blanks, lanes = code_blanks(coder, setup, lanes, kind, frame and frame.blanks)
    if known is setup.memory.recall("spinning") and (before := setup.memory.recall("lanes firings")):
        image, past = np.full((*known[1].rows.shape, 2), -1, np.int32), np.empty(setup.count, np.int32)
        _match(sensor.ticks, image, before, (beam, tick, kind), past)
        lanes = replace(lanes, past=past)
    setup.memory.keep("lanes firings", (beam, tick, kind))
    count, trace = code_low_bits(coder, setup.memory, "range", lanes, frame and frame.count, blanks=False)
    count = count.astype(np.int32).clip(0, MOST_COUNT)
    if len(blanks.patterns):
        count *= blanks.which == 0
    model = sensor.points(beam, tick, count)
    if code_flag(coder, frame and frame.unmoved):
        tame(model)
        model = code_places(coder, setup, model, lanes, kind, frame and frame.unmoved).coordinates(np.dtype("f8"))
    if code_flag(coder, frame and frame.motion is not None):
        tame(model)
        move(coder.floats(6, frame and frame.motion).clip(-1e3, 1e3), model)
    filled, coded = without_idles(placement, blanks, kind, model)
    own = lanes if coded is kind else lanes.with_kinds(coded)
    model = code_placed(
        placement, model, firing, lambda each, given: code_places(coder, setup, each, own, coded, given)
    )
    xyz = code_target(coder, setup, model, own, coded, frame and frame.target)
    filled.fill(xyz)
    points = dealt("spinning", xyz, kind, lanes, trace)
    if setup.has_fields:
        points.keys, points.measures = [beam, tick, firing], [count, sensor.azimuths(beam, tick)]
        points.keys += [(beam + 1) * (blanks.which == 0)] if len(blanks.patterns) else []
    return points


def code_blanks(
    coder: LanesCoder, setup: Setup, lanes: Deal, kind: np.ndarray, given: Blanks | None
) -> tuple[Blanks, Deal]:
    """Marks the blank rows in `kind`, and returns the lanes with those kinds."""
    patterns, which = code_patterns(coder, setup.dtype, given), np.zeros(len(kind), np.uint8)
    if len(patterns):
        which = code_labels(coder, lanes, given.which if given else None, np.uint8)
        if which.max() > len(patterns):
            raise CorruptStreamError("a frame names an empty row's pattern that it does not have")
        np.maximum(kind, (which != 0).view(np.uint8) * np.uint8(BLANK), out=kind)
    return Blanks(patterns, which), lanes.with_kinds(kind) if kind.any() else lanes


def _code_beams(coder: LanesCoder, sensor: Calibration, count: int, given: np.ndarray | None) -> np.ndarray:
    return code_list(coder, count, given).clip(0, len(sensor.rays) - 1).astype(np.int32)


def _code_rings(coder: LanesCoder, count: int, sensor: Calibration, given: Rings | None) -> Sequence:
    stride = code_choice(coder, sensor.ticks - 1, given and given.stride)
    lengths = np.diff(code_rows(coder, count, given and given.starts), prepend=0, append=count)
    beams = _code_beams(coder, sensor, len(lengths), given and given.beams)
    ticks, lanes = code_rows(coder, sensor.ticks, given and given.ticks).astype(np.int32), as_they_come(count)
    advances, wanted = np.full(count, stride, np.int32), given and (given.column, given.slack)
    column = _code_turns(coder, len(ticks) or sensor.ticks, advances, wanted)
    lanes = lanes.with_lag(int(lengths[0]) if (lengths == lengths[0]).all() else 0)
    return (
        lanes,
        np.zeros(count, np.uint8),
        np.repeat(beams, lengths),
        ticks.take(column) if len(ticks) else column,
        column,
    )


def _code_firings(coder: LanesCoder, count: int, sensor: Calibration, given: Firings | None) -> Sequence:
    """Which slots have a row, slot after slot; and then the ticks."""
    stride = code_choice(coder, sensor.ticks - 1, given and given.stride)
    slots = code_choice(coder, MOST_SLOTS - 1, given and len(given.beams) - 1) + 1
    beams = _code_beams(coder, sensor, slots, given and given.beams)
    offsets = code_list(coder, slots, given and given.offsets) % sensor.ticks
    turns = given and np.count_nonzero(given.slot[1:] <= given.slot[:-1])
    firings, present = code_choice(coder, SLOTS_A_ROW * count // slots + 1, turns) + 1, None
    if given is not None:
        _mark(given.slot, (present := np.zeros(slots * firings, np.uint8)).reshape(slots, firings))
    present = code_labels(coder, as_they_come(slots * firings).with_lag(firings), present, np.uint8)
    if np.count_nonzero(present) != count:
        raise CorruptStreamError("a frame's firings do not hold its number of rows")
    _list_rows(present.reshape(slots, firings), stride, offsets, listed := np.empty((3, count + 1), np.int32))
    slot, firing, advances = listed[:, :count]
    tick = _code_turns(coder, sensor.ticks, advances, given and (given.tick, given.slack), slot, slots)
    lanes, kind = by_key(beam := beams.take(slot), len(sensor.rays)), np.zeros(count, np.uint8)
    if len(set(beams.tolist())) < slots:
        _mark_echoes(lanes.order, firing, kind)
    return lanes, kind, beam, tick, firing


def _code_turns(coder: LanesCoder, period: int, advances: np.ndarray, given: Any, *guide: Any) -> np.ndarray:
    """Places on a circle, each about `advances` on from the one before. `given` has those, and their slack or None."""
    places, residuals = np.empty(len(advances), np.int32), None
    if given is not None:
        slack = np.zeros(len(advances), np.uint8) if given[1] is None else given[1]
        _find_turns(period, advances, given[0].astype(np.int32, copy=False), slack, residuals := np.empty_like(places))
    residuals = code_labels(coder, as_they_come(len(places)), residuals, np.int32, *guide)
    _turn(period, advances, residuals, places)
    return places


@compiled
def _match(ticks: int, image: Any, before: Any, now: Any, past: Any) -> None:
    """For each row, the last row of the frame before with its beam, its place around the turn, and its kind of echo."""
    scale = (image.shape[1] << 32) // ticks
    for (beam, tick, kind), is_now in ((before, False), (now, True)):
        for row in range(len(beam)):
            at = np.uint32(beam[row]), np.uint32(tick[row] * scale + (scale >> 1) >> 32), np.uint32(kind[row] & 1)
            if is_now:
                past[row] = image[at]
            elif kind[row] != BLANK:
                image[at] = row


@compiled
def _mark(slot: Any, present: Any) -> None:
    """Each row's slot in its firing."""
    firing = 0
    for row in range(len(slot)):
        firing += row > 0 and slot[row] <= slot[row - 1]
        present[np.uint32(slot[row]), firing] = 1


@compiled
def _list_rows(present: Any, stride: int, offsets: Any, listed: Any) -> None:
    """Each row's slot, its firing, and its tick's expected advance. `listed` has room for one more row."""
    row = last = 0
    for firing in range(present.shape[1]):
        for slot in range(len(present)):
            due, is_there = firing * stride + offsets[slot], present[slot, firing] != 0
            listed[0, np.uint32(row)], listed[1, np.uint32(row)], listed[2, np.uint32(row)] = slot, firing, due - last
            row, last = row + is_there, due if is_there else last


@compiled
def _mark_echoes(order: Any, firing: Any, kind: Any) -> None:
    """A row is an earlier echo if the next in line is of the same firing."""
    for place in range(1, len(order)):
        row = np.uint32(order[place - 1])
        kind[row] = firing[row] == firing[np.uint32(order[place])]


@compiled
def _find_turns(period: int, advances: Any, wanted: Any, slack: Any, residuals: Any) -> None:
    """What `_turn` needs to come within its slack of each wanted place."""
    place = 0
    for row in range(len(advances)):
        place += advances[row]
        place = place if 0 <= place < period else place % period
        away = 0 if wanted[row] == ANY_TICK or abs(wanted[row] - place) <= slack[row] else wanted[row] - place
        place += away
        residuals[row] = away - period if 2 * away > period else away + period if 2 * away < -period else away


@compiled
def _turn(period: int, advances: Any, residuals: Any, places: Any) -> None:
    """Each place is the last one, plus its advance and its residual."""
    place = np.int64(0)
    for row in range(len(advances)):
        place += np.int64(advances[row]) + np.int64(residuals[row])
        places[row] = place = place if 0 <= place < period else place % period
