"""The cells mode: a scaffold of occupied cells, then ordered latents that say where the points lie in each."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pccodec.cloud.points import PointCloud
from pccodec.codecs.cells.allocation import read_run_densities
from pccodec.codecs.cells.latents import read_latents
from pccodec.codecs.cells.placing import Placing, find_features, in_frame, mirrored, no_latents, place_points
from pccodec.codecs.codec import DecodedTile, TileCodec
from pccodec.codecs.frame import stored_as
from pccodec.codecs.latents import NO_LATENTS, Latents, UntruncatedTile
from pccodec.codecs.scaffold.stream import read_levels
from pccodec.entropy.bulk.coder import BulkDecoder
from pccodec.errors import CorruptStreamError
from pccodec.format.file import CodedTile
from pccodec.format.modes import WHOLE, CellsTile
from pccodec.models import Networks
from pccodec.models.cells import CHANNELS, Cells, density_class_of
from pccodec.models.octree import Leaves, Level

_FEWEST_PREVIEWED = 8  # points: the root's children must each have one


def cells_of(leaves: Leaves, tile: CellsTile) -> Cells:
    return Cells.of(leaves, tile.density_class, tile.quality, tile.lattice)


class ReadCells(NamedTuple):
    corner: np.ndarray
    cells: Cells
    values: np.ndarray
    latents: Latents


class CellsCodec(TileCodec[CellsTile]):
    def levels(self, coded: CodedTile[CellsTile], networks: Networks) -> Iterator[Level]:
        """Of the scaffold, from its root to its cells."""
        return read_levels(coded.geometry[coded.tile.run_bytes :], coded.tile.depth, coded.tile.points, networks)

    def latents(
        self, decoder: BulkDecoder, cells: Cells, prefix: int, networks: Networks
    ) -> tuple[Cells, np.ndarray, Latents]:
        """The cells with the order in which their latents came, and then as `read_latents`."""
        return cells, *read_latents(decoder, networks, cells, prefix)

    def read_cells(self, coded: CodedTile[CellsTile], networks: Networks, keys: np.ndarray | None = None) -> ReadCells:
        """An encoder passes the cells' Morton `keys`, which it finds far sooner than their scaffold gives them."""
        tile = coded.tile
        level = deque(self.levels(coded, networks), 1)[0] if keys is None else Level.of(keys)
        leaves = level.leaves(networks.device)
        cells, count = cells_of(leaves, tile), len(leaves.neighbours)
        if CHANNELS * count < tile.prefix != WHOLE or tile.voxels > count * tile.lattice**3:
            raise CorruptStreamError("a tile has more latents or voxels than its cells can hold")
        prefix = min(tile.prefix, CHANNELS * count)
        return ReadCells(leaves.corner, *self.latents(BulkDecoder(coded.latents), cells, prefix, networks))

    def decode(
        self, coded: CodedTile[CellsTile], template: PointCloud, networks: Networks, keys: np.ndarray | None = None
    ) -> DecodedTile:
        tile, (corner, cells, values, _) = coded.tile, self.read_cells(coded, networks, keys)
        runs = read_run_densities(coded.geometry[: tile.run_bytes], len(values), tile.density_class)
        # Cells that are voxels need no network.
        features = cells.context if tile.lattice == 1 else find_features([(cells, values, tile.prefix)], networks)[0]
        positions = place_points([Placing(features, corner, tile, runs)], networks)[0]
        return DecodedTile(stored_as(in_frame(positions, tile.frame).T, template.xyz.dtype), {}, positions.T)

    def preview_points(self, tile: CellsTile, bpp: float) -> int:
        """A scaffold takes a few bits a cell and a cell takes a few points, so that makes about a point a bit."""
        return tile.depth and min(max(math.ceil(bpp * tile.points), _FEWEST_PREVIEWED), tile.points)

    def preview(self, coded: CodedTile[CellsTile], points: int, networks: Networks) -> np.ndarray:
        """From the top of the scaffold alone: down to a level that cannot outnumber the points."""
        tile = coded.tile
        levels = enumerate(self.levels(coded, networks))
        depth, level = next((depth, x) for depth, x in levels if depth == tile.depth or (depth and 8 * len(x) > points))
        coarse = CellsTile(points, density_class=density_class_of(points, len(level)))
        cells = cells_of(leaves := level.leaves(networks.device), coarse)
        features = find_features([(cells, no_latents(cells), 0)], networks)[0]
        positions = place_points([Placing(features, leaves.corner, coarse)], networks)[0] << tile.depth - depth
        return in_frame(mirrored(positions, replace(tile, points=points)), tile.frame).T

    def untruncated(self, coded: CodedTile[CellsTile], networks: Networks) -> UntruncatedTile[CellsTile]:
        return UntruncatedTile(coded, self.read_cells(coded, networks).latents if coded.tile.prefix else NO_LATENTS)
