"""MCAP files. They are read in file order, a record at a time, so that no index need be held or even exist."""

import io
import struct
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import lz4.frame
import zstandard
from mcap import records as mcap
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.writer import LIBRARY_IDENTIFIER, MCAP0_MAGIC, CompressionType, Writer

from pccodec.collection.bags.records import (
    Attachment,
    Channel,
    Message,
    Part,
    PrivateRecord,
    Properties,
    Record,
    Schema,
    read_exactly,
    refuse_large,
)
from pccodec.errors import InputError

_START, _MESSAGE = struct.Struct("<BQ"), struct.Struct("<HIqq")
_COMPRESSIONS = {"": CompressionType.NONE, "lz4": CompressionType.LZ4, "zstd": CompressionType.ZSTD}
_UNSIGNED, _LAST_OPCODE = (1 << 64) - 1, int(max(Opcode))


def read(path: Path, name: str) -> Iterator[Record]:
    try:
        with path.open("rb") as file:
            yield Part(name, "mcap", _settings(file))
            file.seek(0)
            seen: set[tuple[type, int]] = set()
            for opcode, body in _unchunked(file):
                record = _record(opcode, body)
                if isinstance(record, Schema | Channel):  # the summary repeats them, and so may any chunk
                    if (type(record), record.id) in seen:
                        continue
                    seen.add((type(record), record.id))
                if record is not None:
                    yield record
    except (EOFError, McapError) as error:
        raise InputError("the MCAP file is cut short or damaged; `mcap recover` may mend it") from error
    except (struct.error, UnicodeError, OverflowError, RuntimeError, zstandard.ZstdError) as error:
        raise InputError(f"the MCAP file is damaged: {error}") from error


def _stream(body: bytes) -> ReadDataStream:
    return ReadDataStream(io.BytesIO(body))


def _outer_records(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """The library's own loop passes over private records, and over messages that are cut short, without a word."""
    if file.read(len(MCAP0_MAGIC)) != MCAP0_MAGIC:
        raise InputError("not an MCAP file")
    opcode, checksum = 0, zlib.crc32(MCAP0_MAGIC)
    while opcode != Opcode.FOOTER:
        opcode, size = _START.unpack(start := read_exactly(file, _START.size))
        body = read_exactly(file, size)
        if not opcode:  # zeros, where a recorder never wrote
            raise EOFError
        if opcode == Opcode.DATA_END and int.from_bytes(body[:4], "little") not in (0, checksum):
            raise InputError("the MCAP file's data fails its checksum")
        checksum = zlib.crc32(body, zlib.crc32(start, checksum))
        yield opcode, body
    if file.read(len(MCAP0_MAGIC) + 1) != MCAP0_MAGIC:
        raise InputError("the MCAP file does not end after its footer")


def _settings(file: BinaryIO) -> dict[str, str]:
    settings = {}
    for opcode, body in _outer_records(file):
        if opcode == Opcode.HEADER:
            settings = vars(mcap.Header.read(_stream(body)))
        elif opcode == Opcode.CHUNK:
            return settings | {"compression": mcap.Chunk.read(_stream(body)).compression}
        elif opcode == Opcode.MESSAGE:
            break
    return settings | {"compression": ""}


def _unchunked(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    for opcode, body in _outer_records(file):
        if opcode != Opcode.CHUNK:
            yield opcode, body
            continue
        chunk = mcap.Chunk.read(_stream(body))
        inner = io.BytesIO(_unpacked(chunk))
        while inner.tell() < chunk.uncompressed_size:
            opcode, size = _START.unpack(read_exactly(inner, _START.size))
            yield opcode, read_exactly(inner, size)


def _unpacked(chunk: mcap.Chunk) -> bytes:
    refuse_large(size := chunk.uncompressed_size)
    if chunk.compression not in _COMPRESSIONS:
        raise InputError(f"the MCAP file's compression {chunk.compression!r:.40} is unknown")
    data = chunk.data
    if chunk.compression == "zstd":
        data = zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True).read(size + 1)
    elif chunk.compression == "lz4":
        data = lz4.frame.LZ4FrameDecompressor().decompress(data, size + 1)
    if len(data) != size or chunk.uncompressed_crc not in (0, zlib.crc32(data)):
        raise InputError("a chunk of the MCAP file fails its checksum")
    return data


def _record(opcode: int, body: bytes) -> Record | None:
    """None for what the writer makes anew: indexes, statistics and the like."""
    match opcode:
        case Opcode.MESSAGE:
            channel, sequence, log_time, publish_time = _MESSAGE.unpack_from(body)
            return Message(channel, log_time, publish_time, sequence, body[_MESSAGE.size :])
        case Opcode.SCHEMA:
            return Schema(**vars(mcap.Schema.read(_stream(body))))
        case Opcode.CHANNEL:
            own = mcap.Channel.read(_stream(body))
            return Channel(own.id, own.schema_id, own.topic, own.message_encoding, own.metadata)
        case Opcode.ATTACHMENT:
            return _attachment(body)
        case Opcode.METADATA:
            return Properties(*vars(mcap.Metadata.read(_stream(body))).values())
    return PrivateRecord(opcode, body) if opcode > _LAST_OPCODE else None


def _attachment(body: bytes) -> Attachment:
    """The library passes over its checksum, which is often the only one that it has."""
    attachment = Attachment(**vars(mcap.Attachment.read(stream := _stream(body))))
    end = stream.count - 4
    if int.from_bytes(body[end : end + 4], "little") not in (0, zlib.crc32(body[:end])):
        raise InputError(f"the attachment {attachment.name!r:.200} fails its checksum")
    return attachment


def write(path: Path, part: Part, records: Iterable[Record]) -> None:
    with path.open("xb") as file:
        writer = Writer(file, compression=_COMPRESSIONS[part.settings.get("compression", "zstd")])
        writer.start(part.settings.get("profile", ""), part.settings.get("library", LIBRARY_IDENTIFIER))
        schemas, channels = {0: 0}, dict[int, int]()  # the writer numbers them itself
        for record in records:
            match record:
                case Message():  # a pattern with its fields takes as long as writing it
                    channel, log_time, publish_time, sequence, data = record
                    writer.add_message(
                        channels[channel], log_time & _UNSIGNED, data, publish_time & _UNSIGNED, sequence
                    )
                case Schema(id, name, encoding, data):
                    schemas[id] = writer.register_schema(name, encoding, data)
                case Channel(id, schema, topic, encoding, metadata):
                    channels[id] = writer.register_channel(topic, encoding, schemas[schema], metadata)
                case Attachment():
                    writer.add_attachment(**record._asdict())
                case Properties(name, values):
                    writer.add_metadata(name, values)
                case PrivateRecord(opcode, data):  # the writer holds no part of a record, and asks the file for offsets
                    file.write(_START.pack(opcode, len(data)) + data)
        writer.finish()
