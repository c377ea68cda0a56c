"""Some topics and times of a recorded bag: as messages, as a clip that plays alone, or as frames."""

import math
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import partial
from itertools import chain
from numbers import Real
from typing import NamedTuple

from pccodec.collection.bags.records import HollowMessage, Record, Schema
from pccodec.collection.bags.stored import Entry, StoredBag
from pccodec.collection.bags.topics import Connection
from pccodec.collection.folders import patterns_in
from pccodec.collection.reading import Reader, UnknownNameError
from pccodec.collection.recording.reading import Clip, RecordingReader, meant_topic
from pccodec.errors import InputError, naming
from pccodec.format.header import Header
from pccodec.format.pages import NEVER
from pccodec.format.recording import time_text
from pccodec.format.segments import NO_TIME
from pccodec.format.wording import some_of

_TRANSIENT_LOCAL = re.compile(r"durability: *(1\b|transient_local)")  # how ROS 2 latches, in numbers or in words


class LoggedMessage(NamedTuple):
    topic: str
    time: int  # at which it was logged, in nanoseconds
    data: bytes
    schema: Schema  # its `name`, `encoding` and `data`
    encoding: str  # of the message, such as "cdr" or "ros1"
    publish_time: int


def _recording(reader: Reader, what: str, *, is_bag: bool) -> RecordingReader:
    if not isinstance(reader, RecordingReader) or (is_bag and not reader.file.head.bag):
        held = "holds a Recorder's frames" if isinstance(reader, RecordingReader) else "is an archive"
        raise InputError(f"{what} for bags, and it {held}")
    return reader


def checked_clip(topics: str | Iterable[str] | None, start: object, end: object) -> Clip:
    def nanoseconds(name: str, time: object, default: int) -> int:
        if time is not None and (isinstance(time, bool) or not isinstance(time, Real) or time % 1):
            raise InputError(f"`{name}` must be a whole number of nanoseconds, not {time!r}")
        return default if time is None else int(time)  # type: ignore[call-overload]

    named = patterns_in(topics) if isinstance(topics, Iterable) else None
    if topics is not None and (named is None or not all(isinstance(name, str) for name in named)):
        raise InputError(f"`topics` must be a name or several, not {topics!r}")
    clip = Clip(named, nanoseconds("start", start, ~NEVER), nanoseconds("end", end, NEVER + 1))
    if clip.start > clip.end:
        raise InputError(f"`start` ({time_text(clip.start)} s) is after `end` ({time_text(clip.end)} s)")
    return clip


def clip_in_seconds(reader: Reader, topics: Iterable[str], start: Decimal | None, end: Decimal | None) -> Clip:
    """Seconds count from its first message, unless they can only be the log times that `info` prints."""
    times: list[int | None] = [None, None]
    if start is not None or end is not None:
        if not (span := _recording(reader, "--start and --end are", is_bag=False).file.span):
            raise InputError("nothing in it has a time")
        first, last = span
        # Log times are told from offsets only where the two ranges lie apart.
        boundary = last // 2 if first > last - first else math.inf
        given = [None if x is None else int(x.scaleb(9)) for x in (start, end)]
        times = [x if x is None or x > boundary else first + x for x in given]
        if (times[0] is not None and times[0] > last) or (times[1] is not None and times[1] <= first):
            said = f"{time_text(first)} to {time_text(last)}, which is {(last - first) / 1e9:g} s"
            raise InputError(f"--start and --end leave nothing of it: it runs from {said}")
    return checked_clip(list(topics) or None, *times)


def _chosen(bag: StoredBag, topics: Iterable[str] | None) -> dict[int, Connection]:
    connections = {connection.channel.id: connection for connection in bag.definitions.connections}
    names = list(dict.fromkeys(connection.channel.topic for connection in connections.values()))
    meant = {meant_topic(topic, names): topic for topic in (names if topics is None else topics)}
    if unknown := [topic for name, topic in meant.items() if name not in names]:
        raise UnknownNameError(f"there is no topic {unknown[0]!r}; the topics are: {some_of(names) or 'none'}")
    return {number: connection for number, connection in connections.items() if connection.channel.topic in meant}


def _with_topic(clip: Clip, reader: RecordingReader) -> Clip:
    """The one that it was opened for, unless the clip names its own."""
    return clip._replace(topics=[reader.topic]) if clip.topics is None and reader.topic is not None else clip


def messages(reader: Reader, clip: Clip, name: object) -> Iterator[LoggedMessage]:
    """Bad topics are refused at once, and the messages read as they are asked for. Errors start with `name`."""
    bag = StoredBag(recording := _recording(reader, "`messages` is", is_bag=True))
    chosen = _chosen(bag, _with_topic(clip, recording).topics)

    def logged() -> Iterator[LoggedMessage]:
        with naming(name):
            for entry, _ in bag.whole(bag.between(chosen.keys(), clip.start, clip.end)):
                (channel, schema, _), (_, time, published, _, data) = chosen[entry.connection], entry.message
                yield LoggedMessage(channel.topic, time, data, schema, channel.encoding, published)

    return logged()


def excerpt(reader: Reader, clip: Clip, may_be_clouds: bool) -> Reader:
    """A reader that restores only the clip. If it `may_be_clouds`, one topic of clouds is restored as those."""
    if clip == Clip():
        return reader
    recording = _recording(reader, "topics and times are", is_bag=clip.topics is not None)
    file, is_timed, clip = recording.file, clip[1:] != Clip()[1:], _with_topic(clip, recording)
    narrowed = partial(RecordingReader, file, reader.work, reader.limit)
    if not file.head.bag:
        return narrowed(numbers=[x.number for x, _ in file.frames if max(clip.start, NO_TIME + 1) <= x.time < clip.end])
    topic = clip.topics[0] if may_be_clouds and clip.topics and len(clip.topics) == 1 else None
    if topic is not None and not (is_timed or file.damage.loses_segments):
        return narrowed(topic)
    chosen = _chosen(bag := StoredBag(recording), clip.topics)
    if topic is None or not any(connection.locate for connection in chosen.values()):
        return narrowed(clip=clip)
    numbers = set(_frames(bag.between(chosen.keys(), clip.start, clip.end)))
    if not is_timed:  # those whose messages are lost too
        tracks = set(map(bag.track_of, chosen.values()))
        numbers |= {label.number for label, _ in file.frames if label.track in tracks}
    return narrowed(topic, numbers=sorted(numbers.intersection(recording.numbers)))


def _frames(entries: Iterable[Entry]) -> list[int]:
    return [entry.frame for entry in entries if isinstance(entry.record, HollowMessage)]


def _is_static(connection: Connection) -> bool:
    return connection.channel.topic.rpartition("/")[2] == "tf_static"


def _is_latched(connection: Connection) -> bool:
    said = connection.channel.metadata
    return said.get("latching") in ("1", "true") or bool(_TRANSIENT_LOCAL.search(said.get("offered_qos_profiles", "")))


def clip_records(reader: RecordingReader, clip: Clip) -> Iterator[tuple[Record, Header | None]]:
    """In order of time. It opens with what a subscriber that joined then would have been sent, logged at its start."""
    bag = StoredBag(reader)
    static = {number: x for number, x in _chosen(bag, None).items() if _is_static(x)}
    chosen = _chosen(bag, clip.topics) | static
    latched = {number for number, x in chosen.items() if _is_latched(x) and number not in static}
    earlier: list[Entry] = []
    if clip.start > ~NEVER:
        # Several nodes may share a connection, so every different static transform counts.
        transforms = {(x.connection, x.message.data): x for x in bag.between(static.keys(), ~NEVER, clip.start)}
        earlier = sorted([*transforms.values(), *bag.last_before(latched, clip.start)], key=lambda x: x[:2])
    opening = [x._replace(record=_logged_at(clip.start, x)) for x in earlier]
    frames = None
    if not bag.is_partial:  # knowing them beforehand lets groups be decoded side by side
        clouds = {number for number, x in chosen.items() if x.locate}
        frames = reader.decoder.frames(_frames(bag.between(clouds, clip.start, clip.end)))
    yield from ((x, None) for x in bag.definitions.opening(chosen))
    for entry, header in chain(bag.whole(opening), bag.whole(bag.between(chosen.keys(), *clip[1:]), frames)):
        yield entry.message._replace(channel=entry.connection), header


def _logged_at(time: int, entry: Entry) -> Record:
    """A publish time that only repeated the log time goes with it."""
    message = entry.message
    return message._replace(
        log_time=time, publish_time=time if message.publish_time == entry.time else message.publish_time
    )
