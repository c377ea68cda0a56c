"""The steps in which a sensor counts azimuth and range, from the spectrum of the differences between its points."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from pccodec.codecs.scan.frames.calibration import MOST_TICKS
from pccodec.encoder.scan.frames.cones import spread, wrapped

FEWEST_TICKS = 200
PAIRS, MOST_SEARCHED = 2000, 16
RANGE_BIN, RANGE_BINS = 2e-4, 1 << 15
LONGEST_STEP = 0.05
TIE = 0.002  # a multiple of the true frequency fits as well as it does

Guess = TypeVar("Guess")


def coherence(cycles: np.ndarray) -> float:
    """1 if all are whole numbers, and about 0 if they are unrelated to them."""
    return float(np.cos((2 * np.pi * wrapped(cycles)).astype(np.float32)).mean()) if len(cycles) else 0.0


def phases(cycles: np.ndarray, beam: np.ndarray, beams: int) -> tuple[np.ndarray, float]:
    """Where each beam's lattice falls, in cycles, and how well the values keep to it, from 0 to 1."""
    angle = (2 * np.pi * wrapped(cycles)).astype(np.float32)
    sums = np.bincount(beam, np.cos(angle), beams) + 1j * np.bincount(beam, np.sin(angle), beams)
    return np.angle(sums) / (2 * np.pi), float(np.abs(sums).sum() / len(cycles))


def onto_whole_numbers(
    start: Guess,
    terms: Callable[[Guess], tuple[np.ndarray, np.ndarray]],
    stepped: Callable[[Guess, np.ndarray], Guess],
    prior: np.ndarray,
) -> Guess | None:
    """Parameters under which some values are whole. `terms` gives those, and how much a step lowers each.

    `prior` is the covariance of their errors. Each round uses only the values that those cannot have put out by a
    whole number, such as steps between neighbours; and what it learns lets the next round use more.
    """
    covariance, known, width = prior, np.linalg.inv(prior), 0.15
    for each in range(14):
        values, effects = terms(start)
        errors = np.sqrt(np.einsum("ij,ij->i", effects @ covariance, effects))
        sure = errors <= max(0.15, np.quantile(errors, 0.1 + 0.065 * each))
        off, effects = wrapped(values[sure]), effects[sure]
        weighted = effects.T / (width**2 + off**2)
        start = stepped(start, np.linalg.solve(weighted @ effects + known, weighted @ off))
        covariance = np.linalg.inv(weighted @ effects / 25 + known)  # errors are not independent
        before, width = width, max(2 * float(np.median(np.abs(off))), 0.003)
        if each > 2 and (width > 0.4 or (sure.mean() > 0.95 and width > 0.8 * before)):
            break
    return start if width < 0.4 and sure.mean() > 0.9 else None


def lagged(values: np.ndarray, beam: np.ndarray, lag: int) -> np.ndarray:
    """Differences within each beam, of values that are sorted by beam."""
    return (values[lag:] - values[:-lag])[beam[lag:] == beam[:-lag]]


def find_ticks(turns: np.ndarray, nearness: np.ndarray, beam: np.ndarray) -> int:
    """The likeliest number in a revolution. Points are sorted by beam and then by range."""
    # A beam's offset from the axis shifts its azimuth with the range, so compare points at nearly one range.
    apart, gaps = np.abs(lagged(nearness, beam, 1)), wrapped(lagged(turns, beam, 1))
    apart, gaps = apart[np.abs(gaps) > 4e-6], gaps[np.abs(gaps) > 4e-6]
    if len(gaps) < 32:
        return 0
    gaps = gaps[np.argsort(apart)[: min(PAIRS, len(gaps) // 2)]]
    bins = 2 * MOST_TICKS
    spectrum = _spectrum(np.rint(gaps * bins).astype(np.int64) % bins, bins)
    spectrum[:FEWEST_TICKS] = 0
    score, best = max((coherence(gaps * each), int(each)) for each in np.argpartition(spectrum, -12)[-12:])
    divisors = (best // parts for parts in range(best // FEWEST_TICKS, 0, -1) if best % parts == 0)
    return next((each for each in divisors if coherence(gaps * each) > score - TIE), 0)


def find_step(along: np.ndarray, beam: np.ndarray) -> float:
    """The likeliest step of range. Points are sorted as above."""
    gaps = np.abs(np.concatenate([lagged(along, beam, lag) for lag in (1, 5, 23)]))
    gaps = gaps[(gaps > 0.02) & (gaps < 1.5)]
    if len(gaps) < 32:
        return 0.0
    gaps = gaps[spread(len(gaps), 2 * PAIRS)]
    spectrum, span = _spectrum(np.rint(gaps / RANGE_BIN).astype(np.int64), RANGE_BINS), RANGE_BIN * RANGE_BINS
    spectrum[: int(span / LONGEST_STEP)] = 0
    frequency = max(spectrum.argmax() / span, 1 / LONGEST_STEP)
    for _ in range(4):
        cycles = wrapped(gaps * frequency)
        frequency -= np.sin(2 * np.pi * cycles) @ gaps / (2 * np.pi * gaps @ gaps * max(coherence(cycles), 0.3))
    score, parts = coherence(gaps * frequency), np.arange(int(frequency * LONGEST_STEP), 1, -1)
    parts = parts[spectrum[np.rint(frequency * span / parts).astype(int)] > 0.5 * spectrum.max()]
    step = next((each for each in parts if coherence(gaps * (frequency / each)) > score - 10 * TIE), 1) / frequency
    rounded = float(f"{step:.2g}")
    return rounded if abs(rounded / step - 1) < 1e-3 else float(step)


def _spectrum(places: np.ndarray, bins: int) -> np.ndarray:
    spectrum = np.fft.rfft(np.bincount(places, minlength=bins).astype(np.float32)).real
    # Binning dims the high frequencies.
    return spectrum * (1 + 2.2 * (np.arange(len(spectrum), dtype=np.float32) / bins) ** 2)


def find_sideways(turns: np.ndarray, nearness: np.ndarray, beam: np.ndarray, beams: int, ticks: int) -> np.ndarray:
    """Each beam's offset from the axis, from how its azimuth slips as the range changes."""
    offset, variance, noise = np.zeros(beams), np.full(beams, 0.03**2), (2 * np.pi / ticks / 8) ** 2
    for lag in (1, 2, 8, 24):
        pair, apart = beam[lag:][beam[lag:] == beam[:-lag]], lagged(nearness, beam, lag)
        slip = lagged(2 * np.pi * turns - np.arcsin((offset[beam] * nearness).clip(-1, 1)), beam, lag)
        # Only pairs that cannot have slipped by a whole tick.
        used = apart * (apart * apart * variance[pair] < 4 * noise)
        variance = 1 / (1 / variance + np.bincount(pair, used * used, beams) / noise)
        evidence = np.bincount(pair, used * used, beams)
        offset += np.bincount(pair, used * wrapped(slip, 2 * np.pi / ticks), beams) / (evidence + noise * 1e-2)
    offset = offset.clip(-0.5, 0.5)
    # A beam that saw only near things may have slipped by many ticks. If most beams are sound, theirs bound a search.
    cycles = (turns - np.arcsin((offset[beam] * nearness).clip(-1, 1)) / (2 * np.pi)) * ticks
    sums = np.bincount(beam, np.cos(2 * np.pi * cycles), beams), np.bincount(beam, np.sin(2 * np.pi * cycles), beams)
    sizes = np.bincount(beam, minlength=beams)
    sound = np.hypot(*sums) > 0.95 * sizes
    for each in np.flatnonzero(~sound & (sizes > 16))[:MOST_SEARCHED] if sound.mean() > 0.5 else ():
        rows, widest = np.flatnonzero(beam == each)[spread(sizes[each], 48)], 1.5 * np.abs(offset[sound]).max()
        tried = np.linspace(-widest, widest, int(min(2 * widest * np.ptp(nearness[rows]) * ticks, 4000)) + 3)
        cycles = (turns[rows] - np.arcsin((tried[:, None] * nearness[rows]).clip(-1, 1)) / (2 * np.pi)) * ticks
        scores = np.abs(np.exp(2j * np.pi * wrapped(cycles).astype(np.float32)).mean(1))
        offset[each] = tried[scores.argmax()] if scores.max() > 0.8 else offset[each]
    return offset
