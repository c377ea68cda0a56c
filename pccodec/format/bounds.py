"""Boxes around points, as headers give them."""

import math
from collections.abc import Iterable

from pccodec.format.header import Header, Triple

Bounds = tuple[Triple, Triple]  # the lowest corner, and the highest
NOWHERE: Bounds = (math.inf,) * 3, (-math.inf,) * 3  # around no points
EVERYWHERE: Bounds = NOWHERE[1], NOWHERE[0]  # around points of which nothing is known


def enclosing(boxes: Iterable[Bounds]) -> Bounds:
    lows, highs = zip(NOWHERE, *boxes)
    return tuple(map(min, zip(*lows))), tuple(map(max, zip(*highs)))


def bounds_of(header: Header) -> Bounds:
    """In the cloud's own coordinates."""
    low, high = enclosing(tile.bounds or EVERYWHERE for tile in header.tiles)
    return tuple(x / unit for x, unit in zip(low, header.units)), tuple(x / unit for x, unit in zip(high, header.units))
