"""A .vpc file of frames in groups, and of whatever else their bag held. formats/recording.md describes every bit."""

import json
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from pccodec.errors import CorruptStreamError, InputError
from pccodec.format.bits import Bits, require, require_known
from pccodec.format.envelope import Opened, ReadAt, seal_head, unseal
from pccodec.format.file import EncodedFile
from pccodec.format.frame import CodedFrame, read_frame
from pccodec.format.header import Header
from pccodec.format.kinds import RECORDING, code_kind
from pccodec.format.segments import (
    FRAME,
    KEY_FRAME,
    NO_TIME,
    RECORDS,
    SUMMARY,
    Segment,
    indexed_segments,
    surviving_segments,
)
from pccodec.format.stored import compress, decompress
from pccodec.format.versions import code_header

BAG_FORMATS = ("", "mcap", "bag", "db3", "folder")  # in the order of their codes; the first is a Recorder's
_LONGEST_SUMMARY = 1 << 23


class RecordingHead(NamedTuple):
    header: Header  # the promise and the weights; it has no fields or tiles
    bag: str = ""
    closed: bool = True  # it ends with an index. A Recorder sets this last of all.
    has_tolerances: bool = False  # which the frames' own headers give

    @property
    def version(self) -> int:
        return self.header.version

    @property
    def keeps_everything(self) -> bool:
        header = self.header
        return header.promise == "lossless" and header.ordered and not (header.fields_left_out or self.has_tolerances)

    def to_bytes(self) -> bytes:
        return seal_head(_layout, self)


def _layout(bits: Bits, head: RecordingHead, sizes: Sequence[int], segmented: bool) -> tuple[RecordingHead, list[int]]:
    code_kind(bits, head.version, RECORDING)
    require(segmented, "a recording must be segmented")
    closed, bag = bits.flag(head.closed), bits.natural(2, BAG_FORMATS.index(head.bag))
    require_known(bag < len(BAG_FORMATS), "a kind of bag")
    header = code_header(bits, head.header, with_bounds=False)
    require(not (header.tiles or header.fields or header.metadata_bytes), "a recording's head describes a cloud")
    require(closed or not bag, "a bag is not closed")
    coded = RecordingHead(header, BAG_FORMATS[bag], closed, bits.flag(head.has_tolerances))
    return coded, [0]  # an empty part, which tells where the segments start


class Topic(NamedTuple):
    name: str
    type: str
    messages: int
    start: int  # the earliest and latest times at which they were logged, in nanoseconds
    end: int


def time_text(nanoseconds: int) -> str:
    return f"{'-' * (nanoseconds < 0)}{abs(nanoseconds) // 10**9}.{abs(nanoseconds) % 10**9:09}"


def summary_bytes(topics: Sequence[Topic]) -> bytes:
    text = json.dumps(topics, separators=(",", ":")).encode()
    if len(text) > _LONGEST_SUMMARY:
        raise InputError(f"the names of its topics take more than {_LONGEST_SUMMARY:,} bytes")
    return compress(text)


class RecordingFile:
    """An open recording. Segments are read, and checked, only when asked for."""

    def __init__(self, opened: Opened[RecordingHead]) -> None:
        self.opened, self.head = opened, opened.head
        listing = indexed_segments if self.head.closed else surviving_segments
        self.segments = list(listing(opened.read_at, opened.spans[0].start, opened.size))
        require_known(all(label.kind <= SUMMARY for label, _ in self.segments), "a kind of segment")
        require(self.head.bag or not self.of_kind(RECORDS, SUMMARY), "only a bag has records")
        in_file_order = self.of_kind(KEY_FRAME, FRAME)
        self.frames = sorted(in_file_order, key=lambda frame: frame.label.number)
        require(all(x.label.number == at for at, x in enumerate(self.frames)), "the frames are not numbered in turn")
        self._groups = _groups(in_file_order)  # for each frame, the numbers of all in its group

    @classmethod
    def read_by(cls, read_at: ReadAt, size: int) -> "RecordingFile":
        return cls(unseal(_layout, lambda version: RecordingHead(Header(version=version)), read_at, size))

    def __len__(self) -> int:
        return len(self.frames)

    @property
    def points(self) -> int:
        return sum(frame.label.amount for frame in self.frames)

    @property
    def frame_bytes(self) -> int:
        return sum(frame.label.size for frame in self.frames)

    def of_kind(self, *kinds: int) -> list[Segment]:
        return [segment for segment in self.segments if segment.label.kind in kinds]

    def payload(self, segment: Segment) -> bytes:
        return segment.payload(self.opened.read_at)

    def check(self) -> None:
        """Every checksum."""
        for segment in self.segments:
            self.payload(segment)

    def lineage(self, number: int) -> list[int]:
        """The frames of its group, from the key frame to itself."""
        return self._groups[number][: bisect_right(self._groups[number], number)]

    def track(self, number: int) -> int:
        return self.frames[number].label.track

    def frame(self, number: int, before: EncodedFile | None) -> CodedFrame:
        """`before` is the file of the frame before in its group, if there is one."""
        segment = self.frames[number]
        frame = read_frame(self.payload(segment), self.head.version, before)
        require(frame.file.points == segment.label.amount, "a frame's label has another count of points")
        header, promised = frame.file.header, self.head.header
        kept = header.promise == "lossless" or (header.promise, header.max_error) == (
            promised.promise,
            promised.max_error,
        )
        require(kept or promised.promise == "rate", "a frame breaks the recording's promise")
        return frame

    def frame_names(self) -> list[str]:
        """Each is its topic if it has one, its place there, and its time if it has one."""
        counts, names = Counter[str](), []
        folders = ["/".join(re.findall(r"[\w-]+", x.name, re.ASCII))[:200].strip("/") or "_" for x in self.topics]
        for label, _ in self.frames:
            folder = f"{folders[label.track]}/" if folders else ""
            names.append(f"{folder}{counts[folder]:06}" + f"_{time_text(label.time)}" * (label.time != NO_TIME))
            counts[folder] += 1
        return names

    @cached_property
    def topics(self) -> list[Topic]:
        """A bag's. A frame's track is the place of its topic here."""
        summaries = self.of_kind(SUMMARY)
        require(len(summaries) == bool(self.head.bag), "a bag must have one summary")
        if not summaries:
            return []
        text = decompress(self.payload(summaries[0]), _LONGEST_SUMMARY, "the summary")
        try:
            topics = [Topic(*topic) for topic in json.loads(text)]
        except (ValueError, TypeError, RecursionError) as error:
            raise CorruptStreamError(f"the summary is damaged: {error}") from error
        require(all(list(map(type, x)) == [str, str, int, int, int] for x in topics), "a topic is not well formed")
        require(all(abs(number) <= 1 << 63 for x in topics for number in x[2:]), "a topic's times are out of range")
        require(all(frame.label.track < len(topics) for frame in self.frames), "a frame has no topic")
        return topics


def _groups(frames: Sequence[Segment]) -> dict[int, list[int]]:
    groups: dict[int, list[int]] = {}
    latest: dict[int, list[int]] = {}  # on each track
    for label, _ in frames:
        require(label.track in latest or label.kind == KEY_FRAME, "a track does not start with a key frame")
        require(label.number > latest.get(label.track, [-1])[-1], "a track's frames are out of order")
        if label.kind == KEY_FRAME:
            latest[label.track] = []
        latest[label.track].append(label.number)
        groups[label.number] = latest[label.track]
    return groups
