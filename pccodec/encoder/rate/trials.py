"""Settings tried on a summary's sample, all in one batch."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pccodec.codecs.cells.allocation import NO_RUNS, run_densities, write_run_densities
from pccodec.codecs.cells.codec import cells_of
from pccodec.codecs.cells.placing import Placing, find_features, in_frame, no_latents, place_points
from pccodec.codecs.frame import Box
from pccodec.codecs.scaffold.stream import CodedScaffold, encode_scaffold
from pccodec.encoder.cells.binning import bin_points, tile_for
from pccodec.encoder.cells.latents import analyse, rdoq
from pccodec.encoder.rate import tuning
from pccodec.encoder.rate.fitted import predict
from pccodec.encoder.rate.setting import Setting
from pccodec.encoder.rate.sizing import SpentBits
from pccodec.encoder.rate.summary import OccupancyHistogram, Summary
from pccodec.format.modes import LOWEST_CONTRAST, WHOLE
from pccodec.models import Networks
from pccodec.models.cells import Cells
from pccodec.spatial.distances import Searchable

CONTRASTS = LOWEST_CONTRAST, 8  # the least and the most: a higher one would distort density
_CONTRAST_SLOPE = 22  # for each unit of the log ratio of the two errors
_QUERIES, _OBJECT_QUERIES = 6000, 1000  # points, which rank settings as well as all would


class Errors(NamedTuple):
    """Mean squared distances to the nearest point of the other cloud."""

    original: float
    decoded: float

    @classmethod
    def between(cls, original: Searchable, decoded: np.ndarray) -> "Errors":
        """`decoded` is columns, with as many points as the original."""
        stride = len(original.xyz) // (_QUERIES if len(original.xyz) > tuning.OBJECT_POINTS else _OBJECT_QUERIES) | 1
        there, back = Searchable(decoded.T).nearest(original.xyz[::stride]), original.nearest(decoded.T[::stride])
        return cls(float(np.mean(there[0] ** 2)), float(np.mean(back[0] ** 2)))

    @property
    def distortion(self) -> float:
        """Between their sum, which is the Chamfer distance, and their maximum, which is D1."""
        return (sum(self) + 2 * max(self)) / 4


def with_contrast(setting: Setting, errors: Errors) -> Setting:
    """Where decoded points stray more than original ones are missed, move points from sparse cells to dense ones."""
    lopsided = np.log(errors.decoded + 1e-300) - np.log(errors.original + 1e-300)
    return replace(setting, contrast=round(np.clip(_CONTRAST_SLOPE * lopsided, *CONTRASTS)))


class ScaledUp(NamedTuple):
    cells: float  # of the whole cloud, for each of the sample's
    scaffold_bits: float
    features: np.ndarray  # tell how far that overstates: a sample has edges that the cloud has not, and they are dear


def scale_up(histogram: OccupancyHistogram, side: float, leaves: np.ndarray, level_bits: np.ndarray) -> ScaledUp:
    """A cell of the whole cloud is taken to cost what one of the same size costs in the sample."""
    bits = np.pad(level_bits[::-1], (0, 3))
    sides = side * 2.0 ** np.arange(len(bits))
    whole, sample = histogram.cells(sides), OccupancyHistogram.of(leaves, side, len(level_bits)).cells(sides)
    total = float(bits @ (whole / sample))
    ratios = (bits[:2] + 1) / sample[:2], whole[1:3] / whole[:2], sample[1:3] / sample[:2], [(total + 1) / whole[0]]
    return ScaledUp(float(whole[0] / sample[0]), total, np.log(np.concatenate(ratios)))


class Trials:
    def __init__(self, summary: Summary, settings: Sequence[Setting], networks: Networks) -> None:
        self._summary, self.settings, self._networks = summary, settings, networks
        box, points = Box.around(summary.sample), summary.sample.shape[1]
        tiles = [setting.tile(box, points) for setting in settings]
        binned = [bin_points(summary.sample, tile.frame) for tile in tiles]
        self.tiles = list(map(tile_for, binned, tiles))
        scaffolds = [encode_scaffold(x.leaves, tile.depth, points, networks) for x, tile in zip(binned, self.tiles)]
        self._leaves = [each.last.leaves(networks.device) for each in scaffolds]
        self._runs = [run_densities(each.counts) if summary.has_runs else NO_RUNS for each in binned]
        for at, (tile, runs) in enumerate(zip(self.tiles, self._runs)):
            run_bytes = 0 if tile.lattice else len(write_run_densities(runs, tile.density_class))
            self.tiles[at] = replace(tile, run_bytes=run_bytes)
        self._cells = list(map(cells_of, self._leaves, self.tiles))
        with_latents = [at for at, tile in enumerate(tiles) if tile.prefix]
        rounded = analyse([(binned[at], self._cells[at]) for at in with_latents], networks)
        self._rounded = dict(zip(with_latents, rounded))
        self.bits = [self._bits(at, binned[at].leaves, scaffolds[at]) for at in range(len(tiles))]

    def _bits(self, at: int, leaves: np.ndarray, scaffold: CodedScaffold) -> SpentBits:
        """Of the whole cloud."""
        tile = self.tiles[at]
        latent_bits = self._rounded[at].bits if tile.prefix else 0
        run_bits = 8 * tile.run_bytes
        if self._summary.is_whole:
            return SpentBits(8.0 * len(scaffold.data) + run_bits, latent_bits)
        scaled = scale_up(self._summary.histogram, tile.frame.side, leaves, scaffold.level_bits)
        correction = np.exp(predict("samples", scaled.features)[0])
        return SpentBits(float(scaled.scaffold_bits * correction + run_bits * scaled.cells), latent_bits * scaled.cells)

    def errors(self, shares: Sequence[float]) -> list[Errors]:
        """Of each setting, with its latents requantised and cut to this share of their bits."""
        features = find_features([self._cut(at, share) for at, share in enumerate(shares)], self._networks)
        positions = place_points(
            list(map(Placing, features, [x.corner for x in self._leaves], self.tiles, self._runs)), self._networks
        )
        return [Errors.between(self._summary.original, in_frame(x, t.frame)) for x, t in zip(positions, self.tiles)]

    def _cut(self, at: int, share: float) -> tuple[Cells, np.ndarray, int]:
        cells, rounded = self._cells[at], self._rounded.get(at)
        if rounded is None:
            return cells, no_latents(cells), 0
        if share >= 1:
            return cells, rounded.values, WHOLE
        thin = rdoq(self._networks, rounded, share * rounded.bits / 8, 0)
        return cells, thin.values, thin.latents.prefix_within(share * rounded.bits)
