"""Between a quantity's own values and the transform's channels, which lie from -1/2 to 1/2."""

import numpy as np

from pccodec.codecs.fields.groups import Group, Kind
from pccodec.codecs.fields.tree import total
from pccodec.errors import CorruptStreamError

LUMA = (0.2126, 0.7152, 0.0722)  # BT.709
_BLUE_SPAN, _RED_SPAN = 1.8556, 1.5748


class Scaling:
    def __init__(self, group: Group, bounds: np.ndarray) -> None:
        """`bounds` holds each column's lowest value, then its highest."""
        self._group, self._bounds = group, bounds
        self.dtype = np.dtype(np.float32 if group.dtype.itemsize <= (4 if group.dtype.kind == "f" else 2) else float)
        if not (np.isfinite(bounds).all() and (bounds[0] <= bounds[1]).all()):
            raise CorruptStreamError("a field's range is invalid")
        low, high = bounds.astype(np.float64)
        # Halves, since the span of two finite values can overflow.
        self._middle, self._reach = low / 2 + high / 2, high / 2 - low / 2
        if group.kind is not Kind.OTHER:
            self._reach[:3] = self._reach[:3].max()  # one unit for the three, or their mixtures mean nothing
        self.coded = np.flatnonzero(self._reach > 0)
        self._mixed = group.is_colour and self._reach[0] > 0

    def finest_step(self) -> float:
        """A step that is almost sure to give integers back exactly."""
        return 0.0 if self._group.dtype.kind == "f" else 1 / 16 / float(self._reach.max(initial=0.5))

    def to_channels(self, rows: np.ndarray) -> np.ndarray:
        channels = np.empty((len(self.coded), len(rows)), self.dtype)
        for channel, column in zip(channels, self.coded):
            channel[:] = (rows[:, column] - self._middle[column]) / self._reach[column]
        channels *= 0.5
        if self._mixed:
            luma = np.array(LUMA, self.dtype) @ channels[:3]
            channels[:3] = luma, (channels[2] - luma) / _BLUE_SPAN, (channels[0] - luma) / _RED_SPAN
        return channels

    def to_rows(self, channels: np.ndarray) -> np.ndarray:
        planes = list(channels)
        if self._mixed:
            luma, blue, red = channels[0], channels[1] * _BLUE_SPAN, channels[2] * _RED_SPAN
            planes[:3] = luma + red, luma - (red * (LUMA[0] / LUMA[1]) + blue * (LUMA[2] / LUMA[1])), luma + blue
        rows = np.empty((channels.shape[1], self._group.columns), self._group.dtype)
        rows[:] = self._bounds[0]
        for plane, column in zip(planes, self.coded):
            values = np.clip(plane * 2, -1, 1).astype(np.float64)
            values *= self._reach[column]
            with np.errstate(over="ignore"):  # the bounds bring an infinity back
                values += self._middle[column]
            rows[:, column] = cast_within(values, *self._bounds[:, column])
        return unit_length(rows) if self._group.kind is Kind.NORMAL else rows


def cast_within(values: np.ndarray, low: np.generic, high: np.generic) -> np.ndarray:
    """float64 values as the nearest of the bounds' type between the bounds."""
    if low.dtype.kind == "f":
        return np.clip(values, low, high).astype(low.dtype)
    ceiling = min(float(high.item()), np.nextafter(float(np.iinfo(low.dtype.name).max + 1), 0))  # 2**63 does not cast
    return np.clip(np.clip(np.rint(values), float(low.item()), ceiling).astype(low.dtype), low, high)


def unit_length(normals: np.ndarray) -> np.ndarray:
    """Those with no direction point along z."""
    vectors = np.ascontiguousarray(normals.T, np.float64)
    largest = np.abs(vectors).max(0)
    vectors[2, largest == 0] = largest[largest == 0] = 1
    vectors /= largest
    return (vectors / np.sqrt(total(vectors * vectors))).T.astype(normals.dtype, order="C")
