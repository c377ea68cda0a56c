"""A live sensor's frames as packets."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from pccodec.cloud.points import PointCloud
from pccodec.cloud.values import Values
from pccodec.collection.batch.inputs import source_of
from pccodec.collection.recording import KEY_EVERY
from pccodec.collection.recording.cloud_messages import ENCODINGS, LARGEST_MESSAGE
from pccodec.collection.recording.frames import (
    EncodedFrame,
    Past,
    check_patterns,
    checked_key_every,
    decode_frame,
    encode_frame,
)
from pccodec.collection.recording.hollow import filled, split
from pccodec.collection.recording.message_types import POINT_CLOUD_2, locator
from pccodec.decoder.decoding import Selection, byte_limit
from pccodec.encoder.encoding import Request
from pccodec.encoder.left_out import warn_of
from pccodec.errors import InputError, OutOfSequenceError
from pccodec.format.file import reader_of
from pccodec.format.frame import read_frame
from pccodec.format.packet import Packet
from pccodec.format.stored import compress, decompress
from pccodec.work.tasks import PathLike, Work, work_on

# Frames. Until then key frames send the calibration in hand; a search costs as much as a frame, but may find a better.
_SEARCH_EVERY = 100


class Sender:
    """What a stream and a recorder share: frames in turn, with a key frame every so often."""

    def __init__(self, request: Request, key_every: int, work: Work) -> None:
        self.request, self.work, self._key_every = request, work, checked_key_every(key_every)
        self._past: Past | None = None
        self.lock, self.count, self._searched = threading.Lock(), 0, 0

    def request_for(self, field_names: list[str]) -> Request:
        """A pattern that names none of the first frame's fields is a slip. Later frames may come from other sensors."""
        if not self.count:
            check_patterns(field_names, field_names, self.request)
        return self.request.for_fields(field_names)

    @contextmanager
    def sending(self, cloud: PointCloud, request: Request, key_frame: bool = False) -> Iterator[EncodedFrame]:
        """The frame counts as sent only if the block ends well."""
        with self.lock:
            key_frame = key_frame or bool(self._past and self._past.frames >= self._key_every)
            is_stale = key_frame and self.count >= self._searched + _SEARCH_EVERY
            self._searched = self.count if is_stale else self._searched
            encoded = encode_frame(cloud, None if is_stale else self._past, request, self.work, key_frame)
            warn_of(encoded.notes)
            yield encoded
            self._past, self.count = encoded.past, self.count + 1


def cloud_with(points: Any, values: dict[str, Any]) -> PointCloud:
    """With those of the values for the whole cloud that are not None."""
    cloud = points if isinstance(points, PointCloud) else source_of(points).read()
    if given := {name: value for name, value in values.items() if value is not None}:
        return cloud.rows(slice(None), replace(cloud.metadata, values=Values({**cloud.metadata.values, **given})))
    return cloud


class StreamEncoder:
    """Turns consecutive frames into packets for a `StreamDecoder`. The options are those of `encode`.

    Each frame is predicted from those before it, back to a key frame. One in `key_every` is a key frame.
    """

    def __init__(
        self,
        bpp: float | None = None,
        *,
        key_every: int = KEY_EVERY,
        device: object = "auto",
        weights: PathLike | None = None,
        **options: Any,
    ) -> None:
        self._sender = Sender(Request(bpp, **options), key_every, work_on(device, weights))
        self._latest = Packet(stream=int.from_bytes(os.urandom(4)))

    def encode(self, cloud: Any, *, key_frame: bool = False, **values: Any) -> bytes:
        """The next packet. `values`, such as `time` and `pose`, come back in the cloud's metadata."""
        cloud = cloud_with(cloud, values)
        return self._packet(cloud, self._sender.request_for(list(cloud.fields)), key_frame, b"")

    def encode_message(
        self, message: Any, *, ros: int = 2, type: str = POINT_CLOUD_2, key_frame: bool = False
    ) -> bytes:
        """The next packet, from the bytes of a serialised message of ROS 1 or 2. See `decode_message`.

        Its `type` may also be Livox's, such as "livox_ros_driver2/CustomMsg", or Protobuf's "foxglove.PointCloud".
        """
        if ros not in (1, 2):
            raise InputError(f"`ros` must be 1 or 2, not {ros!r}")
        if not (locate := locator(str(type), ENCODINGS[ros - 1] if "/" in str(type) else "protobuf")):
            raise InputError(f"`type` must be PointCloud2, Livox's CustomMsg or foxglove.PointCloud, not {type!r}")
        request = self._sender.request
        cloud, hollow, own, names, notes = split(_bytes_of(message, "a serialised message"), locate, request)
        warn_of(notes)
        if not self._sender.count:
            check_patterns(names, list(cloud.fields), request)
        return self._packet(cloud, own, key_frame, compress(hollow))

    def _packet(self, cloud: PointCloud, request: Request, key_frame: bool, message: bytes) -> bytes:
        with self._sender.sending(cloud, request, key_frame) as encoded:
            follows = self._latest.digest if encoded.frame.follows else None
            self._latest = Packet(self._latest.stream, self._sender.count, follows, encoded.data, message)
            return self._latest.to_bytes()


class StreamDecoder:
    """Turns a `StreamEncoder`'s packets back into clouds. A packet that it refuses changes nothing."""

    def __init__(
        self, *, max_bytes: int | None = None, device: object = "auto", weights: PathLike | None = None
    ) -> None:
        self._work, self._max_bytes = work_on(device, weights), Selection(max_bytes=max_bytes).max_bytes
        self._past: Past | None = None
        self._latest: Packet | None = None
        self._lock = threading.Lock()

    def decode(self, packet: Any) -> PointCloud:
        """Raises `OutOfSequenceError` for a packet out of turn, and `CorruptStreamError` for a damaged one."""
        return self._cloud(*self._opened(packet))

    def decode_message(self, packet: Any) -> bytes:
        """The serialised message that `encode_message` was given: byte for byte, unless an option changed it."""
        opened, limit = self._opened(packet)
        if not opened.message:
            raise InputError("the packet holds a cloud, but no message; use `decode`, or send with `encode_message`")
        hollow = decompress(opened.message, min(limit, LARGEST_MESSAGE), "the packet's message")
        return filled(hollow, self._cloud(opened, limit), limit)

    def _opened(self, packet: Any) -> tuple[Packet, int]:
        """With the most bytes that it may decode to."""
        data = _bytes_of(packet, "a packet")
        return Packet.read_by(*reader_of(data)), byte_limit(len(data), self._max_bytes)

    def _cloud(self, packet: Packet, limit: int) -> PointCloud:
        with self._lock:
            _check_turn(packet, self._latest)
            past = None if packet.follows is None else self._past
            frame = read_frame(packet.frame, packet.version, past.file if past else None)
            cloud, self._past = decode_frame(frame, past, self._work, limit)
            self._latest = packet
        return cloud


def _bytes_of(given: Any, what: str) -> bytes:
    try:
        return given if isinstance(given, bytes) else bytes(memoryview(given))
    except TypeError as error:
        raise InputError(f"expected the bytes of {what}, not {type(given).__name__}") from error


def _check_turn(packet: Packet, latest: Packet | None) -> None:
    """A key frame of another stream is in turn, since that is how a sender that has started again looks."""
    if latest is not None and packet.stream == latest.stream and packet.number <= latest.number:
        raise OutOfSequenceError(
            f"packet {packet.number} is repeated or late: packet {latest.number} is decoded already"
        )
    if packet.follows is None:
        return
    if latest is None:
        cause = "this decoder has not seen its key frame"
    elif packet.stream == latest.stream and packet.number > latest.number + 1:
        cause = f"the last one decoded was packet {latest.number}"
    elif (packet.stream, packet.version, packet.follows) != (latest.stream, latest.version, latest.digest):
        cause = "it comes from another stream than the last one decoded"
    else:
        return
    raise OutOfSequenceError(
        f"packet {packet.number} needs the packet before it, but {cause}; decoding resumes at the next key frame"
    )
