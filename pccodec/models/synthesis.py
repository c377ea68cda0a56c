"""Points from any prefix of the cells' latents. Every step is exact, so all devices decode the same points."""

import numpy as np
import torch
from torch import Tensor, nn

from pccodec.entropy.tables import decay
from pccodec.models.cells import CHANNELS, CONTEXT, QUALITIES, WIDTH, Analysis, Block, Cells, Prior
from pccodec.models.exact import ONE, UNIT, Linear, Table, by_rows, codes, gather, relu8, shifted, signed8

CELL = 4 * UNIT  # a cell's side in the units of synthesised positions
FEW = 12  # cells with up to this many points have learned seats
_QUARTER_WAVE = np.searchsorted([1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 15, 17, 19, 21, 24, 27], np.arange(32), "right")
_HALF_WAVE = np.array([*_QUARTER_WAVE, 16, *_QUARTER_WAVE[:0:-1]])
_SINE = np.concatenate([_HALF_WAVE, -_HALF_WAVE])  # 16 sin(2 pi i / 128)


def allot(log_density: np.ndarray, points: int, contrast: int = 0) -> np.ndarray:
    """One point a cell, and the rest by density (in sixteenths) to the power 1 + contrast / 8, summing exactly."""
    reached = np.cumsum((decay((8 + contrast) * (log_density.max() - log_density) >> 1) >> 4) + 1)
    return 1 + np.diff((reached * (points - len(reached)) + reached[-1] // 2) // reached[-1], prepend=0)


def _ranks(counts: np.ndarray) -> np.ndarray:
    return np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)


def _seats(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For every seat of Fibonacci lattices of these sizes: 12 codes, and its row among the learned seats."""
    rank, size = _ranks(sizes), np.repeat(sizes, sizes)
    uv = np.stack([(128 * rank + 64 + size // 2) // size, (rank * 40503 + 32768) % 65536 + 256 >> 9], 1) - 64
    waves = np.hstack([uv, 2 * uv])
    log_size = np.repeat([((min(int(n), 1024) ** 37).bit_length() + 4) // 10 for n in sizes], sizes)  # 16 ln(n) / 3
    parts = [uv + 1 >> 1, _SINE[waves % 128], _SINE[(waves + 32) % 128], (32 + size // 2) // size, log_size]
    return np.column_stack(parts).astype(np.int8), np.where(size <= FEW, (size - 1) * FEW + rank, FEW * FEW)


class Synthesis(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = Linear(QUALITIES * CHANNELS + CHANNELS + CONTEXT, WIDTH)
        self.blocks = nn.ModuleList(Block() for _ in range(4))
        self.density = Linear(WIDTH, 1)
        self.voxels = Linear(WIDTH, 192)
        self.occupancy = Linear(192, 8 + 64)
        self.patch = Linear(WIDTH, 64 + 64 + 3)
        self.seat_in, self.seat_out = Linear(12, 64), Linear(64, 64)
        self.few = Table(FEW * FEW + 1, 64)
        self.fold = Linear(64, 64)
        self.out = Linear(64, 3)

    def features(self, latents: Tensor, kept: Tensor, cells: Cells) -> Tensor:
        """Each cell's codes, from its latents [n, CHANNELS] where `kept` is true."""

        def stem(rows: slice) -> Tensor:
            halved = (latents[rows] * kept[rows] * float(ONE // 2)).clamp(-127, 127)
            graded = (halved if self.training else halved.to(torch.int8))[:, None] * cells.graded(rows)
            return self.stem(graded.flatten(1), kept[rows].to(torch.int8) * ONE, cells.context[rows])

        x = by_rows(stem, len(kept), kept.device)
        for block in self.blocks:
            x = block(x, cells.neighbours)
        return by_rows(lambda rows: signed8(x[rows]), len(x), x.device)

    def log_density(self, features: Tensor) -> Tensor:
        """In sixteenths."""
        return shifted(self.density(features)[:, 0], 7).clamp(-128, 128)

    def voxel_logits(self, features: Tensor, lattice: int) -> Tensor:
        """Sums for the occupancy of a cell's 2x2x2 or 4x4x4 voxels, x slowest."""
        voxels = slice(0, 8) if lattice == 2 else slice(8, None)
        return by_rows(
            lambda rows: self.occupancy(self.voxels.relu8(features[rows]))[:, voxels], len(features), features.device
        )

    def forward(self, features: Tensor, counts: np.ndarray) -> Tensor:
        """Fold `counts` seats onto the surface in each cell: offsets [points, 3] from its centre, in `CELL`ths."""
        device = features.device
        sizes, which = np.unique(counts, return_inverse=True)
        seat_codes, learned = (torch.from_numpy(x).to(device) for x in _seats(sizes))
        seats = self.seat_out(self.seat_in.relu8(seat_codes)).add_(gather(self.few.frozen, learned))
        seat_of = torch.from_numpy(np.repeat((sizes.cumsum() - sizes)[which], counts) + _ranks(counts)).to(device)
        cell_of = torch.from_numpy(np.repeat(np.arange(len(counts)), counts)).to(device)

        def fold(rows: slice) -> Tensor:
            first, last = int(cell_of[rows.start]), int(cell_of[rows.stop - 1]) + 1
            shift, gain, centre = self.patch(features[first:last]).split([64, 64, 3], 1)
            gain, cell = shifted(gain + UNIT, 5).clamp(-1023, 1023), cell_of[rows] - first
            x = self.fold(relu8(gather(seats, seat_of[rows]).add_(gather(shift.contiguous(), cell))))
            return self.out(codes(x * gather(gain, cell), 0, 13)) + gather(centre.contiguous(), cell)

        return by_rows(fold, len(cell_of), device)


def kept_prefix(cells: int, prefix: int) -> np.ndarray:
    """[cells, CHANNELS]: true for the first `prefix` latents, counted channel after channel."""
    channels, rest = divmod(min(prefix, CHANNELS * cells), cells)
    kept = np.zeros((cells, CHANNELS), bool)
    kept[:, :channels] = kept[:rest, channels : channels + 1] = True
    return kept


class CellModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.analysis, self.prior, self.synthesis = Analysis(), Prior(), Synthesis()
