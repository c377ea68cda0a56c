"""What any bag holds, in MCAP's terms. Every kind of bag is read into these records, and written from them."""

from typing import Any, BinaryIO, NamedTuple

from pccodec.errors import InputError

LARGEST_RECORD = 1 << 30
PIECE_BYTES = 1 << 22


class Message(NamedTuple):
    """The numbers are signed and have 64 bits."""

    channel: int
    log_time: int
    publish_time: int
    sequence: int
    data: bytes


class HollowMessage(Message):
    """One whose points are a frame of the recording. `data` is the rest of it."""

    __slots__ = ()


class Part(NamedTuple):
    """Starts a file of messages. The numbers of schemas and channels hold until the next."""

    name: str  # within a bag's folder
    format: str
    settings: dict[str, str]


class Schema(NamedTuple):
    id: int
    name: str
    encoding: str
    data: bytes


class Channel(NamedTuple):
    id: int
    schema: int  # 0 for none
    topic: str
    encoding: str
    metadata: dict[str, str]


class Attachment(NamedTuple):
    log_time: int
    create_time: int
    name: str
    media_type: str
    data: bytes


class Properties(NamedTuple):
    """MCAP's metadata record."""

    name: str
    values: dict[str, str]


class PrivateRecord(NamedTuple):
    """One that MCAP leaves to applications, or that its later versions define."""

    opcode: int
    data: bytes


class Table(NamedTuple):
    """Rows of an SQLite bag's table. Those of `messages` come as messages instead."""

    name: str
    columns: list[Any]  # each one's name, type, whether it is NOT NULL, and place in the primary key
    rows: list[Any]


class FolderName(NamedTuple):
    """A file, folder or link in a bag's folder, as `FolderEntry` describes it."""

    name: str
    kind: str
    mode: int
    time: int
    link: str
    size: int  # of its pieces together, or -1 if it has none


class FilePiece(NamedTuple):
    """The next bytes of a file in a bag's folder that holds no messages."""

    name: str
    data: bytes


Record = (
    Message
    | HollowMessage
    | Part
    | Schema
    | Channel
    | Attachment
    | Properties
    | PrivateRecord
    | Table
    | FolderName
    | FilePiece
)


def refuse_large(size: int) -> None:
    if size > LARGEST_RECORD:
        raise InputError(f"it has a message or chunk of {size:,} bytes, and the limit is {LARGEST_RECORD:,}")


def read_exactly(file: BinaryIO, size: int) -> bytes:
    refuse_large(size)
    if len(data := file.read(size)) < size:
        raise EOFError
    return data
