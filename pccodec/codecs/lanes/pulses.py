"""A survey's pulses: each point's scanner channel and echo, and its time as whole beats and what is left."""

from typing import Any, NamedTuple

import numpy as np

from pccodec.codecs.lanes.labels import code_labels, common_values
from pccodec.codecs.lanes.layout import LAST_ECHO, Deal, as_they_come, by_key
from pccodec.codecs.lanes.quantities import code_quantities
from pccodec.codecs.scan.columns.column import WIDE_BITS, code_mapping, code_values
from pccodec.codecs.scan.gridded.pulses import TIME_TYPES, Clock, Pulses
from pccodec.codecs.scan.lists import code_choice, code_flag, code_integer, code_real
from pccodec.codecs.scan.memory import FrameMemory
from pccodec.entropy.lanes.streams import LanesCoder
from pccodec.errors import CorruptStreamError
from pccodec.jit.compiling import compiled
from pccodec.jit.maths import nearest

CHANNELS = 4
_GUIDES = 4
_LISTED_SHARE = 0.9  # of the values must be common ones, or else they are coded as quantities


class DealtPulses(NamedTuple):
    lanes: Deal  # channel after channel
    kind: np.ndarray
    pulses: np.ndarray  # uint8: fired since the point before on the same channel
    keys: list[np.ndarray]
    measures: list[np.ndarray]


def code_pulses(coder: LanesCoder, memory: FrameMemory, count: int, given: Pulses | None) -> DealtPulses:
    lanes = as_they_come(count)
    channel = code_labels(coder, lanes, given and (given.echoes >> 8).astype(np.uint8), np.uint8) & CHANNELS - 1
    lanes = by_key(channel.astype(np.int32), CHANNELS) if channel.any() else lanes
    echo = code_labels(coder, lanes, given and given.echoes.astype(np.uint8), np.uint8)
    number, returns = echo >> 4, echo & 15
    kind, pulses, measures = (number < returns).view(np.uint8), np.empty(count, np.uint8), []
    _mark_pulses(lanes.order, kind, pulses)
    # Some files have left out the first echoes, and so their later ones mostly start pulses.
    if not code_flag(coder, given and 2 * np.count_nonzero(pulses & (number > 1)) > np.count_nonzero(number > 1)):
        pulses = (number <= 1).view(np.uint8)
    if code_flag(coder, given and given.clock):
        times, beats = _code_clock(coder, memory, lanes, pulses, given and given.clock)
        measures = [times]
        if code_flag(coder, given and given.clock and given.clock.fine):
            pulses = beats
    return DealtPulses(lanes.with_kinds(kind), kind, pulses, [channel, number, returns], measures)


def _code_clock(
    coder: LanesCoder, memory: FrameMemory, lanes: Deal, is_first: np.ndarray, given: Clock | None
) -> tuple[np.ndarray, np.ndarray]:
    """The times, and the beats since the time before, as uint8."""
    time, count = given and given.time, len(is_first)
    dtype = TIME_TYPES[code_choice(coder, len(TIME_TYPES) - 1, time and TIME_TYPES.index(time.values.dtype))]
    mapping = code_mapping(coder, dtype, count, time and time.mapping, WIDE_BITS, tables=False)
    if not 1 <= (beat := code_real(coder, given and given.beat)) <= 2.0**WIDE_BITS:
        raise CorruptStreamError("a survey's pulse rate is out of range")
    first, beats, left = code_integer(coder, time and time.indices[lanes.order[0]]), None, None
    if time is not None:
        beats, left = np.empty((2, count), np.int64)
        _count_beats(lanes.order, beat, first, time.indices, beats, left)
    beats = _code_waits(coder, memory, "beats", lanes, beats, is_first)
    few = np.empty(count, np.uint8)
    beats.clip(0, 255, out=few, casting="unsafe")
    left = _code_waits(coder, memory, "ticks", lanes, left, np.minimum(few, _GUIDES - 1))
    if time is None:
        _add_beats(lanes.order, beat, first, mapping.top, beats, left)
    return code_values(coder, dtype, mapping, time.indices if time else left, time and time.values), few


def _code_waits(
    coder: LanesCoder, memory: FrameMemory, name: str, lanes: Deal, given: np.ndarray | None, guide: np.ndarray
) -> np.ndarray:
    if code_flag(coder, given is not None and common_values(given)[1].sum() > _LISTED_SHARE):
        return code_labels(coder, lanes, given, np.int64, guide, _GUIDES)
    return code_quantities(coder, memory, name, lanes.with_kinds((guide == 0).view(np.uint8)), given)[0]


@compiled
def _mark_pulses(order: Any, kind: Any, follows_last: Any) -> None:
    """Whether the row before in line was its pulse's last echo."""
    before = LAST_ECHO
    for row in order:
        follows_last[np.uint32(row)], before = before == LAST_ECHO, int(kind[np.uint32(row)])


@compiled
def _count_beats(order: Any, beat: float, last: int, ticks: Any, beats: Any, left: Any) -> None:
    """Each wait from the row before in line, as whole beats and what those leave."""
    for place in order:
        row = np.uint32(place)
        wait, last = ticks[row] - last, ticks[row]
        beats[row] = nearest(np.float64(wait) * (1 / beat))
        left[row] = wait - nearest(np.float64(beats[row]) * beat)


@compiled
def _add_beats(order: Any, beat: float, last: int, top: int, beats: Any, left: Any) -> None:
    """The inverse of `_count_beats`. The ticks take the place of `left`."""
    for place in order:
        row = np.uint32(place)
        last += nearest(np.float64(beats[row]) * beat) + left[row]
        left[row] = min(max(last, 0), top)
