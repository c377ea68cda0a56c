"""Ordered latents, ready to be cut at any length."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Generic

import numpy as np

from pccodec.entropy.bulk.coder import PRECISION, BulkCoder, BulkEncoder, pick
from pccodec.format.file import CodedTile, Mode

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
