"""Cutting tiles' ordered latents where a budget ends."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pccodec.codecs.latents import UntruncatedTile
from pccodec.encoder.budget import Attempt, search_budget
from pccodec.format.file import EncodedFile


def truncate_to_fit(head: EncodedFile, tiles: Sequence[UntruncatedTile[Any]], budget: int) -> EncodedFile | None:
    """The file with the longest prefixes that fit, or None if even none do. Tiles keep equal shares of their bits."""
    bare = replace(head, tiles=[tile.truncated(0) for tile in tiles])
    room, worth = 8.0 * (budget - bare.size), [float(tile.latents.bits().sum()) for tile in tiles]
    if room < 0:
        return None
    if sum(worth) < room + 16:  # "all of them" is shorter to say than a count
        whole = replace(head, tiles=[tile.truncated(len(tile.latents)) for tile in tiles])
        if whole.size <= budget:
            return whole

    def attempt(bits: float) -> Attempt[EncodedFile]:
        prefixes = [tile.latents.prefix_within(bits * own / sum(worth)) for tile, own in zip(tiles, worth)]
        file = replace(head, tiles=[tile.truncated(prefix) for tile, prefix in zip(tiles, prefixes)])
        return Attempt(file, spare := budget - file.size, 8 * spare + 5)  # the last byte over may hold a single bit

    best = search_budget(attempt, min(room, sum(worth)), least=0) if any(worth) else None
    return best.result if best and best.spare >= 0 else bare
