"""The pattern in a frame's order: the slots of a firing, or the runs of its rings."""

from dataclasses import replace
from typing import Any

import numpy as np

from pccodec.codecs.scan.frames.calibration import SINE, Calibration
from pccodec.codecs.scan.frames.sequence import ANY_TICK, SLOTS_A_ROW, Firings, Rings
from pccodec.encoder.scan.frames.calibrating import Returns
from pccodec.encoder.scan.frames.cones import spread, wrapped
from pccodec.jit.compiling import compiled

_MOST_GROWTH = 1.02  # in firings from frame to frame, beyond which the slots no longer suit
MOST_CORRELATED = 1 << 22  # beams times ticks


def tick_steps(tick: np.ndarray, ticks: int) -> np.ndarray:
    """The usual steps between one beam's ticks, without gaps and second echoes."""
    steps = np.diff(tick) % ticks
    steps = steps[steps > 0]
    return steps[steps <= 1.6 * np.quantile(steps, 0.4, method="lower")] if len(steps) else np.ones(1, np.int32)


def filled_beams(beam: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Every row's beam. A blank row whose beam is not known has that of the row before."""
    return beam[np.maximum.accumulate(np.where(beam < 0, rows[0], np.arange(len(beam))))] if beam.min() < 0 else beam


def find_firings(sensor: Calibration, beam: np.ndarray, tick: np.ndarray) -> Firings | None:
    """None if the rows keep no order within a firing."""
    by_beam, echo = np.argsort(beam.astype(np.int16), kind="stable"), np.zeros(len(beam), np.int32)
    ordered = (beam * (sensor.ticks + 1) + tick).take(by_beam)
    echo[by_beam[1:][(ordered[1:] == ordered[:-1])]] = 1
    names = 2 * beam + (echo & (tick != ANY_TICK))
    used = np.bincount(names) > 0
    slot = (np.cumsum(used, dtype=np.int32) - 1).take(names)
    marks = np.flatnonzero(slot == np.bincount(slot[tick != ANY_TICK]).argmax())
    timed = marks[tick[marks] != ANY_TICK]
    stride = int(np.rint(tick_steps(tick[timed], sensor.ticks).mean()))
    order = _slot_order(slot, marks, np.diff(tick[marks]) % sensor.ticks < 1.6 * stride)
    beams = np.flatnonzero(used)[order] // 2
    # A frame starts with a firing and ends with one. Of the slots between, start after the largest change of elevation.
    rank = np.argsort(order)
    between = (rank[slot[0]] - np.arange((rank[slot[0]] - rank[slot[-1]] - 1) % len(order) + 1)) % len(order)
    start = between[np.abs(sensor.rays[beams[between], SINE] - sensor.rays[beams[between - 1], SINE]).argmax()]
    beams, slot = np.roll(beams, -start), ((rank - start) % len(order)).astype(np.int32).take(slot)
    firings = Firings(stride % sensor.ticks, beams, np.zeros(len(beams), np.int64), slot, tick)
    firing = firings.numbers()
    if (firing[-1] + 1) * len(beams) > SLOTS_A_ROW * len(beam) or firing[-1] > 4 * len(marks):
        return None
    rows = spread(len(beam), 256 * len(beams))
    rows = rows[tick[rows] != ANY_TICK]
    base = np.interp(firing[rows], firing[timed], np.unwrap(tick[timed], period=sensor.ticks))
    weight = np.where(np.isin(firing[rows], firing[timed], kind="table"), 1, 1e-4)
    sums = np.bincount(slot[rows], weight * wrapped(tick[rows] - base, sensor.ticks), len(beams))
    offsets = np.rint(sums / (np.bincount(slot[rows], weight, len(beams)) + 1e-12)).astype(np.int64)
    return replace(firings, offsets=offsets)


def as_before(before: Firings, beam: np.ndarray, tick: np.ndarray) -> Firings | None:
    """In the slots of the frame before, if every row has one there and the firings stay full enough."""
    slots, slot = np.full((max(before.beams.max(), beam.max()) + 1, 2), -1, np.int32), np.empty(len(beam), np.int32)
    for place, own in enumerate(before.beams.tolist()):
        slots[own, int(slots[own, 0] >= 0)] = place
    firings = _fill_slots(slots, np.full(len(slots), ANY_TICK, np.int32), beam, tick, slot)
    usual = np.count_nonzero(before.slot[1:] <= before.slot[:-1]) + 1
    suits = 0 < firings < _MOST_GROWTH * usual and firings * len(before.beams) <= SLOTS_A_ROW * len(beam)
    return replace(before, slot=slot, tick=tick) if suits else None


@compiled
def _fill_slots(slots: Any, latest: Any, beam: Any, tick: Any, slot: Any) -> int:
    """Each row's slot: its beam's second if it repeats that beam's tick. Returns the firings, or 0 if one has none."""
    firings = 1
    for row in range(len(beam)):
        own = np.uint32(beam[row])
        slot[row], latest[own] = slots[own, np.uint32((tick[row] == latest[own]) & (tick[row] != ANY_TICK))], tick[row]
        if slot[row] < 0:  # a beam's first second echo then starts a firing
            slot[row] = slots[own, 0]
        if slot[row] < 0:
            return 0
        firings += row > 0 and slot[row] <= slot[row - 1]
    return firings


def _slot_order(slot: np.ndarray, marks: np.ndarray, single: np.ndarray) -> np.ndarray:
    """A topological sort of which slot follows which. `single` says where only one firing lies between two `marks`."""
    count, trust = int(slot.max()) + 1, np.full(len(slot) - 1, 1e-3)
    trust[marks[0] : marks[-1]] += np.repeat(single, np.diff(marks))
    follows = np.bincount(slot[:-1] * count + slot[1:], trust, count * count).reshape(count, count)
    np.fill_diagonal(follows, 0)
    follows = follows / (follows.sum(0) + 1e-12)
    waiting, order = follows.sum(0), [int(slot[marks[0]])]
    for _ in range(count - 1):
        waiting -= follows[order[-1]]
        waiting[order[-1]] = np.inf
        order.append(int(waiting.argmin()))
    return np.array(order)


def firing_shifts(firings: Firings, beams: int) -> np.ndarray:
    """What gives all beams of a firing the same tick."""
    shift = np.zeros(beams, np.int64)
    order = np.argsort(np.bincount(firings.slot), kind="stable")
    shift[firings.beams[order]] = int(np.median(firings.offsets)) - firings.offsets[order]
    return shift


def ring_shifts(sensor: Calibration, returns: Returns) -> np.ndarray:
    """The same for rings: by the ticks at which the sensor did not fire."""
    beams, ticks = len(sensor.rays), sensor.ticks
    reference = np.flatnonzero(returns.beam == np.bincount(returns.beam).argmax())
    if beams * ticks > MOST_CORRELATED or tick_steps(returns.tick[reference], ticks).mean() < 1.2:
        return np.zeros(beams, np.int64)
    fired = np.zeros((beams, ticks), np.float32)
    fired[returns.beam, returns.tick] = 1
    spectra = np.fft.rfft(fired)
    matches = np.fft.irfft(spectra[returns.beam[reference[0]]] * spectra.conj(), ticks)
    tried = np.arange(-ticks // 12, ticks // 12)
    return tried[(matches[:, tried] - 1e-3 * np.abs(tried)).argmax(1)]


def find_rings(sensor: Calibration, beam: np.ndarray, tick: np.ndarray, slack: np.ndarray | None) -> Rings:
    starts, known = np.flatnonzero(beam[1:] != beam[:-1]) + 1, tick != ANY_TICK
    fired = np.bincount(tick[known], minlength=sensor.ticks) > 0
    # A list of the ticks that fired pays only if most rings share them.
    listed = known.all() and fired.sum() < min(0.8 * sensor.ticks, 1.5 * np.bincount(beam).max())
    column = (np.cumsum(fired, dtype=np.int32) - 1).take(tick) if listed else tick.copy()
    columns = int(fired.sum()) if listed else sensor.ticks
    some = column[known][len(column) // 3 :][:4096]
    stride = int(np.bincount(tick_steps(some, columns)).argmax())
    # A run that starts with blank rows counts back from its first point.
    firsts, points = np.concatenate([[0], starts]), np.flatnonzero(known)
    following = points[np.searchsorted(points, firsts).clip(0, len(points) - 1)]
    column[firsts] = (column[following] - (following - firsts) * stride) % columns
    return Rings(
        stride % sensor.ticks, starts, beam[firsts], np.flatnonzero(fired & listed), column, None if listed else slack
    )
