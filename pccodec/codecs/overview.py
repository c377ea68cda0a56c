"""A few coarse cells that stand for an exact tile in a preview, since its own stream has no coarse form."""

from collections.abc import Callable, Sequence

import numpy as np

from pccodec.entropy.bulk.coder import BulkCoder, BulkDecoder
from pccodec.entropy.bulk.integers import code_list
from pccodec.entropy.bulk.scalars import code_real
from pccodec.errors import CorruptStreamError
from pccodec.spatial import morton


def code_cells(
    coder: BulkCoder, frame: Sequence[float | None], code_gaps: Callable[[BulkCoder], np.ndarray]
) -> np.ndarray:
    """The cells' centres, from the lowest corner and the side, and the gaps between the cells' keys."""
    *corner, side = (code_real(coder, value) for value in frame)
    return (morton.deinterleave(code_gaps(coder).cumsum().view(np.int64)) + 0.5) * side + corner


@np.errstate(all="ignore")
def decode_overview(
    data: bytes, count: int, read_list: Callable[[BulkCoder, int], np.ndarray] = code_list
) -> np.ndarray:
    centres = code_cells(BulkDecoder(data), [None] * 4, lambda coder: read_list(coder, count))
    if not np.isfinite(centres).all():
        raise CorruptStreamError("a tile's overview is not finite")
    return centres
