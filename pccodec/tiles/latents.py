"""Ordered latents, ready to be cut at any length."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from pccodec.container.file import CodedTile
from pccodec.container.header import EXACT_MODES, WHOLE
from pccodec.entropy.coder import PRECISION, Coder, Encoder, pick

_BATCH = 1 << 14


def code_symbols(coder: Coder, weights: np.ndarray, rows: np.ndarray, symbols: np.ndarray | None) -> np.ndarray:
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
        encoder = Encoder()
        code_symbols(encoder, self.weights, self.rows[:prefix], self.symbols)
        return encoder.finish()


NO_LATENTS = Latents(np.zeros((1, 1), np.float32), np.zeros(0, np.uint16), np.zeros(0, np.uint8))


@dataclass(frozen=True)
class UntruncatedTile:
    """A tile whose geometry is written, and whose latents are not yet."""

    coded: CodedTile
    latents: Latents = NO_LATENTS
    natural_bits: float = 0.0  # that the latents would take if they had not been thinned

    def cut(self, prefix: int) -> CodedTile:
        tile = self.coded.tile
        if tile.mode in EXACT_MODES:
            return self.coded
        whole = prefix == len(self.latents) > 0 and tile.prefix == WHOLE
        return self.coded._replace(
            tile=tile if whole else replace(tile, prefix=prefix), latents=self.latents.to_bytes(prefix)
        )
