"""Cells' features from any prefix of their latents. Every step is exact."""

import torch
from torch import Tensor, nn

from pccodec.models.analysis import Analysis
from pccodec.models.cells import CHANNELS, CONTEXT, QUALITIES, WIDTH, Cells, ResidualBlock
from pccodec.models.exact import ONE, Linear, by_rows, signed8
from pccodec.models.folding import Folding
from pccodec.models.prior import Prior


class Synthesis(Folding):
    def __init__(self) -> None:
        super().__init__(WIDTH)
        self.stem = Linear(QUALITIES * CHANNELS + CHANNELS + CONTEXT, WIDTH)
        self.blocks = nn.ModuleList(ResidualBlock() for _ in range(4))

    def features(self, latents: Tensor, kept: Tensor, cells: Cells) -> Tensor:
        """Each cell's codes, from its latents [n, CHANNELS] where `kept` is true."""

        def stem(rows: slice) -> Tensor:
            halved = (latents[rows] * kept[rows] * float(ONE // 2)).clamp(-127, 127)
            spread = (halved if self.training else halved.to(torch.int8))[:, None] * cells.at_quality(rows)
            return self.stem(spread.flatten(1), kept[rows].to(torch.int8) * ONE, cells.context[rows])

        x = by_rows(stem, len(kept), kept.device)
        for block in self.blocks:
            x = block(x, cells.neighbours)
        return by_rows(lambda rows: signed8(x[rows]), len(x), x.device)


class CellModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.analysis, self.prior, self.synthesis = Analysis(), Prior(), Synthesis()
