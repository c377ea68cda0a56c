"""The path of a sensor that moved while it turned, to the micrometre, for frames that were corrected for that."""

from dataclasses import replace

import numpy as np

from pccodec.codecs.scan.frames.calibration import AZIMUTH, COSINE, FORWARD, SINE, Calibration
from pccodec.codecs.scan.frames.placement import times_of
from pccodec.codecs.scan.frames.sequence import ANY_TICK
from pccodec.encoder.scan.frames.calibrating import HUNDREDTHS, count_returns, refined
from pccodec.encoder.scan.frames.cones import reach_of, spread, wrapped
from pccodec.encoder.scan.frames.lattices import onto_whole_numbers
from pccodec.encoder.scan.frames.ordering import filled_beams, find_firings
from pccodec.encoder.scan.frames.rigid import effects_of, length, principal_errors, robust, solved, turned_about_z
from pccodec.encoder.scan.frames.sensor import Solution, Sweep
from pccodec.encoder.scan.frames.unmoving import BLOCK, KNOTS, SAMPLE, SEAM, Moves, levelled, onto_cones, shared

DEGREE = 11
BENDS = np.repeat([3e-6, 1e-5], 3)  # the usual second difference of a path's turn and shift, from knot to knot
CONCENTRIC = 1e-3  # if most beams seem to start this near the origin, all are taken to start there


def by_firings(sweep: Sweep) -> Sweep | None:
    """With the time counted in firings, as a decoder has it, and a path that puts the azimuths on whole ticks."""
    moves, beam, beams = sweep.undone, sweep.beam[sweep.rows], int(sweep.beam.max()) + 1
    assert moves is not None and sweep.given is not None
    tick, rays = np.full(len(sweep.beam), ANY_TICK, np.int32), np.zeros((beams, 6))
    turns = _turns(sweep.xyz)
    tick[sweep.rows] = (
        np.rint(turns * np.sign(np.median(wrapped(np.diff(turns[beam == np.bincount(beam).argmax()])))) * HUNDREDTHS)
        % HUNDREDTHS
    )
    rays[beam, SINE] = sweep.xyz[:, 2] / length(sweep.xyz)
    firings = find_firings(Calibration(HUNDREDTHS, 1, 0, False, rays), filled_beams(sweep.beam, sweep.rows), tick)
    if firings is None:
        return _by_azimuth(sweep, moves, sweep.given, beam)
    given = np.column_stack([sweep.given[:, :3], times_of(firings.numbers())[sweep.rows]])
    some = spread(len(given), SAMPLE)
    moves = onto_cones(replace(moves, degree=DEGREE), given[some], beam[some], beams)[0]
    found = _onto_ticks(levelled(moves, given[some], beam[some], beams), given, beam)
    return replace(sweep, xyz=found.undo(given), given=given, undone=found) if found else None


def _by_azimuth(sweep: Sweep, moves: Moves, given: np.ndarray, beam: np.ndarray) -> Sweep:
    """Rows that keep no firings have only their azimuth for a clock, which a steady motion can go by."""
    assert moves.pose is not None
    behind = np.angle(np.exp(2j * np.pi * _turns(sweep.xyz[np.r_[:BLOCK, -BLOCK:0]])).sum())
    moves = Moves(pose=turned_about_z(moves.pose, behind + np.pi), motion=np.zeros(6))
    some = _off_seam(moves, given)
    moves = onto_cones(moves, given[some], beam[some], int(beam.max()) + 1)[0]
    return replace(sweep, xyz=moves.undo(given), undone=moves)


def _off_seam(moves: Moves, given: np.ndarray) -> np.ndarray:
    rows = spread(len(given), SAMPLE)
    return rows[np.abs(moves.raw(given[rows])[1][:, -1]) < SEAM]


def polish_motion(solution: Solution) -> None:
    """Fit a steady motion and the calibration in turn to whole points, which show its turn about the axis too."""
    sweep, sensor, beam, moves = (
        solution.sweep,
        _concentric(solution.sensor),
        solution.returns.beam,
        solution.sweep.undone,
    )
    assert moves is not None and sweep.given is not None
    some = _off_seam(moves, sweep.given)
    for _ in range(4):
        raw, shares = moves.raw(sweep.given[some])
        off = raw - count_returns(sensor, raw, beam[some]).model(sensor)
        effects = shared(effects_of(*np.broadcast_arrays(raw[:, None], np.eye(3))), shares[:, None]).reshape(-1, 12)
        moves = moves.stepped(solved(effects, robust(length(off) / length(raw), 0.9)[0].repeat(3), off.ravel()))
        returns = count_returns(sensor, moves.raw(sweep.given[some])[0], beam[some])
        sensor = refined(sensor, returns, 0, sensor.rays[:, FORWARD:].any(0))
    solution.sweep, solution.sensor = replace(sweep, xyz=moves.undo(sweep.given), undone=moves), sensor
    solution.returns = count_returns(sensor, solution.sweep.xyz, beam)


def _turns(xyz: np.ndarray) -> np.ndarray:
    return np.arctan2(xyz[:, 1], xyz[:, 0]) / (2 * np.pi)


def _onto_ticks(moves: Moves, given: np.ndarray, beam: np.ndarray) -> Moves | None:
    """Between two points of one beam, the azimuth changes by whole ticks. Near points show that too poorly."""
    assert moves.covariance is not None
    noise = moves.noise / reach_of(moves.roughly(given)) * (HUNDREDTHS / (2 * np.pi))
    rows = np.flatnonzero(noise < max(0.1, np.quantile(noise, 0.2)))
    rows = rows[np.argsort(beam[rows], kind="stable")]
    first = spread(len(rows), SAMPLE // 2)
    pairs = rows[np.stack([first, (first + 2 ** np.maximum(np.arange(len(first)) % 12 - 2, 0)) % len(rows)])]
    points = given[pairs[:, beam[pairs[0]] == beam[pairs[1]]].ravel()]

    def terms(moves: Moves) -> tuple[np.ndarray, np.ndarray]:
        raw, shares = moves.raw(points)
        sideways = raw[:, [1, 0, 2]] * [-1, 1, 0] / reach_of(raw)[:, None] ** 2 / (2 * np.pi)
        turns, effects = (
            _turns(raw).reshape(2, -1),
            shared(effects_of(raw, sideways), shares).reshape(2, -1, 6 * shares.shape[1]),
        )
        return HUNDREDTHS * (turns[1] - turns[0]), HUNDREDTHS * (effects[1] - effects[0])

    return onto_whole_numbers(moves, terms, Moves.stepped, 4 * moves.covariance)


def polish(solution: Solution) -> None:
    """Fit each knot of the path, and the aim of each beam, to whole points: they now have ticks and counts."""
    sweep, sensor, beam = solution.sweep, _concentric(solution.sensor), solution.returns.beam
    assert sweep.undone is not None and sweep.undone.path is not None and sweep.given is not None
    some = spread(len(beam), 128 * len(KNOTS))
    moves, path, given = sweep.undone, sweep.undone.path, sweep.given[some]
    for _ in range(1 if solution.goal.max_error else 4):
        xyz = moves.undo(given)
        off = xyz - count_returns(sensor, xyz, beam[some]).model(sensor)
        step = _knots_step(path, xyz, off, given[:, 3], beam[some])
        path, sensor = path + step[: path.size].reshape(-1, 6), _aimed(sensor, step[path.size :].reshape(-1, 2))
        moves = replace(moves, path=path.clip(-10, 10))
    xyz = moves.undo(sweep.given)
    solution.sweep, solution.sensor = replace(sweep, xyz=xyz, undone=moves), sensor
    solution.returns = count_returns(sensor, xyz, beam)
    solution.goal = replace(solution.goal, noise=max(moves.noise, float(np.median(length(off))) / 1.5))


def _concentric(sensor: Calibration) -> Calibration:
    """A path that was not quite right leaves its mark on the beams' origins and lengths."""
    if np.median(np.abs(sensor.rays[:, FORWARD:]), 0).max() >= CONCENTRIC:
        return sensor
    lengths = np.hypot(sensor.rays[:, SINE], sensor.rays[:, COSINE])[:, None]
    return replace(sensor, rays=sensor.rays * [1, 1, 1, 0, 0, 0] / lengths ** [1, 1, 0, 0, 0, 0])


def _aimed(sensor: Calibration, step: np.ndarray) -> Calibration:
    """With each beam a little higher, and a little farther anticlockwise."""
    rays, (up, round_) = sensor.rays.copy(), np.pad(step, [(0, len(sensor.rays) - len(step)), (0, 0)]).T
    aim = (rays[:, COSINE] + 1j * rays[:, SINE]) * np.exp(1j * up)
    rays[:, COSINE], rays[:, SINE] = aim.real, aim.imag
    rays[:, AZIMUTH] += -round_ if sensor.mirrored else round_
    return replace(sensor, rays=rays)


def _knots_step(path: np.ndarray, xyz: np.ndarray, off: np.ndarray, time: np.ndarray, beam: np.ndarray) -> np.ndarray:
    """Of Gauss-Newton. Rounding in another frame may have spared one direction, which then counts for more."""
    sizes, axes = principal_errors(off)
    axes = axes / np.hypot(sizes, 3e-3 * sizes.max() + 1e-12)
    off = off @ axes
    weight = np.sqrt(robust(length(off), 0.9)[0])[:, None]
    effects = effects_of(*np.broadcast_arrays(xyz[:, None], axes.T)) * weight[..., None]
    level = xyz[:, :2] / reach_of(xyz)[:, None]
    aims = np.stack([effects[..., 0] * level[:, 1:] - effects[..., 1] * level[:, :1], effects[..., 2]], 2)
    place, beams = (time + 1) / 2 * (len(KNOTS) - 1), int(beam.max()) + 1
    bends = np.diff(np.eye(len(KNOTS)), 2, 0)
    system = np.pad(np.kron(bends.T @ bends, np.diag(BENDS**-2.0)), (0, 2 * beams))
    system += np.eye(len(system)) / CONCENTRIC**2  # nothing is far out by now
    pull = np.pad(-(bends.T @ bends @ path / BENDS**2).ravel(), (0, 2 * beams))
    edges = [0, *np.searchsorted(place, np.arange(1, len(KNOTS) - 1)), len(place)]
    for knot, rows in enumerate(map(slice, edges, edges[1:])):
        shares = np.column_stack([knot + 1 - place[rows], place[rows] - knot])[:, None]
        own = np.zeros((len(shares), 3, 6 + beams, 2))
        own[:, :, :6], own[np.arange(len(own)), :, 6 + beam[rows]] = (
            shared(effects[rows], shares).reshape(-1, 3, 6, 2),
            aims[rows],
        )
        terms, used = own.reshape(-1, 12 + 2 * beams), np.r_[6 * knot : 6 * knot + 12, path.size : len(pull)]
        system[np.ix_(used, used)] += terms.T @ terms
        pull[used] += terms.T @ (off[rows] * weight[rows]).ravel()
    return np.linalg.solve(system, pull)
