"""The cells' latents as symbols: channel after channel, and in each the even cells before the odd ones."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from pccodec.codecs.latents import Latents, code_symbols
from pccodec.encoder.budget import Attempt, search_budget
from pccodec.encoder.cells.binning import Binned
from pccodec.entropy.bulk.coder import BulkDecoder
from pccodec.entropy.bulk.tables import BELOW, LOG_SCALES, SYMBOLS, gaussian_weights
from pccodec.models import Networks
from pccodec.models.batching import slices
from pccodec.models.cells import CHANNELS, LARGEST_LATENT, Cells
from pccodec.models.prior import TilePrior

HIGHEST_LAMBDA = 0.1  # of a bit, in squared latent steps; beyond it, cutting latents does less harm
_ROUNDS = 5


def gaussian_rows(mean: np.ndarray, log_scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From sixteenths: rows of `gaussian_weights`, and the values of their symbol 0."""
    mean = np.minimum(np.maximum(mean, -16 * LARGEST_LATENT), 16 * LARGEST_LATENT)
    scale = np.minimum(np.maximum(log_scale - LOG_SCALES[0], 0), len(LOG_SCALES) - 1)
    return 16 * scale + (mean & 15), (mean >> 4) - BELOW


class _HalfChannel(NamedTuple):
    """One channel of the even cells or of the odd ones."""

    channel: int
    cells: np.ndarray
    at: slice  # of the stream of latents
    rows: np.ndarray
    lowest: np.ndarray


def _passes(cells: Cells, values: np.ndarray, prefix: int, networks: Networks) -> Iterator[_HalfChannel]:
    """The caller enters each pass's latents in `values` [CHANNELS, cells] before it takes the next."""
    predict, start = TilePrior(networks.cells.prior, cells), 0
    for channel, parity in itertools.product(range(CHANNELS), range(2)):
        if sent := len(members := predict.members[parity][: prefix - start]):
            rows, lowest = gaussian_rows(*predict(values, channel, parity)[:, :sent])
            yield _HalfChannel(channel, members, slice(start, start + sent), rows, lowest)
            start += sent


def read_latents(decoder: BulkDecoder, networks: Networks, cells: Cells, prefix: int) -> tuple[np.ndarray, Latents]:
    """Values [cells, CHANNELS], zero past the prefix, and the symbols that they came from."""
    values = np.zeros((CHANNELS, len(cells.context)), np.int16)
    rows, symbols = np.empty(prefix, np.uint16), np.empty(prefix, np.uint8)
    for channel, members, at, own_rows, lowest in _passes(cells, values, prefix, networks) if prefix else ():
        rows[at] = own_rows
        symbols[at] = code_symbols(decoder, gaussian_weights(), rows[at], None)
        values[channel, members] = symbols[at] + lowest
    return np.ascontiguousarray(values.T, np.int8), Latents(gaussian_weights(), rows, symbols)


@cache
def _cost_of_rounding_up() -> np.ndarray:
    return -np.diff(np.log2(gaussian_weights() + 1), append=np.float32(0))


@dataclass(frozen=True)
class Rounded:
    """Latents rounded at a lambda. `values` has a row a cell, and the arrays after it are in the order of coding."""

    wanted: np.ndarray
    cells: Cells
    values: np.ndarray
    rows: np.ndarray
    symbols: np.ndarray
    lean: np.ndarray  # the squared error that rounding up saves
    cost: np.ndarray  # the bits that it adds

    @cached_property
    def latents(self) -> Latents:
        return Latents(gaussian_weights(), self.rows, self.symbols)

    @cached_property
    def bits(self) -> float:
        return float(self.latents.bits().sum(dtype=np.float64))

    def lambda_to_save(self, bits: float) -> float:
        """The lambda at which enough latents would round the cheaper way, if their predictions stayed as they are."""
        lean, cost = self.lean, self.cost
        dear = np.flatnonzero((lean * cost > 0) & (np.abs(lean) < HIGHEST_LAMBDA * np.abs(cost)))
        lambdas = lean[dear] / cost[dear]
        order = lambdas.argsort()
        enough = np.searchsorted(np.abs(cost[dear])[order].cumsum(dtype=np.float64), bits)
        return float(lambdas[order[enough]]) * 1.0001 if enough < len(dear) else HIGHEST_LAMBDA


class Unrounded(NamedTuple):
    wanted: np.ndarray  # [CHANNELS, cells]
    cells: Cells
    rdo_lambda: float = 0.0  # of a bit, in squared latent steps


def analyse(tiles: Sequence[tuple[Binned, Cells]], networks: Networks) -> list[Unrounded]:
    if not tiles:
        return []
    binned, cells = zip(*tiles)
    _, counts, spots = zip(*binned)
    with networks.running():
        analysis, all_counts = networks.cells.analysis, networks.tensor(counts)
        latents = analysis(analysis.pooled(networks.tensor(spots), all_counts), all_counts, Cells.joined(cells))
    wanted = latents.T.contiguous().cpu().numpy()
    return [Unrounded(wanted[:, rows], own) for rows, own in zip(slices(map(len, counts)), cells)]


def round_latents(tiles: Sequence[Unrounded], networks: Networks) -> list[Rounded]:
    """Round towards the likelier value wherever the bits saved, at their lambda, outweigh the error added."""
    return [_rounded(*tile, networks) for tile in tiles]


def _rounded(wanted: np.ndarray, cells: Cells, rdo_lambda: float, networks: Networks) -> Rounded:
    values = np.zeros(wanted.shape, np.int16)
    rows, symbols = np.empty(wanted.size, np.uint16), np.empty(wanted.size, np.uint8)
    lean, cost = np.empty((2, wanted.size), np.float32)
    for channel, members, at, own_rows, lowest in _passes(cells, values, wanted.size, networks):
        exact = (wanted[channel].take(members) - lowest.astype(np.float32)).clip(0, SYMBOLS - 1.001)
        below = exact.astype(np.uint8)
        rows[at], lean[at] = own_rows, 2 * (exact - below) - 1
        cost[at] = _cost_of_rounding_up().take(own_rows * SYMBOLS + below)
        symbols[at] = below + (lean[at] > rdo_lambda * cost[at])
        values[channel, members] = symbols[at] + lowest
    return Rounded(wanted, cells, np.ascontiguousarray(values.T, np.int8), rows, symbols, lean, cost)


def rdoq(networks: Networks, natural: Rounded, room: float, taken: float) -> Rounded:
    """Rate-distortion optimised quantisation, to fit what is not yet `taken` of `room` bytes.

    This sheds the least useful bits of every channel, so it costs far less than cutting the same number off the end.
    """
    most, slack = 8 * (room - taken) - 2, max(0.02 * 8 * room, 12)
    if natural.bits <= most:
        return natural

    def attempt(bits: float) -> Attempt[Rounded]:
        rdo_lambda = natural.lambda_to_save(natural.bits - bits)
        rounded = round_latents([Unrounded(natural.wanted, natural.cells, rdo_lambda)], networks)[0]
        spare = most - rounded.bits
        is_final = spare <= slack if spare >= 0 else rdo_lambda == HIGHEST_LAMBDA
        return Attempt(rounded, spare, min(0.8 * (spare - slack / 3), (natural.bits - bits) / 2), is_final)

    return search_budget(attempt, most - slack / 3, _ROUNDS).result
