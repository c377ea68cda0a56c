"""Ordered latents from the points in each cell. Only an encoder runs this, so it need not be exact."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pccodec.models.cells import CHANNELS, CONTEXT, LARGEST_LATENT, QUALITIES, WIDTH, Cells, ResidualBlock
from pccodec.models.exact import ONE, UNIT, Frozen, by_rows, rounded

SPOTS = 33  # along each axis of a cell, faces included


def spots_of(offsets: Tensor) -> Tensor:
    """Points' places in their cells, [n, 3] from 0 to 1, to the numbers of the nearest spots."""
    x, y, z = (offsets * (SPOTS - 1) + 0.5).int().unbind(1)
    return (x * SPOTS + y) * SPOTS + z


class Analysis(Frozen):
    def __init__(self) -> None:
        super().__init__()
        self.point = nn.Sequential(nn.Linear(3, 32), nn.ReLU(), nn.Linear(32, 44), nn.ReLU())
        self.stem = nn.Sequential(nn.Linear(48 + CONTEXT, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH))
        self.blocks = nn.ModuleList(ResidualBlock() for _ in range(2))
        self.latent = nn.Linear(WIDTH, QUALITIES * CHANNELS)

    def derive(self) -> Tensor:
        """The features of a point at each spot. Looking them up is far faster than a network for every point."""
        line = torch.linspace(-3, 3, SPOTS, dtype=torch.float32, device=self.latent.weight.device)
        offset = torch.cartesian_prod(line, line, line)
        return torch.cat([offset, self.point(offset) * 2], 1).float()

    def pooled(self, spots: Tensor, counts: Tensor) -> Tensor:
        """The sum of each cell's points' features, from their spots, cell after cell, and each cell's count."""
        return F.embedding_bag(spots, self.frozen, (counts.cumsum(0) - counts).to(spots.dtype), mode="sum")

    def forward(self, pooled: Tensor, counts: Tensor, cells: Cells) -> Tensor:
        """Unrounded latents [cells, CHANNELS]."""

        def stem(rows: slice) -> Tensor:
            count = counts[rows, None].float()
            x = self.stem(torch.cat([count.log(), pooled[rows] / count, cells.context[rows].float() / ONE], 1))
            return rounded(x.float() * UNIT) if self.training else (x * UNIT).int()

        def latents(rows: slice) -> Tensor:
            return (self.latent(x[rows].float() / UNIT).view(-1, QUALITIES, CHANNELS) * cells.at_quality(rows)).sum(1)

        x = by_rows(stem, len(counts), counts.device)
        for block in self.blocks:
            x = block(x, cells.neighbours)
        return (2 * by_rows(latents, len(x), x.device).float()).clamp(-LARGEST_LATENT, LARGEST_LATENT)
