"""Where a small tile of a large survey lies: on the map, and among the rows of the tiles around it."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pccodec.cloud.points import PointCloud
from pccodec.errors import CorruptStreamError
from pccodec.format.bounds import Bounds
from pccodec.format.header import FOOTPRINT_SIDE


def _squares(values: np.ndarray, bounds: Bounds, axis: int) -> np.ndarray:
    """They rise with the values, so a point between two others has its square between theirs."""
    low, high = bounds[0][axis], bounds[1][axis]
    with np.errstate(all="ignore"):
        along = np.subtract(values, low, dtype=np.float64) / (np.float64(high) - low) * FOOTPRINT_SIDE
    return np.fmin(np.fmax(along, 0), FOOTPRINT_SIDE - 1).astype(np.uint8)


def footprint_of(xyz: np.ndarray, bounds: Bounds) -> int:
    """A bit for each square of a grid over the bounds, set if a point is there. 0 if they are all set."""
    is_set = np.zeros(FOOTPRINT_SIDE**2, bool)
    is_set[_squares(xyz[:, 0], bounds, 0) * np.uint8(FOOTPRINT_SIDE) + _squares(xyz[:, 1], bounds, 1)] = True
    return 0 if is_set.all() else int.from_bytes(np.packbits(is_set).tobytes())


def overlaps(footprint: int, bounds: Bounds, corners: np.ndarray) -> bool:
    """Whether a box, given as its lowest and highest corners, covers part of a footprint."""
    is_set = np.unpackbits(np.frombuffer(footprint.to_bytes(FOOTPRINT_SIDE**2 // 8), np.uint8))
    (west, east), (south, north) = (_squares(corners[:, axis], bounds, axis) for axis in (0, 1))
    return bool(is_set.reshape(FOOTPRINT_SIDE, -1)[west : east + 1, south : north + 1].any())


class Runs(NamedTuple):
    """A tile's rows, cut where the cloud's order moves to another tile of its group."""

    keys: np.ndarray  # a group's runs come in the order of these
    lengths: np.ndarray

    def to_bytes(self) -> bytes:
        numbers = np.stack([np.diff(self.keys, prepend=0), self.lengths - 1]).astype("<u4")
        planes = np.ascontiguousarray(numbers.view(np.uint8).reshape(2, -1, 4).swapaxes(1, 2)).reshape(8, -1)
        packer = zlib.compressobj(strategy=zlib.Z_RLE)  # a plane has runs of zeros, but no other repeats
        return b"".join(packer.compress(plane.data) + packer.flush(zlib.Z_BLOCK) for plane in planes) + packer.flush()

    @classmethod
    def of(cls, data: bytes, points: int) -> "Runs":
        """With no data, the whole tile is one run."""
        if not data:
            return cls(np.zeros(1, np.int64), np.array([points]))
        try:
            planes = np.frombuffer(zlib.decompressobj().decompress(data, 8 * points), np.uint8).reshape(2, 4, -1)
        except (zlib.error, ValueError) as error:
            raise CorruptStreamError("a tile's runs of rows are invalid") from error
        gaps, lengths = np.ascontiguousarray(planes.swapaxes(1, 2)).view("<u4")[..., 0].astype(np.int64)
        if (lengths + 1).sum() != points:
            raise CorruptStreamError("a tile's runs do not add up to its points")
        return cls(gaps.cumsum(), lengths + 1)

    def among(self, rows: np.ndarray) -> "Runs":
        """Of some of the rows, given in rising order."""
        return Runs(self.keys, np.diff(np.searchsorted(rows, self.lengths.cumsum()), prepend=0))


def interleaved(clouds: Sequence[PointCloud], runs: Sequence[Runs]) -> PointCloud:
    """The tiles of a group as one cloud, in its order."""
    if len(clouds) == 1:
        return clouds[0]
    keys, lengths = map(np.concatenate, zip(*runs))
    order, ends = keys.argsort(kind="stable"), np.empty(len(keys), np.int64)
    ends[order] = lengths[order].cumsum()
    places = np.repeat(ends - lengths.cumsum(), lengths) + np.arange(lengths.sum())
    each_tile = np.split(places, np.cumsum([len(cloud) for cloud in clouds[:-1]]))

    def merged(arrays: list[np.ndarray]) -> np.ndarray:
        whole = np.empty((len(places), *arrays[0].shape[1:]), arrays[0].dtype)
        for rows, array in zip(each_tile, arrays):
            _whole_rows(whole)[rows] = _whole_rows(np.ascontiguousarray(array))
        return whole

    fields = {name: merged([cloud.fields[name] for cloud in clouds]) for name in clouds[0].fields}
    return PointCloud(merged([cloud.xyz for cloud in clouds]), fields, clouds[0].metadata)


def _whole_rows(array: np.ndarray) -> np.ndarray:
    """Each as one item, which numpy moves several times as quickly."""
    return array if array.ndim == 1 else array.view(f"V{array.itemsize * array.shape[1]}")[:, 0]
