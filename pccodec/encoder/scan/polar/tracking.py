"""The tracks along which directions are best predicted."""

from collections.abc import Iterator

import numpy as np

from pccodec.codecs.scan.lists import magnitude_bits
from pccodec.codecs.scan.polar.tracks import MOST_TRACKS, Tracks, rows_above
from pccodec.encoder.scan.frames.bundles import LONGEST_PERIOD, find_period
from pccodec.encoder.scan.frames.rigid import length, unit

TRIED = 1 << 15  # rows on which each choice is measured: several of the longest lines
FEWEST_PASSES = 4  # rows to a track, on average
SHORTEST_LINE = 16


def find_tracks(
    xyz: np.ndarray, rows: np.ndarray, indices: np.ndarray, counts: np.ndarray, labels: list[np.ndarray], width: int
) -> tuple[Tracks, float]:
    """And roughly the bits a row that its direction then takes. `labels` are any that may be tracks."""
    scored = []
    for tracks in _choices(xyz, rows, labels, width):
        above = rows_above(tracks.track[:TRIED])
        bits = _direction_bits(tracks, above, indices[:, :TRIED])
        scored.append((bits + _range_bits(above, counts[:TRIED]), bits, tracks))
    _, bits, tracks = min(scored, key=lambda each: each[0])
    return tracks, bits


def _choices(xyz: np.ndarray, rows: np.ndarray, labels: list[np.ndarray], width: int) -> Iterator[Tracks]:
    beams = find_period(xyz, rows, np.zeros(3)) if len(xyz) > 4 * LONGEST_PERIOD else 1
    for period in sorted({1, beams, width if 0 < width <= MOST_TRACKS else 1}):
        yield Tracks(period, (rows % period).astype(np.int32), True)
    for label in [*labels, _places_on_lines(unit(xyz))]:
        if label is not None and (top := int(label.max())) < min(MOST_TRACKS, len(label) // FEWEST_PASSES):
            falls = np.sign(np.diff(label[:TRIED])).sum() < 0
            yield Tracks(top + 1, (top - label if falls else label).astype(np.int32))
            period = int(np.median(rows[:TRIED] - rows.take(rows_above(label[:TRIED]))))
            if rows[-1] >= len(rows) and 1 < period <= MOST_TRACKS:  # blank rows may fill the lines up
                yield Tracks(period, (rows % period).astype(np.int32), True)


def _places_on_lines(directions: np.ndarray) -> np.ndarray | None:
    """For a raster that is distorted: steps are counted along each line, from where it lies beside the one before."""
    steps = np.diff(directions, axis=0)
    sizes = length(steps)
    if not (moving := sizes[:TRIED][sizes[:TRIED] > 0]).size:
        return None
    usual = np.median(moving)
    plain = np.abs(sizes / usual - 1) < 0.5
    heading = steps.take(np.maximum.accumulate(plain * np.arange(len(steps))), 0)  # of the last ordinary step
    starts = np.flatnonzero(np.einsum("ij,ij->i", steps, heading) < 0) + 1
    if plain.mean() < 0.5 or not 0 < len(starts) < len(steps) // SHORTEST_LINE:
        return None
    places, edges = np.append(0, np.cumsum(np.rint(sizes / usual))).astype(np.int64), [0, *starts, len(directions)]
    for before, start, end in zip(edges, edges[1:], edges[2:]):
        middle = (start + end) // 2
        places[start:end] += places[before + (directions[before:start] @ directions[middle]).argmax()] - places[middle]
    return places - places.min()


def _direction_bits(tracks: Tracks, above: np.ndarray, indices: np.ndarray) -> float:
    """Each part by its best predictor, but for the rows that repeat a value; and the track's unforeseen jumps."""
    total = 0.0
    for values in indices[:2]:
        turn, step = values - values.take(above), np.diff(values, prepend=values[0])
        residuals = np.diff(turn, prepend=0), turn - turn.take(above), np.diff(step, prepend=0)
        total += min(magnitude_bits(each * ((turn != 0) & (step != 0))) for each in residuals)
    if tracks.periodic:
        return total
    jumps = np.diff(tracks.track[:TRIED], append=0) - 1
    return total + magnitude_bits(jumps * (jumps != jumps.take(above)))


def _range_bits(above: np.ndarray, counts: np.ndarray) -> float:
    """By the median of the two neighbours and their plane."""
    before, upper = np.roll(counts, 1), counts.take(above)
    plane = before + upper - np.roll(upper, 1)
    return magnitude_bits(counts - plane.clip(np.minimum(before, upper), np.maximum(before, upper)))


def recurs(values: np.ndarray, track: np.ndarray) -> bool:
    """Whether most values are one that `code_part` has among its candidates."""
    values = values[:TRIED]
    turn = values - values.take(rows_above(track[:TRIED]))
    return bool(np.mean((turn[1:] == 0) | (np.diff(turn) == 0) | (np.diff(values) == 0)) > 0.6)
