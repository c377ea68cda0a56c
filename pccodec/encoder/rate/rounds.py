"""Meet a budget of many tiles while coding each only once: later tiles make up for what earlier ones missed.

Sides then differ a little between tiles. That costs far less than it seems, since the errors nearly cancel.
"""

from collections.abc import Callable, Mapping
from math import inf
from typing import Any

import numpy as np

from pccodec.codecs.latents import UntruncatedTile
from pccodec.encoder.budget import is_full
from pccodec.encoder.prefixes import truncate_to_fit
from pccodec.encoder.rate.setting import Setting
from pccodec.encoder.rate.sizing import Sizer, SpentBits
from pccodec.encoder.rate.summary import OccupancyHistogram
from pccodec.format.file import EncodedFile

# Codes some tiles with a setting, given the number of each and the bytes that its streams may take.
Code = Callable[[Setting, Mapping[int, float]], list[UntruncatedTile[Any]]]

_ENDS = 0.15, 0.72  # of the bits, at which the first two rounds end
_SMALLEST_LAST = 0.12  # of the bits: a smaller last round would have to stray too far
_FURTHEST = 1.4  # times its fair share of the bits, or that much less, is the most that a round is asked to take
_AIM, _MOST_OVER = 0.986, 0.02  # of the room. Beyond it, too many latents would be cut off
_LAST_TRIES = 3


def in_rounds(
    head: EncodedFile, histogram: OccupancyHistogram, setting: Setting, budget: int, room: int, code: Code
) -> EncodedFile | None:
    """None if the tiles are too few, or too unlike each other. `room` is the budget's bytes for their streams."""
    weights = np.array([OccupancyHistogram((curve,)).scaffold_bits(setting.side) for curve in histogram.curves])
    weights /= weights.sum()
    order = np.argsort(np.arange(len(weights)) * 0.618 % 1)  # so that each round has tiles from all over
    *rounds, last = np.split(order, np.searchsorted(weights[order].cumsum(), _ENDS) + 1)
    if weights[last].sum() < _SMALLEST_LAST:
        return None
    sizer, tiles, left = Sizer(histogram), dict[int, UntruncatedTile[Any]](), 8 * _AIM * room
    for numbers in [*filter(len, rounds), *[last] * _LAST_TRIES]:
        coded = code(setting, dict.fromkeys(numbers.tolist(), inf))
        tiles.update(zip(numbers.tolist(), coded))
        real, share, rest = SpentBits.of(coded), weights[numbers].sum(), np.delete(weights, list(tiles)).sum()
        if numbers is not last:
            left -= sum(real)
        elif sum(real) < left + _MOST_OVER * 8 * room:
            file = truncate_to_fit(head, [tiles[at] for at in sorted(tiles)], budget)
            if file and is_full(file.size, budget):
                return file
        # Both as if for the whole cloud, so that the sizer can learn from one round for the next.
        wanted, taken = left / (rest or share), SpentBits(*(bits / share for bits in real))
        if not 1 / _FURTHEST < wanted / (8 * room) < _FURTHEST:
            break
        setting = sizer.resized(setting, taken, wanted / setting.aim)
    return None
