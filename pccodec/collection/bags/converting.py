"""A bag's records as another kind of bag needs them. Messages keep their bytes, so ROS 1 stays ROS 1."""

import re
from collections.abc import Iterable, Iterator
from itertools import count

from pccodec.collection.bags.records import (
    Attachment,
    Channel,
    Message,
    PrivateRecord,
    Properties,
    Record,
    Schema,
    Table,
)
from pccodec.collection.bags.topics import Topics
from pccodec.errors import InputError

_ENCODINGS = {"bag": ("ros1", "a ROS 1 bag"), "db3": ("cdr", "a ROS 2 bag")}
_ONLY_IN_MCAP: dict[type, str] = {
    Attachment: "attachments",
    Properties: "metadata records",
    PrivateRecord: "private records",
}
_SQLITE_TABLES = {  # of its schema 4. Each starts with its key.
    "schema": "schema_version:INTEGER ros_distro:TEXT",
    "metadata": "id:INTEGER metadata_version:INTEGER metadata:TEXT",
    "topics": "id:INTEGER name:TEXT type:TEXT serialization_format:TEXT offered_qos_profiles:TEXT"
    " type_description_hash:TEXT",
    "message_definitions": "id:INTEGER topic_type:TEXT encoding:TEXT encoded_message_definition:TEXT"
    " type_description_hash:TEXT",
    "messages": "id:INTEGER topic_id:INTEGER timestamp:INTEGER data:BLOB",
}


def converted(records: Iterable[Record], distro: str, target: str, notes: set[str]) -> Iterator[Record]:
    """For one file of the format `target`. What it cannot hold is added to `notes`."""
    merged = _merged(records, target)
    if target == "db3":
        return _for_sqlite(_plain(merged, notes))
    return _for_ros1(_plain(merged, notes)) if target == "bag" else _for_mcap(merged, distro, notes)


def _merged(records: Iterable[Record], target: str) -> Iterator[Record]:
    """The schemas and channels that a folder's files repeat are given once, and all are numbered anew."""
    topics, schemas, channels = Topics(), 0, 0
    for record in records:
        topics.see(record)
        if isinstance(record, Message):
            yield Message(topics.channels[record.channel].channel.id, *record[1:])
        elif isinstance(record, Channel):
            refuse_other_encoding(record, target)
            channel, schema, _ = topics.channels[record.id]
            yield from [schema] * (schema.id > schemas) + [channel] * (channel.id > channels)
            schemas, channels = max(schemas, schema.id), max(channels, channel.id)
        elif isinstance(record, Attachment | Properties | PrivateRecord):
            yield record


def refuse_other_encoding(channel: Record, target: str) -> None:
    if isinstance(channel, Channel) and target in _ENCODINGS and channel.encoding != _ENCODINGS[target][0]:
        raise InputError(
            f"{channel.topic} has {channel.encoding!r:.40} messages, which {_ENCODINGS[target][1]} cannot hold;"
            " decode to .mcap, which rosbags-convert can turn from ROS 1 to ROS 2 and back"
        )


def _for_mcap(records: Iterable[Record], distro: str, notes: set[str]) -> Iterator[Record]:
    for record in records:
        if isinstance(record, Schema) and not record.data and record.encoding in ("", "unknown"):
            if definition := _standard_definition(record.name, distro):
                record = record._replace(encoding="ros2msg", data=definition)
            else:
                notes.add(f"the definition of {record.name} (the bag has none)")
        yield record


def _standard_definition(name: str, distro: str) -> bytes:
    """SQLite bags have none before Iron. If one does not name its release, those that it may be from must agree."""
    from rosbags.typesys import Stores, get_typestore

    named = [store for store in Stores if store.name == f"ROS2_{distro.upper()}"]
    stores = map(get_typestore, named or [Stores.ROS2_FOXY, Stores.ROS2_GALACTIC, Stores.ROS2_HUMBLE])
    texts = [store.generate_msgdef(name, ros_version=2)[0] for store in stores if name in store.types]
    layouts = {re.sub(r"(?m)^\S+ \w+=.*\n", "", text) for text in texts}  # constants may come and go
    return texts[-1].encode() if len(layouts) == 1 else b""


def _plain(records: Iterable[Record], notes: set[str]) -> Iterator[Record]:
    """Without what only MCAP holds."""
    for record in records:
        if type(record) in _ONLY_IN_MCAP:
            notes.add(_ONLY_IN_MCAP[type(record)])
            continue
        if isinstance(record, Message) and record.publish_time != record.log_time:
            notes.add("publish times")
        yield record


def _for_ros1(records: Iterable[Record]) -> Iterator[Record]:
    topics = Topics()
    for record in records:
        topics.see(record)
        if isinstance(record, Channel):
            digest = record.metadata.get("md5sum") or _md5sum(topics.schemas[record.schema])
            record = record._replace(metadata={"topic": record.topic, **record.metadata, "md5sum": digest})
        yield record


def _md5sum(schema: Schema) -> str:
    from rosbags.typesys import Stores, TypesysError, get_types_from_msg, get_typestore
    from rosbags.typesys.msg import normalize_msgtype

    store = get_typestore(Stores.EMPTY)
    try:
        store.register(get_types_from_msg(schema.data.decode(), schema.name))
        return str(store.generate_msgdef(normalize_msgtype(schema.name))[1])
    except (TypesysError, RecursionError, SyntaxError, AssertionError) as error:
        raise InputError(f"a ROS 1 bag needs a whole definition of {schema.name!r:.200}") from error


def _table(name: str, *rows: list[object]) -> Table:
    columns = [column.split(":") for column in _SQLITE_TABLES[name].split()]
    return Table(name, [[*column, at > 0, at == 0] for at, column in enumerate(columns)], list(rows))


def _for_sqlite(records: Iterable[Record]) -> Iterator[Record]:
    yield from map(_table, _SQLITE_TABLES)
    yield _table("schema", [4, ""])
    topics, numbers, defined = Topics(), count(1), set()
    for record in records:
        topics.see(record)
        if isinstance(record, Message):
            yield record._replace(sequence=next(numbers))
        elif isinstance(record, Channel):
            schema, digest = topics.schemas[record.schema], record.metadata.get("topic_type_hash", "")
            profiles = record.metadata.get("offered_qos_profiles", "")
            yield _table("topics", [record.id, record.topic, schema.name, record.encoding, profiles, digest])
            if schema.encoding and schema.id not in defined:
                defined.add(schema.id)
                yield _table("message_definitions", [schema.id, *schema[1:3], schema.data.decode(), digest])
