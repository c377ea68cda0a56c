"""A few bits by which a file at a rate knows its original, since coarse points resemble many other clouds."""

import zlib
from collections.abc import Iterable, Sequence

import numpy as np

from pccodec.cloud.points import PointCloud, is_finite

_MULTIPLIER = 0x9E3779B97F4A7C15
_ROWS = 1 << 14  # at a time, to stay in the cache


def fingerprints(clouds: Iterable[PointCloud], names: Sequence[str]) -> tuple[int, ...]:
    """Of the finite points, and of the named fields if there are any. Neither order nor number types matter."""
    points = fields = 0
    for cloud in clouds:
        cloud = cloud if (finite := is_finite(cloud.xyz)).all() else cloud[finite]
        for start in range(0, len(cloud), _ROWS):
            rows = slice(start, start + _ROWS)
            hashes = _mixed(np.ones(len(cloud.xyz[rows]), np.uint64), cloud.xyz[rows])
            points += int(hashes.sum())
            for name in names:
                fields += int(_mixed(hashes ^ zlib.crc32(name.encode()), cloud.fields[name][rows]).sum())
    return tuple(total >> 48 & 0xFFFF for total in (points, fields)[: 1 + bool(names)])


@np.errstate(invalid="ignore")
def _mixed(hashes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Changes `hashes` by each column of `values` in turn."""
    if values.dtype.kind == "U":
        values = np.vectorize(lambda text: zlib.crc32(text.encode("utf-8", "surrogatepass")), [float])(values)
    for column in values.reshape(len(values), -1).T:
        numbers = np.add(column, 0.0, dtype=np.float64)  # the sum turns -0 into 0
        numbers[np.isnan(numbers)] = np.inf
        hashes ^= numbers.view(np.uint64)
        for _ in range(2):
            hashes ^= hashes >> 32
            hashes *= _MULTIPLIER
    return hashes
