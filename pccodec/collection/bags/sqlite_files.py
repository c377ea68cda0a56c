"""ROS 2's .db3 files. Their tables are copied as they are, since each ROS release has its own and reads no newer."""

import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from pccodec.collection.bags.records import Channel, Message, Part, Record, Schema, Table
from pccodec.errors import InputError

MESSAGE_COLUMNS = ["id", "topic_id", "timestamp", "data"]
_ROWS = 256  # in one record
_TYPE = re.compile(r"\w*")  # a stored file must not be able to run SQL of its own
_STATEMENTS = "sqlite_master"  # a `Table` of those that define indexes, views and triggers
_DEFINITION = re.compile(r"CREATE (UNIQUE INDEX|INDEX|VIEW|TRIGGER) ")  # as SQLite spells them


def read(path: Path, name: str) -> Iterator[Record]:
    path.stat()  # SQLite would not say that the file is missing
    # Rows may wait in a write-ahead log. Without one, `immutable` keeps SQLite from writing beside the file.
    options = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?{options}", uri=True)) as database:
            yield from _read(database, name)
    except (sqlite3.Error, LookupError) as error:
        raise InputError(f"not a whole ROS 2 SQLite bag: {error}") from error


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _read(database: sqlite3.Connection, file_name: str) -> Iterator[Record]:
    listing = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite!_%' ESCAPE '!'"
    described = 'SELECT name, type, "notnull", pk FROM pragma_table_info(?)'
    tables = {name: database.execute(described, [name]).fetchall() for (name,) in database.execute(listing).fetchall()}
    if [column[0] for column in tables.get("messages", ())] != MESSAGE_COLUMNS or "topics" not in tables:
        raise InputError("not a ROS 2 SQLite bag: it lacks the usual tables of messages and topics")
    has_distro = "ros_distro" in [column[0] for column in tables.get("schema", ())]
    distro = has_distro and database.execute("SELECT max(ros_distro) FROM schema").fetchone()[0]
    yield Part(file_name, "db3", {"distro": str(distro)} if distro else {})
    query = "SELECT sql FROM sqlite_master WHERE type != 'table' AND sql NOT NULL AND name != 'timestamp_idx'"
    if statements := database.execute(query).fetchall():
        yield Table(_STATEMENTS, [], list(map(list, statements)))
    for name, columns in tables.items():
        columns = [[column, _TYPE.findall(kind)[0], *rest] for column, kind, *rest in columns]
        yield Table(name, columns, [])
        cursor = database.execute(f"SELECT * FROM {_quoted(name)}")
        while name != "messages" and (rows := cursor.fetchmany(_ROWS)):
            yield Table(name, columns, [[[x.hex()] if isinstance(x, bytes) else x for x in row] for row in rows])
    yield from _channels(database, "message_definitions" in tables)
    for number, topic, time, data in database.execute("SELECT * FROM messages ORDER BY id"):
        if not (type(number) is type(topic) is type(time) is int and isinstance(data, bytes)):
            raise InputError(f"the bag is damaged: message {number!r:.40} has values of the wrong types")
        yield Message(topic, time, time, number, data)


def _channels(database: sqlite3.Connection, has_definitions: bool) -> Iterator[Record]:
    query = "SELECT topic_type, encoding, encoded_message_definition FROM message_definitions"
    definitions = {kind: rest for kind, *rest in database.execute(query)} if has_definitions else {}
    cursor = database.execute("SELECT * FROM topics")
    for number, row in enumerate(cursor.fetchall(), 1):
        topic: dict[str, Any] = {column[0]: value for column, value in zip(cursor.description, row)}
        encoding, text = map(str, definitions.get(topic["type"], ("", "")))
        metadata = {"offered_qos_profiles": str(topic.get("offered_qos_profiles", ""))}
        if topic.get("type_description_hash"):
            metadata["topic_type_hash"] = str(topic["type_description_hash"])
        if not isinstance(topic["id"], int):
            raise InputError("the bag is damaged: a topic has no number")
        yield Schema(number, str(topic["type"]), encoding, text.encode())
        yield Channel(topic["id"], number, str(topic["name"]), str(topic["serialization_format"]), metadata)


def _create(database: sqlite3.Connection, table: Table) -> None:
    if not all(_TYPE.fullmatch(kind) for _, kind, *_ in table.columns):
        raise ValueError("a column's type is not a word")
    items = [f"{_quoted(name)} {kind}{' NOT NULL' * bool(required)}" for name, kind, required, _ in table.columns]
    key = [_quoted(column[0]) for column in sorted(table.columns, key=lambda column: column[3]) if column[3]]
    items += [f"PRIMARY KEY ({', '.join(key)})"] * bool(key)
    database.execute(f"CREATE TABLE IF NOT EXISTS {_quoted(table.name)} ({', '.join(items)})")
    rows = ([bytes.fromhex(*x) if isinstance(x, list) else x for x in row] for row in table.rows)
    database.executemany(f"INSERT INTO {_quoted(table.name)} VALUES ({', '.join('?' * len(table.columns))})", rows)


def write(path: Path, part: Part, records: Iterable[Record]) -> None:
    try:
        with closing(sqlite3.connect(path)) as database:
            database.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")  # it is only a draft yet
            statements = []
            for record in records:
                if isinstance(record, Message):
                    row = record.sequence, record.channel, record.log_time, record.data
                    database.execute("INSERT INTO messages VALUES (?, ?, ?, ?)", row)
                elif isinstance(record, Table) and record.name == _STATEMENTS:
                    statements += record.rows
                elif isinstance(record, Table):
                    _create(database, record)
            database.execute("CREATE INDEX timestamp_idx ON messages (timestamp ASC)")
            for (statement,) in statements:  # last, so that no trigger fires
                if not _DEFINITION.match(statement):
                    raise ValueError("a statement defines no index, view or trigger")
                database.execute(statement)
            database.commit()
    except sqlite3.Error as error:
        raise InputError(f"cannot write an SQLite bag: {error}") from error
