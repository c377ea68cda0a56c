"""The cells' latents as symbols: channel after channel, each predicted from the cell's earlier ones."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import torch
from torch import Tensor

from pccodec.entropy.coder import Decoder
from pccodec.entropy.tables import BELOW, LOG_SCALES, SYMBOLS, gaussian_weights
from pccodec.geometry.latents import Latents, code_symbols
from pccodec.models import Networks
from pccodec.models.cells import CHANNELS, LARGEST_LATENT
from pccodec.models.exact import by_rows

HIGHEST_PRICE = 0.1  # of a bit, in squared latent steps; beyond it, cutting latents does less harm
_ROUNDS = 5


def _predict(networks: Networks, values: Tensor, context: Tensor, channel: int) -> tuple[np.ndarray, np.ndarray]:
    """For one channel's latents: rows of `gaussian_weights`, and the values of symbol 0."""
    prior = networks.cells.prior
    both = by_rows(lambda rows: prior(values[rows], context[rows], channel), len(values), values.device)
    mean, log_scale = both.cpu().numpy().T
    mean = mean.clip(-16 * LARGEST_LATENT, 16 * LARGEST_LATENT)
    return (16 * (log_scale - LOG_SCALES[0]) + (mean & 15)).astype(np.uint16), (mean >> 4) - BELOW


def read_latents(decoder: Decoder, networks: Networks, context: Tensor, prefix: int) -> tuple[Tensor, Latents]:
    """Values [cells, CHANNELS], zero past the prefix, and the symbols that they came from."""
    count = len(context)
    values = torch.zeros(count, CHANNELS, dtype=torch.int8, device=context.device)
    rows, symbols = np.empty(prefix, np.uint16), np.empty(prefix, np.uint8)
    for channel, start in enumerate(range(0, prefix, count)):
        these, kept = slice(start, start + count), min(count, prefix - start)
        rows[these], lowest = _predict(networks, values[:kept], context[:kept], channel)
        symbols[these] = code_symbols(decoder, gaussian_weights(), rows[these], None)
        values[:kept, channel] = torch.from_numpy(symbols[these] + lowest).to(values.device)
    return values, Latents(gaussian_weights(), rows, symbols)


@cache
def _cost_of_rounding_up() -> np.ndarray:
    return -np.diff(np.log2(gaussian_weights() + 1), append=np.float32(0))


@dataclass(frozen=True)
class Rounded:
    """Latents rounded at a price. Arrays are [CHANNELS, cells], tensors [cells, ...]."""

    wanted: np.ndarray
    context: Tensor
    values: Tensor
    rows: np.ndarray
    symbols: np.ndarray
    lean: np.ndarray  # the squared error that rounding up saves
    cost: np.ndarray  # the bits that it adds

    def of_cells(self, at: slice) -> "Rounded":
        arrays = (x[:, at] for x in (self.rows, self.symbols, self.lean, self.cost))
        return Rounded(self.wanted[:, at], self.context[at], self.values[at], *arrays)

    @cached_property
    def latents(self) -> Latents:
        return Latents(gaussian_weights(), self.rows.ravel(), self.symbols.ravel())

    @cached_property
    def bits(self) -> float:
        return float(self.latents.bits().sum(dtype=np.float64))

    def price_to_save(self, bits: float) -> float:
        """The price at which enough latents would round the cheaper way, if their predictions stayed as they are."""
        lean, cost = self.lean.ravel(), self.cost.ravel()
        dear = np.flatnonzero((lean * cost > 0) & (np.abs(lean) < HIGHEST_PRICE * np.abs(cost)))
        prices = lean[dear] / cost[dear]
        order = prices.argsort()
        enough = np.searchsorted(np.abs(cost[dear])[order].cumsum(dtype=np.float64), bits)
        return float(prices[order[enough]]) * 1.0001 if enough < len(dear) else HIGHEST_PRICE


def round_latents(networks: Networks, wanted: np.ndarray, context: Tensor, price: float = 0.0) -> Rounded:
    """Round towards the likelier value wherever the bits saved, at `price` each, outweigh the error added."""
    values = torch.zeros(len(context), CHANNELS, dtype=torch.int8, device=context.device)
    rows, symbols = np.empty(wanted.shape, np.uint16), np.empty(wanted.shape, np.uint8)
    lean, cost = np.empty_like(wanted), np.empty_like(wanted)
    for channel in range(CHANNELS):
        rows[channel], lowest = _predict(networks, values, context, channel)
        exact = (wanted[channel] - lowest.astype(np.float32)).clip(0, SYMBOLS - 1.001)
        below = exact.astype(np.uint8)
        lean[channel] = 2 * (exact - below) - 1
        cost[channel] = _cost_of_rounding_up().take(rows[channel] * SYMBOLS + below)
        symbols[channel] = below + (lean[channel] > price * cost[channel])
        values[:, channel] = torch.from_numpy(symbols[channel] + lowest).to(values.device)
    return Rounded(wanted, context, values, rows, symbols, lean, cost)


def thinned(networks: Networks, natural: Rounded, room: float, taken: float) -> Rounded:
    """Raise the price until the latents fit what is not yet `taken` of `room` bytes.

    This sheds the least useful bits of every channel, so it costs far less than cutting the same number off the end.
    """
    most, slack = 8 * (room - taken) - 2, max(0.02 * 8 * room, 12)
    if natural.bits <= most:
        return natural
    best, saving = natural, natural.bits - most + slack / 3
    for _ in range(_ROUNDS):
        price = natural.price_to_save(saving)
        rounded = round_latents(networks, natural.wanted, natural.context, price)
        if best.bits > most or best.bits < rounded.bits <= most:
            best = rounded
        if most - slack <= best.bits <= most or (price == HIGHEST_PRICE and rounded.bits > most):
            break
        saving = max(saving + 0.8 * (rounded.bits - most + slack / 3), saving / 2)
    return best
