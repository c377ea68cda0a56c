"""The types of message that hold a cloud. Each has a run of points of one size, which a PointCloud2 could describe.

That description is stored with the message, so a decoder knows no type but PointCloud2, and more can be added freely.
"""

import re
import struct
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from pccodec.collection.recording.cloud_messages import CloudMessage, MessageReader, PointField, parse, serialise
from pccodec.errors import InputError
from pccodec.format.header import MOST_COLUMNS

POINT_CLOUD_2 = "sensor_msgs/PointCloud2"
_LIVOX_FIELDS = (
    PointField(b"offset_time", 0, 6, 1),
    *(PointField(name, 4 + 4 * at, 7, 1) for at, name in enumerate([b"x", b"y", b"z"])),
    *(PointField(name, 16 + at, 2, 1) for at, name in enumerate([b"reflectivity", b"tag", b"line"])),
)
_FOXGLOVE_DATATYPES = {1: 2, 2: 1, 3: 4, 4: 3, 5: 6, 6: 5, 7: 7, 8: 8}  # as PointCloud2 numbers them
_VARINT, _SIZED, _FIXED_32 = 0, 2, 5  # Protobuf's wire types
_LATEST_SECOND = 1 << 33  # later ones do not fit in 64 bits of nanoseconds


class Located(NamedTuple):
    """A serialised message's points."""

    message: CloudMessage  # if it is of another type, this has no encoding
    data: bytes | memoryview
    start: int
    end: int  # before the end of `data` if the last point lacks its padding
    rewritten: Callable[[CloudMessage, bytes | bytearray], bytes]  # the whole message, with fewer fields or points


Locator = Callable[[bytes], Located]  # raises `InputError` for a message that is not of its type


def locator(type_name: str, encoding: str, definition: bytes = b"") -> Locator | None:
    package, _, name = type_name.replace("/msg/", "/").rpartition("/")
    if f"{package}/{name}" == POINT_CLOUD_2:
        return partial(_point_cloud_2, encoding)
    if name == "CustomMsg" and ("livox" in package or b"CustomPoint[]" in definition):  # projects copy it
        return partial(_livox, encoding)
    return _foxglove if (type_name, encoding) == ("foxglove.PointCloud", "protobuf") else None


def _padded(serialised: bytes, encoding: str, after: bytes) -> bytes:
    """With what came `after` the original. If the lowest two bits of CDR's options counted that, they count anew."""
    if encoding != "cdr" or not serialised[3] & 3:
        return serialised + after
    zeros = -len(serialised) % 4
    return b"".join([serialised[:3], bytes([serialised[3] & ~3 | zeros]), serialised[4:], bytes(zeros)])


def _point_cloud_2(encoding: str, serialised: bytes) -> Located:
    message, start = parse(serialised, encoding)
    end = start + message.data_size

    def rewritten(message: CloudMessage, data: bytes | bytearray) -> bytes:
        return _padded(serialise(message, data), encoding, serialised[end + 1 :])

    return Located(message, memoryview(serialised)[start:end], start, end, rewritten)


def _one_row(
    stamp: tuple[int, int], frame_id: bytes, fields: tuple[PointField, ...], step: int, size: int, big_endian: bool
) -> CloudMessage:
    return CloudMessage("", b"", stamp, frame_id, 1, size // step, fields, big_endian, step, size // step * step, size)


def _livox(encoding: str, serialised: bytes) -> Located:
    """Its fields are fixed, so those that are left out become zeros."""
    reader = MessageReader(serialised, encoding)
    try:
        stamp, frame_id, _ = (reader.number(reader.seconds), reader.number()), reader.text(), reader.number("Q")
        stated, _, count = reader.number(), reader.number(), reader.number()  # between: its `lidar_id` and `rsvd`
    except struct.error as error:
        raise InputError("the message is cut short, or is not Livox's CustomMsg") from error
    start, step = reader.at, 19 + reader.is_cdr  # CDR aligns the next point, so the last has no padding
    end = start + max(count * step - reader.is_cdr, 0)
    if not 0 <= len(serialised) - end <= 3 * reader.is_cdr:
        raise InputError("the message does not have the points of Livox's CustomMsg")
    like_the_others = serialised[end - step : end - step + 1] * (count * step - (end - start))

    def rewritten(message: CloudMessage, data: bytes | bytearray) -> bytes:
        counts = [struct.pack(f"{reader.order}I", stated if message.width == count else message.width)]
        counts += [serialised[start - 8 : start - 4], struct.pack(f"{reader.order}I", message.width)]
        whole = b"".join([serialised[: start - 12], *counts, data[: len(data) - reader.is_cdr]])
        return _padded(whole, encoding, serialised[end:])

    message = _one_row(stamp, frame_id, _LIVOX_FIELDS, step, count * step, reader.order == ">")
    return Located(message, serialised[start:end] + like_the_others, start, end, rewritten)


class _Item(NamedTuple):
    """Of a Protobuf message."""

    key: tuple[int, int]  # its number and wire type
    number: int  # its value, or its size
    start: int  # of its key
    end: int


def _varint(data: bytes, at: int) -> tuple[int, int]:
    if not (found := re.match(rb"[\x80-\xff]{0,9}[\0-\x7f]", data[at : at + 10])):
        raise InputError("the message is not Protobuf")
    return sum((byte & 127) << 7 * place for place, byte in enumerate(found[0])), at + found.end()


def _items(data: bytes) -> Iterator[_Item]:
    end = 0
    while (start := end) < len(data):
        key, end = _varint(data, start)
        if size := {1: 8, _FIXED_32: 4}.get(wire := key & 7):
            number, end = int.from_bytes(data[end : end + size], "little"), end + size
        else:
            number, end = _varint(data, end)
            end += number * (wire == _SIZED)
        if end > len(data) or not (size or wire in (_VARINT, _SIZED)):
            raise InputError("the message is cut short, or is not Protobuf")
        yield _Item((key >> 3, wire), number, start, end)


def _content(data: bytes, item: _Item) -> bytes:
    return data[item.end - item.number : item.end]


def _last(data: bytes, *keys: tuple[int, int]) -> list[_Item]:
    """The last of each key counts, and one that is absent is zero or empty."""
    found = {item.key: item for item in _items(data)}
    return [found.get(key, _Item(key, 0, len(data), len(data))) for key in keys]


def _foxglove_field(data: bytes) -> PointField:
    name, offset, kind = _last(data, (1, _SIZED), (2, _FIXED_32), (3, _VARINT))
    return PointField(_content(data, name), offset.number, _FOXGLOVE_DATATYPES.get(kind.number, 0), 1)


def _foxglove(serialised: bytes) -> Located:
    time, frame_id, stride, points = _last(serialised, (1, _SIZED), (2, _SIZED), (4, _FIXED_32), (6, _SIZED))
    seconds, nanoseconds = (x.number for x in _last(_content(serialised, time), (1, _VARINT), (2, _VARINT)))
    fields = {x: _foxglove_field(_content(serialised, x)) for x in _items(serialised) if x.key == (5, _SIZED)}
    if not stride.number or len(fields) > MOST_COLUMNS or max(seconds, nanoseconds) > _LATEST_SECOND:
        raise InputError("the message's stride, fields or time are out of range")

    def rewritten(message: CloudMessage, data: bytes | bytearray) -> bytes:
        kept = (x for x in _items(serialised) if x.key != points.key and fields.get(x) in (None, *message.fields))
        places = range(0, len(data).bit_length() or 1, 7)
        size = bytes(len(data) >> place & 127 | 128 * (place < places[-1]) for place in places)
        return b"".join([*(serialised[x.start : x.end] for x in kept), bytes([6 << 3 | _SIZED]), size, data])

    described = (seconds, nanoseconds), _content(serialised, frame_id), tuple(fields.values()), stride.number
    message, start = _one_row(*described, points.number, False), points.end - points.number
    return Located(message, memoryview(serialised)[start : points.end], start, points.end, rewritten)
