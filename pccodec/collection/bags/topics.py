"""What a bag's records have said so far about its topics."""

from collections.abc import Container, Iterable, Mapping
from typing import NamedTuple

from pccodec.collection.bags.records import Channel, Message, Part, Properties, Record, Schema
from pccodec.collection.recording.message_types import Locator, locator
from pccodec.errors import InputError
from pccodec.format.recording import Topic

NO_SCHEMA = Schema(0, "", "", b"")


class Connection(NamedTuple):
    """A channel and its schema, which a folder's files may each repeat. Their ids count distinct ones, from 1."""

    channel: Channel
    schema: Schema
    track: int  # its topic's place in the summary

    @property
    def locate(self) -> Locator | None:
        """None unless its messages hold clouds."""
        return locator(self.schema.name, self.channel.encoding, self.schema.data)


class Topics:
    def __init__(self) -> None:
        self.schemas: dict[int, Schema] = {0: NO_SCHEMA}
        self.channels: dict[int, Connection] = {}  # by the ids of the latest file
        self.first_part: Part | None = None
        self._schemas: dict[object, Schema] = {NO_SCHEMA[1:]: NO_SCHEMA}
        self._connections: dict[object, Connection] = {}
        self._places: dict[tuple[str, str], int] = {}  # by name and type
        self._tallies: list[list[int]] = []  # messages, the earliest time and the latest

    def see(self, record: Record) -> None:
        if isinstance(record, Message):
            if record.channel not in self.channels:
                raise InputError(f"the bag is damaged: a message is on channel {record.channel}, which is not defined")
            tally, time = self._tallies[self.channels[record.channel].track], record.log_time
            if time < tally[1] or not tally[0]:
                tally[1] = time
            if time > tally[2] or not tally[0]:
                tally[2] = time
            tally[0] += 1
        elif isinstance(record, Part):
            self.schemas, self.channels, self.first_part = {0: NO_SCHEMA}, {}, self.first_part or record
        elif isinstance(record, Schema):
            self.schemas[record.id] = record
        elif isinstance(record, Channel):
            self._define(record)

    def _define(self, channel: Channel) -> None:
        if (given := self.schemas.get(channel.schema)) is None:
            raise InputError(f"the bag is damaged: the schema of {channel.topic!r:.200} is not defined")
        schema = self._schemas.setdefault(given[1:], given._replace(id=len(self._schemas)))
        if (track := self._places.setdefault((channel.topic, schema.name), len(self._places))) == len(self._tallies):
            self._tallies.append([0, 0, 0])
        new = Connection(channel._replace(id=len(self._connections) + 1, schema=schema.id), schema, track)
        identity = *new.channel[1:4], *sorted(channel.metadata.items())
        self.channels[channel.id] = self._connections.setdefault(identity, new)

    @property
    def connections(self) -> list[Connection]:
        return list(self._connections.values())

    @property
    def listed(self) -> list[Topic]:
        return [Topic(*key, *tally) for key, tally in zip(self._places, self._tallies)]


class Definitions(NamedTuple):
    """What a reader needs before any message of a bag, wherever in it that is."""

    part: Part | None  # its first file of messages
    connections: list[Connection]
    patterns: dict[str, list[str]]  # `keep` and `drop`, if they were given

    @classmethod
    def of(cls, topics: Topics, patterns: Mapping[str, Iterable[str] | None]) -> "Definitions":
        given = {name: [own] if isinstance(own, str) else own for name, own in patterns.items() if own is not None}
        return cls(topics.first_part, topics.connections, {name: list(map(str, own)) for name, own in given.items()})

    def opening(self, numbers: Container[int] | None = None) -> list[Record]:
        """Of one file that has these connections, or all."""
        own = [x for x in self.connections if numbers is None or x.channel.id in numbers]
        schemas = {x.schema.id: x.schema for x in own if x.schema.id}.values()
        return [self.part or Part("", "mcap", {}), *schemas, *(x.channel for x in own)]

    def records(self) -> list[Record]:
        return [*self.opening(), *(Properties(name, dict.fromkeys(own, "")) for name, own in self.patterns.items())]
