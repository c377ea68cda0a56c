"""A bag's records as another kind of bag needs them. Messages keep their bytes, so ROS 1 stays ROS 1."""

from collections.abc import Iterable, Iterator
from itertools import count

from pccodec.collection.bags import FOLDER_METADATA
from pccodec.collection.bags.records import (
    Attachment,
    Channel,
    FilePiece,
    Message,
    Properties,
    Record,
    Schema,
    Table,
)
from pccodec.collection.bags.topics import NO_SCHEMA, Topics
from pccodec.errors import InputError

_ENCODINGS = {"bag": ("ros1", "a ROS 1 bag"), "db3": ("cdr", "a ROS 2 bag")}
_SQLITE_TABLES = {  # of its schema 4. Each starts with its key.
    "schema": "schema_version:INTEGER ros_distro:TEXT",
    "metadata": "id:INTEGER metadata_version:INTEGER metadata:TEXT",
    "topics": "id:INTEGER name:TEXT type:TEXT serialization_format:TEXT offered_qos_profiles:TEXT"
    " type_description_hash:TEXT",
    "message_definitions": "id:INTEGER topic_type:TEXT encoding:TEXT encoded_message_definition:TEXT"
    " type_description_hash:TEXT",
    "messages": "id:INTEGER topic_id:INTEGER timestamp:INTEGER data:BLOB",
}


def converted(records: Iterable[Record], target: str, notes: set[str]) -> Iterator[Record]:
    """For one file of the format `target`. What it cannot hold is added to `notes`."""
    merged = _merged(records, target, notes)
    if target == "db3":
        return _for_sqlite(_plain(merged, notes))
    return _for_ros1(_plain(merged, notes)) if target == "bag" else _for_mcap(merged, notes)


def _merged(records: Iterable[Record], target: str, notes: set[str]) -> Iterator[Record]:
    """The schemas and channels that a folder's files repeat are given once, and all are numbered anew."""
    topics, schemas, channels, numbers = Topics(), {NO_SCHEMA[1:]: 0}, dict[object, int](), dict[int, int]()
    for record in records:
        topics.see(record)
        if isinstance(record, Message):
            yield record._replace(channel=numbers[record.channel])
        elif isinstance(record, Channel):
            refuse_other_encoding(record, target)
            schema = topics.schemas[record.schema]
            if schema[1:] not in schemas:
                yield schema._replace(id=schemas.setdefault(schema[1:], len(schemas)))
            channel = record._replace(schema=schemas[schema[1:]])
            identity = *channel[1:4], *sorted(channel.metadata.items())
            if identity not in channels:
                yield channel._replace(id=channels.setdefault(identity, len(channels) + 1))
            numbers[record.id] = channels[identity]
        elif isinstance(record, FilePiece) and record.name != FOLDER_METADATA:
            notes.add("the folder's other files")
        elif isinstance(record, Attachment | Properties):
            yield record


def refuse_other_encoding(channel: Record, target: str) -> None:
    if isinstance(channel, Channel) and target in _ENCODINGS and channel.encoding != _ENCODINGS[target][0]:
        raise InputError(
            f"{channel.topic} has {channel.encoding!r:.40} messages, which {_ENCODINGS[target][1]} cannot hold;"
            " decode to .mcap, which rosbags-convert can turn from ROS 1 to ROS 2 and back"
        )


def _for_mcap(records: Iterable[Record], notes: set[str]) -> Iterator[Record]:
    for record in records:
        if isinstance(record, Schema) and not record.encoding:
            notes.add("message definitions (the bag has none)")
        yield record


def _plain(records: Iterable[Record], notes: set[str]) -> Iterator[Record]:
    """Without what only MCAP holds."""
    for record in records:
        if isinstance(record, Attachment | Properties):
            notes.add("attachments" if isinstance(record, Attachment) else "metadata records")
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
