"""sensor_msgs/PointCloud2, as ROS 1 and ROS 2 serialise it."""

import struct
from typing import NamedTuple

from pccodec.errors import InputError
from pccodec.format.header import MOST_COLUMNS

ENCODINGS = ("ros1", "cdr")
_CDR_ORDERS = {b"\0\0": ">", b"\0\1": "<"}
LARGEST_MESSAGE = 1 << 30


class PointField(NamedTuple):
    name: bytes
    offset: int
    datatype: int
    length: int  # which ROS calls its count


class CloudMessage(NamedTuple):
    """All of a message but its data."""

    encoding: str
    opening: bytes  # four bytes: ROS 1's sequence number, or CDR's byte order and options
    stamp: tuple[int, int]  # seconds and nanoseconds
    frame_id: bytes
    height: int
    width: int
    fields: tuple[PointField, ...]
    is_bigendian: int
    point_step: int
    row_step: int
    data_size: int
    is_dense: int = 0


class _Cursor:
    """CDR aligns each number to its size, counting from after the opening, and ends text with a zero."""

    def __init__(self, encoding: str, opening: bytes) -> None:
        self.is_cdr, self.at = encoding == "cdr", 4
        if encoding not in ENCODINGS or (self.is_cdr and opening[:2] not in _CDR_ORDERS):
            raise InputError("the message is in neither ROS 1's encoding nor plain CDR")
        self.order = _CDR_ORDERS[opening[:2]] if self.is_cdr else "<"
        self.seconds = "i" if self.is_cdr else "I"

    def gap(self, code: str) -> int:
        return (4 - self.at) % struct.calcsize(code) if self.is_cdr else 0


class MessageReader(_Cursor):
    def __init__(self, data: bytes, encoding: str) -> None:
        super().__init__(encoding, data[:4])
        self._data = data

    def number(self, code: str = "I") -> int:
        start = self.at + self.gap(code)
        self.at = start + struct.calcsize(self.order + code)
        return int(struct.unpack_from(self.order + code, self._data, start)[0])

    def text(self) -> bytes:
        size = self.number()
        self.at += size
        return self._data[self.at - size : self.at - self.is_cdr]


def parse(data: bytes, encoding: str, *, hollow: bool = False) -> tuple[CloudMessage, int]:
    """The message, and where its data starts. A `hollow` one has had those bytes cut out."""
    reader = MessageReader(data, encoding)
    number = reader.number
    try:
        stamp, frame_id, height, width = (number(reader.seconds), number()), reader.text(), number(), number()
        if (count := number()) > MOST_COLUMNS:
            raise InputError(f"the message has more than {MOST_COLUMNS:,} fields")
        fields = tuple(PointField(reader.text(), number(), number("B"), number()) for _ in range(count))
        message = CloudMessage(
            encoding, data[:4], stamp, frame_id, height, width, fields, number("B"), number(), number(), number()
        )
        start = reader.at
        reader.at += 0 if hollow else message.data_size
        return message._replace(is_dense=number("B")), start
    except struct.error as error:
        raise InputError("the message is cut short, or is not a PointCloud2") from error


def serialise(message: CloudMessage, data: bytes | bytearray) -> bytes:
    """With nothing after `is_dense`."""
    cursor, pieces = _Cursor(message.encoding, message.opening), [message.opening]

    def put(*values: tuple[str, int] | bytes) -> None:
        for value in values:
            if isinstance(value, bytes):
                put(("I", len(value) + cursor.is_cdr))
                pieces.append(value + b"\0" * cursor.is_cdr)
            else:
                pieces.append(bytes(cursor.gap(value[0])) + struct.pack(cursor.order + value[0], value[1]))
            cursor.at += len(pieces[-1])

    put((cursor.seconds, message.stamp[0]), ("I", message.stamp[1]), message.frame_id)
    put(("I", message.height), ("I", message.width), ("I", len(message.fields)))
    for field in message.fields:
        put(field.name, ("I", field.offset), ("B", field.datatype), ("I", field.length))
    put(("B", message.is_bigendian), ("I", message.point_step), ("I", message.row_step), ("I", message.data_size))
    return b"".join([*pieces, data, bytes([message.is_dense])])
