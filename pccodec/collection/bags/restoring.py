"""From a recording back to its bag, or to a bag of another kind."""

import os
import struct
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from pathlib import Path
from tempfile import TemporaryDirectory

from pccodec.collection.bags import FOLDER_METADATA, storage
from pccodec.collection.bags.blocks import unpack_block
from pccodec.collection.bags.converting import converted, refuse_other_encoding
from pccodec.collection.bags.records import FilePiece, HollowMessage, Message, Part, Record
from pccodec.collection.bags.topics import Topics
from pccodec.collection.recording.hollow import filled
from pccodec.collection.recording.reading import RecordingReader
from pccodec.collection.targets import make_folder, refuse_targets
from pccodec.errors import CorruptStreamError, InputError, PccodecError
from pccodec.format.bits import require
from pccodec.format.header import Header
from pccodec.format.segments import RECORDS

# What the writers raise for a number that their format cannot hold, or for records that do not belong together.
_UNWRITABLE = (struct.error, OverflowError, ValueError, LookupError, TypeError, AttributeError)


def stored_records(reader: RecordingReader) -> Iterator[tuple[Record, Header | None]]:
    """The bag's records, with every message whole, and the header of each one's frame if it has one."""
    file, topics, size = reader.file, Topics(), 0
    frames = reader.all_frames()
    for block in file.of_kind(RECORDS):
        reader.refuse_beyond(size := size + block.label.amount)
        for record in unpack_block(file.payload(block), block.label.amount):
            try:
                topics.see(record)
            except InputError as error:
                raise CorruptStreamError(str(error)) from error
            if not isinstance(record, HollowMessage):
                yield record, None
                continue
            if (frame := next(frames, None)) is None:
                raise CorruptStreamError("the recording has more hollow messages than frames")
            data = filled(record.data, frame.cloud, reader.limit)
            reader.refuse_beyond(size := size + len(data))
            yield Message(*record[:-1], data), frame.header
    require(next(frames, None) is None, "a frame has no message")
    require(topics.listed == file.topics, "the summary does not describe the messages")


def restore_bag(reader: RecordingReader, target: Path, format: str, overwrite: bool, origin: object) -> list[str]:
    """It appears whole or not at all, and never over `origin`. Returns notes on what its kind could not hold."""
    source, path = reader.file.head.bag, Path(os.path.realpath(target))
    storage(format)  # a missing extra is reported before anything is made
    folder = path if format == "folder" else path.parent
    if format == "folder":
        refuse_targets(target, [FOLDER_METADATA], overwrite, origin)
    elif path.exists() and not path.is_file():
        raise InputError(f"{target}: a bag can be written only to a plain file")
    else:
        refuse_targets(target.parent, [target.name], overwrite, origin)
    reader.check()
    lost: set[str] = set()
    try:
        if format == "folder":
            make_folder(path.parent)
        with TemporaryDirectory(".part", ".pccodec-", path if path.is_dir() else path.parent) as scratch:
            _write((record for record, _ in stored_records(reader)), source, format, Path(scratch), path.name, lost)
            names = [x.relative_to(scratch).as_posix() for x in Path(scratch).rglob("*") if x.is_file()]
            refuse_targets(folder, names, overwrite, origin)
            for name in sorted(names, key=FOLDER_METADATA.__eq__):  # last, since it makes the folder a bag
                make_folder((folder / name).parent)
                Path(scratch, name).replace(folder / name)
    except OSError as error:
        raise InputError(f"{target}: cannot write: {error.strerror or error}") from error
    except PccodecError:
        raise
    except _UNWRITABLE as error:
        raise InputError(f"{target}: this kind of bag cannot hold one of its records ({error!r:.200})") from error
    return [f"{', '.join(sorted(lost))} left out"] * bool(lost)


def _write(records: Iterator[Record], source: str, format: str, folder: Path, name: str, lost: set[str]) -> None:
    if source == format == "folder":
        return _write_folder(records, folder)
    if source == "bag" and format == "folder":
        raise InputError("it is a ROS 1 bag; name a .bag or .mcap file, or choose a `topic` for a folder of its clouds")
    part, records = _first_part(records)
    if source != format and format != "folder":
        is_ros1 = source == "bag"
        part = Part(name, format, {"profile": "ros1" if is_ros1 else "ros2"} if format == "mcap" else {})
        records = converted(records, format, lost)
    if format != "folder":
        return storage(format).write(folder / name, part, records)
    part, topics = part._replace(name=f"{name}_0.{source}"), Topics()
    storage(source).write(folder / part.name, part, _seen_as_ros2(records, topics))
    return storage("folder").write_metadata(folder, part, topics)


def _first_part(records: Iterator[Record]) -> tuple[Part, Iterator[Record]]:
    first = next(records, None)
    return first if isinstance(first, Part) else Part("", "", {}), chain([first] if first else [], records)


def _seen_as_ros2(records: Iterable[Record], topics: Topics) -> Iterator[Record]:
    for record in records:
        topics.see(record)
        refuse_other_encoding(record, "db3")
        yield record


def _write_folder(records: Iterable[Record], folder: Path) -> None:
    folders, parts = storage("folder"), 0

    def parts_so_far(record: Record) -> int:
        nonlocal parts
        return (parts := parts + isinstance(record, Part))

    for number, own in groupby(records, parts_so_far):
        if number:
            part, rest = _first_part(own)
            require(part.format in ("db3", "mcap"), "a folder holds an unknown kind of file")
            folders.write(folder, part, rest)
            continue
        for piece in own:
            if not isinstance(piece, FilePiece):
                raise CorruptStreamError("a record belongs to none of the folder's files")
            with folders.place(folder, piece.name).open("ab") as file:
                file.write(piece.data)
