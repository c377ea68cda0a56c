"""Occupied cells as the networks see them, and the sparse convolution that runs over them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pccodec.models.block import CompiledBlock
from pccodec.models.exact import ONE, Frozen, Linear, around, by_rows, signed8, with_absent
from pccodec.models.occupancy import half_octaves
from pccodec.models.octree import Leaves

CHANNELS, QUALITIES, WIDTH = 5, 3, 96
LARGEST_LATENT = 31
CONTEXT = 27 + 16 + QUALITIES


def density_class_of(points: int, cells: int) -> int:
    """The points a cell, in half octaves."""
    return half_octaves(points, cells, 14)


class Cells(NamedTuple):
    neighbours: Tensor
    context: Tensor  # codes: which neighbours exist, points a cell as a thermometer, the lattice side, the quality
    odd: Tensor  # true on a 3D checkerboard. In each channel, these cells' latents come after the others'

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
        context = torch.cat([leaves.neighbours < count, setting], 1).to(torch.int8) * ONE
        odd = torch.from_numpy(np.bitwise_xor.reduce(leaves.corner) & 1 > 0)
        return cls(leaves.neighbours, context, odd.to(context.device))

    @classmethod
    def joined(cls, clouds: Sequence["Cells"]) -> "Cells":
        if len(clouds) == 1:
            return clouds[0]
        neighbours, context, odd = map(torch.cat, zip(*clouds))
        sizes = neighbours.new_tensor([len(cloud.context) for cloud in clouds])
        start = (sizes.cumsum(0, dtype=sizes.dtype) - sizes).repeat_interleave(sizes, output_size=len(context))
        return cls(torch.where(context[:, :27] > 0, neighbours + start[:, None], len(context)), context, odd)

    def kept(self, prefix: int) -> Tensor:
        """[n, CHANNELS]: true for the first `prefix` latents in the order in which they are coded."""
        channels, rest = divmod(min(prefix, CHANNELS * len(self.odd)), len(self.odd))
        kept = self.odd.new_zeros(len(self.odd), CHANNELS)
        kept[:, :channels] = True
        if rest:
            kept[self.odd.byte().argsort(stable=True)[:rest], channels] = True
        return kept

    def at_quality(self, rows: slice = slice(None)) -> Tensor:
        """[m, QUALITIES, 1]: 1 at each cell's quality."""
        return self.context[rows, -QUALITIES:, None].sign()


class ResidualBlock(Frozen):
    """A residual 3x3x3 sparse convolution over narrow messages, from sums to sums."""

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
