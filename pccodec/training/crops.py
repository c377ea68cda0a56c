"""Training examples for the cells network: crops at random cell sides, joined into batches of arrays."""

from collections.abc import Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from pccodec.models.cells import QUALITIES, Cells, density_class_of
from pccodec.models.octree import leaves_of
from pccodec.spatial import morton
from pccodec.training.samples import Samples, in_cells

SCAN, OBJECT, SOLID, PADDING = range(4)
_MEAN_CELLS, _MEAN_POINTS = 580, 8704  # that a padded batch has room for, for each crop


class Crop(NamedTuple):
    kind: int
    offsets: np.ndarray  # of each point in its cell, from 0 to 1, cell after cell
    leaves: np.ndarray
    counts: np.ndarray
    lattice: int = 0


class CropBatch(NamedTuple):
    """Crops end to end."""

    kind: Tensor  # of each crop
    lattice: Tensor
    crop: Tensor  # of each cell
    corner: Tensor
    counts: Tensor
    neighbours: Tensor
    context: Tensor  # as in `Cells`, short of the quality
    odd: Tensor
    offsets: Tensor  # of each point


def draw_crop(samples: Samples, rng: Generator) -> Crop:
    kind, lattice = ("scan", "object", "solid").index(samples.kind(rng, scan=0.72, solid=0.09, object=0.19)), 0
    if kind == SOLID:
        lattice = 2 if rng.random() < 0.3 else 4
        xyz = (samples.solid(700 * lattice**2, rng) + 0.5) / lattice
    elif kind == OBJECT:
        xyz = _object_in_cells(samples.object(rng, tumble=0.2), rng)
    else:
        points_a_cell = 2 ** rng.uniform(0.3, 7.3)
        # The lowest rates have cells so wide that a crop at full density would hold only a few.
        thin = rng.random() < (0.5 if points_a_cell > 64 else 0.15)
        xyz = samples.scan(int(1400 * points_a_cell**0.6), rng, share=0.1 ** rng.random() if thin else 1)
        xyz = in_cells(xyz, points_a_cell, rng)
    keys, order = morton.sort(morton.interleave(xyz))
    return Crop(kind, (xyz - np.floor(xyz)).astype(np.float16).take(order, 0), *morton.runs(keys), lattice)


def _object_in_cells(xyz: np.ndarray, rng: Generator) -> np.ndarray:
    """Sometimes only a half or a quarter, cut along the cells' faces, as a mirrored tile holds it."""
    axes = rng.permutation(3)[: rng.choice(3, p=[0.6, 0.3, 0.1])]
    if len(part := xyz[(xyz[:, axes] > 0).all(1)]) < len(xyz) // 8:
        part, axes = xyz, axes[:0]
    part = in_cells(part, 2 ** rng.uniform(1, 6 - len(axes)), rng)
    part[:, axes] -= part[:, axes].min(0)
    return part


def padded(crops: Sequence[Crop]) -> list[Crop]:
    """The crops that fit, and filler, so that the counts of crops, cells and points follow from `len(crops)` alone."""
    slots = len(crops) + 1
    cells, points, kept = _MEAN_CELLS * slots, _MEAN_POINTS * slots, []
    for crop in crops:
        if slots <= cells - len(crop.leaves) <= points - len(crop.offsets):
            kept.append(crop)
            cells, points = cells - len(crop.leaves), points - len(crop.offsets)
    for counts in np.array_split(np.diff(np.arange(cells + 1) * points // cells), slots - len(kept)):
        kept.append(Crop(PADDING, np.full((counts.sum(), 3), 0.5, np.float16), np.arange(len(counts)), counts))
    return kept


def joined(crops: Sequence[Crop]) -> CropBatch:
    kinds, offsets, keys, counts, lattices = zip(*crops)
    leaves = leaves_of(keys, torch.device("cpu"))
    densities = map(density_class_of, map(len, offsets), map(len, keys))
    cells = Cells.joined(list(map(Cells.of, leaves, densities, repeat(0), lattices)))
    return CropBatch(
        torch.tensor(kinds),
        torch.tensor(lattices),
        torch.arange(len(crops)).repeat_interleave(torch.tensor(list(map(len, keys)))),
        torch.from_numpy(np.concatenate([own.corner.T for own in leaves])),
        torch.from_numpy(np.concatenate(counts)),
        cells.neighbours,
        cells.context[:, :-QUALITIES],
        cells.odd,
        torch.from_numpy(np.concatenate(offsets)),
    )
