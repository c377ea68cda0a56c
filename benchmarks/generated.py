"""Clouds of any size from formulae, which no network or threshold has seen. They are made a chunk at a time."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pccodec import PointCloud
from pccodec.cloud.points import concatenate
from pccodec.io import write_chunks

CHUNK = 1 << 19
SURVEY_ORIGIN, SURVEY_SPACING, FOREST_HEIGHT = (500_000, 7_000_000, 200), 0.3, 12  # metres
_MULTIPLES = {"k": 10**3, "M": 10**6}


def size(text: str) -> int:
    """A number of points such as 2k or 10M."""
    return int(text[:-1]) * _MULTIPLES[text[-1]] if text[-1:] in _MULTIPLES else int(text)


def _painted(xyz: np.ndarray, shade: np.ndarray, rng: np.random.Generator) -> PointCloud:
    """`shade` runs from -1 to 1."""
    grain = shade + 0.05 * rng.standard_normal(len(xyz))
    levels = {"red": 120 + 80 * grain, "green": 130 + 60 * grain, "blue": 90 + 40 * grain}
    fields = {name: level.clip(0, 255).astype(np.uint8) for name, level in levels.items()}
    return PointCloud(
        xyz, {"intensity": (600 + 300 * shade + rng.integers(0, 32, len(xyz))).astype(np.uint16)} | fields
    )


def survey(indices: np.ndarray, count: int, rng: np.random.Generator) -> PointCloud:
    """Hills, flat roofs and woods, in scan lines: doubles in whole millimetres, far from the origin."""
    line, along = np.divmod(indices, int(count**0.5))
    x, y = ((steps + 0.15 * rng.standard_normal(len(indices))) * SURVEY_SPACING for steps in (along, line))
    cover = np.sin(x / 11 + np.sin(y / 37)) * np.sin(y / 13 + np.sin(x / 29))
    ground = 20 * np.sin(x / 170) * np.cos(y / 230) + 2 * np.sin(x / 23 + y / 31) + 0.02 * rng.standard_normal(len(x))
    z = ground + 8 * (cover > 0.6) + FOREST_HEIGHT * rng.random(len(x)) * (cover < -0.7)
    return _painted((np.column_stack([x, y, z]) + SURVEY_ORIGIN).round(3), cover, rng)


def knot(indices: np.ndarray, count: int, rng: np.random.Generator) -> PointCloud:
    """A ribbed tube tied in a trefoil, in random order: float32 on no grid."""
    along, around = 2 * np.pi * rng.random((2, len(indices)))
    ribs = np.sin(60 * along) * np.cos(5 * around)
    radius = 0.4 + 0.04 * ribs + 0.5 * count**-0.5 * rng.standard_normal(len(indices))
    reach = 2 + np.cos(3 * along) + radius * np.cos(around)
    xyz = [reach * np.cos(2 * along), reach * np.sin(2 * along), np.sin(3 * along) + radius * np.sin(around)]
    return _painted(np.column_stack(xyz).astype(np.float32), ribs, rng)


KINDS = {"survey": survey, "knot": knot}


def chunks(kind: str, count: int, seed: int = 0) -> Iterator[PointCloud]:
    rng = np.random.default_rng(seed)
    for start in range(0, count, CHUNK):
        yield KINDS[kind](np.arange(start, min(start + CHUNK, count)), count, rng)


def cloud(kind: str, count: int, seed: int = 0) -> PointCloud:
    return concatenate(chunks(kind, count, seed))


def write(path: Path, kind: str, count: int) -> None:
    with path.open("w+b") as file:
        write_chunks(file, path.suffix, cloud(kind, 1)[:0], count, chunks(kind, count))
