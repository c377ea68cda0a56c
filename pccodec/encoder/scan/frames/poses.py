"""From a rough viewpoint to a sensor's pose, and to the rows that the sensor measured."""

from dataclasses import replace

import numpy as np

from pccodec.encoder.scan.frames.beams import UNKNOWN, azimuth_of, follows_rings
from pccodec.encoder.scan.frames.cones import fit_cones, fit_lines, nearest_cones, reach_of, spread
from pccodec.encoder.scan.frames.rigid import (
    cross,
    effects_of,
    length,
    local,
    pose_of,
    robust,
    solved,
    stepped,
    turned_about_z,
    unit,
)
from pccodec.encoder.scan.frames.sensor import Sweep, find_sweep
from pccodec.encoder.scan.frames.unmoving import (
    FLOAT_NOISE,
    KNOTS,
    SAMPLE,
    SEAM,
    Moves,
    find_heading,
    levelled,
    onto_cones,
    onto_grid,
    with_time,
)
from pccodec.encoder.scan.frames.viewpoint import WINDOW, SensorViewpoint, neighbours
from pccodec.jit.compiling import compiled

LEAST_SHARE = 0.3  # of the steps between neighbours, that must go round one axis
TRACKS, SHORTEST_TRACK = 192, 8
TRACK_BITS = 14
DEGREES = 1, 3, 7  # of a path, in each round
FEWEST_ROWS = 128
MOST_MOTION = 6  # tolerances from the cones that a fast vehicle leaves points
MOST_EMPTY_LINES = 64
LEVEL_GAP = 1e-4  # of the depth: no camera tells finer ones apart
ROUGHEST = 0.8  # tolerances from the cones: rounding to millimetres leaves 0.3


def _across(ways: np.ndarray) -> np.ndarray | None:
    """The direction at right angles to most of these."""
    one = spread(len(ways), 64)
    axes = unit(cross(ways[one], ways[(one + len(ways) // 5) % len(ways)]))
    agree = (np.abs(axes @ ways.T) < 0.04) & (length(axes) > 0.5)[:, None]
    ways, share = ways[agree[agree.sum(1).argmax()]], agree.mean(1).max()
    return np.linalg.eigh(ways.T @ ways)[1][:, 0] if share > LEAST_SHARE else None


@compiled
def _track(
    sines: np.ndarray, ranges: np.ndarray, width: float, jump: float, latest: np.ndarray, track: np.ndarray
) -> None:
    """Each row joins the track of a recent one at nearly its elevation, or starts one that is named after it."""
    for row in range(len(sines)):
        slot, least, track[row] = np.int64((sines[row] + 1) / width) if abs(sines[row]) <= 1 else 0, width, row
        for beside in range(slot - 1, slot + 2):
            other = latest[beside & len(latest) - 1]
            recent = row - other <= 2 * WINDOW and abs(ranges[other] - ranges[row]) < jump * ranges[row]
            if recent and abs(sines[other] - sines[row]) < least:
                track[row], least = track[other], abs(sines[other] - sines[row])
        latest[slot & len(latest) - 1] = row


def _tracks(own: np.ndarray, pairs: np.ndarray, rough: bool) -> np.ndarray:
    """Stretches of one beam, each named by its first row. `pairs` of neighbours show how steady elevations are."""
    sines, track = own[:, 2] / (ranges := length(own)), np.zeros(len(own), np.int32)
    width = 12 * float(np.median(np.abs(sines[pairs[1]] - sines[pairs[0]]))) + 1e-6
    jump = 0.2 if rough else np.inf  # of the range: from a rough origin, a near beam and a far one look alike
    _track(sines, ranges, min(width, 1e-3), jump, np.full(1 << TRACK_BITS, -4 * WINDOW, np.int32), track)
    return track


def _all_tracks(own: np.ndarray, rough: bool) -> np.ndarray:
    rows = spread(len(own) - 1, 256)
    sines = [each[:, 2] / length(each) for each in (own[rows], own[neighbours(own, rows, WINDOW, np.zeros(3))])]
    rows = rows[np.argsort(np.abs(sines[1] - sines[0]))[:160]]  # another sensor may have the rest
    return _tracks(own, np.stack([rows, neighbours(own, rows, WINDOW, np.zeros(3))]), rough)


def _sample(moves: Moves, xyz: np.ndarray, track: np.ndarray, seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Some rows of the tracks that pass through `seeds`; their tracks, numbered anew; and how many those are."""
    chosen = np.unique(track[seeds[spread(len(seeds), TRACKS)]])
    chosen = chosen[np.bincount(track)[chosen] >= SHORTEST_TRACK]
    rows = np.flatnonzero(np.isin(track, chosen, kind="table"))
    rows = rows[spread(len(rows), SAMPLE)]
    if moves.motion is not None:
        rows = rows[np.abs(moves.raw(xyz[rows])[1][:, -1]) < SEAM]
    return rows, np.searchsorted(chosen, track[rows]), len(chosen)


def find_spinning(
    xyz: np.ndarray, view: SensorViewpoint, paths: bool, rounding: float
) -> tuple[Moves, np.ndarray] | None:
    """Moves under which each beam is a cone; and which rows keep to such cones.

    Cones that are rougher than `rounding` are of no use, unless a grid explains that.
    """
    pairs, seeds = np.stack([view.rows, neighbours(xyz, view.rows, WINDOW, view.origin)]), view.rows
    if (axis := _across(unit(np.diff(unit(xyz[pairs] - view.origin), axis=0)[0]))) is None:
        return None
    end, by_ring = xyz[0 if 2 * seeds[0] < len(xyz) else -1], np.median(pairs[1] - pairs[0]) < 4
    moves = Moves(pose=pose_of(view.origin, end - view.origin, axis), noise=np.inf)
    # At first, only the rows that the viewpoint was seen from.
    rows = slice(seeds[0], pairs.max() + 1)
    for each, degree in enumerate(DEGREES):
        timed = with_time(moves, xyz)
        own = moves.roughly(timed[rows])
        track, seeds = _tracks(own, pairs - rows.start, moves.noise > 0), seeds - rows.start
        moves = _turned(moves, _ring_start(own, track)) if by_ring and not each else moves
        moves, misfit = _onto_tracks(replace(moves, degree=degree), timed[rows], track, seeds)
        if moves.noise and not moves.moving and misfit < MOST_MOTION and (by_ring or paths):
            moving = replace(moves, motion=np.zeros(6)) if by_ring else replace(moves, path=np.zeros((len(KNOTS), 6)))
            moving, less = _onto_tracks(moving, timed[rows], track, seeds)
            if less < 0.7 * misfit:  # or perhaps that only helped the pose out of a rut
                moves, misfit = _onto_tracks(replace(moving, motion=None, path=None), timed[rows], track, seeds)
            moves, misfit = (moving, less) if less < 0.7 * misfit else (moves, misfit)
        if not misfit < ROUGHEST:
            return None
        if not each and moves.noise > rounding and find_heading(moves, timed[rows]) is None:
            return None
        rows, seeds, fits = slice(0, len(xyz)), np.arange(len(xyz)), np.ones(len(xyz), bool)
        if moves.path is None:
            own = moves.roughly(xyz)
            fits = _on_cones(own, track if each else _tracks(own, pairs, moves.noise > 0), moves.noise)
            if not fits.any() or (each and (not moves.noise or fits.mean() > 0.95)):
                break
            seeds = np.arange(*longest_run(fits)) if moves.noise else np.flatnonzero(fits)
    return moves, fits


def find_by_rings(xyz: np.ndarray, ring: np.ndarray, paths: bool) -> Moves | None:
    """For rows whose order shows nothing, as after thinning, but whose beams a field gives."""
    rows, beams = spread(len(xyz), SAMPLE), int(ring.max()) + 1
    points, beam = np.column_stack([xyz[rows], 2 * rows / len(xyz) - 1]), ring[rows]
    rays = unit(xyz[rows] - (middle := np.median(xyz[rows], 0)))
    axis, _, across = np.linalg.eigh(rays.T @ rays)[1].T
    for pose in (np.eye(3, 4), pose_of(middle, across, axis)):
        moves, misfit = onto_cones(Moves(pose=pose), points, beam, beams)
        if misfit < 1:
            if paths and moves.noise and np.mean(ring[1:] != ring[:-1]) > 0.5:
                moving = replace(moves, path=np.zeros((len(KNOTS), 6)), degree=DEGREES[-1])
                moving, less = onto_cones(moving, points, beam, beams)
                moves = moving if less < 0.7 * misfit else moves
            return levelled(moves, points, beam, beams)
    return None


def _onto_tracks(moves: Moves, xyz: np.ndarray, track: np.ndarray, seeds: np.ndarray) -> tuple[Moves, float]:
    rows, beam, beams = _sample(moves, xyz, track, seeds)
    if len(rows) <= FEWEST_ROWS:
        return moves, np.inf
    moves, misfit = onto_cones(moves, xyz[rows], beam, beams, MOST_MOTION)
    return levelled(moves, xyz[rows], beam, beams) if misfit < MOST_MOTION else moves, misfit


def _ring_start(own: np.ndarray, track: np.ndarray) -> float:
    """The azimuth at which tracks most often step one way in elevation: there one ring ends and the next starts."""
    starts = np.flatnonzero(np.bincount(track) >= SHORTEST_TRACK)
    before, after = (own[each, 2] / length(own[each]) for each in (starts - 1, starts))
    degrees = np.rint(azimuth_of(own[starts]) * 360).astype(int) % 360
    votes = np.bincount(degrees, np.clip(after - before, -0.005, 0.005), 360)
    votes = np.abs(sum(np.roll(votes, each) for each in range(-2, 3)))
    ahead = np.arange(-90, 90)  # a correction for motion breaks the rings behind, too
    return float(np.radians(ahead[votes[ahead].argmax()]))


def _on_cones(own: np.ndarray, track: np.ndarray, noise: float) -> np.ndarray:
    reach, sizes = reach_of(own), np.bincount(track)
    height, slope = fit_lines(reach, own[:, 2], track, 1 / (1 + reach**2), len(sizes))
    off = np.abs(own[:, 2] - height[track] - slope[track] * reach) / (4 * noise + 3e-6 * (1 + reach))
    return (np.bincount(track, off < 1) > 0.8 * np.maximum(sizes, SHORTEST_TRACK))[track]


def on_tracks(moves: Moves, xyz: np.ndarray) -> np.ndarray:
    """Which rows keep to cones under moves that are already known."""
    return _on_cones(own := moves.roughly(xyz), _all_tracks(own, moves.noise > 0), moves.noise)


def longest_run(fits: np.ndarray) -> tuple[int, int]:
    """Where the rows start and end of which more than a fifth fit."""
    totals = np.cumsum(np.append(0, np.where(fits, 4, -1)))
    end = int((totals - np.minimum.accumulate(totals)).argmax())
    return int(totals[: end + 1].argmin()), end


def on_beams(own: np.ndarray, fits: np.ndarray, noise: float) -> np.ndarray:
    """Which points lie on the cones of the beams that those which fit have."""
    if (found := _sweep(own[fits])) is None:
        return fits
    cones, beam = fit_cones(found.xyz, found.beam, int(found.beam.max()) + 1), np.full(len(own), UNKNOWN, np.int32)
    nearest_cones(own, cones.height, cones.slope, np.zeros(len(cones.slope), np.int32), beam)
    reach = reach_of(own)
    return np.abs(own[:, 2] - cones.height[beam] - cones.slope[beam] * reach) < 4 * noise + 3e-6 * (1 + reach)


def settled(moves: Moves, xyz: np.ndarray) -> Moves:
    """For one sensor's points: with the origin at the height of most beams', and on their grid if they had one."""
    if moves.path is not None:
        return moves
    track = _all_tracks(moves.roughly(xyz), moves.noise > 0)
    moves = _onto_tracks(moves, xyz, track, spread(len(xyz), TRACKS))[0]
    if not moves.noise or (heading := find_heading(moves, xyz)) is None:
        return moves
    moves = _turned(moves, heading)
    # The grid leaves the origin open by whole cells, which takes whole beams and many points to settle.
    if sweep := _sweep(own := moves.roughly(xyz)):
        rows = spread(len(xyz), 4 * SAMPLE)
        rows = rows[(np.abs(azimuth_of(own[rows])) < SEAM) | (moves.motion is None)]
        moves = onto_cones(moves, xyz[rows], sweep.beam[rows], int(sweep.beam.max()) + 1)[0]
    return onto_grid(moves, xyz) or moves


def _sweep(own: np.ndarray) -> Sweep | None:
    unknown = Sweep(own, np.arange(len(own)), np.full(len(own), UNKNOWN, np.int32), Moves())
    return find_sweep(unknown, None, 0, follows_rings(own))


def _turned(moves: Moves, angle: float) -> Moves:
    """The same, but for the heading of the sensor's frame."""
    assert moves.pose is not None
    pose, motion = turned_about_z(moves.pose, angle), moves.motion
    if motion is not None:
        motion = (motion.reshape(2, 3) @ moves.pose[:, :3].T @ pose[:, :3]).ravel()
        pose = stepped(pose, motion * angle / (2 * np.pi))
    return replace(moves, pose=pose, motion=motion)


def find_camera(xyz: np.ndarray, view: SensorViewpoint) -> np.ndarray | None:
    """A pose under which rows step evenly across an image."""
    rows = view.rows[view.rows < len(xyz) - 128]
    rays = unit(xyz[np.stack([rows, rows + 1])] - view.origin)
    ahead, across = rays[0].mean(0), np.median(unit(rays[1] - rays[0]), 0)
    if min(length(ahead), length(across)) < 0.6:  # no camera sees so widely
        return None
    pose = pose_of(view.origin, across, ahead - unit(across) * (ahead @ unit(across)))
    step = float(np.median(np.diff(_slopes(local(pose, xyz[np.stack([rows, rows + 1])]))[..., 0], axis=0)))
    line = np.ptp(_slopes(local(pose, xyz[rows]))[:, 0]) / abs(step)
    for lag in (
        1,
        4,
        int(np.clip(np.nan_to_num(line / 6), 4, 127)),
    ):  # longer steps show more, once it is certain how many pixels they are
        before = np.inf
        for each in range(16):
            own = local(pose, xyz[np.stack([rows, rows + lag])])
            slopes = _slopes(own)
            gradients = np.concatenate([np.eye(2) + 0 * slopes[..., None], -slopes[..., None]], -1) / own[..., 2:, None]
            effects, off = (
                np.diff(effects_of(own[..., None, :] + 0 * gradients, gradients), axis=0)[0],
                slopes[1] - slopes[0],
            )
            pixels = np.rint(off / step) * [1, 0] if lag > 1 else np.array([1.0, 0]) + 0 * off
            weight, scale = robust(length(off - pixels * step), 0.3)
            if scale > 0.8 * before and each > 2:
                break
            change = solved(
                np.dstack([effects, pixels]).reshape(-1, 7), weight.repeat(2), (off - pixels * step).ravel()
            )
            pose, step, before = stepped(pose, change), step + change[6], scale
        if not scale < 0.02 * abs(step):
            return None
    return _onto_levels(pose, xyz, rows) if scale > FLOAT_NOISE / 10 else pose


def _onto_levels(pose: np.ndarray, xyz: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Where a lens or rounding blurs the pixels, points of equal depth still show the camera's axis."""
    points = xyz[rows[0] + spread(rows[-1] - rows[0], SAMPLE)]
    for _ in range(2):
        own = local(pose, points)
        own = own[np.argsort(own[:, 2])]
        level = np.cumsum(np.diff(own[:, 2], prepend=0) > LEVEL_GAP * own[:, 2])
        own -= np.stack([np.bincount(level, each) for each in own.T], 1)[level] / np.bincount(level)[level, None]
        weight, scale = robust(own[:, 2], 0.8)
        if scale < LEVEL_GAP:
            pose = stepped(pose, np.r_[solved(own[:, 1::-1] * [1, -1], weight, own[:, 2]), 0, 0, 0, 0])
    return pose


def on_pixels(pose: np.ndarray, xyz: np.ndarray) -> np.ndarray:
    """Which rows lie one pixel from the next, or from the one before."""
    steps = np.diff(_slopes(local(pose, xyz)), axis=0)
    some = steps[spread(len(steps), SAMPLE)]
    some = some[np.abs(some[:, 1]) <= np.quantile(np.abs(some[:, 1] / some[:, 0]), 0.1) * np.abs(some[:, 0])]
    step = float(np.median(some[:, 0])) if len(some) else np.nan
    errors = np.abs(steps[:, 0] - step) + np.abs(steps[:, 1])
    even = errors < min(32 * robust(errors[spread(len(errors), SAMPLE)], 0.1)[1] + FLOAT_NOISE, 0.1 * abs(step))
    return np.append(even, False) | np.append(False, even)


def in_raster_order(pose: np.ndarray, xyz: np.ndarray) -> np.ndarray:
    """Which rows come after the one before and before the next, line by line. A stray does not."""
    steps = np.diff(_slopes(local(pose, xyz)), axis=0)
    across, down = (steps / np.median(steps[:, 0])).T
    down *= np.sign(np.sign(down[across < 0]).sum())
    onwards = np.where(np.abs(down) < 0.5, across > 0.5, (down > 0) & (down < MOST_EMPTY_LINES))
    return np.append(onwards, True) & np.append(True, onwards)


def _slopes(own: np.ndarray) -> np.ndarray:
    return own[..., :2] / own[..., 2:]
