"""Columns with no order to their values: whether one is such, and the bins that describe it."""

import math

import numpy as np

from pccodec.codecs.scan.fields.bins import MOST_BINS, Bins
from pccodec.codecs.scan.lists import magnitude_bits

_LEAST_GAIN = 0.15  # bits that neighbours must save, which is about what a predictor wastes on noise
_MOSTLY = 0.6  # of the rows have one value
_BIN_BITS = 32  # about what describing one takes
_FINEST = 256  # a bin with less than one row in this many is not split


def is_unordered(own: np.ndarray, neighbours: np.ndarray) -> bool:
    """For some rows' values, and [rows, k] of their neighbours'. By ranks, which hide the histogram's shape."""
    ordered = np.sort(own)
    ranks, near = ordered.searchsorted(own), ordered.searchsorted(neighbours.T)
    if np.bincount(ranks).max() > _MOSTLY * len(ranks):
        return False  # the sample says little about the other rows
    strangers = np.mean([magnitude_bits(ranks - np.roll(ranks, len(ranks) // part)) for part in (2, 3, 5)])
    return bool(magnitude_bits(ranks - near) > strangers - _LEAST_GAIN)


def find_bins(indices: np.ndarray, finest: int = _FINEST) -> Bins:
    """Halves the range again and again, and keeps the halves wherever they save more than a bin takes."""
    ordered = np.sort(indices)

    def best(start: int, end: int) -> tuple[float, list[tuple[int, int, int]]]:
        low, count = int(ordered[start]), end - start
        width = (int(ordered[end - 1]) - low).bit_length()
        whole = count * (width + math.log2(len(ordered) / count)) + _BIN_BITS, [(low, width, count)]
        if not width or count * finest < len(ordered):
            return whole
        middle = int(ordered.searchsorted(low + (1 << width - 1)))
        (lower_bits, lower), (upper_bits, upper) = best(start, middle), best(middle, end)
        return min(whole, (lower_bits + upper_bits, lower + upper), key=lambda each: each[0])

    lows, widths, counts = np.array(best(0, len(ordered))[1]).T
    if len(lows) > MOST_BINS:
        return find_bins(indices, finest // 4)
    return Bins(lows, widths, np.argsort(np.argsort(-counts, kind="stable")))
