"""A .vpc file of frames in groups, and of whatever else their bag held. formats/recording.md describes every bit."""

import json
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from functools import cache, cached_property
from typing import NamedTuple

from pccodec.errors import CorruptStreamError, InputError
from pccodec.format.bits import Bits, require, require_known
from pccodec.format.envelope import Opened, ReadAt, seal_head, unseal
from pccodec.format.file import EncodedFile
from pccodec.format.frame import CodedFrame, read_frame
from pccodec.format.header import Header
from pccodec.format.kinds import RECORDING, code_kind
from pccodec.format.pages import Page, known, latest_in, pages_of
from pccodec.format.segments import BLOCK, FRAME, KEY_FRAME, NO_TIME, SUMMARY, Label, Segment, surviving_segments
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


class Damage(NamedTuple):
    """Of a file that was opened for salvage."""

    notes: Sequence[str] = ()
    lost: Sequence[Segment] = ()  # damaged, or frames that follow one that is
    gaps: Sequence[int] = ()  # where even the labels are missing

    @property
    def loses_segments(self) -> bool:
        return bool(self.lost or self.gaps)


class _Grouped(NamedTuple):
    segment: Segment
    group: list[int]  # the numbers of all its frames


def open_head(read_at: ReadAt, size: int) -> Opened[RecordingHead]:
    return unseal(_layout, lambda version: RecordingHead(Header(version=version)), read_at, size)


class RecordingFile:
    """An open recording. Pages of its index and segments are read, and checked, only when asked for."""

    def __init__(self, opened: Opened[RecordingHead], pages: list[Page], damage: Damage) -> None:
        self.opened, self.head, self._pages, self.damage = opened, opened.head, pages, damage
        self._frames_in = cache(lambda page: _groups(page.segments()))

    @classmethod
    def read_by(cls, read_at: ReadAt, size: int) -> "RecordingFile":
        start = (opened := open_head(read_at, size)).spans[0].start
        if opened.head.closed:
            return cls(opened, pages_of(read_at, start, size), Damage())
        segments = known(list(surviving_segments(read_at, start, size)))
        return cls(opened, [Page(lambda: segments)], Damage())

    @cached_property
    def segments(self) -> list[Segment]:
        segments = [segment for page in self._pages for segment in page.segments()]
        require(self.head.bag or all(x.kind in (KEY_FRAME, FRAME) for x, _ in segments), "only a bag has records")
        return segments

    @cached_property
    def frames(self) -> list[Segment]:
        """By their numbers."""
        frames = sorted(self.of_kind(KEY_FRAME, FRAME), key=lambda frame: frame.label.number)
        in_turn = all(x.label.number == at for at, x in enumerate(frames))
        if not self.damage.loses_segments:
            require(in_turn, "the frames are not numbered in turn")
            require(not self.head.bag or all(x.track < len(self.topics) for x, _ in frames), "a frame has no topic")
        return frames

    def __len__(self) -> int:
        return len(self.frames)

    @property
    def points(self) -> int:
        return sum(frame.label.amount for frame in self.frames)

    @property
    def frame_bytes(self) -> int:
        return sum(frame.label.size for frame in self.frames)

    @property
    def span(self) -> tuple[int, int] | None:
        """The earliest and latest times of its messages, or else of its blocks and frames."""
        times = [time for topic in self.topics if topic.messages for time in (topic.start, topic.end)]
        times = times or [label.time for label, _ in self.segments if label.time != NO_TIME]
        return (min(times), max(times)) if times else None

    def of_kind(self, *kinds: int) -> list[Segment]:
        return [segment for segment in self.segments if segment.label.kind in kinds]

    def at_end(self, kind: int) -> list[Segment]:
        """The summary or the definitions."""
        return [segment for segment in self._pages[-1].segments() if segment.label.kind == kind]

    def blocks(self, tracks: Set[int], start: int, end: int, *, backwards: bool = False) -> Iterator[Segment]:
        """Those on these tracks that may have a message logged from `start` until before `end`, in file order."""
        mask, step = sum(1 << track for track in tracks), -1 if backwards else 1
        for segments, reach in self._pages[::step]:
            if reach.tracks & mask and reach.earliest < end and reach.latest >= start:
                own = (x for x in segments()[::step] if x.label.kind == BLOCK and x.label.track in tracks)
                yield from (x for x in own if x.label.time < end and latest_in(x.label) >= start)

    def payload(self, segment: Segment) -> bytes:
        return segment.payload(self.opened.read_at)

    def check(self) -> None:
        """Every checksum, and that the frames form groups."""
        for segment in self.segments:
            self.payload(segment)
        for label, _ in self.frames:
            self._grouped(label.number)

    def _grouped(self, number: int) -> _Grouped:
        for page in self._pages:
            if page.reach.first_frame <= number <= page.reach.last_frame and number in self._frames_in(page):
                return self._frames_in(page)[number]
        raise CorruptStreamError("the recording has more hollow messages than frames")

    def lineage(self, number: int) -> list[int]:
        """The frames of its group, from the key frame to itself."""
        group = self._grouped(number).group
        return group[: bisect_right(group, number)]

    def frame_label(self, number: int) -> Label:
        return self._grouped(number).segment.label

    def track(self, number: int) -> int:
        return self.frame_label(number).track

    def label(self, number: int) -> str:
        return f"frame {number}"

    def frame(self, number: int, before: EncodedFile | None) -> CodedFrame:
        """`before` is the file of the frame before in its group, if there is one."""
        segment = self._grouped(number).segment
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
            folder = f"{folders[label.track] if label.track < len(folders) else label.track}/" if self.head.bag else ""
            time = f"_{time_text(label.time)}" * (label.time != NO_TIME)
            names.append(f"{folder}{counts[folder] if folder else label.number:06}{time}")
            counts[folder] += 1
        return names

    @cached_property
    def topics(self) -> list[Topic]:
        """A bag's, unless its summary is lost. A frame's track is the place of its topic here."""
        summaries = self.at_end(SUMMARY)
        require(len(summaries) == bool(self.head.bag) or self.damage.loses_segments, "a bag must have one summary")
        if not summaries:
            return []
        text = decompress(self.payload(summaries[0]), _LONGEST_SUMMARY, "the summary")
        try:
            topics = [Topic(*topic) for topic in json.loads(text)]
        except (ValueError, TypeError, RecursionError) as error:
            raise CorruptStreamError(f"the summary is damaged: {error}") from error
        require(all(list(map(type, x)) == [str, str, int, int, int] for x in topics), "a topic is not well formed")
        require(all(abs(number) <= 1 << 63 for x in topics for number in x[2:]), "a topic's times are out of range")
        return topics


def _groups(segments: Sequence[Segment]) -> dict[int, _Grouped]:
    groups: dict[int, _Grouped] = {}
    latest: dict[int, list[int]] = {}  # on each track
    for segment in (x for x in segments if x.label.kind in (KEY_FRAME, FRAME)):
        kind, track, number, *_ = segment.label
        require(track in latest or kind == KEY_FRAME, "a track does not start with a key frame")
        require(number > latest.get(track, [-1])[-1], "a track's frames are out of order")
        if kind == KEY_FRAME:
            latest[track] = []
        latest[track].append(number)
        groups[number] = _Grouped(segment, latest[track])
    return groups
