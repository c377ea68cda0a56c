"""The cells' latents as symbols: channel after channel, and in each the even cells before the odd ones."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pccodec.codecs.latents import Latents, code_symbols
from pccodec.entropy.bulk.coder import BulkDecoder
from pccodec.entropy.bulk.tables import BELOW, LOG_SCALES, gaussian_weights
from pccodec.models import Networks
from pccodec.models.cells import CHANNELS, LARGEST_LATENT, Cells
from pccodec.models.prior import TilePrior


def gaussian_rows(mean: np.ndarray, log_scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From sixteenths: rows of `gaussian_weights`, and the values of their symbol 0."""
    mean = np.minimum(np.maximum(mean, -16 * LARGEST_LATENT), 16 * LARGEST_LATENT)
    scale = np.minimum(np.maximum(log_scale - LOG_SCALES[0], 0), len(LOG_SCALES) - 1)
    return 16 * scale + (mean & 15), (mean >> 4) - BELOW


class HalfChannel(NamedTuple):
    """One channel of the even cells or of the odd ones."""

    channel: int
    cells: np.ndarray
    at: slice  # of the stream of latents
    rows: np.ndarray
    lowest: np.ndarray


def half_channels(cells: Cells, values: np.ndarray, prefix: int, networks: Networks) -> Iterator[HalfChannel]:
    """The caller enters each pass's latents in `values` [CHANNELS, cells] before it takes the next."""
    predict, start = TilePrior(networks.cells.prior, cells), 0
    for channel, parity in itertools.product(range(CHANNELS), range(2)):
        if sent := len(members := predict.members[parity][: prefix - start]):
            rows, lowest = gaussian_rows(*predict(values, channel, parity)[:, :sent])
            yield HalfChannel(channel, members, slice(start, start + sent), rows, lowest)
            start += sent


def read_latents(decoder: BulkDecoder, networks: Networks, cells: Cells, prefix: int) -> tuple[np.ndarray, Latents]:
    """Values [cells, CHANNELS], zero past the prefix, and the symbols that they came from."""
    values = np.zeros((CHANNELS, len(cells.context)), np.int16)
    rows, symbols = np.empty(prefix, np.uint16), np.empty(prefix, np.uint8)
    for channel, members, at, own_rows, lowest in half_channels(cells, values, prefix, networks) if prefix else ():
        rows[at] = own_rows
        symbols[at] = code_symbols(decoder, gaussian_weights(), rows[at], None)
        values[channel, members] = symbols[at] + lowest
    return np.ascontiguousarray(values.T, np.int8), Latents(gaussian_weights(), rows, symbols)
