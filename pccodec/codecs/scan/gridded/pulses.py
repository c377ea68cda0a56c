"""A survey's pulses: which echo of which scanner channel each point is, and when it was fired."""

from dataclasses import dataclass
from typing import Any, final

import numpy as np

from pccodec.codecs.scan.columns.column import WIDE_BITS, Column, code_mapping, code_values
from pccodec.codecs.scan.lists import code_choice, code_flag, code_integer, code_list, code_real
from pccodec.codecs.scan.memory import FrameMemory
from pccodec.entropy.serial.contexts import pack
from pccodec.entropy.serial.numbers import code_number
from pccodec.entropy.serial.residuals import code_residual, code_token
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.entropy.serial.symbols import code_symbol
from pccodec.errors import CorruptStreamError
from pccodec.jit.compiling import compiled, inner
from pccodec.jit.maths import bit_length, log2, nearest, size

MOST_CHOICES = 255
TIME_TYPES = tuple(np.dtype(name) for name in ("f8", "f4", "i8", "u8", "i4", "u4"))
_QUICK_CONTEXTS = 1024


@final
@dataclass(frozen=True)
class Clock:
    """Times as ticks. A wait is the ticks from one row to the next."""

    time: Column
    waits: np.ndarray  # the common ones, the commonest first
    beat: float  # ticks from one pulse to the next
    fine: bool  # the ticks tell pulses apart
    regular: bool  # uncommon waits too are near multiples of the beat


@final
@dataclass(frozen=True)
class Pulses:
    echoes: np.ndarray  # [n] int16: channel << 8 | return number << 4 | number of returns
    clock: Clock | None


def code_pulses(coder: SerialCoder, memory: FrameMemory, count: int, given: Pulses | None) -> Pulses:
    echoes = _code_echoes(coder, memory, count, given and given.echoes)
    timed = code_flag(coder, given and given.clock)
    return Pulses(echoes, _code_clock(coder, memory, echoes, given and given.clock) if timed else None)


def _code_echoes(coder: SerialCoder, memory: FrameMemory, count: int, echoes: np.ndarray | None) -> np.ndarray:
    common, choices = None, np.zeros(count, np.uint8)
    if echoes is not None:
        seen = np.bincount(echoes)
        common = np.argsort(-seen, kind="stable")[: np.count_nonzero(seen)]
        ranks = np.zeros(len(seen), np.uint8)
        ranks[common] = np.arange(len(common))
        choices = ranks[echoes]
    listed = code_choice(coder, MOST_CHOICES - 1, None if common is None else len(common) - 1) + 1
    common = code_list(coder, listed, common) & 1023
    if listed > 1:
        # After each echo, expect the next of its pulse; or else the commonest first echo.
        places = {echo: place for place, echo in reversed(list(enumerate(common.tolist())))}
        likeliest = np.array(
            [places.get(echo + 16, 0) if echo >> 4 & 15 < echo & 15 else 0 for echo in common.tolist()]
        )
        coder.reserve(2 * count)
        _echo_loop(coder.state, *_learners(memory, "echoes", count), choices, likeliest, common)
        coder.check()
    return common.astype(np.int16)[choices] if echoes is None else echoes


def _code_clock(coder: SerialCoder, memory: FrameMemory, echoes: np.ndarray, given: Clock | None) -> Clock:
    time, count = given and given.time, len(echoes)
    dtype = TIME_TYPES[code_choice(coder, len(TIME_TYPES) - 1, time and TIME_TYPES.index(time.values.dtype))]
    mapping = code_mapping(coder, dtype, count, time and time.mapping, WIDE_BITS, tables=False)
    waits = code_list(coder, code_choice(coder, MOST_CHOICES - 1, given and len(given.waits)), given and given.waits)
    beat = code_real(coder, given and given.beat)
    if not 1 <= beat <= 2.0**WIDE_BITS:
        raise CorruptStreamError("a survey's pulse rate is out of range")
    fine, regular = code_flag(coder, given and given.fine), code_flag(coder, given and given.regular)
    ticks, choices = np.zeros(count, np.int64), np.zeros(count, np.uint8)
    if time is not None:
        ticks = time.indices
        _look_up(choices, ticks, np.sort(waits), np.argsort(waits) + 1)
    ticks[0] = code_integer(coder, ticks[0])
    nets = memory.net("pulses waited"), memory.net("ticks waited")
    coder.reserve(4 * count)
    learners = *_learners(memory, "waits", count), *nets
    _wait_loop(coder.state, learners, choices, ticks, np.concatenate([[0], waits]), echoes, beat if regular else 1.0)
    coder.check()
    ticks = ticks.clip(0, mapping.top) if time is None else ticks
    values = code_values(coder, dtype, mapping, ticks, time and time.values)
    return Clock(Column(values, ticks, mapping), waits, beat, fine, regular)


def _learners(memory: FrameMemory, name: str, count: int) -> tuple[Any, np.ndarray]:
    return memory.counts(name, count), memory.tables(name, _QUICK_CONTEXTS + 1)


@compiled
def _look_up(choices: Any, ticks: Any, waits: Any, numbers: Any) -> None:
    """Each row's wait as its number among the sorted common `waits`, or 0."""
    for row in range(1, len(ticks) if len(waits) else 0):
        wait, low, span = ticks[row] - ticks[row - 1], 0, len(waits)
        while span > 1:
            low += span >> 1 if waits[low + (span >> 1)] <= wait else 0
            span -= span >> 1
        choices[row] = numbers[low] if waits[low] == wait else 0


@inner
def _code_choice(coder: Any, counts: Any, tables: Any, most: int, expected: int, value: int, contexts: Any) -> int:
    """The fifteen commonest take few decisions; the others follow an escape."""
    main, second, third, fourth, quick = contexts
    if coder.fast:
        first = code_token(coder, tables[quick].tokens, min(value, 15))
        rest = code_residual(coder, tables[_QUICK_CONTEXTS], 2, value - 15) if first == 15 else 0
    else:
        width = min(bit_length(most | 1), 4)
        first = code_symbol(coder, counts, min(expected, 15), width, min(value, 15), main, second, third, fourth)
        rest = code_symbol(coder, counts, 0, 8, value - 15, -1, ~main - 1, ~second, ~third) if first == 15 else 0
    return min(first + (rest & 255), most)


@compiled
def _echo_loop(coder: Any, counts: Any, tables: Any, choices: Any, likeliest: Any, common: Any) -> None:
    """Each echo from the five before it, and from how many echoes the latest pulses had."""
    recent = quick = slow = 0  # the latest choices, a byte each; two running means of a pulse's echoes, in 4096ths
    for row in range(len(choices)):
        last = recent & 255
        by_lately, by_trend = pack(quick >> 8, (last, 256)), pack(slow >> 8, (quick >> 11, 64), (last, 256))
        brief = pack(min(last, 15), (min(recent >> 8 & 255, 7), 8), (min(quick >> 10, 7), 8))
        contexts = recent & 0xFFFF, recent, by_lately, by_trend, brief
        choice = _code_choice(coder, counts, tables, len(common) - 1, likeliest[last], choices[row], contexts)
        choices[row], recent = choice, (recent << 8 | choice) & 0xFF_FFFF_FFFF
        more = max((common[choice] & 15) - 1, 0) << 12
        quick, slow = quick + (more - quick >> 2), slow + (more - slow >> 5)


@compiled
def _wait_loop(coder: Any, learners: Any, choices: Any, ticks: Any, waits: Any, echoes: Any, beat: float) -> None:
    """Each wait as a common one, from the latest waits and the echoes; or else as whole beats and a remainder."""
    counts, tables, pulse_net, tick_net = learners
    recent = total = 0  # the latest eight choices that moved the clock, a byte each, and their sum
    since = span = within = 0  # pulses since the clock moved, and before that; the last choice within a pulse
    beats = beats_before = left = 0  # of the latest uncommon waits
    usual = drift = 0.0
    for row in range(1, len(ticks)):
        echo, was = echoes[row], echoes[row - 1]
        follows = echo == was + 16
        starts, ended = echo >> 4 & 15 <= 1, was >> 4 & 15 >= was & 15
        state = pack(was >> 8, (echo >> 8, 4), (follows, 2), (starts, 2), (ended, 2))
        due = min(max(since - span, -4), 3) + 4
        by_last = pack(recent & 255, (due, 8), (state, 128))
        by_three = pack(recent & 0xFFFFFF, (min(since, 255), 256), (state, 128))
        by_total, by_six = pack(total, (state, 128)), pack(recent & 0xFFFF_FFFF_FFFF, (state, 128))
        brief = pack(state & 7, (min(recent & 255, 15), 16), (recent >> 8 & 255 > 1, 2), (max(due - 3, 0) % 4, 4))
        contexts = by_last, by_three, by_total, by_six, brief
        choice = _code_choice(coder, counts, tables, len(waits) - 1, within if follows else 1, choices[row], contexts)
        wait = waits[choice]
        if not choice:
            wait = ticks[row] - ticks[row - 1]
            net = pulse_net
            net.centre[0], net.centre[1] = 0 if coder.fast else beats, -beats
            net.centre[2], net.centre[3] = beats_before, 0
            net.base[0] = net.base[1] = net.base[2] = net.base[3] = usual
            net.x[0], net.x[1], net.x[2], net.x[3] = 1, size(beats) * 0.5, size(beats_before) * 0.5, usual * 0.125
            net.x[4], net.x[5], net.x[6], net.x[7] = follows, state & 1, recent & 255 == 0, beats < 0
            beats_before, beats = beats, code_number(coder, net, nearest(wait / beat) if beat > 1 else wait)
            usual += (np.float64(log2(abs(float(beats)) + 1.25)) - usual) / 8
            if beat > 1:
                net = tick_net
                net.centre[0], net.centre[1], net.centre[2], net.centre[3] = 0, left, -left, 0
                net.base[0] = net.base[1] = net.base[2] = net.base[3] = drift - 1
                net.x[0], net.x[1], net.x[2], net.x[3] = 1, size(beats) * 0.5, size(left) * 0.5, follows
                left = code_number(coder, net, wait - nearest(beats * beat))
                drift += (np.float64(log2(abs(float(left)) + 1.25)) - drift) / 8
            wait = nearest(beats * beat) + left if beat > 1 else beats
        ticks[row] = ticks[row - 1] + wait
        within = choice if follows else within
        since += not follows
        if wait:
            total += waits[choice] - waits[recent >> 56 & 255]
            recent, span, since = recent << 8 | choice, since, 0
