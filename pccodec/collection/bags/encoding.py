"""From a bag to a recording, in one pass. Each group of frames and each window of other records is a task."""

import math
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from pccodec.cloud.points import PointCloud
from pccodec.collection.bags import bag_format
from pccodec.collection.bags.blocks import MOST_RECORDS, Row, pack_block, row_of
from pccodec.collection.bags.records import Channel, HollowMessage, Message, Record, refuse_large
from pccodec.collection.bags.storage import storage
from pccodec.collection.bags.topics import Connection, Definitions, Topics
from pccodec.collection.folders import list_inputs, tallied
from pccodec.collection.recording.frames import (
    EncodedFrame,
    Past,
    check_patterns,
    checked_key_every,
    encode_frame,
    promised_head,
)
from pccodec.collection.recording.groups import GROUP_BYTES
from pccodec.collection.recording.hollow import split
from pccodec.collection.recording.message_types import Locator
from pccodec.encoder.encoding import Request
from pccodec.errors import BudgetError, InputError, naming
from pccodec.format.pages import block_label, finish
from pccodec.format.recording import summary_bytes
from pccodec.format.segments import BLOCK, DEFINITIONS, FRAME, KEY_FRAME, NO_TIME, SUMMARY, Label, SegmentWriter
from pccodec.format.wording import plural
from pccodec.models import Networks
from pccodec.work.tasks import Work

Task = tuple[Any, ...]  # a function and its arguments
WINDOW_BYTES = 1 << 23  # of records, or four times as many of clouds. Each connection's blocks end with a window.
_ROW_BYTES, _CLOUD_BYTES = 128, 4096  # of memory that each takes, however small it is
# A reader unpacks whole blocks, so they are small; but large messages, such as maps, compress against those before.
_BLOCK_BYTES, _FEWEST_ROWS, _MOST_ROWS = 1 << 18, 16, 1 << 12
_MOST_CONNECTIONS = MOST_RECORDS // 2 - 2  # the definitions are one block, with a schema for each


class CodedSegments(NamedTuple):
    segments: list[tuple[Label, bytes]]
    notes: list[str]


class WrittenRecording(NamedTuple):
    points: int
    size: int
    notes: list[str]


class _Waiting(NamedTuple):
    cloud: PointCloud
    request: Request
    number: int
    time: int
    size: int


def bag_records(path: Path, *, only_parts: bool = False) -> Iterator[Record]:
    """`only_parts` leaves out a folder's other files."""
    if not (format := bag_format(path)):
        raise InputError("not a bag: give an .mcap, .bag or .db3 file, or a ROS 2 bag's folder")
    try:
        files = storage(format)
        yield from (files.read_parts if only_parts and format == "folder" else files.read)(path, path.name)
    except OSError as error:
        where = f"{error.filename}: " if format == "folder" else ""
        raise InputError(f"{where}{error.strerror or error}") from error


def write_recording(
    path: Path, write: Callable[[bytes], object], request: Request, key_every: int, work: Work
) -> WrittenRecording:
    notes = Counter[str]()  # there may be one for every message
    sorter, points = _Sorter(request, checked_key_every(key_every), work.networks, notes), 0
    write(head := promised_head(request, work)._replace(bag=bag_format(path) or "").to_bytes())
    segments = SegmentWriter(write, len(head))
    for coded in work.side_by_side(math.inf).map("encoding", _call, sorter.tasks(bag_records(path)), 0):
        notes.update(coded.notes)
        for label, payload in coded.segments:
            segments.add(label, payload)
            points += label.amount * (label.kind != BLOCK)
    topics = sorter.topics.listed
    patterns = {"keep": [] if request.geometry_only else request.keep, "drop": request.drop}
    data, size = pack_block(list(map(row_of, Definitions.of(sorter.topics, patterns).records())), request.fast)
    segments.add(Label(DEFINITIONS, amount=size), data)
    segments.add(Label(SUMMARY), summary_bytes(topics))
    finish(segments, len(head))
    messages = sum(topic.messages for topic in topics)
    summary = f"a recording of {plural(messages, 'message')}, {sorter.frames:,} of them clouds"
    passed_over = list_inputs([path], keep_links=True).notes  # of a folder
    return WrittenRecording(points, segments.position, [summary, *tallied(notes, "message"), *passed_over])


class _Block:
    def __init__(self, track: int) -> None:
        self.track, self.rows, self.times, self.size = track, list[Row](), list[int](), 0

    @property
    def is_full(self) -> bool:
        return len(self.rows) >= _MOST_ROWS or (self.size >= _BLOCK_BYTES and len(self.rows) >= _FEWEST_ROWS)


class _Sorter:
    """Holds one unfinished group for each topic of clouds, and a window: the records and groups not yet sent on.

    A window's blocks go before its groups, so a file that is cut short has the message of every frame.
    """

    def __init__(self, request: Request, key_every: int, networks: Networks, notes: Counter[str]) -> None:
        self._request, self._key_every, self._networks, self._notes = request, key_every, networks, notes
        self.topics, self.frames = Topics(), 0
        self._locators: dict[int, Locator | None] = {}  # by connection
        self._groups: dict[int, list[_Waiting]] = {}
        self._field_names: dict[str, None] = {}
        self._column_names: dict[str, None] = {}  # in which colour is three fields
        self._start_window()

    def _start_window(self) -> None:
        self._blocks, self._open, self._full = list[_Block](), dict[int, _Block](), list[Task]()
        self._record_bytes = self._cloud_bytes = 0

    def tasks(self, records: Iterable[Record]) -> Iterator[Task]:
        for position, record in enumerate(records):
            self.topics.see(record)
            if isinstance(record, Message):
                self._add_message(position, record)
            else:
                self._add(0, row_of(record, position, 0), NO_TIME)
                if isinstance(record, Channel):
                    self._add_connection(self.topics.channels[record.id])
            if self._record_bytes >= WINDOW_BYTES or self._cloud_bytes >= 4 * WINDOW_BYTES:
                yield from self._window()
        check_patterns(list(self._field_names), list(self._column_names), self._request)
        self._full += [(_encode_group, group, track, self._networks) for track, group in self._groups.items()]
        yield from self._window()

    def _window(self) -> Iterator[Task]:
        tasks = deque([(_encode_blocks, self._blocks, self._request.fast), *self._full])
        self._start_window()
        while tasks:
            yield tasks.popleft()  # so that each can be freed

    def _add_connection(self, connection: Connection) -> None:
        if connection.channel.id > _MOST_CONNECTIONS:
            raise InputError(f"it has more than {_MOST_CONNECTIONS:,} different channels")
        self._locators[connection.channel.id] = connection.locate

    def _add_message(self, position: int, message: Message) -> None:
        connection, frame = self.topics.channels[message.channel], self.frames
        if locate := self._locators[connection.channel.id]:
            message = self._hollowed(message, locate, connection)
        row = row_of(message, position, frame if self.frames > frame else 0)
        self._add(connection.channel.id, row, message.log_time)

    def _add(self, track: int, row: Row, time: int) -> None:
        refuse_large(len(row.data))
        if (block := self._open.get(track)) is None or block.is_full:
            self._blocks.append(block := _Block(track))
            self._open[track] = block
        block.rows.append(row)
        block.times.append(time)
        block.size += len(row.data)
        self._record_bytes += len(row.data) + _ROW_BYTES

    def _hollowed(self, message: Message, locate: Locator, connection: Connection) -> Message:
        try:
            cloud, hollow, request, names, notes = split(message.data, locate, self._request)
        except InputError as error:
            self._notes[f"{connection.channel.topic} stored as it is, since {error},"] += 1
            return message
        self._notes.update(notes)
        self._field_names |= dict.fromkeys(names)
        self._column_names |= dict.fromkeys(cloud.fields)
        group = self._groups.setdefault(connection.track, [])
        group.append(_Waiting(cloud, request, self.frames, cloud.metadata["time"], len(message.data)))
        self.frames += 1
        if (size := sum(frame.size for frame in group)) >= GROUP_BYTES // 2 or len(group) >= self._key_every:
            self._full.append((_encode_group, self._groups.pop(connection.track), connection.track, self._networks))
            self._cloud_bytes += size + _CLOUD_BYTES * len(group)
        return HollowMessage(*message[:-1], hollow)


def _call(function: Callable[..., CodedSegments], *arguments: Any) -> CodedSegments:
    return function(*arguments)


def _encode_blocks(blocks: list[_Block], fast: bool) -> CodedSegments:
    packed = ((block, *pack_block(block.rows, fast)) for block in blocks)
    return CodedSegments([(block_label(block.track, size, block.times), data) for block, data, size in packed], [])


def _encode_group(group: list[_Waiting], track: int, networks: Networks) -> CodedSegments:
    coded = _encode_frames(group, track, networks)
    if len(group) == 1 or not group[0].request.best or any(each.request.bpp for each in group):
        return coded
    # A frame's smallest form may leave the next a poorer start.
    plain = [each._replace(request=replace(each.request, best=False)) for each in group]
    return min(coded, _encode_frames(plain, track, networks), key=lambda each: sum(len(x) for _, x in each.segments))


def _encode_frames(group: list[_Waiting], track: int, networks: Networks) -> CodedSegments:
    coded, past = CodedSegments([], []), None
    for cloud, request, number, time, _ in group:
        with naming(f"frame {number}"):
            frame, data, notes, past = _at_any_rate(cloud, past, request, Work(networks))
        coded.segments.append((Label(FRAME if frame.follows else KEY_FRAME, track, number, len(cloud), time), data))
        coded.notes.extend(notes)
    return coded


def _at_any_rate(cloud: PointCloud, past: Past | None, request: Request, work: Work) -> EncodedFrame:
    """A radar's ten points have no room even for a header, and must not stop the whole bag."""
    try:
        return encode_frame(cloud, past, request, work)
    except BudgetError:
        exact = encode_frame(cloud, None, replace(request, bpp=None), work)
        return exact._replace(notes=["too few points for `bpp`, so kept exactly,"])
