"""From cells and their latents to points."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from pccodec.lockstep import batched, slices
from pccodec.models import Networks
from pccodec.models.cells import CHANNELS, Cells
from pccodec.models.exact import joined
from pccodec.models.synthesis import CELL, Synthesis, allot, kept_prefix
from pccodec.tiles.frame import corner_of
from pccodec.tiles.modes import CellsTile, Frame

Placing = tuple[Tensor, np.ndarray, CellsTile]  # the cells' features and corners, and their tile


def no_latents(cells: Cells) -> np.ndarray:
    return np.zeros((len(cells.context), CHANNELS), np.int8)


@batched
def find_features(tiles: Sequence[tuple[Cells, np.ndarray, int]], networks: Networks) -> list[Tensor]:
    """From each tile's cells, its latents, and the length of their prefix."""
    cells, latents, _ = zip(*tiles)
    kept = networks.tensor([kept_prefix(len(values), prefix) for _, values, prefix in tiles])
    with networks.running():
        features = networks.cells.synthesis.features(networks.tensor(latents), kept, Cells.joined(cells))
        return list(features.split(list(map(len, latents))))


@batched
def place_points(tiles: Sequence[Placing], networks: Networks) -> list[np.ndarray]:
    """Each tile's points as int64 columns, in `CELL`ths of a cell from its frame's corner."""
    synthesis, free = networks.cells.synthesis, [placing for placing in tiles if not placing[2].lattice]
    with networks.running():
        folded = iter(_folded(synthesis, free) if free else ())
        return [_on_voxels(synthesis, *placing) if placing[2].lattice else next(folded) for placing in tiles]


def _folded(synthesis: Synthesis, placings: Sequence[Placing]) -> list[np.ndarray]:
    each, corners, tiles = zip(*placings)
    features = joined(each)
    density = synthesis.log_density(features).cpu().numpy()
    counts = np.concatenate([allot(density[at], x.points, x.contrast) for at, x in zip(slices(map(len, each)), tiles)])
    positions = np.repeat(np.hstack(corners).astype(np.int64) * CELL + CELL // 2, counts, 1)
    positions += synthesis(features, counts).clamp_(-CELL, CELL).T.cpu().numpy()
    return [positions[:, at] for at in slices(tile.points for tile in tiles)]


def _on_voxels(synthesis: Synthesis, features: Tensor, corner: np.ndarray, tile: CellsTile) -> np.ndarray:
    logits = synthesis.voxel_logits(features, tile.lattice).cpu().numpy()
    logits[np.arange(len(logits)), logits.argmax(1)] += 1 << 24  # no cell stays empty, or small parts would vanish
    logits = logits.ravel()
    threshold = np.partition(logits, -tile.voxels)[-tile.voxels]
    chosen = logits > threshold
    chosen[np.flatnonzero(logits == threshold)[: tile.voxels - np.count_nonzero(chosen)]] = True
    voxels = np.flatnonzero(chosen)
    if tile.voxels < tile.points:
        voxels = voxels[np.arange(tile.points) * tile.voxels // tile.points]
    corners = corner.astype(np.int64, order="C") * CELL
    centres = (2 * np.indices([tile.lattice] * 3).reshape(3, -1) + 1) * (CELL // 2 // tile.lattice)
    return corners.take(voxels // tile.lattice**3, 1) + centres.take(voxels & tile.lattice**3 - 1, 1)


def in_frame(positions: np.ndarray, frame: Frame) -> np.ndarray:
    columns = positions * (frame.side / CELL)
    columns += corner_of(frame)
    return columns
