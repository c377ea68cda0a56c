"""From cells and their latents to points."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from pccodec.codecs.cells.allocation import NO_RUNS, allocate_points
from pccodec.codecs.frame import corner_of
from pccodec.format.modes import CellsTile, Frame
from pccodec.models import Networks
from pccodec.models.batching import slices
from pccodec.models.cells import CHANNELS, Cells
from pccodec.models.exact import joined
from pccodec.models.folding import CELL, Folding


class Placing(NamedTuple):
    features: Tensor  # of each cell
    corner: np.ndarray
    tile: CellsTile
    runs: np.ndarray = NO_RUNS  # their densities


def no_latents(cells: Cells) -> np.ndarray:
    return np.zeros((len(cells.context), CHANNELS), np.int8)


def find_features(tiles: Sequence[tuple[Cells, np.ndarray, int]], networks: Networks) -> list[Tensor]:
    """From each tile's cells, its latents, and the length of their prefix."""
    cells, latents, _ = zip(*tiles)
    with networks.running():
        kept = joined([own.kept(prefix) for own, _, prefix in tiles])
        features = networks.cells.synthesis.features(networks.tensor(latents), kept, Cells.joined(cells))
        return list(features.split(list(map(len, latents))))


def place_points(tiles: Sequence[Placing], networks: Networks) -> list[np.ndarray]:
    """Each tile's points as int64 columns, in `CELL`ths of a cell from its frame's corner."""
    synthesis, free = networks.cells.synthesis, [placing for placing in tiles if not placing.tile.lattice]
    with networks.running():
        folded = iter(_folded(synthesis, free) if free else ())
        return [_on_voxels(synthesis, *placing[:3]) if placing.tile.lattice else next(folded) for placing in tiles]


def _folded(synthesis: Folding, placings: Sequence[Placing]) -> list[np.ndarray]:
    each, corners, tiles, runs = zip(*placings)
    features = joined(each)
    density = synthesis.log_density(features).cpu().numpy()
    points = [max(-(-tile.points >> tile.mirrors.bit_count()), len(own)) for tile, own in zip(tiles, each)]
    densities = (density[at] for at in slices(map(len, each)))
    counts = np.concatenate(list(map(allocate_points, densities, points, (tile.contrast for tile in tiles), runs)))
    positions = np.repeat(np.hstack(corners).astype(np.int64) * CELL + CELL // 2, counts, 1)
    positions += synthesis(features, counts).clamp_(-CELL, CELL).T.cpu().numpy()
    return [mirrored(positions[:, at], tile) for at, tile in zip(slices(points), tiles)]


def mirrored(positions: np.ndarray, tile: CellsTile) -> np.ndarray:
    """With their reflections, and then thinned evenly to the tile's number of points."""
    if not tile.mirrors:
        return positions
    for axis, origin in enumerate(tile.frame.origin):
        if tile.mirrors & 4 >> axis:
            image = positions.copy()
            image[axis] = -image[axis] - origin * CELL // 2
            positions = np.hstack([positions, image])
    return positions[:, np.arange(tile.points) * positions.shape[1] // tile.points]


def _on_voxels(synthesis: Folding, features: Tensor, corner: np.ndarray, tile: CellsTile) -> np.ndarray:
    if tile.lattice == 1:
        logits: np.ndarray = np.zeros((len(features), 1), np.int32)
    else:
        logits = synthesis.voxel_logits(features, slice(8) if tile.lattice == 2 else slice(8, None)).cpu().numpy()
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
