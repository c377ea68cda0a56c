"""A recording against its bag."""

import hashlib
import os
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from pccodec.cloud.points import PointCloud, is_finite
from pccodec.collection.bags.encoding import bag_records
from pccodec.collection.bags.records import Channel, Message, Part, Record, Schema
from pccodec.collection.bags.restoring import stored_records
from pccodec.collection.bags.topics import Topics
from pccodec.collection.batch.inputs import Input
from pccodec.collection.recording.cloud_messages import CloudMessage, parse
from pccodec.collection.recording.point_layout import PointLayout
from pccodec.collection.recording.reading import RecordingReader
from pccodec.errors import InputError, MismatchError, naming
from pccodec.format.header import Header
from pccodec.format.recording import time_text
from pccodec.io import Source
from pccodec.verification.cloud import BYTE_FOR_BYTE, check_cloud


class _Logged(NamedTuple):
    channel: Channel
    facts: tuple[Any, ...]  # all but its data, with no number that a writer is free to choose
    data: bytes
    header: Header | None


def _messages(records: Iterable[tuple[Record, Header | None]], others: Counter[Any]) -> Iterator[_Logged]:
    """The other records are counted in `others`, since a writer may put them between any two messages."""
    topics, channels = Topics(), dict[int, bytes]()
    for record, header in records:
        topics.see(record)
        if isinstance(record, Message):
            facts = channels[record.channel], *record[1:-1]
            yield _Logged(topics.channels[record.channel], facts, record.data, header)
        elif isinstance(record, Channel):
            described = record[2:4], sorted(record.metadata.items()), topics.schemas[record.schema][1:]
            channels[record.id] = _digest(described)
            others[f"definition of {record.topic}", channels[record.id]] += 1
        elif not isinstance(record, Part | Schema):
            others[f"{type(record).__name__.lower()} {record.name!r}", _digest(record)] += 1


def _digest(value: object) -> bytes:
    return hashlib.sha256(ascii(value).encode()).digest()


def check_bag(reader: RecordingReader, bag: object) -> str | None:
    """Raises unless it decodes, and keeps its promise for `bag` if that is given. Then says what holds."""
    if bag is None:
        deque(stored_records(reader), 0)
        return None
    if not isinstance(bag, str | os.PathLike):
        raise InputError("it holds a bag, so `against` must be the path of one")
    path = Path(bag)
    ours, theirs, notes = Counter[Any](), Counter[Any](), list[str]()

    def originals() -> Iterator[_Logged]:
        with naming(path):
            yield from _messages(((record, None) for record in bag_records(path, notes)), theirs)

    exact = changed = 0
    for number, (kept, original) in enumerate(zip_longest(_messages(stored_records(reader), ours), originals())):
        if kept is None or original is None:
            raise MismatchError(f"the original has {'more than' if kept is None else 'only'} {number:,} messages")
        with naming(f"message {number:,}, on {original.channel.topic} at {time_text(original.facts[1])}"):
            if kept.facts != original.facts:
                raise MismatchError("it has another topic, type or time than the original")
            if kept.data == original.data:
                exact += 1
                continue
            _check_message(kept, original, reader)
            changed += 1
    if different := [*(theirs - ours), *(ours - theirs)]:
        raise MismatchError(f"it differs from the original in the {different[0][0]}")
    verdicts = [f"{exact:,} message{'s' * (exact != 1)} {BYTE_FOR_BYTE}"] * bool(exact or not changed)
    verdicts += [promise_kept(reader, changed)] * bool(changed)
    return "; ".join([", ".join(verdicts), *dict.fromkeys(notes)])


def _check_message(kept: _Logged, original: _Logged, reader: RecordingReader) -> None:
    if kept.header is None or reader.file.head.keeps_everything:
        raise MismatchError("its bytes differ")
    try:
        (ours, decoded), (theirs, cloud) = _cloud_in(kept), _cloud_in(original)
    except InputError as error:
        raise MismatchError(f"its bytes differ, and {error}") from error
    may_change = {"fields": (), "height": 0, "width": 0, "row_step": 0, "data_size": 0, "is_dense": 0}
    is_same_shape = len(decoded) < len(cloud) or not kept.header.ordered or ours.height == theirs.height
    if ours._replace(**may_change) != theirs._replace(**may_change) or not is_same_shape:  # type: ignore[arg-type]
        raise MismatchError("it differs in more than its points")
    if reader.file.head.header.promise == "rate" and len(decoded) < len(cloud):  # even if it was then kept exactly
        cloud = cloud[is_finite(cloud.xyz)]
    header = replace(kept.header, fields_left_out=reader.file.head.header.fields_left_out)
    check_cloud(Source.of(decoded), header, Input(cloud, "the original"))


def _cloud_in(logged: _Logged) -> tuple[CloudMessage, PointCloud]:
    message, start = parse(logged.data, logged.channel.encoding)
    cloud = PointLayout(message).cloud(memoryview(logged.data)[start : start + message.data_size], {})
    return message, PointCloud(cloud.xyz, cloud.fields)


def promise_kept(reader: RecordingReader, clouds: int) -> str:
    header, is_loose = reader.file.head.header, reader.file.head.has_tolerances
    how = {
        "rate": "lossy, with as many points",
        "error": f"within {header.max_error:g}",
        "lossless": "with exact points",
    }
    return (
        f"{clouds:,} cloud{'s' * (clouds != 1)} {how[header.promise]}"
        + ", fields within their tolerances" * is_loose
        + ", less some fields" * header.fields_left_out
    )
