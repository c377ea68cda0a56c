"""A tile of cells' latents, optimised a region at a time, which bounds the memory that gradients take."""

from dataclasses import replace
from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from pccodec.codecs.cells.allocation import allocate_points, read_run_densities
from pccodec.codecs.cells.codec import CellsCodec
from pccodec.codecs.cells.placing import find_features
from pccodec.codecs.frame import columns_of, corner_of
from pccodec.codecs.latents import UntruncatedTile
from pccodec.encoder.best.annealing import annealed, log_distortion
from pccodec.encoder.cells.binning import bin_points
from pccodec.encoder.cells.latents import analyse, round_latents
from pccodec.encoder.mirrors import folded
from pccodec.format.file import CodedTile
from pccodec.format.modes import CellsTile
from pccodec.models import Networks
from pccodec.models.bits import latent_bits
from pccodec.models.cells import Cells
from pccodec.models.exact import UNIT
from pccodec.models.folding import CELL, ranks_in
from pccodec.models.storage import load_network
from pccodec.models.synthesis import CellModel
from pccodec.spatial import morton
from pccodec.spatial.distances import Searchable

_REGION_CELLS, _REGION_POINTS = 1 << 14, 1 << 17  # about the most in a region
_HALO = 3  # rings of cells around a region that its latents can sway much


def refine_cells(
    coded: CodedTile[CellsTile], xyz: np.ndarray, extra_bits: float, networks: Networks
) -> UntruncatedTile[CellsTile]:
    tile = _Refining(coded, xyz, networks)
    count = len(tile.values)
    for core in np.array_split(
        np.arange(count), min(1 + max(count // _REGION_CELLS, len(xyz) // _REGION_POINTS), count)
    ):
        tile.refine(core, extra_bits * len(core) / count)
    latents = round_latents(tile.values.T.copy(), tile.cells, networks).latents
    sent = slice(coded.tile.prefix)
    return UntruncatedTile(coded, replace(latents, rows=latents.rows[sent], symbols=latents.symbols[sent]))


class _Refining:
    def __init__(self, coded: CodedTile[CellsTile], xyz: np.ndarray, networks: Networks) -> None:
        self._tile = tile = coded.tile
        columns = columns_of(folded(xyz, [axis for axis in range(3) if tile.mirrors & 4 >> axis]))
        binned = bin_points(columns, tile.frame)
        corner, self.cells, plain, _ = CellsCodec().read_cells(coded, networks, binned.leaves)
        self._corner, self._kept = corner.T, self.cells.kept(tile.prefix)
        wanted = analyse([(binned, self.cells)], networks)[0].wanted.T
        self.values = plain.astype(np.float32)
        self._lean = (wanted - plain).clip(-0.98, 0.98).astype(np.float32) / 2  # towards where analysis wanted them
        self._original = (columns - corner_of(tile.frame)).T / tile.frame.side
        keys = morton.interleave(self._original.clip(0, None))
        self._cell_of = np.searchsorted(binned.leaves, keys).clip(0, len(plain) - 1)
        self._runs = read_run_densities(coded.geometry[: tile.run_bytes], len(plain), tile.density_class)
        features = find_features([(self.cells, plain, tile.prefix)], networks)[0]
        with networks.running():
            self._density = networks.cells.synthesis.log_density(features).numpy().copy()
        self._model = cast(CellModel, load_network("cells", networks.weights).train().requires_grad_(False))

    def refine(self, core: np.ndarray, extra_bits: float) -> None:
        neighbours, members = self.cells.neighbours.numpy(), core
        for _ in range(_HALO):
            members = np.setdiff1d(neighbours[members], [len(neighbours)])
        place = np.full(len(neighbours) + 1, len(members), np.int32)
        place[members] = np.arange(len(members))
        cells = Cells(
            torch.from_numpy(place[neighbours[members]]), self.cells.context[members], self.cells.odd[members]
        )
        kept, is_core = self._kept[members], torch.from_numpy(np.isin(members, core))[:, None]
        fixed, inside = torch.from_numpy(self.values[members]), place[self._cell_of] < len(members)
        local = self._original[inside] - self._corner[members[0]]  # float32 holds it well near the origin
        corners = (self._corner[members] - self._corner[members[0]]).astype(np.float32)
        if lattice := self._tile.lattice:
            own = place[self._cell_of[inside]]
            occupied = torch.zeros(len(members), lattice**3, dtype=torch.float32)
            voxels = ((local - corners[own]) * lattice).astype(int).clip(0, lattice - 1)
            occupied[own, voxels @ [lattice**2, lattice, 1]] = 1
        else:
            original = Searchable(local.astype(np.float32))

        def log_error(latents: Tensor) -> Tensor:
            features = self._model.synthesis.features(torch.where(is_core, latents, fixed), kept, cells)
            if not lattice:
                return log_distortion(self._points(features, members, corners), original)
            logits = self._model.synthesis.voxel_logits(features, slice(8) if lattice == 2 else slice(8, None))
            return F.binary_cross_entropy_with_logits(logits / UNIT, occupied).log()

        def bits(low: Tensor, soft: Tensor) -> tuple[Tensor, Tensor]:
            gaussians = self._model.prior(torch.where(is_core, soft, fixed), cells)[0]
            below, above = (latent_bits(torch.where(is_core, x, fixed), gaussians) * kept for x in (low, low + 1))
            return below, above

        best = annealed(fixed + torch.from_numpy(self._lean[members]), log_error, bits, extra_bits)
        self.values[core] = (best * kept).numpy()[place[core]]

    def _points(self, features: Tensor, members: np.ndarray, corners: np.ndarray) -> Tensor:
        """Of these cells, in sides. The tile's points are shared out anew, as a decoder would."""
        tile, synthesis = self._tile, self._model.synthesis
        self._density[members] = synthesis.log_density(features.detach()).numpy()
        points = max(-(-tile.points >> tile.mirrors.bit_count()), len(self._density))
        counts = allocate_points(self._density, points, tile.contrast, self._runs)[members]
        sizes, which = np.unique(counts, return_inverse=True)
        grids = synthesis.grid(torch.from_numpy(ranks_in(sizes)), torch.from_numpy(np.repeat(sizes, sizes)))
        grid = grids[np.repeat((sizes.cumsum() - sizes)[which], counts) + ranks_in(counts)]
        cell = np.repeat(np.arange(len(counts)), counts)
        return synthesis.folded(features, torch.from_numpy(cell), grid) / CELL + torch.from_numpy(corners[cell] + 0.5)
