"""The search for sensors that were moved or merged: one at a time, each taking its rows from those that are left."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pccodec.codecs.scan.columns.ordinals import ordinals
from pccodec.codecs.scan.frames.depth import DepthFit
from pccodec.codecs.scan.frames.placement import FARTHEST, SensorPlacement
from pccodec.codecs.scan.frames.places import DOUBLES, SINGLES, Places
from pccodec.codecs.scan.frames.sources import (
    DEPTH,
    GRIDDED,
    MOST_SOURCES,
    SPINNING,
    SensorSource,
    SourcesFit,
    memory_of,
)
from pccodec.codecs.scan.frames.spinning import SpinningFit
from pccodec.codecs.scan.frames.targets import TYPES
from pccodec.codecs.scan.memory import FrameMemory
from pccodec.codecs.scan.model import Options, Points
from pccodec.encoder.scan.frames import frame, picture
from pccodec.encoder.scan.frames.beams import ring_field
from pccodec.encoder.scan.frames.blanks import find_blanks, measured
from pccodec.encoder.scan.frames.cones import spread
from pccodec.encoder.scan.frames.poses import (
    find_by_rings,
    find_camera,
    find_spinning,
    in_raster_order,
    longest_run,
    on_beams,
    on_pixels,
    on_tracks,
    settled,
)
from pccodec.encoder.scan.frames.rigid import length, local
from pccodec.encoder.scan.frames.singles import find_singles
from pccodec.encoder.scan.frames.spacings import find_places
from pccodec.encoder.scan.frames.unmoving import Moves
from pccodec.encoder.scan.frames.viewpoint import WINDOW, SensorViewpoint, find_viewpoint, neighbours
from pccodec.encoder.scan.gridded import fitting
from pccodec.format.findings import Finding, Found

FEWEST_POINTS = 3000  # in fewer, the search would take longer than the coding
AT_HOME = 0.3  # a sensor this near the origin, with its axis on one of the cloud's, may not have been moved
MOST_UNSEEN = 0.1  # of a lone sensor's points, that are not seen to fit it
ROUGH = 2e-4  # noise that is more than a map's rounding
FEW_ROWS = 64  # at the ends of a tile, that are taken for the same sensor's though they were not seen to fit


class _Sensor(NamedTuple):
    model: int
    moves: Moves
    fits: np.ndarray  # whether each point was seen to be this sensor's
    settled: bool = False  # the moves are those that the frame before was coded with

    @property
    def pose(self) -> np.ndarray:
        assert self.moves.pose is not None
        return self.moves.pose


def fit(points: Points, options: Options) -> SourcesFit | None:
    if points.xyz.dtype not in TYPES or len(points.xyz) < FEWEST_POINTS:
        return None
    sources: list[SensorSource] = []
    left, order, label = np.arange(len(points.xyz)), np.arange(len(points.xyz)), np.zeros(len(points.xyz), np.uint8)

    def add(source: SensorSource, rows: np.ndarray) -> None:
        label[rows], order[rows] = len(sources), rows if source.fit.order is None else rows[source.fit.order]
        sources.append(source)

    with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
        while len(left) >= FEWEST_POINTS and len(sources) < MOST_SOURCES - 1:
            interleaved = int(np.count_nonzero(np.diff(left) > 1)) > MOST_SOURCES
            if (found := _next_source(_taken(points, left), options, len(sources), interleaved)) is None:
                break
            add(found[0], left[found[1]])
            left, options = left[~found[1]], replace(options, width=0)
    if not sources:
        return None
    if len(left):
        memory = memory_of(options.memory, len(sources))
        add(SensorSource(GRIDDED, 0, fitting.fit(_taken(points, left), replace(options, memory=memory)), memory), left)
    several = [Finding(Found.SOURCES, len(sources))] * (len(sources) > 1)
    return SourcesFit(
        sources=sources,
        label=label,
        order=order if any(each.fit.order is not None for each in sources) else None,
        doubtful=any(each.fit.doubtful for each in sources) or 2 * len(left) > len(label),
        findings=(*several, *(finding for each in sources for finding in each.fit.findings)),
    )


def _taken(points: Points, rows: np.ndarray) -> Points:
    if len(rows) == len(points.xyz):
        return points
    return Points(points.xyz.take(rows, 0), {name: values.take(rows, 0) for name, values in points.fields.items()})


def _next_source(
    points: Points, options: Options, number: int, interleaved: bool
) -> tuple[SensorSource, np.ndarray] | None:
    """And which rows are its own."""
    blanks = find_blanks(points.xyz)
    rows = np.flatnonzero(blanks.which == 0 if blanks else measured(points.xyz))
    if len(rows) < FEWEST_POINTS:
        return None
    xyz, found = points.xyz.take(rows, 0).astype(np.float64), None
    ring = ring_field(points.fields)
    for sensor in _sensors(
        xyz, None if ring is None else ring[rows], _memory(options, number).recall("sensor"), options
    ):
        members = _members(xyz, sensor, interleaved)
        # A blank row goes with the point before it.
        own = np.repeat(members, np.diff(rows[1:], prepend=0, append=len(points.xyz)))
        source = _fit_sensor(points, own, xyz[members], sensor, options, number)
        if (
            source is None and sensor.model == DEPTH and members.sum() > FEW_ROWS
        ):  # a packed image has no place for blank rows or strays
            members[members], own[:] = in_raster_order(sensor.pose, xyz[members]), False
            own[rows] = members
            source = _fit_sensor(points, own, xyz[members], sensor, options, number)
        if (found := source and (source, own)) and not found[0].fit.doubtful:
            break
    return found


def _memory(options: Options, number: int) -> FrameMemory:
    """On a key frame, it has only what the search may try first."""
    earlier = options.memory.recall("last sources") or []
    return earlier[number].next_key_frame() if number < len(earlier) else memory_of(options.memory, number)


def _sensors(xyz: np.ndarray, ring: np.ndarray | None, known: _Sensor | None, options: Options) -> Iterator[_Sensor]:
    """Where the frame before had one, if it is still there; and then wherever a search finds one."""
    if known and not known.moves.moving:
        test = partial(on_pixels, known.pose) if known.model == DEPTH else partial(on_tracks, known.moves)
        alone = known.fits.all() and test(xyz[len(xyz) // 2 :][:FEWEST_POINTS]).mean() > 0.5
        if (fits := np.ones(len(xyz), bool) if alone else test(xyz)).sum() > FEWEST_POINTS / 2:
            yield known._replace(fits=fits)
    view = find_viewpoint(xyz)
    if view and (pose := find_camera(xyz, view)) is not None:
        yield _Sensor(DEPTH, Moves(pose=pose), on_pixels(pose, xyz))
    elif view and (spinning := find_spinning(xyz, view, not options.fast, max(_rounding(xyz), options.max_error))):
        yield _Sensor(SPINNING, *spinning)
    elif ring is not None and (moves := find_by_rings(xyz, ring, not options.fast)):
        yield _Sensor(SPINNING, moves, np.ones(len(xyz), bool), settled=True)


def _rounding(xyz: np.ndarray) -> float:
    """About the most that rounding these coordinates, here or on their way through a map, can have moved them."""
    some = xyz[spread(len(xyz), 256)]
    singles = some.astype(np.float32)
    places = find_places(singles if np.array_equal(singles, some) else some)
    return max(ROUGH, 3 * places.noise, float(np.spacing(np.abs(singles).max())) * (places.of == SINGLES))


def _members(xyz: np.ndarray, sensor: _Sensor, interleaved: bool) -> np.ndarray:
    """Which points are the sensor's: one run of them, unless another sensor's lie between."""
    (start, end), members = longest_run(sensor.fits), np.zeros(len(xyz), bool)
    if sensor.model == SPINNING and start < end and not sensor.fits.all():
        others = xyz[start:end][~sensor.fits[start:end]]
        many = len(others) > max(FEWEST_POINTS, MOST_UNSEEN * (end - start))
        if interleaved or (many and _is_elsewhere(find_viewpoint(others), sensor)):
            return on_beams(sensor.moves.roughly(xyz), sensor.fits, sensor.moves.noise)
        start, end = start - _ring_goes_on(xyz[: start + 1][::-1], sensor), end + _ring_goes_on(xyz[end - 1 :], sensor)
    members[:start], members[start:end], members[end:] = (
        _belongs(xyz[:start], sensor),
        True,
        _belongs(xyz[end:], sensor),
    )
    return members


def _belongs(xyz: np.ndarray, sensor: _Sensor) -> bool:
    """Whether a few rows at an end of the tile are the sensor's too. A beam aimed at the sky has only short tracks."""
    if not (FEW_ROWS < len(xyz) < FEWEST_POINTS and sensor.model == SPINNING):
        return len(xyz) <= FEW_ROWS
    own, rows = sensor.moves.roughly(xyz), np.arange(len(xyz) - 1)
    sines = own[:, 2] / length(own)
    return bool(np.median(np.abs(sines[neighbours(own, rows, WINDOW, np.zeros(3))] - sines[rows])) < 1e-4)


def _is_elsewhere(view: SensorViewpoint | None, sensor: _Sensor) -> bool:
    return view is not None and bool(np.linalg.norm(view.origin - sensor.pose[:, 3]) > AT_HOME)


def _ring_goes_on(xyz: np.ndarray, sensor: _Sensor) -> int:
    """For how many rows after the first the elevation hardly changes. A ring among leaves has only short tracks."""
    own = sensor.moves.raw(xyz[:FEWEST_POINTS])[0]
    return int(np.append(np.abs(np.diff(own[:, 2] / length(own))) > 0.01, True).argmax())


def _fit_sensor(
    points: Points, own: np.ndarray, xyz: np.ndarray, sensor: _Sensor, options: Options, number: int
) -> SensorSource | None:
    """`own` are its rows among `points`, and `xyz` those of them that are not blank."""
    if len(xyz) < FEWEST_POINTS / 2:
        return None
    whole, roll = bool(own.all()), (int(np.abs(sensor.pose[:, 2]).argmax()) + 1) % 3
    points = _taken(points, np.flatnonzero(own))
    points, options = replace(points, xyz=np.roll(points.xyz, -roll, 1)), replace(options, width=options.width * whole)
    tried, best = not (roll or number or sensor.settled) and whole, None
    for search, found in _searches(
        xyz, sensor, tried, points.xyz.itemsize == 8 and not options.max_error, options.fast
    ):
        if not np.abs(found.pose).max() < FARTHEST:
            continue
        memory = _memory(options, number)
        moves = replace(found.moves, pose=np.roll(found.pose, -roll, 0))
        if (fit := search(points, replace(options, memory=memory), sensor.model, moves)) and not (
            best and fit.doubtful
        ):
            memory.keep("sensor", found._replace(fits=np.array([whole])))
            best = SensorSource(sensor.model, roll, fit, memory)
            if not fit.doubtful:
                break
    return best


def _searches(
    xyz: np.ndarray, sensor: _Sensor, tried: bool, doubles: bool, fast: bool
) -> Iterator[tuple[Any, _Sensor]]:
    """Ways to fit it, the cheapest to code first. The points may have been `tried` as they are."""
    at_home = np.linalg.norm(sensor.pose[:, 3]) < AT_HOME and np.abs(sensor.pose[:, 2]).max() > 0.9999
    if at_home and not tried and sensor.moves.path is None:
        yield _as_they_are, sensor._replace(settled=True)
    if sensor.model == SPINNING and not sensor.settled:
        sensor = sensor._replace(moves=settled(sensor.moves, xyz))
    sensor, moves = sensor._replace(settled=True), sensor.moves
    if doubles and moves.path is None and (moves.cells or not moves.noise):
        pose = find_singles(sensor.pose, xyz, spinning := sensor.model == SPINNING, spinning and not moves.cells)
        if pose is not None:
            yield _as_singles, sensor._replace(moves=replace(moves, pose=pose))
    # Unless there is a grid or a map's lattice to find, cones about the z axis are what the first search found too.
    on_axis = sensor.model == SPINNING and length(sensor.pose[:, 3]) < 2e-3 and np.hypot(*sensor.pose[:2, 2]) < 1e-4
    may_have_waves = 0 < moves.noise < ROUGH and not fast
    if not (on_axis and tried) or moves.cells or moves.moving or may_have_waves:
        yield _as_moved, sensor


def _as_they_are(points: Points, options: Options, model: int, _: Moves | None = None) -> SpinningFit | DepthFit | None:
    return (frame if model == SPINNING else picture).fit(points, options)


def _as_moved(points: Points, options: Options, model: int, moves: Moves) -> SpinningFit | DepthFit | None:
    return frame.fit(points, options, moves) if model == SPINNING else picture.fit(points, options, moves.pose)


def _as_singles(points: Points, options: Options, model: int, moves: Moves) -> SpinningFit | DepthFit | None:
    """The driver's own points are fitted, with its formula; and then only the pose's rounding is left."""
    assert moves.pose is not None
    own = local(moves.pose, points.xyz)
    own[np.abs(own) <= 8 * np.spacing(length(points.xyz) + length(moves.pose[:, 3]))[:, None]] = 0
    singles = (moves.rounded(own) if moves.motion is None else own).astype(np.float32)
    if (found := _as_they_are(Points(singles, points.fields), options, model)) is None or found.order is not None:
        return None
    assert isinstance(found.target, Places)
    which, packed = found.blanks.which, isinstance(found, DepthFit) and found.packed
    rows, whole = np.flatnonzero(which == 0), np.ones((len(which), 3))
    whole[rows] = points.xyz if packed else points.xyz[rows]
    firsts = [np.argmax(which == number + 1) for number in range(len(found.blanks.patterns))]
    return replace(
        found,
        blanks=replace(found.blanks, patterns=np.zeros((1, 3)) if packed else points.xyz[firsts]),
        placement=SensorPlacement(moves.pose, narrow=True, singles=found.target),
        target=Places(DOUBLES, ordinals(whole)),
        findings=(*found.findings, Finding(Found.FLOATS, 32), Finding(Found.MOVED)),
    )
