"""A Kalman filter that follows a scan line over the ground. x and y are its two lanes, and do not interact.

Its state is the position, the position's change from pulse to pulse, the ray's slope against z, and how that slope
changes with the position (about -1 / the flying height).
"""

from typing import Any

import numpy as np

from pccodec.jit.vectors import F64, Lanes, constant, vectorised

_PAIRS = [(i, j) for i in range(4) for j in range(i + 1)]
_LOST = 20  # a squared residual of this many variances starts a new line

TRACK = np.dtype(
    [("state", "f8", (4, 2)), ("covariance", "f8", (len(_PAIRS), 2)), ("moments", "f8", 4), ("rise", "f8")]
    + [(name, "f8", 2) for name in ("variance", "noise", "residual", "lost", "leap")]
)


def new_tracks(count: int, start: np.ndarray, bend: float) -> np.ndarray:
    tracks = np.zeros(count, TRACK)
    tracks["state"][:, 0], tracks["state"][:, 3] = start, -bend
    for axis, variance in enumerate((1e6, 1e6, 0.1, bend * bend)):
        tracks["covariance"][:, _PAIRS.index((axis, axis))] = variance
    tracks["noise"] = 1
    return tracks


def _load(track: Any) -> tuple[list[Lanes], dict[tuple[int, int], Lanes]]:
    covariance = {pair: track.covariance.load(2, 2 * place) for place, pair in enumerate(_PAIRS)}
    return [track.state.load(2, 2 * place) for place in range(4)], covariance


def _store(track: Any, state: list[Lanes], covariance: dict[tuple[int, int], Lanes]) -> None:
    for place, each in enumerate(state):
        track.state.store(each, 2 * place)
    for place, pair in enumerate(_PAIRS):
        track.covariance.store(covariance[pair], 2 * place)


def _tamed(value: Lanes) -> Lanes:
    """Whatever a stream says, nothing overflows or becomes denormal."""
    return ((abs(value) > 2.0**-100) & (abs(value) < 2.0**100)).where(value, 0)


@vectorised()
def advance(track: Any, pulses: Lanes, rise: Lanes) -> None:
    """Move on by some pulses, to a point `rise` above the last."""
    (position, speed, slope, bend), p = _load(track)
    moved, noise, count = speed * pulses, track.noise.load(2), abs(pulses)
    # The new position's covariance with each part of the old state.
    first = [p[j, 0] + p[max(j, 1), min(j, 1)] * pulses + p[max(j, 2), min(j, 2)] * rise for j in range(4)]
    p[0, 0] = first[0] + first[1] * pulses + first[2] * rise + noise * (count.at_most(4) * 2.0 + 0.002)
    p[1, 0], p[2, 0], p[3, 0] = first[1], first[2] + first[3] * moved, first[3]
    turned = p[3, 2] + p[3, 3] * moved
    p[2, 1], p[2, 2], p[3, 2] = (
        p[2, 1] + p[3, 1] * moved,
        p[2, 2] + (p[3, 2] + turned) * moved + count * ((noise + 1) * 1e-8),
        turned,
    )
    p[1, 1], p[3, 3] = p[1, 1] + noise * (count * 0.012), p[3, 3].at_least(bend * bend * 0.001)
    _store(track, [position + moved + slope * rise, speed, slope + bend * moved, bend], p)
    track.variance.store(p[0, 0].at_least(0) + noise * 0.3 + 0.15)
    track.rise.store(rise)


@vectorised()
def correct(track: Any, xyz: Any, row: Lanes) -> None:
    """Take in where the point really is."""
    (state, p), point = _load(track), xyz.load(2, 3 * row)
    residual, inverse, noise, lost = (
        point - state[0],
        1 / track.variance.load(2),
        track.noise.load(2),
        track.lost.load(2),
    )
    excess = residual * residual * inverse
    jumped = (excess > _LOST) | (excess.pick([1, 0]) > _LOST) & (excess > 1.5)
    lost = jumped.where(lost * 0.7 + 1, lost * 0.7)

    gains = [p[i, 0] * inverse for i in range(4)]
    followed = [state[i] + gains[i] * residual for i in range(4)]
    narrowed = {(i, j): p[i, j] - gains[i] * p[j, 0] for i, j in _PAIRS}

    restarted = [point, state[1], (state[2] + state[3] * residual).clip(-2, 2), state[3]]
    fresh = dict.fromkeys(_PAIRS, constant(row, [0, 0], F64)) | {(0, 0): noise * 0.3 + 0.1, (3, 3): p[3, 3]}
    fresh[1, 1] = (p[1, 1] + (lost < 1.5).where(0.01, constant(row, 1, F64)) * (state[1] * state[1] + 1)).at_most(1e12)
    variance = (
        p[2, 2] + residual * (p[3, 2] * 2 + residual * p[3, 3]) + (lost < 2).where(5e-06, constant(row, 0.001, F64))
    )
    slip = residual * residual / (track.rise[0] * track.rise[0] + 1)
    variance += (slip < 0.25).where(slip * 0.03, 0)
    known = (variance > 0) & (variance < 0.1)
    fresh[2, 2], fresh[3, 2] = known.where(variance, 0.1), known.where(p[3, 2] + residual * p[3, 3], 0)

    limits = zip(restarted, followed, (2.0**41, 1e7, 30, 1e-2))
    state = [_tamed(jumped.where(new, old).clip(-limit, limit)) for new, old, limit in limits]
    _store(track, state, {pair: _tamed(jumped.where(fresh[pair], narrowed[pair])) for pair in _PAIRS})
    products = residual.pick([0, 1, 0, 0]) * residual.pick([0, 1, 1, 1])
    moments, weight = track.moments.load(4), 1 / (products[0] + products[1] + track.variance[0] + track.variance[1])
    track.moments.store(_tamed(moments + (products * weight - moments) * 0.03125))
    track.noise.store((noise * ((excess.at_most(4) - 1) * 0.01 + 1)).clip(0.003, 1e12))
    track.leap.store(jumped.where(residual, track.leap.load(2)))
    track.lost.store((lost > 2.0**-10).where(lost, 0))
    track.residual.store(residual)
