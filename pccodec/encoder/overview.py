"""What stands for a large exact cloud in a preview."""

import math

import numpy as np

from pccodec.codecs.overview import code_cells
from pccodec.encoder.scan.columns.grid_search import tame_limit
from pccodec.entropy.bulk.coder import BulkEncoder
from pccodec.entropy.bulk.integers import code_list
from pccodec.errors import is_installed
from pccodec.format import header
from pccodec.spatial import morton

_SAMPLE = 1 << 17
_BYTES_A_CELL = 150  # of the tile's, so that the overview adds at most about 0.5%
_FEWEST, _MOST = 1 / 1024, 1 / 32  # cells a point that may be allowed
_LARGEST = 1e300  # so that no extent overflows


def needs_overviews(points: int) -> bool:
    """A cloud of one tile is quick to decode whole. A lean install lacks their coder."""
    return points > header.TILE_POINTS and is_installed("constriction")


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
    code_cells(encoder, [*corner[:, 0], finest * 2**octaves], lambda coder: code_list(coder, len(gaps), gaps))
    return len(keys), encoder.finish()
