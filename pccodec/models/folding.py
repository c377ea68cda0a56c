"""Points from cells' features. Every step is exact, so all devices decode the same points."""

from functools import cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pccodec.models.exact import UNIT, Embedding, Linear, by_rows, codes, gather, relu8, shifted

CELL = 4 * UNIT  # a cell's side in the units of synthesised positions
FEW = 12  # folding grids of up to this many points are learned
_LARGEST_SIZE = 1024  # larger grids look alike to the network


def ranks_in(counts: np.ndarray) -> np.ndarray:
    return np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)


@cache
def _tables(device: torch.device) -> tuple[Tensor, ...]:
    """16 sin(2 pi i / 128), and 16 ln(n) / 3."""
    quarter = np.searchsorted([1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 15, 17, 19, 21, 24, 27], np.arange(32), "right")
    half = np.array([*quarter, 16, *quarter[:0:-1]])
    logs = [((n**37).bit_length() + 4) // 10 for n in range(_LARGEST_SIZE + 1)]
    with torch.inference_mode(False):
        return tuple(torch.tensor(table, device=device) for table in (np.concatenate([half, -half]), logs))


def _grid_codes(rank: Tensor, size: Tensor) -> Tensor:
    """[n, 12] codes for point `rank` of a Fibonacci lattice of `size` points."""
    sine, log = _tables(rank.device)
    uv = torch.stack([(128 * rank + 64 + size // 2) // size, (rank * 40503 + 32768) % 65536 + 256 >> 9], 1) - 64
    waves = torch.cat([uv, 2 * uv], 1)
    sizes = torch.stack([(32 + size // 2) // size, log.take(size.clamp(max=_LARGEST_SIZE))], 1)
    return torch.cat([uv + 1 >> 1, sine.take(waves & 127), sine.take(waves + 32 & 127), sizes], 1).to(torch.int8)


class Folding(nn.Module):
    """The last layers of a synthesis transform: each cell's density, and its points or its voxels."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.density = Linear(width, 1)
        self.voxels = Linear(width, 192)
        self.occupancy = Linear(192, 8 + 64)
        self.patch = Linear(width, 64 + 64 + 3)
        self.grid_in, self.grid_out = Linear(12, 64), Linear(64, 64)
        self.few = Embedding(FEW * FEW + 1, 64)
        self.fold = Linear(64, 64)
        self.out = Linear(64, 3)

    def log_density(self, features: Tensor) -> Tensor:
        """In sixteenths."""
        return shifted(self.density(features)[:, 0], 7).clamp(-128, 128)

    def voxel_logits(self, features: Tensor, voxels: slice = slice(None)) -> Tensor:
        """Sums for the occupancy of a cell's 2x2x2 voxels and then its 4x4x4, x slowest."""
        return by_rows(
            lambda rows: self.occupancy(self.voxels.relu8(features[rows]))[:, voxels], len(features), features.device
        )

    def grid(self, rank: Tensor, size: Tensor) -> Tensor:
        """Sums for point `rank` of the folding grid of `size` points."""
        sums = self.grid_out(self.grid_in.relu8(_grid_codes(rank, size)))
        learned = torch.where(size <= FEW, (size - 1) * FEW + rank, FEW * FEW)
        return sums.add_(F.embedding(learned, self.few.frozen.to(sums.dtype)))

    def grid_table(self, counts: np.ndarray, device: torch.device) -> tuple[Tensor, np.ndarray]:
        """The grids that cells with these counts need, and each point's row there."""
        sizes, which = np.unique(counts, return_inverse=True)
        table = self.grid(*(torch.from_numpy(x).to(device) for x in (ranks_in(sizes), np.repeat(sizes, sizes))))
        return table, np.repeat((sizes.cumsum() - sizes)[which], counts) + ranks_in(counts)

    def folded(self, features: Tensor, cell: Tensor, grid: Tensor) -> Tensor:
        """Fold points of `grid`s onto the surface, each in its `cell`: offsets from its centre, in `CELL`ths."""
        shift, gain, centre = self.patch(features).split([64, 64, 3], 1)
        gain = shifted(gain + UNIT, 5).clamp(-1023, 1023)
        shift, gain, centre = (F.embedding(cell, x.contiguous()) for x in (shift, gain, centre))
        return self.out(codes(self.fold(relu8(shift.add_(grid))) * gain, 0, 13)) + centre

    def forward(self, features: Tensor, counts: np.ndarray) -> Tensor:
        """`counts` points in each cell, as offsets [points, 3]."""
        grids, places = self.grid_table(counts, features.device)
        cells = np.repeat(np.arange(len(counts)), counts)
        grid_of, cell_of = (torch.from_numpy(x).to(features.device) for x in (places, cells))

        def fold(rows: slice) -> Tensor:
            first, last = int(cell_of[rows.start]), int(cell_of[rows.stop - 1]) + 1
            return self.folded(features[first:last], cell_of[rows] - first, gather(grids, grid_of[rows]))

        return by_rows(fold, len(cell_of), features.device)
