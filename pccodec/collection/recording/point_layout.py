"""Between the data of a PointCloud2 and a cloud. Bytes that belong to no column are *padding*, and are kept too."""

import re
from bisect import bisect
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from pccodec.cloud.metadata import Axis, Metadata
from pccodec.cloud.points import PointCloud
from pccodec.collection.recording.cloud_messages import CloudMessage, PointField
from pccodec.errors import InputError
from pccodec.format.bits import require
from pccodec.format.header import MOST_COLUMNS

DATATYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 8: "f8", 9: "i8", 10: "u8", 11: "u1"}
AXES = ("x", "y", "z")
_COLOUR_BYTES = {"red": 2, "green": 1, "blue": 0, "alpha": 3}  # in PCL's packed colour, from its lowest byte
_NAME = re.compile(rb"(?!_\Z)[!-~][ -~]{0,254}")  # PCL calls padding "_"


class MessageColumn(NamedTuple):
    name: str
    offset: int
    dtype: np.dtype
    length: int
    field: PointField  # that it is, or is part of

    @property
    def end(self) -> int:
        return self.offset + self.dtype.itemsize * self.length


def _columns_of(field: PointField, big_endian: bool) -> list[MessageColumn]:
    if field.datatype not in DATATYPES or not _NAME.fullmatch(field.name):
        return []
    name, dtype = field.name.decode(), np.dtype("<>"[big_endian] + DATATYPES[field.datatype])
    if name not in ("rgb", "rgba") or dtype.itemsize != 4 or field.length > 1:
        length = max(field.length, 1)  # some drivers leave the count at 0
        return [MessageColumn(name, field.offset, dtype, length, field)]
    channels = list(_COLOUR_BYTES.items())[: len(name)]
    return [
        MessageColumn(own, field.offset + (3 - at if big_endian else at), np.dtype("u1"), 1, field)
        for own, at in channels
    ]


@lru_cache(16)  # a topic's messages all have the same
def _chosen_columns(fields: tuple[PointField, ...], step: int, big_endian: bool) -> tuple[MessageColumn, ...]:
    """The coordinates, then each field that lies within a point and shares no byte or name with an earlier one."""
    chosen: dict[str, MessageColumn] = {}
    taken, values = [(-1, 0), (step, 1 << 64)], 0
    for field in sorted(fields, key=lambda field: field.name not in (b"x", b"y", b"z")):
        if not (own := _columns_of(field, big_endian)):
            continue
        span = min(column.offset for column in own), max(column.end for column in own)
        at, more = min(bisect(taken, span), len(taken) - 1), sum(column.length for column in own)
        is_free = taken[at - 1][1] <= span[0] and span[1] <= taken[at][0]
        if is_free and values + more <= MOST_COLUMNS and not any(column.name in chosen for column in own):
            taken.insert(at, span)
            chosen |= {column.name: column for column in own}
            values += more
    axes = [chosen.get(name) for name in AXES]
    if not all(axis and axis.length == 1 and axes[0] and axis.dtype == axes[0].dtype for axis in axes):
        raise InputError("the message has no x, y and z of one type")
    return tuple(sorted(chosen.values(), key=lambda column: column.field.offset))


class PointLayout:
    """Raises `InputError` for a message whose data cannot be read as points."""

    def __init__(self, message: CloudMessage) -> None:
        self.message = message
        self.columns = _chosen_columns(message.fields, message.point_step, bool(message.is_bigendian))
        self.points, self._step = message.height * message.width, message.point_step
        self._shape = (message.height, message.width) if self.points else (0, 0)
        self._row = self._shape[1] * self._step
        if self.points * self._step > message.data_size:
            raise InputError("the message has less data than its points need")
        # Some drivers leave row_step at 0, or at another cloud's.
        is_sound = self._row <= message.row_step and message.row_step * message.height <= message.data_size
        self._row_step = message.row_step if is_sound and self.points else self._row

    def _view(self, data: Any, offset: int, dtype: np.dtype, length: int = 1) -> np.ndarray:
        shape, strides = (*self._shape, length), (self._row_step, self._step, dtype.itemsize)
        return np.ndarray(shape, dtype, data, offset, strides) if self.points else np.zeros(shape, dtype)

    def _gaps(self, data: Any) -> list[tuple[int, np.ndarray]]:
        """Each run of padding within a point: its offset, and one opaque value a point."""
        spans = sorted((column.offset, column.end) for column in self.columns)
        runs = zip([0, *(end for _, end in spans)], [*(start for start, _ in spans), self._step])
        return [(at, self._view(data, at, np.dtype(f"V{end - at}"))) for at, end in runs if at < end and self.points]

    def margins(self, data: Any) -> tuple[np.ndarray, np.ndarray]:
        """The bytes after each row's points, and those after the last row."""
        flat, height = np.frombuffer(data, np.uint8), self._shape[0]
        end = height * self._row_step
        return flat[:end].reshape(height, self._row_step)[:, self._row :], flat[end:]

    def cloud(self, data: Any, values: dict[str, Any]) -> PointCloud:
        arrays = {}
        for column in self.columns:
            view = self._view(data, column.offset, column.dtype, column.length)
            shape = (self.points, column.length) if column.length > 1 else self.points
            arrays[column.name] = view.astype(column.dtype.newbyteorder("=")).reshape(shape)
        packed = [x.field for x in self.columns if x.name == "red" and x.field.name != b"red"]
        metadata = Metadata(
            axes=tuple(Axis(name, list(arrays).index(name)) for name in AXES),
            image_size=self._shape[::-1] if self._shape[0] > 1 else (),
            packed_colour=(packed[0].name.decode(), DATATYPES[packed[0].datatype]) if packed else (),
            values=values,  # type: ignore[arg-type]
        )
        return PointCloud(np.stack([arrays.pop(name) for name in AXES], 1), arrays, metadata)

    def padding(self, data: Any) -> bytes:
        pieces = []
        for _, gap in self._gaps(data):
            plain, first = gap.tobytes(), gap[0, 0].tobytes()
            if plain == first * self.points:
                pieces += [b"\0", first]
            else:
                pieces += [b"\1", np.frombuffer(plain, np.uint8).reshape(self.points, -1).T.tobytes()]
        return b"".join([*pieces, *(margin.tobytes() for margin in self.margins(data))])

    def point_bytes(self, data: Any) -> np.ndarray:
        """A view: rows, their points, and each one's bytes."""
        return self._view(data, 0, np.dtype("u1"), self._step)

    def covered(self, fields: Iterable[PointField]) -> np.ndarray:
        """Which bytes of a point these fields of the message have. One of an unknown type runs up to the next."""
        mask = np.zeros(self._step if self.points else 0, bool)
        for _, offset, datatype, length in fields:
            if datatype in DATATYPES:
                end = offset + np.dtype(DATATYPES[datatype]).itemsize * max(length, 1)
            else:
                end = min((x.offset for x in self.message.fields if x.offset > offset), default=self._step)
            mask[offset:end] = True
        return mask

    def has_varying_padding(self, data: Any) -> bool:
        return any(gap.tobytes() != gap[0, 0].tobytes() * self.points for _, gap in self._gaps(data))

    def fill(self, data: Any, cloud: PointCloud, padding: bytes) -> None:
        """The inverse of `cloud` and `padding`, into zeros. A column that the cloud lacks stays so."""
        arrays = dict(zip(AXES, cloud.xyz.T)) | cloud.fields
        columns = [column for column in self.columns if column.name in arrays]
        require(len(cloud) == self.points and len(arrays) == len(columns), "a frame does not suit its message")
        for name, offset, dtype, length, _ in columns:
            values = arrays[name]
            suits = values.dtype == dtype.newbyteorder("=") and values.size == self.points * length
            require(suits, "a frame does not suit its message")
            self._view(data, offset, dtype, length)[...] = values.reshape(*self._shape, length)
        self._pad(data, np.frombuffer(padding, np.uint8))

    def _pad(self, data: Any, rest: np.ndarray) -> None:
        for _, gap in self._gaps(data):
            require(len(rest) and rest[0] <= 1, "a message's padding is not well formed")
            count = self.points if rest[0] else 1
            planes, rest = rest[1 : 1 + count * gap.itemsize], rest[1 + count * gap.itemsize :]
            require(len(planes) == count * gap.itemsize, "a message's padding ends early")
            values = planes.reshape(-1, count).T.copy().view(gap.dtype)
            gap[...] = values.reshape(gap.shape) if count > 1 else values
        ends, tail = self.margins(data)
        require(len(rest) == ends.size + tail.size, "a message's padding has the wrong size")
        ends[...], tail[...] = rest[: ends.size].reshape(ends.shape), rest[ends.size :]


def whole_cloud_values(message: CloudMessage) -> dict[str, Any]:
    return {"time": message.stamp[0] * 10**9 + message.stamp[1], "frame_id": message.frame_id.decode(errors="replace")}
