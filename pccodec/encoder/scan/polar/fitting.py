"""The search from a tile's points to all that `polar.model.code` writes."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache

import numpy as np

from pccodec.codecs.scan.frames.blanks import Blanks
from pccodec.codecs.scan.frames.places import DECADES, DIGITS, Places
from pccodec.codecs.scan.frames.targets import TYPES
from pccodec.codecs.scan.lists import magnitude_bits
from pccodec.codecs.scan.model import Options, Points
from pccodec.codecs.scan.polar.model import PolarFit, PolarFrame
from pccodec.codecs.scan.polar.scanner import Scale
from pccodec.codecs.scan.polar.surroundings import direction_cells, nearest_earlier
from pccodec.codecs.scan.polar.tracks import MOST_TRACKS, Tracks, rows_above
from pccodec.encoder.scan.frames.beams import ring_field
from pccodec.encoder.scan.frames.blanks import find_blanks, measured
from pccodec.encoder.scan.frames.bundles import FEWEST_IF_MOVED, best_sighting
from pccodec.encoder.scan.frames.cones import spread
from pccodec.encoder.scan.frames.rigid import length, unit
from pccodec.encoder.scan.frames.spacings import bounded, find_places
from pccodec.encoder.scan.frames.viewpoint import find_viewpoint
from pccodec.encoder.scan.polar.lattices import RANGE_STEPS, usual_scale
from pccodec.encoder.scan.polar.outlines import DISCRETE, Outline, find_outline
from pccodec.encoder.scan.polar.poses import aligned, find_pose, unposed
from pccodec.encoder.scan.polar.readings import Reading, read
from pccodec.encoder.scan.polar.samples import SURVEYED, PolarSamples, samples_of
from pccodec.encoder.scan.polar.tracking import TRIED, find_tracks, recurs
from pccodec.format.findings import Finding, Found

FEWEST_POINTS = 2000
GLANCE = 512  # rows, by which most clouds are turned down
FINE = 1 << 15  # last places in a cloud's radius: with fewer, a grid's cells cost little more than ranges would
LOOSE = 8  # last places: within a tighter bound, the points' own grid is the better
LEAST_SAVING = 5.0  # bits a point
ORDERLY = 8.0  # bits a point: directions that take more may be in no order
COARSE = 1.0  # the same: about what directions take if they are only as fine as a bound needs
HASH = np.array([0x1E3779B97F4A7C15, 0x2545F4914F6CDD1D, 0x369DEA0F31A53F85])

Located = tuple[Outline, np.ndarray | None]  # with its pose, if it was moved


def fit(points: Points, options: Options) -> PolarFit | None:
    if options.fast or points.xyz.dtype not in TYPES or len(points.xyz) < FEWEST_POINTS:
        return None
    with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
        some = points.xyz.take(spread(len(points.xyz), GLANCE), 0)
        is_at_home = bool(options.memory.recall("polar")) or _may_be_discrete(some[measured(some)].astype(np.float64))
        if not (is_at_home or len(points.xyz) >= FEWEST_IF_MOVED) or (blanks := find_blanks(points.xyz)) is None:
            return None
        if len(rows := np.flatnonzero(blanks.which == 0)) < FEWEST_POINTS:
            return None
        points = Points(points.xyz.take(rows, 0), _rings(points, rows)) if len(rows) < len(points.xyz) else points
        found = _find_scanner(points, rows, options, is_at_home)
        return found and _fit(points, options, blanks, *found)
    return None


def _may_be_discrete(xyz: np.ndarray) -> bool:
    """Whether ranges keep to a usual step, or ranges or angles have many gaps far smaller than the gaps around."""
    if len(xyz) < GLANCE // 8:
        return False
    ranges, columns = length(xyz), np.ascontiguousarray(xyz.T)
    angles = np.arctan2(columns, np.roll(columns, 1, 0))
    gaps = np.diff(np.sort(np.vstack([ranges, columns / ranges, angles])))
    gaps = gaps[:, : gaps.shape[1] // 16 * 16].reshape(len(gaps), -1, 16)
    # By chance, one gap in 256 is so small. Gaps of nothing come from points that repeat or lie on a cubic grid.
    small = (gaps > 0) & (gaps < gaps.mean(2, keepdims=True) / 256)
    return bool(small.mean((1, 2)).max() > 0.05 or usual_scale(ranges, RANGE_STEPS, 0.0))


def _rings(points: Points, rows: np.ndarray) -> dict[str, np.ndarray]:
    ring = ring_field(points.fields)
    return {} if ring is None else {"ring": ring.take(rows)}


def _find_scanner(points: Points, rows: np.ndarray, options: Options, is_at_home: bool) -> Located | None:
    """One whose ranges or angles keep to steps. Within a loose bound, any sensor that looked from one place will do."""
    doubles = cache(lambda: np.require(points.xyz, np.float64, ["C", "W"]))
    view = cache(lambda: find_viewpoint(doubles()) if len(rows) >= FEWEST_IF_MOVED else None)
    if not (is_at_home or view()):
        return None
    some = points.xyz.take(spread(len(rows), SURVEYED), 0)
    samples = samples_of(some, _places(some)[0])

    def poses() -> Iterator[np.ndarray | None]:
        yield from [] if (last := options.memory.recall("polar pose")) is None else [last]
        yield from [None] if is_at_home else []
        yield from [pose] if (seen := view()) and (pose := find_pose(doubles(), seen, samples)) is not None else []

    spacings = samples.spacings.max(1)
    if np.median(length(samples.xyz - samples.xyz.mean(0)) / spacings) >= FINE and (found := _best(samples, poses())):
        return found
    if options.off_grid_error < LOOSE * np.median(spacings) or not (seen := view()):
        return None
    if not (sighting := best_sighting(points, rows, [np.zeros(3), seen.origin])):
        return None
    shift = np.column_stack([np.eye(3), sighting.place]) if sighting.place.any() else None
    return Outline(None, 0, (0, 1, 2), [0.0] * 3), shift


def _best(samples: PolarSamples, poses: Iterable[np.ndarray | None]) -> Located | None:
    best: Located | None = None
    for pose in poses:
        outline = find_outline(samples if pose is None else unposed(samples, pose))
        if sum(outline.savings) > (sum(best[0].savings) + DISCRETE if best else LEAST_SAVING):
            best = outline, pose
        if best and best[0].ranges:  # or else a shift along the axis may have left only the azimuths
            break
    return best


def _fit(
    points: Points, options: Options, blanks: Blanks, outline: Outline, pose: np.ndarray | None
) -> PolarFit | None:
    """`points` lack the blank rows."""
    rows, past = np.flatnonzero(blanks.which == 0), options.memory.recall("polar")
    places, exact = _places(points.xyz)
    target = bounded(points.xyz, options.off_grid_error) if options.off_grid_error else None
    given = samples_of(points.xyz, places)
    samples, digits = (given, places.digits * (places.of == DIGITS)) if pose is None else (unposed(given, pose), 0)
    ring, bound = ring_field(points.fields), target.max_error if target else 0.0

    def tracked(outline: Outline) -> tuple[Reading, Tracks, float]:
        reading = read(samples, outline, past and past.scanner, bound, digits)
        labels = [*([] if ring is None else [ring]), *reading.ranks]
        return reading, *find_tracks(samples.xyz, rows, reading.indices, reading.counts, labels, options.width)

    reading, tracks, bits = tracked(outline)
    if (
        bound
        and bits > COARSE
        and any(outline.savings[1:])
        and (coarse := tracked(outline.without_directions()))[2] < bits
    ):
        reading, tracks, bits = coarse
    if not all(each.is_possible for each in (reading.scanner.ranges, *reading.scanner.angles) if type(each) is Scale):
        return None
    if pose is not None and not target:
        some = spread(len(rows), SURVEYED)
        pose = aligned(pose, reading.points(some).take(np.argsort(outline.axes), 1), given.take(some))
    options.memory.keep("polar pose", pose)
    past = past if past and past.scanner == reading.scanner else None
    return PolarFit(
        doubtful=min(outline.savings) < DISCRETE or bits > ORDERLY or target is not None,
        findings=(
            Finding(Found.ANGLES if outline.has_angles else Found.RAYS),
            *[Finding(Found.MOVED)] * (pose is not None),
        ),
        blanks=blanks,
        width=tracks.total if tracks.periodic else min(options.width, MOST_TRACKS),
        scanner=reading.scanner,
        pose=pose,
        tracks=tracks,
        indices=reading.indices,
        recurs=[not reading.scanner.length and recurs(each, tracks.track) for each in reading.indices],
        source=past and _sources(reading.indices, past.indices),
        tables=reading.tables,
        counts=reading.counts,
        along_tracks=_follows_tracks(reading.counts, tracks.track),
        resembles=bool(past and _resembles(samples.xyz.take(reading.scanner.axes, 1), reading.counts, past)),
        target=target or places,
        exact=None if target else exact,
    )


def _places(xyz: np.ndarray) -> tuple[Places, np.ndarray | None]:
    """And the points, if they need patches: the cosine of a right angle prints as a number too small for `DIGITS`."""
    tiny = (np.abs(xyz) < DECADES[0]) & (xyz != 0)
    if tiny.any() and (places := find_places(np.where(tiny, 0, xyz))).of == DIGITS:
        return places, xyz
    return find_places(xyz), None


def _follows_tracks(counts: np.ndarray, track: np.ndarray) -> bool:
    counts = counts[:TRIED]
    on_track, on_line = counts - counts.take(rows_above(track[:TRIED])), np.diff(counts)
    return magnitude_bits(on_track) < magnitude_bits(on_line)


def _sources(indices: np.ndarray, earlier: np.ndarray) -> np.ndarray | None:
    """Each row's row in the frame before with the same direction, if most have one."""
    keys, earlier_keys = (HASH[: len(each)] @ each for each in (indices, earlier))
    order = np.argsort(earlier_keys, kind="stable")
    source = order.take(np.searchsorted(earlier_keys.take(order), keys), mode="clip")
    source[(earlier.take(source, 1) != indices).any(0)] = -1
    return source if np.mean(np.diff(source) == 1) > 0.75 else None


def _resembles(xyz: np.ndarray, counts: np.ndarray, past: PolarFrame) -> bool:
    """Whether the frame before's ranges are nearly as good a guide as the row before's."""
    some = spread(len(counts) - 1, GLANCE) + 1
    earlier = past.counts.take(nearest_earlier(direction_cells(unit(xyz[some]).T), past.cells))
    return magnitude_bits(counts[some] - earlier) < magnitude_bits(counts[some] - counts[some - 1]) + 1
