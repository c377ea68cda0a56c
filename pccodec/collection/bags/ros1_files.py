"""ROS 1's .bag files.

rosbags' `Reader` and `Writer` hold an entry for every message, sort by time and drop some of a connection's fields.
So only its record headers are used here, and the file is walked in order.
"""

import bz2
import io
import struct
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import BinaryIO

import lz4.frame
from rosbags.rosbag1 import reader, writer
from rosbags.rosbag1.reader import RecordType

from pccodec.collection.bags.records import Channel, Message, Part, Record, Schema, read_exactly, refuse_large
from pccodec.errors import InputError

_MAGIC = b"#ROSBAG V2.0\n"
_HEADER_BYTES, _CHUNK_BYTES = 4096, 768 << 10
_HELD_BYTES = 1 << 25  # of chunks that a late message can still join: some forty times rosbag's own
_MESSAGE, _ENTRY = struct.Struct("<21sI9sIII"), struct.Struct("<III")  # a message's header and size; its index entry
_OPENING = b"&\0\0\0\4\0\0\0op=\2\t\0\0\0conn="
_COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    "none": bytes,
    "bz2": bz2.compress,
    # ROS's own LZ4 reader takes no other kind of frame.
    "lz4": partial(lz4.frame.compress, block_linked=False, content_checksum=True, store_size=False),
}
_DECOMPRESSORS = {"bz2": bz2.BZ2Decompressor, "lz4": lz4.frame.LZ4FrameDecompressor}
_U32, _U64 = struct.Struct("<I").pack, struct.Struct("<Q").pack


def read(path: Path, name: str) -> Iterator[Record]:
    with path.open("rb") as file:
        if file.read(len(_MAGIC)) != _MAGIC:
            raise InputError("not a ROS 1 bag of version 2.0")
        try:
            yield from _read(file, name)
        except (EOFError, reader.ReaderError, UnicodeError, KeyError, RuntimeError, OSError) as error:
            raise InputError("the bag is cut short or damaged; `rosbag reindex` may mend it") from error


def _sized(file: BinaryIO) -> bytes:
    return read_exactly(file, int.from_bytes(read_exactly(file, 4), "little"))


def _fields(data: bytes) -> reader.Header:
    return reader.Header.read(io.BytesIO(_U32(len(data)) + data))


def _next(file: BinaryIO) -> tuple[reader.Header, bytes]:
    return _fields(_sized(file)), _sized(file)


def _read(file: BinaryIO, name: str) -> Iterator[Record]:
    head, _ = _next(file)
    if head.get("encryptor"):
        raise InputError("the bag is encrypted")
    start, end = file.tell(), head.get_uint64("index_pos")
    if not start <= end <= file.seek(0, io.SEEK_END):
        raise EOFError
    file.seek(start)
    first = _fields(_sized(file)) if start < end else reader.Header()
    yield Part(name, "bag", {"compression": first.get("compression", b"none").decode()})
    file.seek(end)
    for _ in range(head.get_uint32("conn_count")):
        yield from _connection(*_next(file))
    file.seek(start)
    while file.tell() < end:
        header, data = _next(file)
        if header.get_uint8("op") == RecordType.CHUNK:
            chunk = io.BytesIO(_unpacked(header, data))
            while chunk.tell() < header.get_uint32("size"):
                yield from _message(*_next(chunk))
        else:
            yield from _message(header, data)


def _connection(header: reader.Header, data: bytes) -> tuple[Schema, Channel]:
    fields, number = _fields(data), header.get_uint32("conn")
    schema = Schema(number + 1, fields.pop("type").decode(), "ros1msg", fields.pop("message_definition"))
    metadata = {name: value.decode(errors="surrogateescape") for name, value in fields.items()}
    return schema, Channel(number, schema.id, header.get_string("topic"), "ros1", metadata)


def _message(header: reader.Header, data: bytes) -> Iterator[Message]:
    if (op := header.get_uint8("op")) == RecordType.MSGDATA:
        yield Message(header.get_uint32("conn"), time := header.get_time("time"), time, 0, data)
    elif op not in (RecordType.CONNECTION, RecordType.IDXDATA):
        raise InputError(f"the bag is damaged: it has a record of kind {op} among its messages")


def _unpacked(header: reader.Header, data: bytes) -> bytes:
    refuse_large(size := header.get_uint32("size"))
    if (compression := header.get_string("compression")) not in _COMPRESSORS:
        raise InputError(f"the bag's compression {compression!r:.40} is unknown")
    plain = data if compression == "none" else _DECOMPRESSORS[compression]().decompress(data, size + 1)
    if len(plain) != size:
        raise EOFError
    return plain


def _put(file: BinaryIO, op: RecordType, data: bytes, **fields: bytes) -> None:
    writer.Header(fields).write(file, op)
    file.write(_U32(len(data)))
    file.write(data)


@dataclass
class _Chunk:
    records: list[Message | bytes] = field(default_factory=list)  # a connection's is serialised already
    size: int = 0
    latest: dict[int, int] = field(default_factory=dict)  # time, on each connection


class _Chunks:
    """rosbag joins the chunks' indexes without sorting, so none may end where a connection's times run backwards."""

    def __init__(self, file: BinaryIO, compression: str) -> None:
        self._file, self._compression = file, compression
        self.infos, self.count = io.BytesIO(), 0
        self._held, self._latest = deque([_Chunk()]), dict[int, int]()

    def add(self, record: Message | bytes) -> None:
        if self._held[-1].size > _CHUNK_BYTES:
            self._held.append(_Chunk())
            while sum(chunk.size for chunk in self._held) > _HELD_BYTES:
                self._write(self._held.popleft())
        if isinstance(record, Message):
            number, time = record.channel, record.log_time
            if time < self._latest.get(number, time):
                self._join(number, time)
            else:
                self._latest[number] = time
            self._held[-1].latest[number] = max(time, self._held[-1].latest.get(number, time))
        self._held[-1].records.append(record)
        self._held[-1].size += len(record.data) + _MESSAGE.size if isinstance(record, Message) else len(record)

    def _join(self, number: int, time: int) -> None:
        """Every chunk from the first with a later message on the connection."""
        later = [at for at, chunk in enumerate(self._held) if chunk.latest.get(number, time) > time]
        while later and len(self._held) > later[0] + 1:
            last, joined = self._held.pop(), self._held[-1]
            joined.records += last.records
            joined.size += last.size
            joined.latest |= {key: max(own, joined.latest.get(key, own)) for key, own in last.latest.items()}

    def close(self) -> None:
        for chunk in self._held:
            if chunk.records:
                self._write(chunk)

    def _write(self, chunk: _Chunk) -> None:
        plain, entries = io.BytesIO(), defaultdict(list)  # each connection's times and offsets
        for record in chunk.records:
            if isinstance(record, Message):
                entries[record.channel].append((time := divmod(record.log_time, 10**9), plain.tell()))
                plain.write(_MESSAGE.pack(_OPENING, record.channel, b"\r\0\0\0time=", *time, len(record.data)))
            plain.write(record.data if isinstance(record, Message) else record)
        position, packed = self._file.tell(), _COMPRESSORS[self._compression](plain.getvalue())
        _put(self._file, RecordType.CHUNK, packed, compression=self._compression.encode(), size=_U32(plain.tell()))
        for number, own in entries.items():
            index = b"".join(_ENTRY.pack(*time, offset) for time, offset in sorted(own))
            _put(self._file, RecordType.IDXDATA, index, ver=_U32(1), conn=_U32(number), count=_U32(len(own)))
        times = [time for own in entries.values() for time, _ in own] or [(0, 0)]
        _put(
            self.infos,
            RecordType.CHUNK_INFO,
            b"".join(_U32(number) + _U32(len(own)) for number, own in entries.items()),
            ver=_U32(1),
            chunk_pos=_U64(position),
            start_time=struct.pack("<II", *min(times)),
            end_time=struct.pack("<II", *max(times)),
            count=_U32(len(entries)),
        )
        self.count += 1


def _connection_record(channel: Channel, schema: Schema) -> bytes:
    fields = {name: value.encode(errors="surrogateescape") for name, value in channel.metadata.items()}
    data, record = io.BytesIO(), io.BytesIO()
    writer.Header(fields | {"type": schema.name.encode(), "message_definition": schema.data}).write(data)
    _put(record, RecordType.CONNECTION, data.getvalue()[4:], conn=_U32(channel.id), topic=channel.topic.encode())
    return record.getvalue()


def _put_head(file: BinaryIO, index: int, connections: int, chunks: int) -> None:
    file.seek(0)
    file.write(_MAGIC)
    head = writer.Header(index_pos=_U64(index), conn_count=_U32(connections), chunk_count=_U32(chunks))
    padding = _HEADER_BYTES + 4 - head.write(file, RecordType.BAGHEADER)
    file.write(_U32(padding) + b" " * padding)


def write(path: Path, part: Part, records: Iterable[Record]) -> None:
    with path.open("xb") as file:
        _put_head(file, 0, 0, 0)
        chunks, schemas, connections = _Chunks(file, part.settings.get("compression", "none")), {}, []
        for record in records:
            if isinstance(record, Message):
                chunks.add(record)
            elif isinstance(record, Schema):
                schemas[record.id] = record
            elif isinstance(record, Channel):
                connections.append(_connection_record(record, schemas[record.schema]))
                chunks.add(connections[-1])
        chunks.close()
        index = file.tell()
        file.writelines([*connections, chunks.infos.getvalue()])
        _put_head(file, index, len(connections), chunks.count)
