"""The cells' latents from their points, rounded with an eye to their bits."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from pccodec.codecs.cells.latents import half_channels
from pccodec.codecs.latents import Latents
from pccodec.encoder.budget import Attempt, search_budget
from pccodec.encoder.cells.binning import Binned
from pccodec.entropy.bulk.tables import SYMBOLS, gaussian_weights
from pccodec.models import Networks
from pccodec.models.batching import slices
from pccodec.models.cells import Cells

HIGHEST_LAMBDA = 0.1  # of a bit, in squared latent steps; beyond it, cutting latents does less harm
_ROUNDS = 5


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


def analyse(tiles: Sequence[tuple[Binned, Cells]], networks: Networks) -> list[Rounded]:
    """Each tile's latents, rounded to the nearest."""
    if not tiles:
        return []
    binned, cells = zip(*tiles)
    _, counts, spots = zip(*binned)
    with networks.running():
        analysis, all_counts = networks.cells.analysis, networks.tensor(counts)
        latents = analysis(analysis.pooled(networks.tensor(spots), all_counts), all_counts, Cells.joined(cells))
    wanted = latents.T.contiguous().cpu().numpy()
    return [round_latents(wanted[:, rows], own, networks) for rows, own in zip(slices(map(len, counts)), cells)]


def round_latents(wanted: np.ndarray, cells: Cells, networks: Networks, rdo_lambda: float = 0.0) -> Rounded:
    """[CHANNELS, cells], each to the likelier side where the bits saved, times lambda, outweigh the error added."""
    values = np.zeros(wanted.shape, np.int16)
    rows, symbols = np.empty(wanted.size, np.uint16), np.empty(wanted.size, np.uint8)
    lean, cost = np.empty((2, wanted.size), np.float32)
    for channel, members, at, own_rows, lowest in half_channels(cells, values, wanted.size, networks):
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
        rounded = round_latents(natural.wanted, natural.cells, networks, rdo_lambda)
        spare = most - rounded.bits
        is_final = spare <= slack if spare >= 0 else rdo_lambda == HIGHEST_LAMBDA
        return Attempt(rounded, spare, min(0.8 * (spare - slack / 3), (natural.bits - bits) / 2), is_final)

    return search_budget(attempt, most - slack / 3, _ROUNDS).result
