"""Each row's track: a beam, or a place along the scan lines. A track's rows look in nearly the same direction."""

from typing import Any, NamedTuple

import numpy as np

from pccodec.codecs.scan.lists import code_choice, code_flag
from pccodec.codecs.scan.memory import FrameMemory
from pccodec.codecs.scan.polar.choices import CANDIDATES, NONE, PATTERNS, code_candidate
from pccodec.entropy.serial.contexts import pack
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.entropy.serial.symbols import code_symbol
from pccodec.jit.compiling import compiled
from pccodec.jit.maths import bit_length

MOST_TRACKS = 1 << 16
SUCCESSORS = 3  # that each track remembers
LOOK_AHEAD = 64  # tracks, for one that was in the last line


class Tracks(NamedTuple):
    total: int
    track: np.ndarray  # int32
    periodic: bool = False  # the tile's rows, blank ones included, take each track in turn


def code_tracks(coder: SerialCoder, memory: FrameMemory, rows: np.ndarray, given: Tracks | None) -> np.ndarray:
    """`rows` are the points' places among the tile's rows."""
    total = code_choice(coder, MOST_TRACKS - 1, given and given.total - 1) + 1
    if code_flag(coder, given and given.periodic):
        return (rows % total).astype(np.int32)
    track = given.track if given else np.zeros(len(rows), np.int32)
    counts = memory.counts("polar tracks", len(rows)), memory.counts("polar jumps", len(rows))
    state = np.zeros(PATTERNS, np.uint8), np.zeros(CANDIDATES, np.int64), np.zeros((total, SUCCESSORS + 2), np.int64)
    coder.reserve(2 * len(rows))
    _code(coder.state, counts, state, track)
    coder.check()
    return track


@compiled
def _code(coder: Any, counts: Any, state: Any, track: Any) -> None:
    """Each row's track, predicted from the row before's: what has followed that, or the next ones in number."""
    (of_choices, of_jumps), (usual, candidates, known) = counts, state
    total, before, recent, line = len(known), 0, 0, 1
    width, choices, seen = max(bit_length(total - 1), 1), SUCCESSORS, SUCCESSORS + 1  # the last two columns of `known`
    for row in range(len(track)):
        ahead = 2
        while ahead < LOOK_AHEAD and known[(before + ahead) % total, seen] < line - 1:
            ahead += 1
        candidates[0], candidates[1] = (before + 1) % total, before
        candidates[2], candidates[3], candidates[4] = known[before, 0], known[before, 1], known[before, 2]
        candidates[5], candidates[6] = (before + ahead) % total, (before + 2) % total
        age = min(line - known[candidates[0], seen], 7)
        other = pack(known[candidates[0], choices] & 7, (min(line - known[before, seen], 7), 8), (age, 8))
        above = known[before, choices] & 0xFFF
        choice = code_candidate(coder, of_choices, usual, candidates, track[row], recent, above, other)
        if choice == NONE:
            jump = (track[row] - before) % total
            now = (before + code_symbol(coder, of_jumps, 0, width, jump, 0, recent & 7, before, before >> 3)) % total
        else:
            now = candidates[choice]
        place = 0
        while place < SUCCESSORS - 1 and known[before, place] != now:
            place += 1
        for later in range(place, 0, -1):
            known[before, later] = known[before, later - 1]
        known[before, 0], known[before, choices] = now, known[before, choices] * 8 + choice & 0xFFF
        known[before, seen], line = line, line + (now < before)
        track[row], before, recent = now, now, recent * 8 + choice & 0xFFF
        if coder.overrun:
            return


def rows_above(track: np.ndarray) -> np.ndarray:
    """The row before on the same track, or for a track's first row, the row before."""
    order = np.argsort(track.astype(np.uint16), kind="stable").astype(np.int32)
    above = np.maximum(np.arange(len(track), dtype=np.int32) - 1, 0)
    same = track.take(order[1:]) == track.take(order[:-1])
    above[order[1:][same]] = order[:-1][same]
    return above
