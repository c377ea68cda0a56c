"""The cells' latents as symbols: channel after channel, each predicted from the cell's earlier ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from torch import Tensor

from pccodec.budget import Attempt, search_budget
from pccodec.entropy.coder import Decoder
from pccodec.entropy.tables import BELOW, LOG_SCALES, SYMBOLS, gaussian_weights
from pccodec.lockstep import batched, slices
from pccodec.models import Networks
from pccodec.models.cells import CHANNELS, LARGEST_LATENT, Cells
from pccodec.models.exact import by_rows, joined
from pccodec.tiles.cells.binning import Binned
from pccodec.tiles.latents import Latents, code_symbols

HIGHEST_LAMBDA = 0.1  # of a bit, in squared latent steps; beyond it, cutting latents does less harm
_ROUNDS = 5


@batched
def _predict(requests: Sequence[tuple[np.ndarray, Tensor]], networks: Networks, channel: int) -> list[np.ndarray]:
    """From cells' latents so far and their context: rows of `gaussian_weights`, and the values of symbol 0."""
    latents, contexts = zip(*requests)
    with networks.running():
        prior, values, context = networks.cells.prior, networks.tensor(latents), joined(contexts)
        both = by_rows(lambda rows: prior(values[rows], context[rows], channel), len(values), values.device)
    mean, log_scale = both.cpu().numpy().T
    mean = mean.clip(-16 * LARGEST_LATENT, 16 * LARGEST_LATENT)
    predicted = np.stack([16 * (log_scale - LOG_SCALES[0]) + (mean & 15), (mean >> 4) - BELOW])
    return [predicted[:, rows] for rows in slices(map(len, latents))]


def read_latents(decoder: Decoder, networks: Networks, context: Tensor, prefix: int) -> tuple[np.ndarray, Latents]:
    """Values [cells, CHANNELS], zero past the prefix, and the symbols that they came from."""
    count = len(context)
    values = np.zeros((count, CHANNELS), np.int8)
    rows, symbols = np.empty(prefix, np.uint16), np.empty(prefix, np.uint8)
    for channel, start in enumerate(range(0, prefix, count)):
        these, kept = slice(start, start + count), min(count, prefix - start)
        rows[these], lowest = _predict([(values[:kept], context[:kept])], networks, channel)[0]
        symbols[these] = code_symbols(decoder, gaussian_weights(), rows[these], None)
        values[:kept, channel] = symbols[these] + lowest
    return values, Latents(gaussian_weights(), rows, symbols)


@cache
def _cost_of_rounding_up() -> np.ndarray:
    return -np.diff(np.log2(gaussian_weights() + 1), append=np.float32(0))


@dataclass(frozen=True)
class Rounded:
    """Latents rounded at a lambda. `context` and `values` have a row a cell, and the rest a row a channel."""

    wanted: np.ndarray
    context: Tensor
    values: np.ndarray
    rows: np.ndarray
    symbols: np.ndarray
    lean: np.ndarray  # the squared error that rounding up saves
    cost: np.ndarray  # the bits that it adds

    @cached_property
    def latents(self) -> Latents:
        return Latents(gaussian_weights(), self.rows.ravel(), self.symbols.ravel())

    @cached_property
    def bits(self) -> float:
        return float(self.latents.bits().sum(dtype=np.float64))

    def lambda_to_save(self, bits: float) -> float:
        """The lambda at which enough latents would round the cheaper way, if their predictions stayed as they are."""
        lean, cost = self.lean.ravel(), self.cost.ravel()
        dear = np.flatnonzero((lean * cost > 0) & (np.abs(lean) < HIGHEST_LAMBDA * np.abs(cost)))
        lambdas = lean[dear] / cost[dear]
        order = lambdas.argsort()
        enough = np.searchsorted(np.abs(cost[dear])[order].cumsum(dtype=np.float64), bits)
        return float(lambdas[order[enough]]) * 1.0001 if enough < len(dear) else HIGHEST_LAMBDA


class Unrounded(NamedTuple):
    wanted: np.ndarray  # [CHANNELS, cells]
    context: Tensor
    rdo_lambda: float = 0.0  # of a bit, in squared latent steps


@batched
def analyse(tiles: Sequence[tuple[Binned, Cells]], networks: Networks) -> list[Unrounded]:
    binned, cells = zip(*tiles)
    _, counts, spots = zip(*binned)
    with networks.running():
        latents = networks.cells.analysis(networks.tensor(spots), networks.tensor(counts), Cells.joined(cells))
    wanted = latents.T.contiguous().cpu().numpy()
    return [Unrounded(wanted[:, rows], own.context) for rows, own in zip(slices(map(len, counts)), cells)]


@batched
def round_latents(tiles: Sequence[Unrounded], networks: Networks) -> list[Rounded]:
    """Round towards the likelier value wherever the bits saved, at their lambda, outweigh the error added."""
    wanted, context = np.hstack([tile.wanted for tile in tiles]), joined([tile.context for tile in tiles])
    sizes = [len(tile.context) for tile in tiles]
    rdo_lambda = np.repeat(np.array([tile.rdo_lambda for tile in tiles], np.float32), sizes)
    values = np.zeros((len(context), CHANNELS), np.int8)
    rows, symbols = np.empty(wanted.shape, np.uint16), np.empty(wanted.shape, np.uint8)
    lean, cost = np.empty_like(wanted), np.empty_like(wanted)
    for channel in range(CHANNELS):
        rows[channel], lowest = _predict([(values, context)], networks, channel)[0]
        exact = (wanted[channel] - lowest.astype(np.float32)).clip(0, SYMBOLS - 1.001)
        below = exact.astype(np.uint8)
        lean[channel] = 2 * (exact - below) - 1
        cost[channel] = _cost_of_rounding_up().take(rows[channel] * SYMBOLS + below)
        symbols[channel] = below + (lean[channel] > rdo_lambda * cost[channel])
        values[:, channel] = symbols[channel] + lowest
    return [
        Rounded(tile.wanted, tile.context, values[at], *(x[:, at] for x in (rows, symbols, lean, cost)))
        for tile, at in zip(tiles, slices(sizes))
    ]


def rdoq(networks: Networks, natural: Rounded, room: float, taken: float) -> Rounded:
    """Rate-distortion optimised quantisation, to fit what is not yet `taken` of `room` bytes.

    This sheds the least useful bits of every channel, so it costs far less than cutting the same number off the end.
    """
    most, slack = 8 * (room - taken) - 2, max(0.02 * 8 * room, 12)
    if natural.bits <= most:
        return natural

    def attempt(bits: float) -> Attempt[Rounded]:
        rdo_lambda = natural.lambda_to_save(natural.bits - bits)
        rounded = round_latents([Unrounded(natural.wanted, natural.context, rdo_lambda)], networks)[0]
        spare = most - rounded.bits
        is_final = spare <= slack if spare >= 0 else rdo_lambda == HIGHEST_LAMBDA
        return Attempt(rounded, spare, min(0.8 * (spare - slack / 3), (natural.bits - bits) / 2), is_final)

    return search_budget(attempt, most - slack / 3, _ROUNDS).result
