"""The cells mode: a scaffold of occupied cells, then ordered latents that say where the points lie in each."""

from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pccodec import morton
from pccodec.container.file import CodedTile
from pccodec.container.header import WHOLE, Frame, Tile
from pccodec.entropy.coder import Decoder, Encoder
from pccodec.errors import CorruptStreamError
from pccodec.geometry.cell_latents import read_latents, round_latents, thinned
from pccodec.geometry.frame import corner_of
from pccodec.geometry.latents import Latents, Uncut
from pccodec.geometry.scaffold import walk
from pccodec.models import Networks
from pccodec.models.cells import CHANNELS, SPOTS, Cells, crowding_of, spots_of
from pccodec.models.octree import Level, depth_of, leaf_level
from pccodec.models.synthesis import CELL, allot, kept_prefix

_BLOCK = 1 << 15
_LEEWAY = 2  # half octaves by which the crowding that was planned may differ from a tile's own


class Binned(NamedTuple):
    leaves: np.ndarray  # the occupied cells' Morton keys
    counts: np.ndarray
    spots: np.ndarray  # of the points, cell after cell


def bin_points(planes: np.ndarray, frame: Frame) -> Binned:
    keys, spots, corner = np.empty(planes.shape[1], np.int64), np.empty(planes.shape[1], np.int32), corner_of(frame)
    for start in range(0, len(keys), _BLOCK):
        block = slice(start, start + _BLOCK)
        local = planes[:, block] - corner
        local /= frame.side
        # Rounding can put a point just outside; far outside, if its coordinates are too large to resolve cells.
        cell = np.floor(local.clip(0, (1 << morton.DEEPEST) - 1, out=local))
        keys[block] = morton.interleave(cell.T)
        spots[block] = spots_of(torch.from_numpy((local - cell).astype(np.float32)).T).numpy()
    keys, order = morton.sort(keys)
    return Binned(*morton.runs(keys), spots[order])


def analyse(networks: Networks, binned: Binned, cells: Cells) -> np.ndarray:
    """Unrounded latents [CHANNELS, cells]."""
    spots, counts = (torch.from_numpy(x).to(networks.device) for x in (binned.spots, binned.counts))
    return networks.cells.analysis(spots, counts, cells).T.contiguous().cpu().numpy()


def tile_for(binned: Binned, tile: Tile) -> Tile:
    """`tile`, which gives the frame, the grade and the lattice, with all that follows from the points."""
    voxels = 0
    if tile.lattice:
        along = np.arange(SPOTS) * tile.lattice // SPOTS
        voxel_at = ((along[:, None, None] * tile.lattice + along[:, None]) * tile.lattice + along).astype(np.uint64)
        marks = (np.uint64(1) << voxel_at).take(binned.spots)
        voxels = int(np.bitwise_count(np.bitwise_or.reduceat(marks, binned.counts.cumsum() - binned.counts)).sum())
    own = crowding_of(tile.points, len(binned.leaves))
    crowding = min(max(tile.crowding, own - _LEEWAY), own + _LEEWAY)
    return replace(tile, depth=depth_of(binned.leaves), voxels=voxels, crowding=crowding)


def _cells_of(level: Level, tile: Tile) -> Cells:
    return Cells.told(level, [tile.crowding], [tile.grade], [tile.lattice])


def encode_cells(planes: np.ndarray, tile: Tile, networks: Networks, room: float) -> Uncut:
    """Latents are thinned, within reason, to leave the tile's streams just under `room` bytes."""
    binned, encoder = bin_points(planes, tile.frame), Encoder()
    tile = tile_for(binned, tile)
    with networks.running():
        cells = _cells_of(deque(walk(encoder, networks, tile.depth, tile.points, binned.leaves), 1)[0], tile)
        coded = CodedTile(tile, encoder.finish())
        # Even where none were asked for, latents top up a scaffold that falls just short of filling its room.
        just_short = 0.93 * room - 16 < len(coded.geometry) < 0.972 * room
        if len(coded.geometry) > room or not (tile.prefix or just_short):
            return Uncut(coded)
        rounded = round_latents(networks, analyse(networks, binned, cells), cells.context)
        if not tile.prefix:
            return Uncut(coded, rounded.latents)
        return Uncut(coded, thinned(networks, rounded, room, len(coded.geometry)).latents, rounded.bits)


def read_cells(
    coded: CodedTile, networks: Networks, original: np.ndarray | None = None
) -> tuple[Cells, Tensor, Latents]:
    """An encoder passes the `original` planes, which give the cells far sooner than their scaffold does."""
    tile = coded.tile
    if original is None or not tile.depth:
        level = deque(walk(Decoder(coded.geometry), networks, tile.depth, tile.points, None), 1)[0]
    else:
        level = leaf_level([bin_points(original, tile.frame).leaves], networks.device)
    cells = _cells_of(level, tile)
    count = len(cells.level)
    if CHANNELS * count < tile.prefix != WHOLE or tile.voxels > count * tile.lattice**3:
        raise CorruptStreamError("a tile has more latents or voxels than its cells can hold")
    return cells, *read_latents(Decoder(coded.latents), networks, cells.context, min(tile.prefix, CHANNELS * count))


def uncut_cells(coded: CodedTile, networks: Networks) -> Uncut:
    with networks.running():
        return Uncut(coded, read_cells(coded, networks)[2])


def place_points(networks: Networks, features: Tensor, corner: Tensor, tile: Tile) -> np.ndarray:
    """The tile's points as int64 planes, in `CELL`ths of a cell from the frame's corner."""
    synthesis, corners = networks.cells.synthesis, corner.T.cpu().numpy().astype(np.int64) * CELL
    if not tile.lattice:
        counts = allot(synthesis.log_density(features).cpu().numpy(), tile.points, tile.contrast)
        offsets = synthesis(features, counts).clamp_(-CELL, CELL).T.cpu().numpy()
        positions = np.repeat(corners + CELL // 2, counts, 1)
        positions += offsets
        return positions
    logits = synthesis.voxel_logits(features, tile.lattice).cpu().numpy()
    logits[np.arange(len(logits)), logits.argmax(1)] += 1 << 24  # no cell stays empty, or small parts would vanish
    logits = logits.ravel()
    threshold = np.partition(logits, -tile.voxels)[-tile.voxels]
    chosen = logits > threshold
    chosen[np.flatnonzero(logits == threshold)[: tile.voxels - np.count_nonzero(chosen)]] = True
    voxels = np.flatnonzero(chosen)
    if tile.voxels < tile.points:
        voxels = voxels[np.arange(tile.points) * tile.voxels // tile.points]
    centres = (2 * np.indices([tile.lattice] * 3).reshape(3, -1) + 1) * (CELL // 2 // tile.lattice)
    return corners.take(voxels // tile.lattice**3, 1) + centres.take(voxels & tile.lattice**3 - 1, 1)


def in_frame(positions: np.ndarray, frame: Frame) -> np.ndarray:
    planes = positions * (frame.side / CELL)
    planes += corner_of(frame)
    return planes


def _features(networks: Networks, cells: Cells, values: Tensor, prefix: int) -> tuple[Tensor, Tensor]:
    kept = kept_prefix(len(values), prefix, values.device)
    return networks.cells.synthesis.features(values, kept, cells), cells.level.corner


def read_features(coded: CodedTile, networks: Networks, original: np.ndarray | None = None) -> tuple[Tensor, Tensor]:
    """Each cell's features and corner, for `place_points`."""
    cells, values, _ = read_cells(coded, networks, original)
    return _features(networks, cells, values, coded.tile.prefix)


def decode_cells(coded: CodedTile, networks: Networks, original: np.ndarray | None = None) -> np.ndarray:
    """Positions as `place_points` gives them."""
    with networks.running():
        return place_points(networks, *read_features(coded, networks, original), coded.tile)


def preview_cells(coded: CodedTile, networks: Networks, most_cells: float) -> np.ndarray:
    """Positions from the top of the scaffold alone: down to the first level with `most_cells`."""
    tile = replace(coded.tile, lattice=0, grade=0, prefix=0)
    with networks.running():
        for depth, level in enumerate(walk(Decoder(coded.geometry), networks, tile.depth, tile.points, None)):
            if len(level) >= most_cells or depth == tile.depth:
                break
        tile = replace(tile, crowding=crowding_of(tile.points, len(level)))
        values = torch.zeros(len(level), CHANNELS, dtype=torch.int8, device=networks.device)
        return (
            place_points(networks, *_features(networks, _cells_of(level, tile), values, 0), tile) << tile.depth - depth
        )
