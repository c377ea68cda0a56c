"""Version 1's cells: another scaffold, and a prior that sees only a cell's own earlier latents."""

from collections.abc import Iterator
from typing import cast

import numpy as np
import torch
from torch import Tensor

from pccodec.codecs.cells.codec import CellsCodec
from pccodec.codecs.cells.latents import gaussian_rows
from pccodec.codecs.latents import Latents, code_symbols
from pccodec.codecs.version1.scaffold.stream import read_levels
from pccodec.entropy.bulk.coder import BulkDecoder
from pccodec.entropy.bulk.tables import gaussian_weights
from pccodec.format.file import CodedTile
from pccodec.format.modes import CellsTile
from pccodec.models import Networks
from pccodec.models.cells import CHANNELS, Cells
from pccodec.models.exact import by_rows
from pccodec.models.octree import Level
from pccodec.models.version1 import OwnLatentsPrior


def _predict(latents: np.ndarray, context: Tensor, networks: Networks, channel: int) -> np.ndarray:
    """From cells' latents so far and their context: means and log scales."""
    prior = cast(OwnLatentsPrior, networks.cells.prior)
    with networks.running():
        values = networks.tensor([latents])
        both = by_rows(lambda rows: prior(values[rows], context[rows], channel), len(values), values.device)
        return both.cpu().numpy().T


class CellsCodecV1(CellsCodec):
    def levels(self, coded: CodedTile[CellsTile], networks: Networks) -> Iterator[Level]:
        return read_levels(BulkDecoder(coded.geometry), coded.tile.depth, coded.tile.points, networks)

    def latents(
        self, decoder: BulkDecoder, cells: Cells, prefix: int, networks: Networks
    ) -> tuple[Cells, np.ndarray, Latents]:
        count = len(cells.context)
        values = np.zeros((count, CHANNELS), np.int8)
        rows, symbols = np.empty(prefix, np.uint16), np.empty(prefix, np.uint8)
        for channel, start in enumerate(range(0, prefix, count)):
            at, sent = slice(start, start + count), min(count, prefix - start)
            rows[at], lowest = gaussian_rows(*_predict(values[:sent], cells.context[:sent], networks, channel))
            symbols[at] = code_symbols(decoder, gaussian_weights(), rows[at], None)
            values[:sent, channel] = symbols[at] + lowest
        return cells._replace(odd=torch.zeros_like(cells.odd)), values, Latents(gaussian_weights(), rows, symbols)
