"""A file that grows by labelled segments, and opens whether or not its writer lived to index them."""

import binascii
import re
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from pccodec.errors import CorruptStreamError, InputError
from pccodec.format.bits import require
from pccodec.format.envelope import ReadAt
from pccodec.format.mending import Mender
from pccodec.format.stored import compress, decompress

KEY_FRAME, FRAME, RECORDS, SUMMARY, INDEX, BLOCK, DEFINITIONS, PAGES = range(8)
NO_TIME = -(1 << 63)
_LABEL = struct.Struct(">BHIIqI")
_CHECKED_LABEL = _LABEL.size + 4
_POINTER = 8  # bytes at the end of a closed file, which say where its index starts
_LIKE_A_LABEL = re.compile(rb"[\0-\x1f](?=.{18}(?!\0{4}))", re.DOTALL)  # a kind below 32, and a size above 0
_WORTH_A_READ, _LONGEST_READ, _MOST_TOGETHER = 1 << 15, 1 << 20, 1 << 10  # bytes between two, bytes, and segments
_SEARCHED = 1 << 20  # bytes at a time
_DAMAGED = "the file is damaged or cut short"


class Label(NamedTuple):
    kind: int
    track: int = 0  # a frame follows the one before it on its track; a block's is its messages' connection
    number: int = 0  # of a frame among all frames, or the milliseconds that a block spans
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
        return self.checked(read_at(self.start, self.end - self.start))

    def checked(self, data: bytes) -> bytes:
        """The payload, from all its bytes."""
        payload = data[_CHECKED_LABEL:-4]
        if len(payload) != self.label.size or _label_in(data) != self.label or _crc(payload) != data[-4:]:
            raise CorruptStreamError(f"the segment at byte {self.start:,} fails its checksum; {_DAMAGED}")
        return payload


def payloads(read_at: ReadAt, segments: Sequence[Segment]) -> Iterator[bytes]:
    """Neighbours are read together, since each read may be a request."""
    start, data = 0, b""
    for at, segment in enumerate(segments):
        if not start <= segment.start <= segment.end <= start + len(data):
            start, end = segment.start, segment.end
            for later in segments[at + 1 : at + _MOST_TOGETHER]:
                if not start <= later.start <= end + _WORTH_A_READ or later.end > start + _LONGEST_READ:
                    break
                end = max(end, later.end)
            data = read_at(start, end - start)
        yield segment.checked(data[segment.start - start : segment.end - start])


def _crc(data: bytes) -> bytes:
    return binascii.crc32(data).to_bytes(4)


def _label_in(data: bytes) -> Label | None:
    fields = data[: _LABEL.size]
    return Label(*_LABEL.unpack(fields)) if _crc(fields) == data[_LABEL.size : _CHECKED_LABEL] else None


class SegmentWriter:
    """Gives `write` each segment whole, and never goes back."""

    def __init__(self, write: Callable[[bytes], object], position: int) -> None:
        self._write, self.position = write, position
        self.labels = bytearray()  # of the segments so far, as an index lists them

    def add(self, label: Label, payload: bytes) -> None:
        try:
            fields = _LABEL.pack(*label._replace(size=len(payload)))
        except struct.error as error:
            raise InputError("a recording holds 65,536 topics and 2^32 frames of up to 4 GiB at most") from error
        data = b"".join([fields, _crc(fields), payload, _crc(payload)])
        self._write(data)
        self.labels += fields
        self.position += len(data)

    def finish(self) -> None:
        self.end_with(Label(INDEX), compress(bytes(self.labels)))

    def end_with(self, label: Label, payload: bytes) -> None:
        start = self.position
        self.add(label, payload)
        self._write(start.to_bytes(_POINTER))
        self.position += _POINTER


def last_segment(read_at: ReadAt, start: int, size: int, *kinds: int) -> Segment:
    """Of a closed file, which is one of `kinds`."""
    at = int.from_bytes(read_at(max(size - _POINTER, 0), _POINTER))
    label = _label_in(read_at(at, _CHECKED_LABEL)) if start <= at < size else None
    if label is None or label.kind not in kinds or Segment(label, at).end != size - _POINTER:
        raise CorruptStreamError(f"it does not end with its index; {_DAMAGED}")
    return Segment(label, at)


def packed_labels(labels: Iterable[Label]) -> bytes:
    return b"".join(_LABEL.pack(*label) for label in labels)


def labelled(labels: bytes | bytearray, start: int) -> Iterator[Segment]:
    """The segments that lie end to end from `start`."""
    require(len(labels) % _LABEL.size == 0, "the index is not a list of labels")
    for fields in _LABEL.iter_unpack(labels):
        yield Segment(Label(*fields), start)
        start += _CHECKED_LABEL + fields[-1] + 4


def listed_by(index: bytes, start: int, end: int) -> list[Segment]:
    segments = list(labelled(decompress(index, end - start, "the index"), start))
    require((segments[-1].end if segments else start) == end, "the index does not describe the file")
    return segments


def surviving_segments(read_at: ReadAt, start: int, size: int) -> Iterator[Segment]:
    """Those of a file that was not closed. Only its last may be unfinished, and is left out."""
    while start + _CHECKED_LABEL <= size:
        if (label := _label_in(read_at(start, _CHECKED_LABEL))) is None:
            # After a power cut, some file systems give zeros for what was never written.
            if any(read_at(at, _SEARCHED).strip(b"\0") for at in range(start, size, _SEARCHED)):
                raise CorruptStreamError(f"the label at byte {start:,} fails its checksum; the file is damaged")
            return
        segment = Segment(label, start)
        if label.kind == INDEX or segment.end > size:
            return
        yield segment
        start = segment.end


def found_segments(file: Mender, start: int) -> Iterator[tuple[Segment, bool]]:
    """Each of a damaged file whose label is whole, an index too, and whether its payload is. No index is needed.

    Read them through `file.read_at`. Where one does not start at the end of the one before, labels were lost.
    """
    unsure = start  # bytes may be missing from a damaged payload, so the next label may lie before its stated end
    while True:
        if not file.mend(start, _LABEL.size) and (start := _next_label(file, unsure)) >= file.size:
            return
        segment = Segment(Label(*_LABEL.unpack(file.read_at(start, _LABEL.size))), start)
        is_whole = file.mend(start + _CHECKED_LABEL, segment.label.size)
        yield segment, is_whole
        unsure, start = segment.end if is_whole else start + _CHECKED_LABEL, segment.end


def _next_label(file: Mender, start: int) -> int:
    for at in range(start, file.size, _SEARCHED):
        data = file.read_at(at, _SEARCHED + _CHECKED_LABEL)
        for match in _LIKE_A_LABEL.finditer(data):
            if _label_in(data[match.start() : match.start() + _CHECKED_LABEL]):
                return at + match.start()
    return file.size
