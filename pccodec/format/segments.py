"""A file that grows by labelled segments, and opens whether or not its writer lived to index them."""

import binascii
import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

from pccodec.errors import CorruptStreamError, InputError
from pccodec.format.bits import require, require_known
from pccodec.format.envelope import ReadAt
from pccodec.format.stored import compress, decompress

KEY_FRAME, FRAME, RECORDS, SUMMARY, INDEX = range(5)
NO_TIME = -(1 << 63)
_LABEL = struct.Struct(">BHIIqI")
_CHECKED_LABEL = _LABEL.size + 4
_POINTER = 8  # bytes at the end of a closed file, which say where its index starts
_DAMAGED = "the file is damaged or cut short"


class Label(NamedTuple):
    kind: int
    track: int = 0  # a frame follows the one before it on its track
    number: int = 0  # of a frame among all frames
    amount: int = 0  # a frame's points, or the bytes that records unpack to
    time: int = NO_TIME  # in nanoseconds
    size: int = 0  # of the payload


class Segment(NamedTuple):
    label: Label
    start: int

    @property
    def end(self) -> int:
        return self.start + _CHECKED_LABEL + self.label.size + 4

    def payload(self, read_at: ReadAt) -> bytes:
        data = read_at(self.start, self.end - self.start)
        payload = data[_CHECKED_LABEL:-4]
        if len(payload) != self.label.size or _label_in(data) != self.label or _crc(payload) != data[-4:]:
            raise CorruptStreamError(f"the segment at byte {self.start:,} fails its checksum; {_DAMAGED}")
        return payload


def _crc(data: bytes) -> bytes:
    return binascii.crc32(data).to_bytes(4)


def _label_in(data: bytes) -> Label | None:
    fields = data[: _LABEL.size]
    return Label(*_LABEL.unpack(fields)) if _crc(fields) == data[_LABEL.size : _CHECKED_LABEL] else None


class SegmentWriter:
    """Gives `write` each segment whole, and never goes back."""

    def __init__(self, write: Callable[[bytes], object], position: int) -> None:
        self._write, self.position = write, position
        self._labels = bytearray()

    def add(self, label: Label, payload: bytes) -> None:
        try:
            fields = _LABEL.pack(*label._replace(size=len(payload)))
        except struct.error as error:
            raise InputError("a recording holds 65,536 topics and 2^32 frames of up to 4 GiB at most") from error
        data = b"".join([fields, _crc(fields), payload, _crc(payload)])
        self._write(data)
        self._labels += fields
        self.position += len(data)

    def finish(self) -> None:
        start = self.position
        self.add(Label(INDEX), compress(bytes(self._labels)))
        self._write(start.to_bytes(_POINTER))
        self.position += _POINTER


def indexed_segments(read_at: ReadAt, start: int, size: int) -> list[Segment]:
    """Those of a closed file, from `start` to the index."""
    at = int.from_bytes(read_at(max(size - _POINTER, 0), _POINTER))
    label = _label_in(read_at(at, _CHECKED_LABEL)) if start <= at < size else None
    if label is None or label.kind != INDEX or Segment(label, at).end != size - _POINTER:
        raise CorruptStreamError(f"it does not end with its index; {_DAMAGED}")
    labels = decompress(Segment(label, at).payload(read_at), at - start, "the index")
    require(len(labels) % _LABEL.size == 0, "the index is not a list of labels")
    segments = []
    for fields in _LABEL.iter_unpack(labels):
        segments.append(_known(Segment(Label(*fields), start)))
        start = segments[-1].end
    require(start == at, "the index does not describe the file")
    return segments


def surviving_segments(read_at: ReadAt, start: int, size: int) -> Iterator[Segment]:
    """Those of a file that was not closed. Only its last may be unfinished, and is left out."""
    while start + _CHECKED_LABEL <= size:
        if (label := _label_in(read_at(start, _CHECKED_LABEL))) is None:
            # After a power cut, some file systems give zeros for what was never written.
            if any(read_at(at, 1 << 20).strip(b"\0") for at in range(start, size, 1 << 20)):
                raise CorruptStreamError(f"the label at byte {start:,} fails its checksum; the file is damaged")
            return
        segment = Segment(label, start)
        if label.kind == INDEX or segment.end > size:
            return
        yield _known(segment)
        start = segment.end


def _known(segment: Segment) -> Segment:
    require_known(segment.label.kind < INDEX, "a kind of segment")
    return segment
