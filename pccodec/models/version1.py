"""The cells' networks of weight set 0, whose prior sees only a cell's own earlier latents."""

import torch
from torch import Tensor, nn

from pccodec.models.analysis import Analysis
from pccodec.models.cells import CHANNELS, CONTEXT
from pccodec.models.exact import ONE, Embedding, Frozen, Linear, affine, relu8, shifted
from pccodec.models.synthesis import Synthesis


class OwnLatentsPrior(Frozen):
    def __init__(self) -> None:
        super().__init__()
        self.context = Linear(CONTEXT, 64)
        self.earlier = Linear(2 * CHANNELS, 64)
        self.channel = Embedding(CHANNELS, 64)
        self.out = Linear(64, 2 * CHANNELS)

    def derive(self) -> tuple[Tensor, Tensor]:
        """The first two layers as one, with a bias for each channel."""
        weights, biases, _ = zip(self.context.frozen, self.earlier.frozen)
        return torch.cat(weights), sum(biases) + self.channel.frozen

    def forward(self, latents: Tensor, context: Tensor, channel: int) -> Tensor:
        """[n, 2]: one channel's mean and log scale in sixteenths. Its own latents and later ones must be zero."""
        earlier = (latents.short() * ONE).clamp_(-127, 127).to(torch.int8)
        weight, biases = self.frozen
        hidden = relu8(affine(torch.cat([context, earlier, earlier.abs()], 1), weight, biases[channel]))
        return shifted(self.out(hidden), 7)[:, channel::CHANNELS]


class CellModelV1(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.analysis, self.prior, self.synthesis = Analysis(), OwnLatentsPrior(), Synthesis()
