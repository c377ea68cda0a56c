"""Settings tried on a summary's sample, all in one batch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pccodec.distances import Searchable
from pccodec.models import Networks
from pccodec.models.cells import Cells
from pccodec.pipeline.rate import tuning
from pccodec.pipeline.rate.setting import Setting
from pccodec.pipeline.rate.sizing import Bits
from pccodec.pipeline.rate.summary import OccupancyHistogram, Summary
from pccodec.tiles.cells.allocation import run_densities
from pccodec.tiles.cells.binning import bin_points, tile_for
from pccodec.tiles.cells.codec import cells_of
from pccodec.tiles.cells.latents import analyse, rdoq, round_latents
from pccodec.tiles.cells.placing import Placing, find_features, in_frame, no_latents, place_points
from pccodec.tiles.frame import Box
from pccodec.tiles.modes import WHOLE, CellsTile
from pccodec.tiles.scaffold.stream import encode_scaffold

_QUERIES = 6000
_OBJECTS = range(1500, 4500)  # points, in the usual samplings of CAD models


class Errors(NamedTuple):
    """Mean squared distances to the nearest point of the other cloud."""

    original: float
    decoded: float

    @classmethod
    def between(cls, original: Searchable, decoded: np.ndarray) -> "Errors":
        """`decoded` is columns, with as many points as the original."""
        # A third of an object's points rank settings as well as all of them do.
        stride = 3 if len(original.xyz) in _OBJECTS else len(original.xyz) // _QUERIES | 1
        there, back = Searchable(decoded.T).nearest(original.xyz[::stride]), original.nearest(decoded.T[::stride])
        return cls(float(np.mean(there[0] ** 2)), float(np.mean(back[0] ** 2)))

    @property
    def distortion(self) -> float:
        """Between their sum, which is the Chamfer distance, and their maximum, which is D1."""
        return (sum(self) + 2 * max(self)) / 4


class Trials:
    def __init__(self, summary: Summary, settings: Sequence[Setting], networks: Networks) -> None:
        self._summary, self.settings, self._networks = summary, settings, networks
        box, points = Box.around(summary.sample), summary.sample.shape[1]
        tiles = [setting.tile(box, points) for setting in settings]
        binned = [bin_points(summary.sample, tile.frame) for tile in tiles]
        self._tiles = list(map(tile_for, binned, tiles))
        scaffolds = [encode_scaffold(x.leaves, tile.depth, points, networks) for x, tile in zip(binned, self._tiles)]
        level_bits, self._leaves = (
            [x.level_bits for x in scaffolds],
            [x.last.leaves(networks.device) for x in scaffolds],
        )
        self._runs = [run_densities(each.counts) for each in binned]
        self._cells = list(map(cells_of, self._leaves, self._tiles))
        with_latents = [at for at, tile in enumerate(tiles) if tile.prefix]
        unrounded = analyse([(binned[at], self._cells[at]) for at in with_latents], networks)
        self._rounded = dict(zip(with_latents, round_latents(unrounded, networks)))
        self.bits = [  # estimates for the whole cloud
            self._scaled_up(tile, binned[at].leaves, level_bits[at], self._rounded[at].bits if tile.prefix else 0)
            for at, tile in enumerate(self._tiles)
        ]

    def _scaled_up(self, tile: CellsTile, leaves: np.ndarray, level_bits: np.ndarray, latent_bits: float) -> Bits:
        """A cell of the whole cloud is taken to cost what one of the same size costs in the sample."""
        if self._summary.is_whole:
            return Bits(float(level_bits.sum()), latent_bits)
        sides = tile.frame.side * 2.0 ** np.arange(tile.depth + 1)
        scale = self._summary.histogram.cells(sides) / OccupancyHistogram.of(leaves, tile.frame.side, tile.depth).cells(
            sides
        )
        return Bits(
            tuning.SAMPLE_EDGE_FACTOR * float(level_bits[: tile.depth][::-1] @ scale[:-1]),
            latent_bits * float(scale[0]),
        )

    def errors(self, shares: Sequence[float]) -> list[Errors]:
        """Of each setting, with its latents requantised and cut to this share of their bits."""
        features = find_features([self._cut(at, share) for at, share in enumerate(shares)], self._networks)
        positions = place_points(
            list(map(Placing, features, [x.corner for x in self._leaves], self._tiles, self._runs)), self._networks
        )
        return [Errors.between(self._summary.original, in_frame(x, t.frame)) for x, t in zip(positions, self._tiles)]

    def _cut(self, at: int, share: float) -> tuple[Cells, np.ndarray, int]:
        cells, rounded = self._cells[at], self._rounded.get(at)
        if rounded is None:
            return cells, no_latents(cells), 0
        if share >= 1:
            return cells, rounded.values, WHOLE
        thin = rdoq(self._networks, rounded, share * rounded.bits / 8, 0)
        return cells, thin.values, thin.latents.prefix_within(share * rounded.bits)
