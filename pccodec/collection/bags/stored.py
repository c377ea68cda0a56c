"""The records of a bag that a recording holds: all of them in the bag's order, or some messages in order of time."""

import heapq
import re
from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence, Set
from functools import cached_property
from itertools import count, repeat
from typing import NamedTuple, cast

from pccodec.collection.bags import FOLDER_METADATA
from pccodec.collection.bags.blocks import unpack_block, unpack_placed
from pccodec.collection.bags.records import FilePiece, HollowMessage, Message, Properties, Record
from pccodec.collection.bags.topics import Connection, Definitions, Topics
from pccodec.collection.recording.groups import DecodedFrame
from pccodec.collection.recording.hollow import described_by, filled
from pccodec.collection.recording.point_layout import whole_cloud_values
from pccodec.collection.recording.reading import RecordingReader
from pccodec.errors import CorruptStreamError, InputError
from pccodec.format.bits import require
from pccodec.format.header import Header
from pccodec.format.pages import NEVER, block_label
from pccodec.format.segments import BLOCK, DEFINITIONS, NO_TIME, RECORDS, Segment, payloads

NO_FRAME = -1


class Entry(NamedTuple):
    time: int  # a message's log time, where they are sorted by that; otherwise 0
    position: int  # among the bag's records
    frame: int  # that fills it, if it is hollow
    connection: int  # 0 unless it is a message
    record: Record

    @property
    def message(self) -> Message:
        return cast(Message, self.record)


def _merged(runs: Iterable[tuple[tuple[int, int], Iterable[Entry]]]) -> Iterator[Entry]:
    """By time and then position. Each run comes with a bound, below which neither it nor a later one has any."""
    heap: list[tuple[int, int, int, Entry]] = []
    ties = count()
    for bound, entries in runs:
        while heap and heap[0] < bound:
            yield heapq.heappop(heap)[-1]
        for entry in entries:
            heapq.heappush(heap, (entry.time, entry.position, next(ties), entry))
    heap.sort(reverse=True)
    while heap:
        yield heap.pop()[-1]


def _see(topics: Topics, record: Record) -> None:
    try:
        topics.see(record)
    except InputError as error:
        raise CorruptStreamError(str(error)) from error


class StoredBag:
    """Version 3 has a block for each connection, and the definitions at the end. Without those, all blocks are read."""

    def __init__(self, reader: RecordingReader) -> None:
        self.reader, self.file, self.is_partial = reader, reader.file, reader.file.damage.loses_segments
        self._is_indexed = bool(self.file.at_end(DEFINITIONS))
        self._tracks = {topic[:2]: track for track, topic in enumerate(self.file.topics if self.is_partial else ())}
        self._lateness = 0  # the most by which a message's time is before an earlier message's

    @cached_property
    def definitions(self) -> Definitions:
        topics, patterns, latest = Topics(), dict[str, Iterable[str]](), ~NEVER
        for segment, payload in self._read(self.file.at_end(DEFINITIONS)[:1]):
            for record in unpack_block(payload, segment.label.amount):
                _see(topics, record)
                patterns |= {record.name: record.values} if isinstance(record, Properties) else {}
        for entry in () if self._is_indexed else self.in_order(topics):
            if entry.connection:
                latest = max(latest, entry.message.log_time)
                self._lateness = max(self._lateness, latest - entry.message.log_time)
        return Definitions.of(topics, patterns)

    def _read(self, segments: Sequence[Segment]) -> Iterator[tuple[Segment, bytes]]:
        size = 0
        for segment, payload in zip(segments, payloads(self.file.opened.read_at, segments)):
            self.reader.refuse_beyond(size := size + segment.label.amount)
            yield segment, payload

    def _runs(self, blocks: Sequence[Segment], *, by_time: bool) -> Iterator[tuple[tuple[int, int], list[Entry]]]:
        for (label, _), payload in self._read(blocks):
            placed, positions, frames = unpack_placed(payload, label.amount)
            times = [x.log_time for x in placed if isinstance(x, Message)]
            is_labelled = label[:-1] == block_label(label.track, label.amount, times or [NO_TIME])[:-1]
            require(is_labelled and len(times) == len(placed) * bool(label.track), "a block is not as its label says")
            keys = times if by_time else [0] * len(placed)
            entries = list(map(Entry._make, zip(keys, positions, frames, repeat(label.track), placed)))
            yield (min(keys), entries[0].position), entries

    def in_order(self, topics: Topics) -> Iterator[Entry]:
        """Tells `topics` of them. In a damaged file, those whose definitions are lost are passed over."""
        is_placed = not self.file.of_kind(RECORDS)
        entries = _merged(self._runs(self.file.of_kind(BLOCK), by_time=False)) if is_placed else self._counted(topics)
        for entry in entries:
            if self.is_partial and self._is_indexed:
                if entry.connection <= len(self.definitions.connections):
                    yield entry
                continue
            try:
                _see(topics, entry.record)
                connection = (
                    topics.channels[entry.record.channel].channel.id if isinstance(entry.record, Message) else 0
                )
                require(connection == entry.connection or not is_placed, "a message is in another connection's block")
            except CorruptStreamError:
                if not self.is_partial:
                    raise
            else:
                yield entry if is_placed else entry._replace(connection=connection)

    def _counted(self, topics: Topics) -> Iterator[Entry]:
        """Version 2 says neither a record's position nor its frame, so after a lost block both must be inferred."""
        damage, positions, frames, losses = self.file.damage, count(), count(), 0
        breaks = sorted([*damage.gaps, *(x.start for x in damage.lost if x.label.kind == RECORDS)])
        has_one_part = self.file.head.bag != "folder"
        for segment, payload in self._read(self.file.of_kind(RECORDS)):
            if losses < (losses := bisect(breaks, segment.start)):
                next(positions)
                if not has_one_part:  # another may have begun, with other ids
                    topics.channels.clear()
            for record in unpack_block(payload, segment.label.amount):
                if isinstance(record, FilePiece) and record.name == FOLDER_METADATA:
                    has_one_part = len(set(re.findall(rb"[^\s/]{1,255}\.(?:db3|mcap)", record.data))) == 1
                frame = NO_FRAME
                if isinstance(record, HollowMessage):
                    frame = self._frame_by_stamp(record, topics) if losses else next(frames)
                yield Entry(0, next(positions), frame, 0, record)

    @cached_property
    def _stamps(self) -> dict[tuple[int, int], int]:
        """The frames, lost ones too, that alone have their track and time."""
        stamps: dict[tuple[int, int], int] = {}
        for label, _ in [*self.file.frames, *(x for x in self.file.damage.lost if x.label.kind < RECORDS)]:
            if stamps.setdefault((label.track, label.time), label.number) != label.number:
                stamps[label.track, label.time] = NO_FRAME
        return stamps

    def _frame_by_stamp(self, message: HollowMessage, topics: Topics) -> int:
        track = self.track_of(topics.channels[message.channel]) if message.channel in topics.channels else -1
        return self._stamps.get((track, whole_cloud_values(described_by(message.data)[0])["time"]), NO_FRAME)

    def track_of(self, connection: Connection) -> int:
        """By the summary if that is intact, since lost definitions would shift the count."""
        return self._tracks.get((connection.channel.topic, connection.schema.name), connection.track)

    def between(self, connections: Set[int], start: int, end: int) -> Iterator[Entry]:
        """Their messages from `start` until before `end`, in order of time and then as in the bag."""
        if self._is_indexed:
            blocks = sorted(self.file.blocks(connections, start, end), key=lambda block: block.label.time)
            runs = self._runs(blocks, by_time=True)
        else:
            runs = self._scanned(connections, end)
        return _merged((bound, [x for x in entries if start <= x.time < end]) for bound, entries in runs)

    def _scanned(self, connections: Set[int], end: int) -> Iterator[tuple[tuple[int, int], list[Entry]]]:
        latest = ~NEVER
        for entry in self.in_order(Topics()) if self.definitions.connections else ():
            if entry.connection:
                if (latest := max(latest, entry.message.log_time)) - self._lateness >= end:
                    return
                if entry.connection in connections:
                    yield (latest - self._lateness, entry.position), [entry._replace(time=entry.message.log_time)]

    def last_before(self, connections: Set[int], time: int) -> list[Entry]:
        """Of each that has one."""
        if not self._is_indexed:
            return list({x.connection: x for x in self.between(connections, ~NEVER, time)}.values())
        blocks = (next(self.file.blocks({x}, ~NEVER, time, backwards=True), None) for x in sorted(connections))
        runs = self._runs(list(filter(None, blocks)), by_time=True)
        return [max((x for x in entries if x.time < time), key=lambda x: x[:2]) for _, entries in runs]

    def whole(
        self, entries: Iterable[Entry], frames: Iterator[DecodedFrame] | None = None
    ) -> Iterator[tuple[Entry, Header | None]]:
        """With hollow messages filled, from `frames` if those are known beforehand, and the header of each one's frame.

        In a damaged file, those whose frames are lost are passed over.
        """
        size = 0
        for entry in entries:
            if not isinstance(hollow := entry.record, HollowMessage):
                yield entry, None
                continue
            try:
                frame = next(frames, None) if frames else self.reader.decoder.decode(entry.frame)
                if frame is None:
                    raise CorruptStreamError("the recording has more hollow messages than frames")
                data = filled(hollow.data, frame.cloud, self.reader.limit)
            except CorruptStreamError:
                if not self.is_partial:
                    raise
            else:
                self.reader.refuse_beyond(size := size + len(data))
                yield entry._replace(record=Message(*hollow[:-1], data)), frame.header


def stored_records(reader: RecordingReader) -> Iterator[tuple[Record, Header | None]]:
    """All of a bag's records, and the header of each one's frame. What the file says twice must agree."""
    bag, topics, frames, numbers = StoredBag(reader), Topics(), reader.all_frames(), count()
    for position, (entry, header) in enumerate(bag.whole(bag.in_order(topics), frames)):
        is_in_turn = entry.position == position and (header is None or entry.frame == next(numbers))
        require(is_in_turn, "its records are not numbered in turn")
        yield entry.record, header
    require(next(frames, None) is None, "a frame has no message")
    require(topics.listed == reader.file.topics, "the summary does not describe the messages")
    is_defined = not reader.file.at_end(DEFINITIONS) or bag.definitions.connections == topics.connections
    require(is_defined, "the definitions are not those of the messages")
