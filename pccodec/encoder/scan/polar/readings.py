"""A scanner that could have made these points, and the integers that it made them from."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from pccodec.codecs.scan.frames.ranges import MOST_COUNT
from pccodec.codecs.scan.polar.scanner import (
    DOUBLE,
    MOST_MANTISSA,
    SINGLE,
    Entries,
    Floating,
    Rounding,
    Scale,
    Scanner,
    SineTable,
    plain_table,
    single,
)
from pccodec.encoder.scan.frames.cones import spread
from pccodec.encoder.scan.polar.lattices import (
    ANGLE_STEPS,
    CLEAR,
    SAMPLE,
    Clusters,
    departures,
    find_clusters,
    keeps_to,
    regular_scale,
    usual_scale,
)
from pccodec.encoder.scan.polar.outlines import DISCRETE, Outline
from pccodec.encoder.scan.polar.samples import FINEST_ANGLE, SURVEYED, PolarSamples
from pccodec.jit.maths import cos_sin

TABLE_ROWS = 3  # to each distinct angle, for a table to be worth trying
SINGLE_PLACES = 2.0**-27, 2.0**-22  # of a coordinate: the least and the most that a float32's last place may be
TIE = 0.02  # bits a point, within which the frame before's way of rounding is kept


@dataclass(frozen=True)
class Reading:
    scanner: Scanner
    counts: np.ndarray
    indices: np.ndarray  # [parts, n]
    tables: list[SineTable]
    ranks: list[np.ndarray]  # of each row, in each table

    def points(self, rows: np.ndarray) -> np.ndarray:
        factors = self.scanner.factors(self.indices[:, rows], self.tables, [rank[rows] for rank in self.ranks])
        return self.scanner.points(self.counts[rows], factors)


class _Angle(NamedTuple):
    scale: Scale
    plain: SineTable
    rank: np.ndarray  # of each row in the table
    means: np.ndarray | None  # of the rows at each rank, if there are enough of them


def read(samples: PolarSamples, outline: Outline, known: Scanner | None, bound: float, digits: int) -> Reading:
    """With the frame before's scanner, which is `known`, if that suits. `digits` are the points', if printed so."""
    samples = samples.along(outline.axes).blurred(outline.noise)
    samples = samples._replace(spacings=np.maximum(samples.spacings, bound / 2))
    (ranges, tolerances), some = samples.ranges(), spread(len(samples.xyz), SURVEYED)
    # An angle that keeps to no step is made so coarse that it moves few points by more than half the bound.
    steps = [(each < DISCRETE) * bound / (2 * np.pi * np.quantile(ranges[some], 0.95)) for each in outline.savings[1:]]
    room = 0.99 * bound * np.sqrt(1 - np.count_nonzero(steps) / 4) - np.median(tolerances[some])
    counting = _counting(outline.ranges, ranges[some], tolerances[some], room)
    counts = counting.nearest(ranges).clip(0, MOST_COUNT)
    if outline.length and outline.ranges:
        distances = np.maximum(outline.ranges.values(outline.ranges.nearest(ranges)), outline.ranges.step)
        angles, indices = [], np.rint((samples.xyz.T / distances).clip(-2, 2) * outline.length)
    else:
        scales = known.angles if known and known.angles else (None, None)
        angles = [_read_angle(*each, scale, step) for each, scale, step in zip(samples.angles(), scales, steps)]
        indices = np.stack([each.plain.indices.take(each.rank) for each in angles])
    scanner = Scanner(counting, tuple(each.scale for each in angles), outline.length, outline.axes)
    indices, ranks = indices.astype(np.int64, order="C"), [each.rank for each in angles]
    readings = (
        Reading(each, counts, indices, list(tables), ranks)
        for each in _variants(scanner, digits, bool(bound))
        for tables in product(*_tables(samples, each, counts, angles))
    )
    tried = samples.take(some := spread(len(ranges), 4 * SAMPLE))
    return min(readings, key=lambda each: _bits(each, some, tried) - TIE * (each.scanner == known))


def _counting(own: Scale | None, ranges: np.ndarray, tolerances: np.ndarray, room: float) -> Scale | Floating:
    """The scanner's `own` scale, unless there is `room` to move a point along its ray."""
    if own:
        multiple = (2 * max(room // own.step, 0) + 1) * own.step  # its cells are centred on the scanner's values
        return Scale(float(multiple if multiple > 1.5 * room else 2 * room), own.origin)
    if room > np.median(tolerances):
        return Scale(float(f"{1.9 * room:.2g}"))
    return Floating(int(np.clip(np.log2(np.median(ranges / tolerances)) + 1, 0, MOST_MANTISSA)))


def _variants(scanner: Scanner, digits: int, bounded: bool) -> Iterator[Scanner]:
    """The ways in which software may have rounded."""
    yield scanner
    if digits and scanner.angles and not bounded:
        yield replace(scanner, digits=digits)
    for rounding in () if bounded else (Rounding.RANGE, Rounding.RADIUS, Rounding.DIRECTION):
        yield replace(scanner, rounding=rounding)
        if isinstance(scanner.ranges, Scale) and not scanner.ranges.origin:
            yield replace(scanner, rounding=rounding, ranges=Scale(float(np.float32(scanner.ranges.step))))


def _bits(reading: Reading, rows: np.ndarray, tried: PolarSamples) -> float:
    """Roughly what a row's last places cost, with its share of the tables."""
    total = 3 * np.log2(1 + 4 * np.rint(np.abs(reading.points(rows) - tried.xyz) / tried.spacings)).mean()
    return float(total + sum(table.bits for table in reading.tables) / len(reading.counts))


def _read_angle(angles: np.ndarray, tolerances: np.ndarray, known: Scale | None, step: float) -> _Angle:
    """`step`, if any, is as fine as the angle need be."""
    typical = float(np.median(tolerances[spread(len(angles), SURVEYED)]))
    if step > typical:
        scale, clusters = known if known and 0.7 < known.step / step < 1.2 else Scale(float(step)), None
    else:
        scale, clusters = _angle_scale(find_clusters(angles, tolerances), typical, known)
    if clusters is None:
        distinct, rank = np.unique(scale.nearest(angles), return_inverse=True)
        return _Angle(scale, plain_table(scale, distinct), rank, None)
    distinct, place = np.unique(scale.nearest(clusters.means), return_inverse=True)
    means, weights = scale.values(distinct), clusters.errors**-2
    means += np.bincount(place, (clusters.means - means[place]) * weights) / np.bincount(place, weights)
    return _Angle(scale, plain_table(scale, distinct), place.take(clusters.label), means)


def _angle_scale(clusters: Clusters, typical: float, known: Scale | None) -> tuple[Scale, Clusters | None]:
    """And the clusters, if they are real: well apart, and each with several rows. `typical` is a row's tolerance."""
    means = clusters.means
    is_apart = len(means) == 1 or np.median(np.diff(means)) > 2 * CLEAR * typical
    real = clusters if is_apart and len(means) * TABLE_ROWS <= len(clusters.label) else None
    if known and (known.step < 8 * typical or keeps_to(known, clusters, typical)):
        return known, real
    usual, regular = usual_scale(means, ANGLE_STEPS, CLEAR * typical), regular_scale(clusters)
    if regular and keeps_to(regular, clusters, typical):
        is_usual = usual and usual.step > regular.step / 1.5 and np.median(departures(usual, means)) < typical
        return usual if usual and is_usual else regular, real
    step = 2.0 ** np.floor(np.log2(typical) + (2 if real else 0))  # that tells the clusters apart
    return usual or Scale(max(float(step), FINEST_ANGLE)), real


def _tables(samples: PolarSamples, scanner: Scanner, counts: np.ndarray, angles: list[_Angle]) -> list[list[SineTable]]:
    """For each angle, those that are worth trying."""
    some = samples.take(spread(len(counts), SAMPLE))
    fineness = np.median(some.spacings / (np.abs(some.xyz) + some.spacings))
    dtype, choices = DOUBLE if fineness < SINGLE_PLACES[0] else SINGLE, [[each.plain] for each in angles]
    if not (angles and scanner.rounding and isinstance(scanner.ranges, Scale) and fineness < SINGLE_PLACES[1]):
        for own, angle in zip(choices, angles):
            own += [] if angle.means is None else [_stored(angle, np.stack(cos_sin(angle.means)), dtype)]
        return choices
    # The points are products of float32, and so tell the last places of a driver's own tables.
    (x, y, z), distances, (azimuth, elevation) = samples.xyz.T, scanner.distances(counts), angles
    for own in choices:
        own.append(SineTable(own[0].indices, single(own[0].entries), Entries.ROUNDED))
    if elevation.means is not None:
        choices[1].append(_stored(elevation, _factors(elevation.rank, distances, [np.sqrt(x * x + y * y), z]), dtype))
    if azimuth.means is not None:
        radii = scanner.radii(distances, choices[1][-1].entries[0].take(elevation.rank))
        choices[0].append(_stored(azimuth, _factors(azimuth.rank, radii, [x, y]), dtype))
    return choices


def _factors(rank: np.ndarray, multipliers: np.ndarray, products: list[np.ndarray]) -> np.ndarray:
    """For each rank, what its rows' multipliers were multiplied by."""
    return np.stack([np.bincount(rank, each / np.maximum(multipliers, 1e-30)) for each in products]) / np.bincount(rank)


def _stored(angle: _Angle, entries: np.ndarray, dtype: np.dtype) -> SineTable:
    entries, some = single(entries) if dtype == SINGLE else entries, spread(entries.shape[1], SAMPLE)
    places = np.abs(entries - angle.plain.entries)[:, some] / np.spacing(np.abs(entries[:, some]).astype(dtype))
    bits = entries.shape[1] * np.log2(1 + 4 * np.rint(places.max(0)).clip(0, 2.0**60)).mean()
    return SineTable(angle.plain.indices, entries, Entries.SINGLES if dtype == SINGLE else Entries.DOUBLES, float(bits))
