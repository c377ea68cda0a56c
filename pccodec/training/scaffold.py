"""The scaffold network's objective: the bits of octrees, from coarse cells to ones far finer than the spacing."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from pccodec.models.scaffold import Scaffold
from pccodec.spatial import morton
from pccodec.training.objective import Figures, Objective
from pccodec.training.samples import Samples, in_cells


class Tree(NamedTuple):
    leaves: np.ndarray
    points: int


class ScaffoldObjective(Objective[Scaffold, Tree]):
    def draw(self, samples: Samples, rng: Generator) -> Tree:
        kind = samples.kind(rng, scan=0.6, solid=0.15, object=0.25)
        if kind == "solid":
            side = rng.choice([1, 1, 1, 2, 4])
            xyz = samples.solid(16_000 * side**2, rng) / side
        elif kind == "object":
            xyz = in_cells(samples.object(rng, tumble=0.2), 2 ** rng.uniform(0.1, 5), rng)
        elif rng.random() < 0.65:
            points_a_cell = 2 ** rng.uniform(0.3, 6)
            xyz = in_cells(samples.scan(int(8000 * points_a_cell**0.7), rng), points_a_cell, rng)
        else:
            xyz = in_cells(samples.scan(4000, rng), 1.3, rng) * 2 ** rng.uniform(0, 4)
        xyz = xyz / max(xyz.max() / 2 ** (morton.DEEPEST - 1), 1)
        return Tree(np.unique(morton.interleave(xyz)), len(xyz))

    def measure(self, batch: list[Tree], maturity: Tensor) -> Figures:
        with self.autocast():
            bits = self.model(*zip(*batch))
        a_cell = bits / torch.tensor([len(tree.leaves) for tree in batch], device=self.device)
        return {"loss": (a_cell + 1e-3).log(), "bits a cell": a_cell}  # each cloud counts by its relative saving
