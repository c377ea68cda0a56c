"""From a bag to a recording, in one pass. Each group of frames and each block of other records is a task."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from sys import intern
from typing import Any, NamedTuple

from pccodec.cloud.points import PointCloud
from pccodec.collection.bags import bag_format, storage
from pccodec.collection.bags.blocks import BLOCK_BYTES, MOST_RECORDS, Row, pack_block, row_of
from pccodec.collection.bags.records import HollowMessage, Message, Record, refuse_large
from pccodec.collection.bags.topics import Topics
from pccodec.collection.folders import tallied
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
from pccodec.encoder.encoding import Request
from pccodec.errors import BudgetError, InputError, naming
from pccodec.format.recording import summary_bytes
from pccodec.format.segments import FRAME, KEY_FRAME, RECORDS, SUMMARY, Label, SegmentWriter
from pccodec.models import Networks
from pccodec.work.tasks import Work

Task = tuple[Any, ...]  # a function and its arguments


class Coded(NamedTuple):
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


def bag_records(path: Path, notes: list[str]) -> Iterator[Record]:
    if not (format := bag_format(path)):
        raise InputError("not a bag: give an .mcap, .bag or .db3 file, or a ROS 2 bag's folder")
    try:
        yield from storage(format).read(path, path.name, notes)
    except OSError as error:
        where = f"{error.filename}: " if format == "folder" else ""
        raise InputError(f"{where}{error.strerror or error}") from error


def write_recording(
    path: Path, write: Callable[[bytes], object], request: Request, key_every: int, work: Work
) -> WrittenRecording:
    notes: list[str] = []
    sorter, points = _Sorter(request, checked_key_every(key_every), work.networks, notes), 0
    write(head := promised_head(request, work)._replace(bag=bag_format(path) or "").to_bytes())
    segments = SegmentWriter(write, len(head))
    for coded in work.side_by_side(math.inf).map("encoding", _call, sorter.tasks(bag_records(path, notes)), 0):
        notes += map(intern, coded.notes)  # there may be one for every message
        for label, payload in coded.segments:
            segments.add(label, payload)
            points += label.amount * (label.kind != RECORDS)
    topics = sorter.topics.listed
    segments.add(Label(SUMMARY), summary_bytes(topics))
    segments.finish()
    messages = sum(topic.messages for topic in topics)
    summary = f"a recording of {messages:,} message{'s' * (messages != 1)}, {sorter.frames:,} of them clouds"
    return WrittenRecording(
        points, segments.position, [summary, *(x.replace(" cloud", " message") for x in tallied(notes))]
    )


class _Sorter:
    """Holds one unfinished group for each topic of clouds, and one unfinished block."""

    def __init__(self, request: Request, key_every: int, networks: Networks, notes: list[str]) -> None:
        self._request, self._key_every, self._networks, self._notes = request, key_every, networks, notes
        self.topics, self.frames = Topics(), 0
        self._groups: dict[int, list[_Waiting]] = {}
        self._field_names: dict[str, None] = {}
        self._column_names: dict[str, None] = {}  # in which colour is three fields

    def tasks(self, records: Iterable[Record]) -> Iterator[Task]:
        rows: list[Row] = []
        size = 0
        for record in records:
            self.topics.see(record)
            if isinstance(record, Message) and record.channel in self.topics.clouds:
                record = self._hollowed(record)
                yield from self._full_group(self.topics.tracks[record.channel])
            rows.append(row_of(record))
            refuse_large(len(rows[-1][-1]))
            if (size := size + len(rows[-1][-1])) >= BLOCK_BYTES or len(rows) == MOST_RECORDS:
                yield _encode_block, rows, self._request.fast
                rows, size = [], 0
        check_patterns(list(self._field_names), list(self._column_names), self._request)
        yield from ((_encode_group, group, track, self._networks) for track, group in self._groups.items())
        if rows:
            yield _encode_block, rows, self._request.fast

    def _hollowed(self, message: Message) -> Message:
        channel = self.topics.channels[message.channel]
        try:
            cloud, hollow, request, names = split(message.data, channel.encoding, self._request)
        except InputError as error:
            self._notes.append(intern(f"{channel.topic} stored as it is, since {error},"))
            return message
        self._field_names |= dict.fromkeys(names)
        self._column_names |= dict.fromkeys(cloud.fields)
        waiting = _Waiting(cloud, request, self.frames, cloud.metadata["time"], len(message.data))
        self._groups.setdefault(self.topics.tracks[message.channel], []).append(waiting)
        self.frames += 1
        return HollowMessage(*message[:-1], hollow)

    def _full_group(self, track: int) -> Iterator[Task]:
        group = self._groups.get(track, [])
        if len(group) >= self._key_every or sum(frame.size for frame in group) >= GROUP_BYTES // 2:
            yield _encode_group, self._groups.pop(track), track, self._networks


def _call(function: Callable[..., Coded], *arguments: Any) -> Coded:
    return function(*arguments)


def _encode_block(rows: list[Row], fast: bool) -> Coded:
    data, size = pack_block(rows, fast)
    return Coded([(Label(RECORDS, amount=size), data)], [])


def _encode_group(group: list[_Waiting], track: int, networks: Networks) -> Coded:
    coded, past = Coded([], []), None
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
