"""scan-surveys.md: Pulses."""

from functools import partial
from itertools import pairwise
from types import SimpleNamespace

from .arithmetic import clip, length, log2, nearest, size, wrap
from .columns import mapping, values


def choice(stream, memory, name, n, most, guess, a, b, c, d, brief):
    C, T = memory.counts(name, n), memory.tables(name, 1025)
    if stream.fast:
        first = stream.token(T[brief].tokens)
        rest = stream.residual(T[1024], 2) if first == 15 else 0
    else:
        first = C.symbol(stream, min(guess, 15), min(length(most | 1), 4), a, b, c, d)
        rest = C.symbol(stream, 0, 8, -1, -2 - a, -1 - b, -1 - c) if first == 15 else 0
    return min(first + (rest & 255), most)


def read_pulses(stream, memory, n):
    pulses = SimpleNamespace(echo=_read_echoes(stream, memory, n), times=None, fine=False)
    if stream.flag():
        m = mapping(stream, ["f8", "f4", "i8", "u8", "i4", "u4"][stream.number(5)], n, 62, tables=False)
        waits, pulses.beat = [0, *stream.list(stream.number(254))], stream.real()
        pulses.fine, regular = stream.flag(), stream.flag()
        ticks = _read_ticks(stream, memory, pulses.echo, waits, pulses.beat if regular else 1)
        pulses.ticks = [clip(tick, 0, m.top) for tick in ticks]
        pulses.times = values(stream, m, pulses.ticks)
    return pulses


def _read_echoes(stream, memory, n):
    common = [echo & 1023 for echo in stream.list(stream.number(254) + 1)]
    if len(common) == 1:
        return common * n
    choose, echoes = partial(choice, stream, memory, "echoes", n, len(common) - 1), []
    recent = quick = slow = 0
    for _ in range(n):
        e = common[last := recent & 255]
        guess = common.index(e + 16) if e + 16 in common and e >> 4 & 15 < e & 15 else 0
        trends = (quick >> 8) * 256 + last, ((slow >> 8) * 64 + (quick >> 11)) * 256 + last
        brief = (min(last, 15) * 8 + min(recent >> 8 & 255, 7)) * 8 + min(quick >> 10, 7)
        t = choose(guess, recent & 0xFFFF, recent, *trends, brief)
        echoes.append(common[t])
        recent, more = (recent << 8 | t) % 2**40, max((common[t] & 15) - 1, 0) << 12
        quick, slow = quick + ((more - quick) >> 2), slow + ((more - slow) >> 5)
    return echoes


def _read_ticks(stream, memory, echoes, waits, u):
    ticks, P, Q = [stream.integer()], memory.net("pulses waited"), memory.net("ticks waited")
    choose = partial(choice, stream, memory, "waits", len(echoes), len(waits) - 1)
    recent = since = span = within = total = beats = earlier = left = usual = drift = 0
    for was, echo in pairwise(echoes):
        follows = echo == was + 16
        state = 4 * follows + 2 * (echo >> 4 & 15 <= 1) + (was >> 4 & 15 >= was & 15)
        state += 8 * (echo >> 8) + 32 * (was >> 8)
        due = clip(since - span, -4, 3) + 4
        contexts = (recent & 255) * 8 + due, (recent & 0xFFFFFF) * 256 + min(since, 255), total, recent % 2**48
        brief = (((state & 7) * 16 + min(recent & 255, 15)) * 2 + (recent >> 8 & 255 > 1)) * 4 + max(due - 3, 0) % 4
        t = choose(within if follows else 1, *(c * 128 + state for c in contexts), brief)
        wait = waits[t]
        if t == 0:
            P.centre[:], P.base[:] = (0 if stream.fast else beats, -beats, earlier, 0), usual
            P.x[:4] = 1, size(beats) * 0.5, size(earlier) * 0.5, usual * 0.125
            P.x[4:8] = follows, state & 1, recent & 255 == 0, beats < 0
            earlier, beats = beats, P.predicted(stream)
            usual += (float(log2(abs(float(beats)) + 1.25)) - usual) / 8
            wait = beats
            if u > 1:
                Q.centre[:], Q.base[:] = (0, left, -left, 0), drift - 1
                Q.x[:4] = 1, size(beats) * 0.5, size(left) * 0.5, follows
                left = Q.predicted(stream)
                drift += (float(log2(abs(float(left)) + 1.25)) - drift) / 8
                wait = nearest(float(beats) * u) + left
        ticks.append(wrap(ticks[-1] + wait))
        within, since = (t, since) if follows else (within, since + 1)
        if wait != 0:
            total += waits[t] - waits[recent >> 56 & 255]
            recent, span, since = (recent << 8 | t) % 2**64, since, 0
    return ticks
