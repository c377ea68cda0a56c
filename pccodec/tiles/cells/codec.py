"""The cells mode: a scaffold of occupied cells, then ordered latents that say where the points lie in each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from pccodec.container.file import CodedTile
from pccodec.container.header import WHOLE, Tile
from pccodec.entropy.coder import Decoder, Encoder
from pccodec.errors import CorruptStreamError
from pccodec.lockstep import batched
from pccodec.models import Networks
from pccodec.models.cells import CHANNELS, Cells, density_class_of
from pccodec.models.octree import Leaves, leaves_of
from pccodec.tiles.cells.binning import bin_points, tile_for
from pccodec.tiles.cells.latents import analyse, rdoq, read_latents, round_latents
from pccodec.tiles.cells.placing import find_features, no_latents, place_points
from pccodec.tiles.latents import Latents, UntruncatedTile
from pccodec.tiles.scaffold.stream import Scaffolding, code_scaffold, walk


def cells_of(leaves: Leaves, tile: Tile) -> Cells:
    return Cells.of(leaves, tile.density_class, tile.quality, tile.lattice)


def encode_cells(columns: np.ndarray, tile: Tile, networks: Networks, room: float) -> UntruncatedTile:
    """Latents are thinned, within reason, to leave the tile's streams just under `room` bytes."""
    binned, encoder = bin_points(columns, tile.frame), Encoder()
    tile = tile_for(binned, tile)
    leaves = code_scaffold(Scaffolding(encoder, tile.depth, tile.points, binned.leaves), networks)
    coded = CodedTile(tile, encoder.finish())
    # Even where none were asked for, latents top up a scaffold that falls just short of filling its room.
    just_short = 0.93 * room - 16 < len(coded.geometry) < 0.992 * room
    if len(coded.geometry) > room or not (tile.prefix or just_short):
        return UntruncatedTile(coded)
    rounded = round_latents(analyse([(binned, cells_of(leaves, tile))], networks), networks)[0]
    if not tile.prefix:
        return UntruncatedTile(coded, rounded.latents)
    return UntruncatedTile(coded, rdoq(networks, rounded, room, len(coded.geometry)).latents, rounded.bits)


class ReadCells(NamedTuple):
    corner: np.ndarray
    cells: Cells
    values: np.ndarray
    latents: Latents


def read_cells(coded: CodedTile, networks: Networks, original: np.ndarray | None = None) -> ReadCells:
    """An encoder passes the `original` columns, which give the cells far sooner than their scaffold does."""
    tile = coded.tile
    if original is None or not tile.depth:
        leaves = code_scaffold(Scaffolding(Decoder(coded.geometry), tile.depth, tile.points), networks)
    else:
        leaves = _known_leaves([bin_points(original, tile.frame).leaves], networks)[0]
    cells, count = cells_of(leaves, tile), len(leaves.neighbours)
    if CHANNELS * count < tile.prefix != WHOLE or tile.voxels > count * tile.lattice**3:
        raise CorruptStreamError("a tile has more latents or voxels than its cells can hold")
    latents = read_latents(Decoder(coded.latents), networks, cells.context, min(tile.prefix, CHANNELS * count))
    return ReadCells(leaves.corner, cells, *latents)


@batched
def _known_leaves(clouds: Sequence[np.ndarray], networks: Networks) -> list[Leaves]:
    with networks.running():
        return leaves_of(clouds, networks.device)


def read_features(
    coded: CodedTile, networks: Networks, original: np.ndarray | None = None
) -> tuple[Tensor, np.ndarray]:
    """Each cell's features and corner, for `place_points`."""
    corner, cells, values, _ = read_cells(coded, networks, original)
    return find_features([(cells, values, coded.tile.prefix)], networks)[0], corner


def decode_cells(coded: CodedTile, networks: Networks, original: np.ndarray | None = None) -> np.ndarray:
    """Positions as `place_points` gives them."""
    return place_points([(*read_features(coded, networks, original), coded.tile)], networks)[0]


def preview_cells(coded: CodedTile, networks: Networks, points: int) -> np.ndarray:
    """Positions of fewer points, from the top of the scaffold alone: down to a level that cannot outnumber them."""
    tile = coded.tile
    for descent in walk([Scaffolding(Decoder(coded.geometry), tile.depth, tile.points)], networks):
        if 8 * len(descent.level) > points:
            break
    coarse = Tile("cells", points, density_class=density_class_of(points, len(descent.level)))
    cells = cells_of(leaves := descent.leaves[0], coarse)
    features = find_features([(cells, no_latents(cells), 0)], networks)[0]
    return place_points([(features, leaves.corner, coarse)], networks)[0] << tile.depth - descent.depth
