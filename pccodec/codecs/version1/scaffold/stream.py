"""The levels of an octree, each in batches of low symbols and then high ones."""

from collections.abc import Iterator

import numpy as np

from pccodec.codecs.version1.scaffold.learner import BatchLearner
from pccodec.codecs.version1.scaffold.planar import read_allowed_children
from pccodec.entropy.bulk.coder import BulkDecoder
from pccodec.models import Networks
from pccodec.models.occupancy import Descent
from pccodec.models.octree import Level

_SMALLEST_BATCH, _LARGEST_BATCH = 256, 4096


def _impossible_symbols() -> tuple[np.ndarray, np.ndarray]:
    """Symbols by each byte of allowed children: low [16, 256], and high for each low one [16, 256 * 16]."""
    byte = np.arange(16)[:, None] | np.arange(16) << 4
    impossible = (byte == 0) | (byte & ~np.arange(256)[:, None, None] > 0)
    return impossible.all(2).T.copy(), impossible.reshape(-1, 16).T.copy()


_NO_LOW, _NO_HIGH = _impossible_symbols()


def read_levels(decoder: BulkDecoder, depth: int, points: int, networks: Networks) -> Iterator[Level]:
    """The root, and then each level below it."""
    network = networks.scaffold
    descent, lows, highs, read = Descent(network, points), BatchLearner(*network.low), BatchLearner(*network.high), 0
    yield descent.level
    for _ in range(depth):
        level, allowed = descent.begin(), read_allowed_children(decoder, descent.level.corner)
        for rest in descent.groups():
            while len(rest):
                size = min(max(read // 16, _SMALLEST_BATCH), _LARGEST_BATCH)
                nodes, rest = rest[:size], rest[size:]
                hidden, read = descent.hidden(nodes), read + len(nodes)
                low = lows.read(decoder, hidden, _NO_LOW.take(allowed[nodes], 1))
                given = (network.given.sums(hidden) + network.by_low.take(low, 0) + 64 >> 7).clip(0, 127)
                high = highs.read(decoder, given.astype(np.int8), _NO_HIGH.take(16 * allowed[nodes] + low, 1))
                level.reveal(nodes, occupancy := (low | high << 4).astype(np.uint8))
                descent.bequeath(nodes, hidden, occupancy)
        yield descent.descend()
