"""A tile of cells' latents, optimised through the decoder a region at a time."""

import itertools
from dataclasses import replace
from typing import cast

import numpy as np
import torch
from torch import Tensor

from pccodec.codecs.cells.allocation import allocate_points, read_run_densities
from pccodec.codecs.cells.codec import CellsCodec
from pccodec.codecs.cells.placing import find_features
from pccodec.codecs.frame import columns_of, corner_of
from pccodec.codecs.latents import Latents
from pccodec.encoder.best.annealing import Problem, Term, Weights
from pccodec.encoder.best.pulls import Pulls
from pccodec.encoder.cells.binning import bin_points
from pccodec.encoder.cells.latents import analyse, round_latents
from pccodec.encoder.mirrors import folded
from pccodec.format.file import CodedTile
from pccodec.format.modes import CellsTile
from pccodec.models import Networks
from pccodec.models.bits import soft_bits
from pccodec.models.cells import Cells
from pccodec.models.exact import ONE, UNIT, gather
from pccodec.models.folding import CELL, ranks_in
from pccodec.models.storage import load_network
from pccodec.models.synthesis import CellModel
from pccodec.spatial import morton
from pccodec.spatial.distances import Searchable

_REGION_CELLS, _REGION_POINTS = 1 << 13, 1 << 18  # the most in a region
_HALO = 3  # rings of cells around a region that its latents can sway much
_SAMPLED, _FEWEST_SAMPLED = 8, 1 << 13  # points a cell, and in all, that a step measures
_PADDING = 2048  # rows come in multiples of this, since a CPU's matrix kernels are compiled anew for each size
_VOXEL_SHARPNESS = 2.5


class CellsTuning:
    def __init__(self, coded: CodedTile[CellsTile], xyz: np.ndarray, networks: Networks) -> None:
        self.tile, self.networks = (tile := coded.tile), networks
        columns = columns_of(folded(xyz, [axis for axis in range(3) if tile.mirrors & 4 >> axis]))
        binned = bin_points(columns, tile.frame)
        corner, self.cells, plain, _ = CellsCodec().read_cells(coded, networks, binned.leaves)
        self.corner, self.counts = corner.T, binned.counts
        wanted = analyse([(binned, self.cells)], networks)[0].wanted.T
        self._start = plain + (wanted - plain).clip(-0.98, 0.98) / 2  # leaning to where analysis wanted them
        original = (columns - corner_of(tile.frame)).T / tile.frame.side
        self.original = original[morton.sort(morton.interleave(original.clip(0, None)))[1]]  # cell after cell
        self.runs = read_run_densities(coded.geometry[: tile.run_bytes], len(plain), tile.density_class)
        features = find_features([(self.cells, plain, tile.prefix)], networks)[0]
        with networks.running():
            self.log_density = networks.cells.synthesis.log_density(features).cpu().numpy()
        model = load_network("cells", networks.weights).to(networks.device)
        self.model = cast(CellModel, model.train().requires_grad_(False))

    def problem(self) -> Problem:
        load = np.cumsum(1 / _REGION_CELLS + self.counts / _REGION_POINTS)
        ends = np.searchsorted(load, np.linspace(0, load[-1], 2 + int(load[-1]))[1:-1])
        regions = [_Region(self, core) for core in np.split(np.arange(len(load)), ends) if len(core)]
        terms = [term for region in regions for term in region.terms()]
        return Problem(self._start, terms, lambda values: float(self.latents(values).bits().sum()))

    def latents(self, values: np.ndarray) -> Latents:
        latents, sent = round_latents(values.T.astype(np.float32), self.cells, self.networks).latents, self.tile.prefix
        return replace(latents, rows=latents.rows[:sent], symbols=latents.symbols[:sent])


class _Region:
    """A run of cells, its core, whose errors and bits it counts; and the cells around them."""

    def __init__(self, whole: CellsTuning, core: np.ndarray) -> None:
        neighbours, members, tensor = whole.cells.neighbours.cpu().numpy(), core, whole.networks.tensor
        for _ in range(_HALO):
            members = np.setdiff1d(neighbours[members], [len(neighbours)])
        place = np.full(len(neighbours) + 1, len(members), np.int32)
        place[members] = np.arange(len(members))
        self._whole, self._members, self._core = whole, members, slice(place[core[0]], place[core[-1]] + 1)
        rows = tensor([members])
        self._cells = Cells(tensor([place[neighbours[members]]]), whole.cells.context[rows], whole.cells.odd[rows])
        self._kept, counts = whole.cells.kept(whole.tile.prefix)[rows], whole.counts[members]
        points = np.repeat(whole.counts.cumsum()[members] - counts, counts) + ranks_in(counts)
        self._corners, own = whole.corner[members], np.repeat(np.arange(len(members)), counts)
        if lattice := whole.tile.lattice:
            voxels = ((whole.original[points] - self._corners[own]) * lattice).astype(int).clip(0, lattice - 1)
            occupied = np.zeros((len(members), lattice**3), np.float32)
            occupied[own, voxels @ [lattice**2, lattice, 1]] = 1
            self._occupied = tensor([occupied[self._core]])
        else:
            self._original, self._own, self._turns = Searchable(whole.original[points]), own, itertools.count()
            self._stride = -(-counts[self._core].sum() // max(_SAMPLED * len(core), _FEWEST_SAMPLED))

    def terms(self) -> list[Term]:
        return [
            Term(self._members, x) for x in (self._voxels if self._whole.tile.lattice else self._points, self._bits)
        ]

    def _bits(self, low: Tensor, up: Tensor, weights: Weights) -> tuple[Tensor, float]:
        bits = soft_bits(low, up, self._whole.model.prior(low + up, self._cells)[0])
        return weights.bits * (bits * self._kept)[self._core].sum(), 0

    def _voxels(self, low: Tensor, up: Tensor, weights: Weights) -> tuple[Tensor, float]:
        """A soft count of the voxels that are wrong."""
        synthesis, voxels = self._whole.model.synthesis, slice(8) if self._whole.tile.lattice == 2 else slice(8, None)
        logits = synthesis.voxel_logits(synthesis.features(low + up, self._kept, self._cells)[self._core], voxels)
        wrong = torch.sigmoid(_VOXEL_SHARPNESS / UNIT * logits.float() * (1 - 2 * self._occupied)).sum()
        return float(weights.errors.sum()) * wrong, wrong.item()

    def _points(self, low: Tensor, up: Tensor, weights: Weights) -> tuple[Tensor, np.ndarray]:
        """The decoder places all the points. Only those that the samples pull on are folded again, with gradients."""
        networks, synthesis = self._whole.networks, self._whole.model.synthesis
        features, scaled = synthesis.features(low + up, self._kept, self._cells), weights.errors * self._stride
        log_density = synthesis.log_density(features).float()
        counts = self._allocated(log_density.detach().cpu().numpy())
        with networks.running():
            offsets = networks.cells.synthesis(features.detach().to(torch.int8), counts).cpu().numpy()
            grids, places = networks.cells.synthesis.grid_table(counts, features.device)
        cell, turn = np.repeat(np.arange(len(counts)), counts), next(self._turns)
        decoded = offsets.clip(-CELL, CELL) / CELL + np.repeat(self._corners + 0.5, counts, 0)
        pulls = Pulls.between(self._original, decoded, self._sample(self._own, turn), self._sample(cell, turn))

        rows = np.flatnonzero(np.bincount(pulls.rows))
        gradient = np.pad(
            pulls.gradient(scaled / CELL, len(cell))[rows], [padding := (0, -len(rows) % _PADDING), (0, 0)]
        )
        own_cell, place = (networks.tensor([np.pad(x[rows], padding)]) for x in (cell, places))
        moved = synthesis.folded(features, own_cell, gather(grids, place).to(features.dtype)).float()
        # Counts are whole and have no gradient, so density steers by what one more point would do for each cell.
        shares = (log_density[self._core] * (1 + self._whole.tile.contrast / 16) / ONE).softmax(0)
        slopes = _cost_of_a_point(pulls, cell, counts, scaled)[self._core] * (counts[self._core] - 1).sum()
        loss = (moved * networks.tensor([gradient])).sum() + (shares * networks.tensor([slopes])).sum()
        return loss, pulls.errors * self._stride

    def _allocated(self, own_log_density: np.ndarray) -> np.ndarray:
        tile, log_density = self._whole.tile, self._whole.log_density.copy()
        log_density[self._members] = own_log_density
        points = max(-(-tile.points >> tile.mirrors.bit_count()), len(log_density))
        return allocate_points(log_density, points, tile.contrast, self._whole.runs)[self._members]

    def _sample(self, cell: np.ndarray, turn: int) -> slice:
        """Of the points in the core, given each point's cell. Successive turns take different ones."""
        start, stop = np.searchsorted(cell, [self._core.start, self._core.stop])
        return slice(start + turn % min(self._stride, stop - start), stop, self._stride)


def _cost_of_a_point(pulls: Pulls, cell: np.ndarray, counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each cell: a further point would stray as its others do, and would cover some of what they miss."""
    cell, squares, originals = cell[pulls.rows], pulls.squares, len(pulls.next_best)
    missed, spared = (np.bincount(cell[:originals], x, len(counts)) for x in (squares[:originals], pulls.next_best))
    strayed = np.bincount(cell[originals:], squares[originals:], len(counts))
    return weights[1] * strayed / counts - weights[0] * np.minimum(missed, (spared - missed) / 2) / (counts + 1)
