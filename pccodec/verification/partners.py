"""Whether two clouds that are being compared have the same points, one for one, and which is whose."""

import numpy as np

from pccodec.cloud.points import PointCloud
from pccodec.errors import MismatchError
from pccodec.format.header import TILE_POINTS, Header
from pccodec.io import Source
from pccodec.verification.pairing import Bound, distances, pair_within
from pccodec.verification.records import comparable, keyed


def partners(
    first: PointCloud, second: PointCloud, header: Header | None, hausdorff: float, chamfer: float
) -> slice | np.ndarray | None:
    """The second cloud's rows in the first one's order. `header` is that of whichever was a .vpc file."""
    if len(first) != len(second):
        return None
    moves = _moves(first, second)
    # In another order, rows would lie much further from their namesakes than from their nearest neighbours.
    is_close = moves.max() <= 2 * hausdorff and np.mean(moves**2) <= 8 * chamfer
    if header and header.promise == "error":
        is_close |= moves.max() <= header.max_error
    if header and header.exact_fields and not (header.ordered and is_close):
        return _in_any_order(first, second, header)
    return slice(None) if is_close and (header is None or header.exact_fields) else None


def greatest_move(first: PointCloud, second: PointCloud) -> float:
    return float(_moves(first, second).max())


def _moves(first: PointCloud, second: PointCloud) -> np.ndarray:
    pieces = (slice(start, start + TILE_POINTS) for start in range(0, len(first), TILE_POINTS))
    return np.concatenate([distances(first.xyz[piece], second.xyz[piece]) for piece in pieces])


def _in_any_order(first: PointCloud, second: PointCloud, header: Header) -> np.ndarray | None:
    shared = {name: values for name, values in second.fields.items() if name in first.fields}
    if not header.tolerances.keys() <= shared.keys() or any(
        x.shape != first.fields[n].shape for n, x in shared.items()
    ):
        return None
    decoded = Source.of(PointCloud(second.xyz, shared))
    try:
        original = comparable(
            Source.of(PointCloud(first.xyz, first.fields)), decoded, exact_xyz=header.promise != "error"
        )
        ours, theirs = (keyed(chunks, decoded.template, header) for chunks in (original, decoded.chunks(TILE_POINTS)))
    except MismatchError:
        return None
    return pair_within(ours, theirs, Bound(header.max_error, header.tolerances))
