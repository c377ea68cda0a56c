"""A few coarse cells that stand for an exact tile in a preview, since its own stream has no coarse form."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from pccodec.encoder.scan.columns.grid_search import tame_limit
from pccodec.entropy.bulk.coder import BulkCoder, BulkDecoder, BulkEncoder
from pccodec.entropy.bulk.integers import code_list
from pccodec.entropy.bulk.scalars import code_real
from pccodec.errors import CorruptStreamError
from pccodec.format import header
from pccodec.spatial import morton

_SAMPLE = 1 << 17
_BYTES_A_CELL = 150  # of the tile's, so that the overview adds at most about 0.5%
_FEWEST, _MOST = 1 / 1024, 1 / 32  # cells a point that may be allowed
_LARGEST = 1e300  # so that no extent overflows


def needs_overviews(points: int) -> bool:
    """A cloud of one tile is quick to decode whole."""
    return points > header.TILE_POINTS


def _code(coder: BulkCoder, frame: Sequence[float | None], code_gaps: Callable[[BulkCoder], np.ndarray]) -> np.ndarray:
    """The cells' centres, from the lowest corner and the side, and the gaps between the cells' keys."""
    *corner, side = (code_real(coder, value) for value in frame)
    return (morton.deinterleave(code_gaps(coder).cumsum().view(np.int64)) + 0.5) * side + corner


@np.errstate(invalid="ignore")
def encode_overview(xyz: np.ndarray, tile_bytes: int) -> tuple[int, bytes]:
    """How many cells it has, and its stream. Non-finite points and no-data markers have no part in it."""
    columns = xyz[:: len(xyz) // _SAMPLE | 1].T.astype(np.float64)
    columns = columns[:, np.all([np.abs(column) <= min(tame_limit(column), _LARGEST) for column in columns], 0)]
    if not columns.size:
        return 0, b""
    corner = columns.min(1, keepdims=True)
    finest = max(float((columns - corner).max()) / (2**morton.DEEPEST - 1), 1 / _LARGEST)
    keys = np.sort(morton.interleave(((columns - corner) / finest).T))
    most = math.ceil(np.clip(tile_bytes / _BYTES_A_CELL, _FEWEST * len(xyz), _MOST * len(xyz)))
    octaves = morton.DEEPEST
    while octaves and len(morton.runs(keys >> 3 * (octaves - 1))[0]) <= most:
        octaves -= 1
    keys, encoder = morton.runs(keys >> 3 * octaves)[0], BulkEncoder()
    gaps = np.diff(keys, prepend=0)
    _code(encoder, [*corner[:, 0], finest * 2**octaves], lambda coder: code_list(coder, len(gaps), gaps))
    return len(keys), encoder.finish()


@np.errstate(all="ignore")
def decode_overview(
    data: bytes, count: int, read_list: Callable[[BulkCoder, int], np.ndarray] = code_list
) -> np.ndarray:
    centres = _code(BulkDecoder(data), [None] * 4, lambda coder: read_list(coder, count))
    if not np.isfinite(centres).all():
        raise CorruptStreamError("a tile's overview is not finite")
    return centres
