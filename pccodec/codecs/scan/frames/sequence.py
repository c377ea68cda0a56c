"""Which beam and tick each row has. Rows come firing by firing, or ring by ring."""

from dataclasses import dataclass
from typing import Any, final

import numpy as np

from pccodec.codecs.scan.frames.calibration import Calibration
from pccodec.codecs.scan.frames.neighbours import Image
from pccodec.codecs.scan.lists import code_choice, code_list, code_rows
from pccodec.codecs.scan.model import Setup
from pccodec.entropy.serial.residuals import code_residual
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.entropy.serial.symbols import code_symbol
from pccodec.errors import CorruptStreamError
from pccodec.jit.compiling import compiled, inner

MOST_SLOTS = 1024
SLOTS_A_ROW = 16  # a frame may be this sparse, on average
ANY_TICK = -1  # a blank row takes whichever tick is cheapest
ESCAPE = 15


@final
@dataclass(frozen=True)
class Firings:
    """Each firing goes through the same slots, and leaves out those with no row. A beam has a slot for each echo."""

    stride: int  # ticks from one firing to the next
    beams: np.ndarray  # of each slot
    offsets: np.ndarray  # each slot's ticks after its firing's
    slot: np.ndarray  # of each row
    tick: np.ndarray
    slack: np.ndarray | None = None  # by how many ticks each row may be out, under a bound

    def numbers(self) -> np.ndarray:
        """Each row's firing."""
        return np.concatenate([[0], np.cumsum(self.slot[1:] <= self.slot[:-1])])


@final
@dataclass(frozen=True)
class Rings:
    """Runs of rows, each of one beam. They step through the ticks at which the sensor fired."""

    stride: int  # columns from one row to the next
    starts: np.ndarray  # each run's first row, but for row 0
    beams: np.ndarray  # of each run
    ticks: np.ndarray  # of each column, rising; empty if every tick is a column
    column: np.ndarray  # of each row
    slack: np.ndarray | None = None  # as for firings, if every tick is a column


def code_firings(
    coder: SerialCoder, setup: Setup, sensor: Calibration, past: Image, given: Firings | None
) -> list[np.ndarray]:
    """Each row's beam, tick and firing."""
    stride = code_choice(coder, sensor.ticks - 1, given and given.stride)
    slots = code_choice(coder, MOST_SLOTS - 1, given and len(given.beams) - 1) + 1
    beams = _indices(code_list(coder, slots, given and given.beams), len(sensor.rays))
    offsets = code_list(coder, slots, given and given.offsets) % sensor.ticks
    slot, tick = (given.slot.copy(), given.tick.copy()) if given else np.zeros((2, setup.count), np.int32)
    firing, memory = np.zeros(setup.count, np.int32), setup.memory
    learners = (
        memory.counts("slots", setup.count),
        memory.counts("firing ticks", setup.count),
        memory.tables("ticks", 2),
    )
    histories = np.zeros(slots, np.int64), np.zeros(len(sensor.rays) + 2, np.int64)
    coder.reserve(SLOTS_A_ROW * setup.count // 8 + 2 * setup.count + slots)
    layout = sensor.ticks, stride, beams, offsets, past.rank, past.shifts, past.echoes
    rows = _code_firings(coder.state, learners, histories, layout, _slack(given, setup.count), slot, tick, firing)
    coder.check()
    if rows < setup.count:
        raise CorruptStreamError("a frame's firings are emptier than is allowed")
    return [beams.take(slot), tick, firing]


def code_rings(coder: SerialCoder, setup: Setup, sensor: Calibration, given: Rings | None) -> list[np.ndarray]:
    """Each row's beam, tick and column."""
    stride = code_choice(coder, sensor.ticks - 1, given and given.stride)
    lengths = np.diff(code_rows(coder, setup.count, given and given.starts), prepend=0, append=setup.count)
    beams = _indices(code_list(coder, len(lengths), given and given.beams), len(sensor.rays))
    ticks = code_rows(coder, sensor.ticks, given and given.ticks).astype(np.int32)
    column = given.column.copy() if given else np.zeros(setup.count, np.int32)
    used = np.full(len(ticks) or sensor.ticks, -9, np.int32)
    coder.reserve(2 * setup.count)
    learners = setup.memory.counts("ring ticks", setup.count), setup.memory.tables("ticks", 2)
    _code_rings(coder.state, *learners, stride, lengths, used, _slack(given, setup.count), column)
    coder.check()
    return [np.repeat(beams, lengths), ticks.take(column) if len(ticks) else column, column]


def _slack(given: Firings | Rings | None, count: int) -> np.ndarray:
    return np.zeros(count, np.uint8) if given is None or given.slack is None else given.slack


def _indices(values: np.ndarray, count: int) -> np.ndarray:
    if values.min() < 0 or values.max() >= count:
        raise CorruptStreamError("a frame names a beam that it does not have")
    return values.astype(np.int32)


@inner
def _code_tick(coder: Any, counts: Any, table: Any, ticks: int, guess: int, tick: int, contexts: Any) -> Any:
    """The tick, and a symbol for how far it is from the guess, which is from 0 to `ticks` - 1."""
    residual = 0
    if tick != guess and tick != ANY_TICK:
        residual = tick - guess
        residual += ticks if 2 * residual < -ticks else -ticks if 2 * residual > ticks else 0
    symbol = residual + 4 if -4 < residual < 11 and residual else ESCAPE if residual else 0
    symbol = code_symbol(coder, counts, 0, 4, symbol, contexts[0], contexts[1], contexts[2], contexts[3])
    if symbol == 0:
        return guess, 0
    return (guess + (code_residual(coder, table, 2, residual) if symbol == ESCAPE else symbol - 4)) % ticks, symbol


@inner
def _wrapped(tick: int, ticks: int) -> int:
    """`tick % ticks`, for a tick within a revolution of that."""
    return tick - ticks if tick >= ticks else tick + ticks if tick < 0 else tick


@compiled
def _code_firings(
    coder: Any, learners: Any, histories: Any, layout: Any, slack: Any, slot: Any, tick: Any, firing: Any
) -> int:
    """Whether each slot has a row, predicted from its own and its neighbours' last firings; then the row's tick."""
    (presence, counts, tables), (of_slot, of_rank) = learners, histories
    ticks, stride, beams, offsets, rank, shifts, past = layout
    row = at = number = base = recent = symbols = turned = 0
    fresh, places = 1, past.shape[1]
    for _ in range(SLOTS_A_ROW * len(slot) + 2 * len(beams)):
        beam, guess = beams[at], _wrapped(base + offsets[at], ticks)
        here = rank[beam] + 1
        # `of_rank` has the firing of a beam's last row and, in its low byte, which firings up to that had one.
        fired = (of_rank[here] >> 8 == number + 1) * 1
        beside = 0
        for other in (here - 1, here + 1):
            beside = beside * 8 + ((of_rank[other] & 255) << min(number + 1 - (of_rank[other] >> 8), 8) & 7)
        seen = np.int64(past[beam, (guess + shifts[beam]) * places // ticks % places]) if places > 1 else 0
        own = of_slot[at]
        by_own, by_neighbours = ((own & 255) * 2 + fired) * 4 + seen, ((own & 7) * 64 + beside) * 2 + fired
        by_recent = ((recent & 63) * 4 + (own & 3)) * 4 + seen
        by_slot = (at * 4 + (own & 3)) * 4 + (recent & 1) * 2 + fired
        present = code_symbol(coder, presence, own & 1, 1, slot[row] == at, by_own, by_neighbours, by_recent, by_slot)
        of_slot[at], recent = own * 2 + present & 255, recent * 2 + present & 255
        if present:
            pair = at * MOST_SLOTS + slot[max(row - 1, 0)] if row else 0
            by_last = (symbols & 255) * 2 + fresh if fresh or not symbols else at * 2 + (1 << 20)
            by_turn, by_history = (at * 16 + turned) * 2 + fresh, ((symbols & 4095) * 16 + turned) * 2 + fresh
            contexts = by_last, pair * 16 + (symbols & 15), by_turn, by_history
            wanted = guess if abs(tick[row] - guess) <= slack[row] else tick[row]
            tick[row], symbol = _code_tick(coder, counts, tables[fresh], ticks, guess, wanted, contexts)
            base, symbols = _wrapped(tick[row] - offsets[at], ticks), symbols * 16 + symbol & 0xFFFF_FFFF
            if not fired:
                of_rank[here] = (number + 1) << 8 | (
                    (of_rank[here] & 255) << min(number + 1 - (of_rank[here] >> 8), 8) | 1
                ) & 255
            slot[row], firing[row], turned, fresh, row = at, number, symbol if fresh else turned, 0, row + 1
            if row == len(slot) or coder.overrun:
                break
        at += 1
        if at == len(beams):
            at, fresh, number, base = 0, 1, number + 1, _wrapped(base + stride, ticks)
    return row


@compiled
def _code_rings(
    coder: Any, counts: Any, tables: Any, stride: int, lengths: Any, used: Any, slack: Any, column: Any
) -> None:
    """Each row's column, predicted from the row before's and from the columns that the last two rings used."""
    row = start = 0
    columns = len(used)
    stride %= columns
    for run in range(len(lengths)):
        guess, symbols = start, 0
        for place in range(lengths[run]):
            # How long ago a ring used each of the next columns: the one before, the one before that, or neither.
            ahead, probe = 0, guess
            for _ in range(4):
                ahead, probe = ahead * 3 + min(max(run - 1 - used[probe], 0), 2), _wrapped(probe + 1, columns)
            by_last = (symbols & 255) * 3 + ahead // 27 if place else -1
            by_steadiness = ahead * 4 + (symbols & 255 != 0) * 2 + (symbols != 0)
            contexts = by_last, ahead * 16 + (symbols & 15), symbols & 0xFFFF, by_steadiness
            wanted = guess if abs(column[row] - guess) <= slack[row] else column[row]
            column[row], symbol = _code_tick(coder, counts, tables[0 if place else 1], columns, guess, wanted, contexts)
            start = start if place else column[row]
            used[column[row]], symbols = run, symbols * 16 + symbol & 0xFFFF_FFFF
            guess, row = _wrapped(column[row] + stride, columns), row + 1
