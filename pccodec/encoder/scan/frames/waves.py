"""The lattice that points keep if they were once float32 far from the origin, as in a map's frame.

Its steps are powers of two along the map's axes. Each axis is a wave: an affine function that is whole at each point.
"""

import numpy as np

from pccodec.encoder.scan.frames.cones import spread, wrapped
from pccodec.encoder.scan.frames.lattices import coherence, onto_whole_numbers
from pccodec.encoder.scan.frames.rigid import cross, length, principal_errors, robust, solved

CLOSE_PAIRS, MOST_TRIED = 96, 8192
SPARED = 0.25  # of the largest error: a map's heights are small, so they are rounded far more finely


def find_waves(xyz: np.ndarray, errors: np.ndarray, beam: np.ndarray) -> np.ndarray | None:
    """`errors` are what a model leaves of the points: mostly that rounding, whose size and plane they show."""
    sizes, axes = principal_errors(errors)
    if not (sizes[0] < SPARED * sizes[2] and 1e-6 < sizes[2] < 1e-2):
        return None
    points = xyz[np.argsort(beam, kind="stable")]
    gaps, rows = length(np.diff(points, axis=0)), spread(len(points), 512)
    close = np.argsort(np.where(gaps > 16 * sizes[2], gaps, np.inf))[: 4 * CLOSE_PAIRS]
    later = (rows + 2 ** (np.arange(len(rows)) % 12)) % len(points)
    steps = np.vstack([points[close + 1] - points[close], points[later] - points[rows]])
    coarsest, waves, way = np.rint(-np.log2(12**0.5 * sizes[2])), [], axes[:, 2]
    for sweep, finer in ((np.pi / 2, range(-1, 2)), (0.01, range(-1, 5))):
        ways = way + 1j * cross(axes[:, 0], way)
        wave = next(
            filter(lambda each: each is not None, (_wave(steps, ways, 2 ** (coarsest + k), sweep) for k in finer)), None
        )
        if wave is None:
            break
        waves.append(wave)
        way = cross(axes[:, 0], wave) / length(wave)
    return np.array([_with_phase(wave, xyz[spread(len(xyz), 4000)]) for wave in waves]) if waves else None


def _wave(steps: np.ndarray, ways: np.ndarray, frequency: float, sweep: float) -> np.ndarray | None:
    """One of this frequency, within `sweep` of the real part of `ways`, turning towards the imaginary part."""
    close = steps[:CLOSE_PAIRS] @ ways * frequency
    angles = np.linspace(-sweep, sweep, min(int(8 * sweep * np.abs(close).mean()) + 3, MOST_TRIED))
    cycles = (np.exp(-1j * angles)[:, None] * close).real
    scores = np.cos((2 * np.pi * wrapped(cycles)).astype(np.float32)).mean(1)
    if scores.max() < 0.5:
        return None
    wave = (ways * np.exp(-1j * angles[scores.argmax()])).real * frequency
    unseen = np.full(3, 0.1 * frequency / np.abs(close).mean())
    wave = onto_whole_numbers(wave, lambda wave: (steps @ wave, steps), np.subtract, np.diag(unseen**2))
    return (
        wave
        if wave is not None and abs(length(wave) / frequency - 1) < 1e-3 and coherence(steps @ wave) > 0.8
        else None
    )


def _with_phase(wave: np.ndarray, xyz: np.ndarray) -> np.ndarray:
    terms = np.column_stack([xyz, np.ones(len(xyz))])
    wave = np.append(wave, -np.angle(np.exp(2j * np.pi * (xyz @ wave)).sum()) / (2 * np.pi))
    for _ in range(2):
        off = wrapped(terms @ wave)
        wave = wave - solved(terms, robust(off, 0.8)[0], off)
    return wave
