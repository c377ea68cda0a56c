"""From a recording back to its bag: all of it, a clip, or what is intact."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pccodec.collection.bags.excerpts import clip_records
from pccodec.collection.bags.records import Message, Record
from pccodec.collection.bags.salvage import SalvagedBag
from pccodec.collection.bags.stored import stored_records
from pccodec.collection.bags.writing import EXCERPT, write_bag
from pccodec.collection.recording.reading import RecordingReader


class RestoredBag(NamedTuple):
    messages: int
    points: int
    notes: list[str]
    frames: list[int]  # that are intact, though their messages are not


def restore_bag(reader: RecordingReader, target: Path, format: str, overwrite: bool, origin: object) -> RestoredBag:
    salvaged, source, messages, points = None, EXCERPT, 0, 0
    if reader.clip:
        found = clip_records(reader, reader.clip)
    else:
        reader.check()
        salvaged = SalvagedBag(reader) if reader.file.damage.loses_segments else None
        found, source = (salvaged.records(), EXCERPT) if salvaged else (stored_records(reader), reader.bag)

    def counted() -> Iterator[Record]:
        nonlocal messages, points
        for record, header in found:
            messages += isinstance(record, Message)
            points += header.points if header else 0
            yield record

    notes = write_bag(counted(), source, target, format, overwrite, origin)
    reader.damage = [*(salvaged.losses() if salvaged else ()), *reader.damage]
    return RestoredBag(messages, points, notes, salvaged.frames_without_messages() if salvaged else [])
