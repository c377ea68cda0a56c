"""Settings tried on a survey's sample, all in one batch."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from pccodec.container.header import Tile
from pccodec.distances import Searchable
from pccodec.geometry.cell_latents import Rounded, round_latents, thinned
from pccodec.geometry.cells import Binned, analyse, bin_points, in_frame, place_points, tile_for
from pccodec.geometry.frame import Box
from pccodec.models import Networks
from pccodec.models.cells import CHANNELS, Cells
from pccodec.models.octree import leaf_level
from pccodec.models.synthesis import kept_prefix
from pccodec.policy.setting import Setting
from pccodec.policy.sizing import Bits
from pccodec.policy.survey import Census, Survey

_QUERIES = 6000
_INLAND = 0.88  # a sample's blocks have edges that the cloud has not, and edges are dear to a scaffold


class Errors(NamedTuple):
    """Mean squared distances to the nearest point of the other cloud."""

    original: float
    decoded: float

    @classmethod
    def between(cls, original: Searchable, decoded: np.ndarray) -> "Errors":
        """`decoded` is planes, with as many points as the original."""
        stride = len(original.xyz) // _QUERIES | 1
        there, back = Searchable(decoded.T).nearest(original.xyz[::stride]), original.nearest(decoded.T[::stride])
        return cls(float(np.mean(there[0] ** 2)), float(np.mean(back[0] ** 2)))

    @property
    def distortion(self) -> float:
        """Between their sum, which is the Chamfer distance, and their maximum, which is D1."""
        return (sum(self) + 2 * max(self)) / 4


class Trials:
    def __init__(self, survey: Survey, settings: Sequence[Setting], networks: Networks) -> None:
        self._survey, self.settings, self._networks = survey, settings, networks
        box, points = Box.around(survey.sample), survey.sample.shape[1]
        tiles = [setting.tile(box, points) for setting in settings]
        binned = [bin_points(survey.sample, tile.frame) for tile in tiles]
        self._tiles = list(map(tile_for, binned, tiles))
        ends = np.cumsum([len(each.leaves) for each in binned])
        self._rows = list(map(slice, [0, *ends], ends))
        with networks.running():
            levels = networks.scaffold([each.leaves for each in binned], [points] * len(tiles))
            self._cells = Cells.told(
                leaf_level([each.leaves for each in binned], networks.device),
                [tile.crowding for tile in self._tiles],
                [tile.grade for tile in tiles],
                [tile.lattice for tile in tiles],
            )
            self._rounded: list[Rounded | None] = [None] * len(tiles)
            if any(tile.prefix for tile in tiles):
                wanted = analyse(networks, Binned(*map(np.hstack, zip(*binned))), self._cells)
                rounded = round_latents(networks, wanted, self._cells.context)
                self._rounded = [rounded.of_cells(at) if tile.prefix else None for at, tile in zip(self._rows, tiles)]
        self.bits = [  # estimates for the whole cloud
            self._scaled_up(tile, each.leaves, level_bits, latents.bits if latents else 0)
            for tile, each, level_bits, latents in zip(self._tiles, binned, levels.T.cpu().numpy(), self._rounded)
        ]

    def _scaled_up(self, tile: Tile, leaves: np.ndarray, level_bits: np.ndarray, latent_bits: float) -> Bits:
        """A cell of the whole cloud is taken to cost what one of the same size costs in the sample."""
        if self._survey.is_whole:
            return Bits(float(level_bits.sum()), latent_bits)
        sides = tile.frame.side * 2.0 ** np.arange(tile.depth + 1)
        scale = self._survey.census.cells(sides) / Census.of(leaves, tile.frame.side, tile.depth).cells(sides)
        return Bits(_INLAND * float(level_bits[: tile.depth][::-1] @ scale[:-1]), latent_bits * float(scale[0]))

    def errors(self, shares: Sequence[float]) -> list[Errors]:
        """Of each setting, with its latents thinned and cut to this share of their bits."""
        networks, tiles = self._networks, []
        with networks.running():
            values = torch.zeros(len(self._cells.level), CHANNELS, dtype=torch.int8, device=networks.device)
            for tile, at, rounded, share in zip(self._tiles, self._rows, self._rounded, shares):
                if rounded and share < 1:
                    bits = share * rounded.bits
                    rounded = thinned(networks, rounded, bits / 8, 0)
                    tile = replace(tile, prefix=rounded.latents.prefix_within(bits))
                if rounded:
                    values[at] = rounded.values
                tiles.append(tile)
            kept = [kept_prefix(at.stop - at.start, tile.prefix, values.device) for at, tile in zip(self._rows, tiles)]
            features = networks.cells.synthesis.features(values, torch.cat(kept), self._cells)
            corners = self._cells.level.corner
            positions = [place_points(networks, features[at], corners[at], tile) for at, tile in zip(self._rows, tiles)]
        return [Errors.between(self._survey.original, in_frame(x, tile.frame)) for x, tile in zip(positions, tiles)]
