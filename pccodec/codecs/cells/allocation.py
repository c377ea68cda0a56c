"""Point allocation: how many points each cell gets.

The network predicts densities, but it cannot know them without latents, and it shuns places that it is unsure of. So
a tile also says roughly how dense each run of cells is, and no run strays far from that.
"""

from itertools import accumulate

import numpy as np

from pccodec.codecs.latents import code_symbols
from pccodec.entropy.bulk.coder import BulkCoder, BulkDecoder, BulkEncoder
from pccodec.entropy.bulk.tables import BELOW, SYMBOLS, decay, gaussian_weights

RUN = 64  # cells, in Morton order
FEWEST_CELLS = 6 * RUN  # with fewer, an encoder sends no run densities
NO_RUNS = np.zeros(0, np.int64)
_HIGHEST = 40  # half octaves: a whole tile in one cell
_SCALE_ROWS = 16 * np.arange(12, 76, 4)  # of `gaussian_weights`, with mean 0


def _runs(cells: int) -> tuple[np.ndarray, np.ndarray]:
    """Their starts and lengths."""
    starts = np.arange(0, cells, RUN)
    return starts, np.minimum(cells - starts, RUN)


def run_densities(counts: np.ndarray) -> np.ndarray:
    """Points a cell in half octaves, rounded down, from the cells' true counts."""
    if len(counts) < FEWEST_CELLS:
        return NO_RUNS
    starts, lengths = _runs(len(counts))
    return (2 * np.log2(np.add.reduceat(counts, starts) / lengths)).astype(np.int64)


def _code_steps(coder: BulkCoder, runs: int, scale: int | None = None, symbols: np.ndarray | None = None) -> np.ndarray:
    rows = np.full(runs, _SCALE_ROWS[coder.number(len(_SCALE_ROWS), scale)])
    return code_symbols(coder, gaussian_weights(), rows, symbols).astype(np.int64) - BELOW


def write_run_densities(densities: np.ndarray, density_class: int) -> bytes:
    """Each as a step from the one before. A step too long for a symbol is finished by the next."""
    if not len(densities):
        return b""

    def step(last: int, wanted: int) -> int:
        return min(max(wanted, last - BELOW), last + SYMBOLS - 1 - BELOW)

    symbols, encoder = np.diff(list(accumulate(densities.tolist(), step, initial=density_class))) + BELOW, BulkEncoder()
    likelihoods = np.log(gaussian_weights()[_SCALE_ROWS] + 1) @ np.bincount(symbols, minlength=SYMBOLS)
    _code_steps(encoder, len(symbols), int(likelihoods.argmax()), symbols)
    return encoder.finish() or bytes(1)


def read_run_densities(data: bytes, cells: int, density_class: int) -> np.ndarray:
    if not data:
        return NO_RUNS
    return (density_class + _code_steps(BulkDecoder(data), -(-cells // RUN)).cumsum()).clip(0, _HIGHEST)


def _shared(reached: np.ndarray, whole: np.ndarray, total: np.ndarray | int) -> np.ndarray:
    return (reached * total + whole // 2) // whole


def allocate_points(log_density: np.ndarray, points: int, contrast: int, runs: np.ndarray = NO_RUNS) -> np.ndarray:
    """One point a cell, and the rest by density (in sixteenths) to the power 1 + contrast / 16, summing exactly."""
    reached = np.cumsum((decay((16 + contrast) * (log_density.max() - log_density) >> 2) >> 4) + 1)
    spare = points - len(reached)
    given = _shared(reached, reached[-1], spare)
    if len(runs):
        starts, lengths = _runs(len(reached))
        last = starts + lengths - 1
        fewest, most = ((lengths * (128 + 53 * (x & 1)) << (x >> 1) >> 7) - lengths for x in (runs, runs + 1))
        wanted = np.diff(given[last], prepend=0).clip(fewest, most).clip(1, points).cumsum()
        ends, weights = (np.append(0, x) for x in (_shared(wanted, wanted[-1], spare), reached[last]))
        run = np.arange(len(reached)) // RUN
        given = ends[run] + _shared(reached - weights[run], np.diff(weights)[run], np.diff(ends)[run])
    return 1 + np.diff(given, prepend=0)
