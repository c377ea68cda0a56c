"""Ordered latents, ready to be cut at any length."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic

import numpy as np

from pccodec.encoder.budget import Attempt, search_budget
from pccodec.entropy.bulk.coder import PRECISION, BulkCoder, BulkEncoder, pick
from pccodec.format.file import CodedTile, EncodedFile, Mode

_BATCH = 1 << 14


def code_symbols(coder: BulkCoder, weights: np.ndarray, rows: np.ndarray, symbols: np.ndarray | None) -> np.ndarray:
    """Each symbol with its own row of a table of weights."""
    coded = np.empty(len(rows), np.uint8)
    for batch in _batches(len(rows)):
        coded[batch] = coder.symbols(weights.take(rows[batch], 0), pick(symbols, batch))
    return coded


def _batches(count: int) -> Iterator[slice]:
    return (slice(start, min(start + _BATCH, count)) for start in range(0, count, _BATCH))


@dataclass(frozen=True)
class Latents:
    weights: np.ndarray
    rows: np.ndarray
    symbols: np.ndarray

    def __len__(self) -> int:
        return len(self.symbols)

    def bits(self) -> np.ndarray:
        """Of each latent."""
        weights = self.weights.take(self.rows.astype(np.int32) * self.weights.shape[1] + self.symbols)
        return PRECISION - np.log2(weights + 1)

    def prefix_within(self, bits: float) -> int:
        return int(np.searchsorted(np.cumsum(self.bits(), dtype=np.float64), bits, "right"))

    def to_bytes(self, prefix: int) -> bytes:
        encoder = BulkEncoder()
        code_symbols(encoder, self.weights, self.rows[:prefix], self.symbols)
        return encoder.finish()


NO_LATENTS = Latents(np.zeros((1, 1), np.float32), np.zeros(0, np.uint16), np.zeros(0, np.uint8))


@dataclass(frozen=True)
class UntruncatedTile(Generic[Mode]):
    """A tile whose geometry is written, and whose latents are not yet."""

    coded: CodedTile[Mode]
    latents: Latents = NO_LATENTS
    natural_bits: float = 0.0  # that the latents would take without rate-distortion optimised quantisation

    def truncated(self, prefix: int) -> CodedTile[Mode]:
        tile = self.coded.tile.truncated(prefix, len(self.latents))
        return self.coded._replace(tile=tile, latents=self.latents.to_bytes(prefix) if prefix else b"")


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
