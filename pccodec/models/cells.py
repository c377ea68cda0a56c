"""Ordered latents for each occupied cell: the networks that find them and predict them."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pccodec.entropy.tables import LOG_SCALES
from pccodec.models.block import CompiledBlock
from pccodec.models.exact import (
    ONE,
    UNIT,
    Frozen,
    Linear,
    Table,
    affine,
    around,
    by_rows,
    relu8,
    rounded,
    shifted,
    signed8,
    with_absent,
)
from pccodec.models.occupancy import half_octaves
from pccodec.models.octree import Leaves

CHANNELS, QUALITIES, WIDTH = 5, 3, 96
LARGEST_LATENT = 31
SPOTS = 33  # along each axis of a cell, faces included
CONTEXT = 27 + 16 + QUALITIES


def density_class_of(points: int, cells: int) -> int:
    """The points a cell, in half octaves."""
    return half_octaves(points, cells, 14)


class Cells(NamedTuple):
    neighbours: Tensor
    context: Tensor  # codes: which neighbours exist, points a cell as a thermometer, the lattice side, the quality

    @classmethod
    def of(cls, leaves: Leaves, density_class: int, quality: int, lattice: int) -> "Cells":
        """The lattice is 2 or 4 where a cell is that many voxels of a solid voxelised cloud wide, else 0."""
        count = len(leaves.neighbours)
        flags = [
            *(density_class > i for i in range(14)),
            lattice == 2,
            lattice == 4,
            *(quality == i for i in range(QUALITIES)),
        ]
        setting = torch.tensor(flags, device=leaves.neighbours.device).expand(count, -1)
        return cls(leaves.neighbours, torch.cat([leaves.neighbours < count, setting], 1).to(torch.int8) * ONE)

    @classmethod
    def joined(cls, clouds: Sequence["Cells"]) -> "Cells":
        if len(clouds) == 1:
            return clouds[0]
        neighbours, context = map(torch.cat, zip(*clouds))
        sizes = neighbours.new_tensor([len(cloud.context) for cloud in clouds])
        start = (sizes.cumsum(0, dtype=sizes.dtype) - sizes).repeat_interleave(sizes, output_size=len(context))
        return cls(torch.where(context[:, :27] > 0, neighbours + start[:, None], len(context)), context)

    def graded(self, rows: slice = slice(None)) -> Tensor:
        """[m, QUALITIES, 1]: 1 at each cell's quality."""
        return self.context[rows, -QUALITIES:, None].sign()


class Block(Frozen):
    """Adds what a cell hears from its neighbours to its sums."""

    def __init__(self) -> None:
        super().__init__()
        self.message = Linear(WIDTH, 24)
        self.gather = Linear(27 * 24 + WIDTH, WIDTH)
        self.out = Linear(WIDTH, WIDTH)

    def derive(self) -> CompiledBlock:
        return CompiledBlock(*(layer.integers() for layer in (self.message, self.gather, self.out)))

    def forward(self, x: Tensor, neighbours: Tensor) -> Tensor:
        if x.is_cpu and not self.training:
            self.frozen.add_to(x.numpy(), neighbours.contiguous().numpy())
            return x
        own = by_rows(lambda rows: signed8(x[rows].clone()), len(x), x.device)
        heard = with_absent(by_rows(lambda rows: self.message.signed8(own[rows]), len(x), x.device))

        def change(rows: slice) -> Tensor:
            return self.out(self.gather.relu8(around(heard, neighbours[rows]), own[rows]))

        if self.training:
            return x + change(slice(None))
        by_rows(lambda rows: x[rows].add_(change(rows))[:, :0], len(x), x.device)  # in place: x is large
        return x


def spots_of(offsets: Tensor) -> Tensor:
    """Points' places in their cells, [n, 3] from 0 to 1, to the numbers of the nearest spots."""
    x, y, z = (offsets * (SPOTS - 1) + 0.5).int().unbind(1)
    return (x * SPOTS + y) * SPOTS + z


class Analysis(Frozen):
    """Only an encoder runs this, so it need not be exact."""

    def __init__(self) -> None:
        super().__init__()
        self.point = nn.Sequential(nn.Linear(3, 32), nn.ReLU(), nn.Linear(32, 44), nn.ReLU())
        self.stem = nn.Sequential(nn.Linear(48 + CONTEXT, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH))
        self.blocks = nn.ModuleList(Block() for _ in range(2))
        self.latent = nn.Linear(WIDTH, QUALITIES * CHANNELS)

    def derive(self) -> Tensor:
        """The features of a point at each spot. Looking them up is far faster than a network for every point."""
        line = torch.linspace(-3, 3, SPOTS, dtype=torch.float32, device=self.latent.weight.device)
        offset = torch.cartesian_prod(line, line, line)
        return torch.cat([offset, self.point(offset) * 2], 1).float()

    def forward(self, spots: Tensor, counts: Tensor, cells: Cells) -> Tensor:
        """Unrounded latents [cells, CHANNELS], from the points' spots, cell after cell, and each cell's count."""
        pooled = F.embedding_bag(spots, self.frozen, (counts.cumsum(0) - counts).to(spots.dtype), mode="sum")

        def stem(rows: slice) -> Tensor:
            count = counts[rows, None].float()
            x = self.stem(torch.cat([count.log(), pooled[rows] / count, cells.context[rows].float() / ONE], 1))
            return rounded(x.float() * UNIT) if self.training else (x * UNIT).int()

        def latents(rows: slice) -> Tensor:
            return (self.latent(x[rows].float() / UNIT).view(-1, QUALITIES, CHANNELS) * cells.graded(rows)).sum(1)

        x = by_rows(stem, len(counts), counts.device)
        for block in self.blocks:
            x = block(x, cells.neighbours)
        return (2 * by_rows(latents, len(x), x.device).float()).clamp(-LARGEST_LATENT, LARGEST_LATENT)


class Prior(Frozen):
    """A Gaussian for each latent, from the neighbourhood and the cell's earlier channels."""

    def __init__(self) -> None:
        super().__init__()
        self.context = Linear(CONTEXT, 64)
        self.earlier = Linear(2 * CHANNELS, 64)
        self.channel = Table(CHANNELS, 64)
        self.out = Linear(64, 2 * CHANNELS)

    def derive(self) -> tuple[Tensor, Tensor]:
        """The first two layers as one, with a bias for each channel."""
        weights, biases, _ = zip(self.context.frozen, self.earlier.frozen)
        return torch.cat(weights), sum(biases) + self.channel.frozen

    def forward(self, latents: Tensor, context: Tensor, channel: int) -> Tensor:
        """[n, 2]: one channel's mean and log scale in sixteenths, from rounded int8 latents and `Cells.context`."""
        earlier = (latents.short() * ONE).clamp_(-127, 127).to(torch.int8)
        earlier[:, channel:] = 0
        weight, biases = self.frozen
        hidden = relu8(affine(torch.cat([context, earlier, earlier.abs()], 1), weight, biases[channel]))
        mean, log_scale = shifted(self.out(hidden), 7)[:, channel::CHANNELS].unbind(1)
        return torch.stack([mean, log_scale.clamp(LOG_SCALES[0], LOG_SCALES[-1])], 1)
