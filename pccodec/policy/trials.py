"""Settings tried on a survey's sample, all in one batch."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from pccodec.distances import nearest
from pccodec.entropy.tables import gaussian_weights
from pccodec.geometry.cells import Binned, bin_points, find_latents, in_frame, place_points, tile_for
from pccodec.geometry.frame import Box
from pccodec.geometry.latents import Latents
from pccodec.models import Networks
from pccodec.models.cells import Cells
from pccodec.models.octree import leaf_level
from pccodec.models.synthesis import kept_prefix
from pccodec.policy.setting import Setting
from pccodec.policy.survey import Survey

_QUERIES = 8192


def distortion(original: np.ndarray, decoded: np.ndarray) -> float:
    """Between the two directions' mean squared errors' sum, which is CD, and their maximum, which is D1."""
    stride = original.shape[1] // _QUERIES | 1
    pairs = (original.T[::stride], decoded.T), (decoded.T[::stride], original.T)
    return float(np.linalg.norm([np.mean(nearest(*pair)[0] ** 2) for pair in pairs]))


class Trials:
    """Bits are estimates for the whole cloud."""

    def __init__(self, survey: Survey, settings: Sequence[Setting], networks: Networks) -> None:
        self._survey, self._networks = survey, networks
        box, points = Box.around(survey.sample), survey.sample.shape[1]
        tiles = [setting.tile(box, points) for setting in settings]
        binned_in = {frame: bin_points(survey.sample, frame) for frame in {tile.frame: None for tile in tiles}}
        binned = [binned_in[tile.frame] for tile in tiles]
        self._tiles = list(map(tile_for, binned, tiles))
        ends = np.cumsum([len(each.leaves) for each in binned])
        self._rows = list(map(slice, [0, *ends], ends))
        with networks.running():
            levels = networks.scaffold([each.leaves for each in binned_in.values()], [points] * len(binned_in))
            self._cells = Cells.of(
                leaf_level([each.leaves for each in binned], networks.device),
                [points] * len(tiles),
                [tile.grade for tile in tiles],
                [tile.lattice for tile in tiles],
            )
            self._values, rows, symbols = find_latents(networks, Binned(*map(np.hstack, zip(*binned))), self._cells)
        bits_in = dict(zip(binned_in, levels.T.cpu().numpy()))
        self._latents = [Latents(gaussian_weights(), rows[:, at].ravel(), symbols[:, at].ravel()) for at in self._rows]
        self._shares = [float(self._share(tile.frame.side)) for tile in tiles]
        self.scaffold_bits = [
            float((bits_in[tile.frame][: tile.depth] / self._share(tile.frame.side * 2.0 ** np.arange(tile.depth)[::-1])).sum())
            for tile in self._tiles
        ]
        self.latent_bits = [float(each.bits().sum()) / share for each, share in zip(self._latents, self._shares)]

    def _share(self, sides: np.ndarray | float) -> np.ndarray:
        return self._survey.sample_census.cells(sides) / self._survey.census.cells(sides)

    def distortions(self, budgets: Sequence[float]) -> list[float]:
        """Of each setting, with as many latents as its budget of bits holds."""
        networks, device = self._networks, self._networks.device
        tiles = [
            replace(tile, prefix=latents.prefix_within((budget - scaffold) * share))
            for tile, latents, budget, scaffold, share in zip(
                self._tiles, self._latents, budgets, self.scaffold_bits, self._shares
            )
        ]
        with networks.running():
            kept = torch.cat([kept_prefix(at.stop - at.start, tile.prefix, device) for at, tile in zip(self._rows, tiles)])
            features, corners = networks.cells.synthesis.features(self._values, kept, self._cells), self._cells.level.corner
            positions = [place_points(networks, features[at], corners[at], tile) for at, tile in zip(self._rows, tiles)]
        return [distortion(self._survey.sample, in_frame(each, tile.frame)) for each, tile in zip(positions, tiles)]
