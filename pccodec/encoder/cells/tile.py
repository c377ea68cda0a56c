"""One tile of cells from its points."""

from dataclasses import replace

import numpy as np

from pccodec.codecs.cells.allocation import run_densities, write_run_densities
from pccodec.codecs.cells.codec import cells_of
from pccodec.codecs.latents import UntruncatedTile
from pccodec.codecs.scaffold.stream import encode_scaffold
from pccodec.encoder.cells.binning import bin_points, tile_for
from pccodec.encoder.cells.latents import analyse, rdoq
from pccodec.format.file import CodedTile
from pccodec.format.modes import CellsTile
from pccodec.models import Networks

_MOST_TOPPED_UP = 1 << 14  # cells: for more, another scaffold is both quicker and better
# A scaffold that takes this share of its room, less a few bytes, is worth topping up with latents.
_JUST_SHORT, _FEW_BYTES, _FULL = 0.93, 16, 0.992


def encode_cells(
    columns: np.ndarray, tile: CellsTile, networks: Networks, room: float, has_runs: bool = True
) -> UntruncatedTile[CellsTile]:
    """RDOQ sheds the latents' bits, within reason, to leave the tile's streams just under `room` bytes."""
    binned = bin_points(columns, tile.frame)
    tile = tile_for(binned, tile)
    scaffold = encode_scaffold(binned.leaves, tile.depth, tile.points, networks)
    runs = (
        b"" if tile.lattice or not has_runs else write_run_densities(run_densities(binned.counts), tile.density_class)
    )
    coded = CodedTile(tile := replace(tile, run_bytes=len(runs)), runs + scaffold.data)
    # Even where none were asked for, latents top up a scaffold that falls just short of filling its room.
    just_short = (
        tile.lattice != 1
        and _JUST_SHORT * room - _FEW_BYTES < len(coded.geometry) < _FULL * room
        and len(binned.leaves) < _MOST_TOPPED_UP
    )
    if len(coded.geometry) > room or not (tile.prefix or just_short):
        return UntruncatedTile(coded)
    leaves = scaffold.last.leaves(networks.device)
    rounded = analyse([(binned, cells_of(leaves, tile))], networks)[0]
    if not tile.prefix:
        return UntruncatedTile(coded, rounded.latents)
    return UntruncatedTile(coded, rdoq(networks, rounded, room, len(coded.geometry)).latents, rounded.bits)
