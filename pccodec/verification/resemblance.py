"""The promise of a rate. It bounds no error, so this can tell only that the file is a coarse copy of the original."""

from collections.abc import Iterator

import numpy as np

from pccodec.cloud.points import is_finite
from pccodec.errors import MismatchError
from pccodec.format.header import TILE_POINTS, Header
from pccodec.io import Source
from pccodec.spatial.distances import nearest

_SAMPLE = 1 << 14
_SIDES = 2  # a point comes back in or beside its cell
_RADII = 0.1  # for tiles that have no cells


def check_resemblance(original: Source, decoded: Source, header: Header) -> float:
    """Returns the median distance to the other cloud, in the worse direction. It holds a tile at a time."""
    stride = decoded.count // _SAMPLE + 1

    def finite(source: Source) -> Iterator[np.ndarray]:
        return filter(len, (chunk.xyz[is_finite(chunk.xyz)] * header.units for chunk in source.chunks(TILE_POINTS)))

    pieces = [(len(xyz), xyz[::stride].copy()) for xyz in finite(original)]
    if (count := sum(size for size, _ in pieces)) != decoded.count:
        raise MismatchError(f"it has {decoded.count:,} points, and the original {count:,} finite ones")
    if not count:
        return 0.0
    ours = np.vstack([sample for _, sample in pieces])
    there, theirs = _nearest_in(ours, finite(decoded), stride)
    back, _ = _nearest_in(theirs, finite(original), stride)
    typical = float(max(np.median(there), np.median(back)))
    sides = [frame.side for tile in header.tiles if (frame := getattr(tile, "frame", None))]
    rounding = 4 * float(np.spacing(np.abs(ours).max().astype(decoded.template.xyz.dtype)))
    if typical > (_SIDES * max(sides) if sides else _RADII * float(np.ptp(ours, axis=0).max())) + rounding:
        raise MismatchError(f"its points lie {typical:.3g} from the original's, further than its rate explains")
    return typical


def _nearest_in(queries: np.ndarray, pieces: Iterator[np.ndarray], stride: int) -> tuple[np.ndarray, np.ndarray]:
    """Each query's distance to the nearest point of any piece, and a sample of those points."""
    least, sample = np.full(len(queries), np.inf), []
    for xyz in pieces:
        least = np.minimum(least, nearest(queries, xyz)[0])
        sample.append(xyz[::stride].copy())
    return least, np.vstack(sample)
