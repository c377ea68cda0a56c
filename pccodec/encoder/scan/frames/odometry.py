"""How the scene moved since the frame before, by point-to-plane ICP with matches read from the range image."""

import numpy as np

from pccodec.codecs.scan.frames.calibration import Calibration
from pccodec.codecs.scan.frames.neighbours import Image
from pccodec.codecs.scan.frames.warping import MOST_MOTION, MOTION_UNIT, project
from pccodec.encoder.scan.frames.cones import reach_of, spread
from pccodec.encoder.scan.frames.rigid import cross

SAMPLE, ROUNDS = 1500, 14
TURNS = np.linspace(-10, 10, 41) / 360
BASELINE = 4  # places on each side of a point, from which its normal is taken
LEAST_SHIFT = 1.0  # places: a scene that moves less is better left as it was


def find_travel(sensor: Calibration, past: Image, image: Image, xyz: np.ndarray) -> np.ndarray | None:
    """In MOTION_UNITs. `image.rows` has the rows of `xyz`, and -1 where there was no return."""
    if past.points is None or len(past.points[0]) < SAMPLE:
        return None
    beam, old = (each.take(spread(len(each), SAMPLE), 0) for each in past.points[1:])
    reach, motion = float(np.median(np.linalg.norm(old, axis=1))), np.zeros(6)
    motion[2] = _find_turn(sensor, image, xyz, old, project(sensor, past, motion, old, beam)[0])
    for width in reach * np.geomspace(0.06, 0.003, ROUNDS):
        points, normals = _surface(image, xyz, project(sensor, past, motion, old, beam)[0])
        turned = old + cross(motion[:3], old + cross(motion[:3], old) / 2)
        gaps = np.einsum("ij,ij->i", points - turned - motion[3:], normals)
        found = np.isfinite(gaps)
        effects, gaps = np.hstack([cross(turned, normals) / reach, normals])[found], gaps[found]
        weighted = effects.T / (1 + (gaps / width) ** 2) ** 2
        step = np.linalg.solve(weighted @ effects + np.eye(6), weighted @ gaps)
        motion = (motion + step / np.repeat([reach, 1], 3)).clip(-MOST_MOTION * MOTION_UNIT, MOST_MOTION * MOTION_UNIT)
        if _shift(motion, reach, image) < LEAST_SHIFT / 4:
            return None
    fits = np.count_nonzero(np.abs(gaps) < 2 * width) > SAMPLE / 4
    return (
        np.rint(motion / MOTION_UNIT).astype(np.int64) if fits and _shift(motion, reach, image) > LEAST_SHIFT else None
    )


def _find_turn(sensor: Calibration, image: Image, xyz: np.ndarray, old: np.ndarray, place: np.ndarray) -> float:
    """The turn about the axis that best lines the ranges up. ICP alone follows only a degree or two."""
    places = image.rows.shape[1]
    (beam, place), shifts = np.divmod(place[::3], places), np.rint(TURNS * places).astype(np.int64)
    rows = image.rows[beam, (place + shifts[:, None]) % places]
    misses = np.abs(reach_of(xyz.take(rows.ravel(), 0)).reshape(rows.shape) / reach_of(old[::3]) - 1)
    best = TURNS[np.where(rows < 0, 0.2, np.minimum(misses, 0.2)).mean(1).argmin()]
    return float(2 * np.pi * (-best if sensor.mirrored else best))


def _shift(motion: np.ndarray, reach: float, image: Image) -> float:
    """About how many places a point moves."""
    return float(np.linalg.norm(motion[:3]) + np.linalg.norm(motion[3:]) / reach) * image.rows.shape[1] / (2 * np.pi)


def _surface(image: Image, xyz: np.ndarray, place: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The points at these places and their normals, or NaN."""
    (beams, places), lines = image.rows.shape, np.argsort(image.rank)
    beam, place = np.divmod(place, places)
    beside = lines[np.where(image.rank[beam] > 0, image.rank[beam] - 1, min(beams - 1, 1))]
    rows = image.rows[[beam, beam, beam, beside], (place + np.array([[0], [-BASELINE], [BASELINE], [0]])) % places]
    here, before, after, side = np.where(rows[..., None] < 0, np.nan, xyz.take(rows, 0))
    normals = cross(after - before, side - here)
    return here, normals / np.sqrt(np.einsum("ij,ij->i", normals, normals))[:, None]
