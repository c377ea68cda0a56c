"""A recording against its bag: it is restored to a temporary folder, and what was written there is read."""

import hashlib
import os
from array import array
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from pccodec.collection.bags import bag_format
from pccodec.collection.bags.encoding import bag_records
from pccodec.collection.bags.records import Channel, Message, Part, Record, Schema
from pccodec.collection.bags.storage import storage
from pccodec.collection.bags.stored import StoredBag, stored_records
from pccodec.collection.bags.topics import Connection, Topics
from pccodec.collection.bags.writing import write_bag
from pccodec.collection.recording.reading import RecordingReader
from pccodec.errors import InputError, MismatchError, naming
from pccodec.format.header import Header
from pccodec.format.recording import time_text
from pccodec.format.wording import plural, some_of
from pccodec.verification.bag_files import folder_differences, mark, marks_by_index
from pccodec.verification.bag_messages import check_message
from pccodec.verification.cloud import BYTE_FOR_BYTE


class _Logged(NamedTuple):
    connection: Connection
    facts: tuple[Any, ...]  # all but its data, with no number that a writer is free to choose
    message: Message


class _Read:
    """A bag's messages. Its other records are counted, since a writer may put them between any two messages."""

    def __init__(self, path: Path, shown: object) -> None:
        self.path, self._shown = path, shown
        self.others, self.marks = Counter[tuple[str, bytes]](), array("q")

    def __iter__(self) -> Iterator[_Logged]:
        topics, channels = Topics(), dict[int, bytes]()
        with naming(self._shown):
            for record in bag_records(self.path, only_parts=True):
                topics.see(record)
                if isinstance(record, Message):
                    self.marks.append(mark(record.log_time, record.data))
                    yield _Logged(topics.channels[record.channel], (channels[record.channel], *record[1:-1]), record)
                elif isinstance(record, Channel):
                    described = record[2:4], sorted(record.metadata.items()), topics.schemas[record.schema][1:]
                    channels[record.id] = _digest(described)
                    self.others[f"definition of {record.topic}", channels[record.id]] += 1
                elif not isinstance(record, Part | Schema):
                    name = getattr(record, "name", record[0])
                    self.others[f"{type(record).__name__.lower()} {name!r}", _digest(record)] += 1


def _digest(value: object) -> bytes:
    return hashlib.sha256(ascii(value).encode()).digest()


def check_bag(reader: RecordingReader, original: object, origin: object = None) -> str | None:
    """Raises unless it decodes, and keeps its promise for the original if there is one. Then says what holds."""
    if original is None:
        deque(stored_records(reader), 0)
        return None
    if not isinstance(original, str | os.PathLike):
        raise InputError("it holds a bag, so `against` must be the path of one")
    headers: dict[int, Header] = {}  # of the frames, by their messages' numbers

    def records() -> Iterator[Record]:
        number = 0
        for record, header in stored_records(reader):
            headers.update({number: header} if header and not reader.file.head.keeps_everything else {})
            number += isinstance(record, Message)
            yield record

    with TemporaryDirectory() as scratch:
        copy = Path(scratch, "bag" if reader.bag == "folder" else f"bag.{reader.bag}")
        write_bag(records(), reader.bag, copy, reader.bag)
        ours, theirs = _Read(copy, "its restored bag"), _Read(Path(original), original)
        verdict = _compare(ours, theirs, headers, reader)
        if reader.bag == "folder" or bag_format(original) == "folder":
            _check_folder(Path(original), copy, origin)
        _check_indexes(ours, theirs)
    return verdict


def _compare(ours: _Read, theirs: _Read, headers: dict[int, Header], reader: RecordingReader) -> str:
    exact, changed, left_out = 0, 0, dict[str, None]()
    patterns = StoredBag(reader).definitions.patterns if headers and reader.header.version > 2 else {}
    for number, (kept, given) in enumerate(zip_longest(ours, theirs)):
        if kept is None or given is None:
            raise MismatchError(f"the original has {'more than' if kept is None else 'only'} {number:,} messages")
        if kept.facts == given.facts and kept.message.data == given.message.data:
            exact += 1
            continue
        with naming(f"message {number:,}, on {given.connection.channel.topic} at {time_text(given.message.log_time)}"):
            if kept.facts != given.facts:
                raise MismatchError("it has another topic, type or time than the original")
            if number not in headers or not (locate := given.connection.locate):
                raise MismatchError("its bytes differ")
            both = kept.message.data, given.message.data
            left_out |= dict.fromkeys(check_message(*both, locate, headers[number], reader.header, patterns))
            changed += 1
    if different := [*(theirs.others - ours.others), *(ours.others - theirs.others)]:
        raise MismatchError(f"it differs from the original in the {different[0][0]}")
    verdicts = [f"{plural(exact, 'message')} {BYTE_FOR_BYTE}"] * bool(exact or not changed)
    verdicts += [promise_kept(reader, changed)] * bool(changed)
    return ", ".join(verdicts) + f"; {some_of(list(left_out))} left out" * bool(left_out)


def _check_folder(original: Path, copy: Path, origin: object) -> None:
    """`origin` is the recording's own path, which may lie in the folder."""
    if original.is_dir() != copy.is_dir():
        raise MismatchError(f"the original is {'a folder' if original.is_dir() else 'a file'}, and its bag is not")
    folders = storage("folder")
    compared = {part + end for part in folders.part_names(original) for end in ("", *folders.SQLITE_WORKING_FILES)}
    if isinstance(origin, str | os.PathLike) and (own := Path(origin).resolve()).is_relative_to(original.resolve()):
        compared.add(own.relative_to(original.resolve()).as_posix())
    try:
        if differences := list(folder_differences(original, copy, compared)):
            raise MismatchError(some_of(differences))
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from error


def _check_indexes(ours: _Read, theirs: _Read) -> None:
    """If other libraries can read the original, they find no more there than we did, and no less in the copy."""

    def holds(every: Iterable[int], some: Iterable[int]) -> bool:
        return bool(np.isin(np.fromiter(some, np.int64), np.fromiter(every, np.int64)).all())

    try:
        is_seen = holds(theirs.marks, marks_by_index(theirs.path))
    except Exception:
        return
    if not is_seen:
        raise MismatchError("the original's index lists messages that the recording lacks")
    try:
        is_found = holds(marks_by_index(ours.path), ours.marks)
    except Exception as error:
        raise MismatchError(f"other libraries read the original, but not its restored bag: {error!r:.200}") from error
    if not is_found:
        raise MismatchError("the restored bag's index does not list all its messages")


def how_kept(header: Header) -> str:
    """Of clouds that were not kept byte for byte."""
    if header.promise == "rate":
        return "lossy, with as many points"
    return f"within {header.max_error:g}" if header.promise == "error" else "with exact points"


def promise_kept(reader: RecordingReader, clouds: int) -> str:
    said = f"{plural(clouds, 'cloud')} {how_kept(reader.header)}"
    said += ", fields within their tolerances" * reader.file.head.has_tolerances
    return said + ", less some fields" * reader.header.fields_left_out
