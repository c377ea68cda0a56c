"""What a bag's records have said so far about its topics."""

from pccodec.collection.bags.records import Channel, Message, Part, Record, Schema
from pccodec.errors import InputError
from pccodec.format.recording import Topic

_CLOUD_TYPES = ("sensor_msgs/PointCloud2", "sensor_msgs/msg/PointCloud2")
NO_SCHEMA = Schema(0, "", "", b"")


class Topics:
    def __init__(self) -> None:
        self.schemas: dict[int, Schema] = {0: NO_SCHEMA}
        self.channels: dict[int, Channel] = {}
        self.tracks: dict[int, int] = {}  # each channel's place in `listed`
        self.clouds: set[int] = set()  # the channels of PointCloud2
        self._places: dict[tuple[str, str], int] = {}  # by name and type
        self._tallies: list[list[int]] = []  # messages, the earliest time and the latest

    def see(self, record: Record) -> None:
        if isinstance(record, Message):
            if record.channel not in self.tracks:
                raise InputError(f"the bag is damaged: a message is on channel {record.channel}, which is not defined")
            tally, time = self._tallies[self.tracks[record.channel]], record.log_time
            tally[:] = (tally[0] + 1, min(tally[1], time), max(tally[2], time)) if tally[0] else (1, time, time)
        elif isinstance(record, Part):
            self.schemas, self.channels, self.tracks, self.clouds = {0: NO_SCHEMA}, {}, {}, set()
        elif isinstance(record, Schema):
            self.schemas[record.id] = record
        elif isinstance(record, Channel):
            self._define(record)

    def _define(self, channel: Channel) -> None:
        if channel.schema not in self.schemas:
            raise InputError(f"the bag is damaged: the schema of {channel.topic!r:.200} is not defined")
        kind = self.schemas[channel.schema].name
        self.channels[channel.id] = channel
        self.tracks[channel.id] = self._places.setdefault((channel.topic, kind), len(self._places))
        if len(self._tallies) < len(self._places):
            self._tallies.append([0, 0, 0])
        if kind in _CLOUD_TYPES:
            self.clouds.add(channel.id)

    @property
    def listed(self) -> list[Topic]:
        return [Topic(*key, *tally) for key, tally in zip(self._places, self._tallies)]
