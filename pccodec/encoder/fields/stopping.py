"""Where a field's stream must stop for its bytes to fit."""

import numpy as np

from pccodec.entropy.bulk.coder import BulkEncoder

_STOP_BITS = 8.0  # always kept in hand, to say that the stream stops


def room(encoder: BulkEncoder, limit: float) -> float:
    """The bits that may still be spent, of a stream of at most `limit` bits."""
    return limit - _STOP_BITS - encoder.bits_used()


def affordable(costs: np.ndarray, bits: float) -> int:
    """How many of a batch's items fit in `bits`, allowing for the count that a short batch needs."""
    if costs.sum(dtype=np.float64) <= bits:
        return len(costs)
    return int(np.searchsorted(costs.cumsum(dtype=np.float64), bits - np.log2(len(costs)), "right"))
