"""A column that its neighbours say nothing about, by its histogram alone: each row's bin, and its place in that raw."""

from typing import NamedTuple

import numpy as np

from pccodec.codecs.scan.lists import code_bits, code_choice, code_list
from pccodec.entropy.serial.streams import SerialCoder

MOST_BINS = 1024
BINNED = 2048  # the least `top` for which the method of labels means bins. Version 2 left no method's number free.


class Bins(NamedTuple):
    lows: np.ndarray  # each one's least index, in rising order
    widths: np.ndarray  # the bits of a place in each
    ranks: np.ndarray  # each one's number in the stream: 0 for the fullest


def code_bins(coder: SerialCoder, count: int, top: int, given: Bins | None, indices: np.ndarray | None) -> np.ndarray:
    size = code_choice(coder, MOST_BINS - 1, given and len(given.lows) - 1) + 1
    lows, widths, ranks = (code_list(coder, size, each) for each in given or (None,) * 3)
    by_rank, wanted = (
        np.argsort(ranks, kind="stable"),
        None if indices is None else lows.searchsorted(indices, "right") - 1,
    )
    bins = by_rank[code_list(coder, count, None if wanted is None else ranks[wanted]).clip(0, size - 1)]
    places = code_bits(coder, widths.clip(0, top.bit_length())[bins], None if indices is None else indices - lows[bins])
    return (lows[bins] + places).clip(0, top)
