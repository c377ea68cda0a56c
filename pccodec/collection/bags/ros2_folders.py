"""ROS 2's bag folders: metadata.yaml, the files of messages that it lists, and whatever else lies with them."""

import copy
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

import zstandard
from ruamel.yaml import YAML, YAMLError

from pccodec.collection.bags import FOLDER_KEY, FOLDER_METADATA, mcap_files, sqlite_files
from pccodec.collection.bags.records import (
    LARGEST_RECORD,
    PIECE_BYTES,
    FilePiece,
    FolderName,
    Message,
    Part,
    Record,
    refuse_large,
)
from pccodec.collection.bags.topics import Topics
from pccodec.collection.folders import list_inputs
from pccodec.errors import InputError, naming
from pccodec.format.entries import FILE
from pccodec.format.names import numbered

_FORMATS, _FILES = {"sqlite3": "db3", "mcap": "mcap"}, {"db3": sqlite_files, "mcap": mcap_files}
SQLITE_WORKING_FILES = ("-wal", "-shm")  # what they hold is read with the database


def read(path: Path, name: str) -> Iterator[Record]:
    parts, listing = part_names(path), list_inputs([path], ".pccodec-*.part", keep_links=True)  # that is the output
    working = {f"{part}{end}" for part in parts for end in SQLITE_WORKING_FILES}
    for own, (kind, mode, time, link) in listing.entries.items():
        if own in parts or kind != FILE:
            yield FolderName(own, kind, mode, time or 0, link, -1)
        elif own not in working:
            with Path(listing.files[own]).open("rb") as file:
                yield FolderName(own, kind, mode, time or 0, link, size := os.fstat(file.fileno()).st_size)
                for start in range(0, size or 1, PIECE_BYTES):
                    if len(piece := file.read(wanted := min(PIECE_BYTES, size - start))) < wanted:
                        raise InputError(f"{own}: it changed while it was being read")
                    yield FilePiece(own, piece)
    yield from read_parts(path, name)


def part_names(folder: Path) -> list[str]:
    """Of its files of messages."""
    return _listed(folder)[1]


def read_parts(path: Path, name: str) -> Iterator[Record]:
    format, files, mode = _listed(path)
    for own in files:
        with naming(own):
            try:
                yield from _read_part(path, own, format, mode)
            except zstandard.ZstdError as error:
                raise InputError(f"it is damaged: {error}") from error


def _listed(folder: Path) -> tuple[str, list[str], str]:
    """The format of its files of messages, their names, and what is compressed: "file", "message" or nothing."""
    try:
        facts = YAML(typ="safe").load(folder / FOLDER_METADATA)[FOLDER_KEY]
        kind, mode = str(facts["storage_identifier"]), str(facts.get("compression_mode") or "").lower()
        # Early releases put the folder's own name first.
        files = [PurePosixPath(name).name for name in facts["relative_file_paths"]]
    except (YAMLError, LookupError, TypeError, AttributeError, ValueError, RecursionError) as error:
        raise InputError(f"its {FOLDER_METADATA} is damaged: {error}") from error
    if kind not in _FORMATS:
        raise InputError(f"its storage is {kind!r:.40}, not sqlite3 or mcap")
    return _FORMATS[kind], list(dict.fromkeys(files)), mode if mode in ("file", "message") else ""


def _read_part(folder: Path, name: str, format: str, mode: str) -> Iterator[Record]:
    with TemporaryDirectory() as scratch:
        path = folder / name
        if mode == "file":
            with zstandard.open(folder / name) as packed, (path := Path(scratch, "part")).open("wb") as plain:
                shutil.copyfileobj(packed, plain)
        for record in _FILES[format].read(path, name):
            if isinstance(record, Part):
                record = record._replace(settings=record.settings | {"zstd": mode})
            elif isinstance(record, Message) and mode == "message":
                refuse_large(zstandard.frame_content_size(record.data))
                record = record._replace(data=zstandard.decompress(record.data, LARGEST_RECORD))
            yield record


def place(folder: Path, name: str) -> Path:
    numbered([name], plain=os.name != "posix")
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    return folder / name


def write(folder: Path, part: Part, records: Iterable[Record]) -> None:
    """One of its files of messages."""
    path, mode = place(folder, part.name), part.settings.get("zstd")
    if mode == "message":
        records = (x._replace(data=zstandard.compress(x.data)) if isinstance(x, Message) else x for x in records)
    if path.exists():
        raise InputError(f"two of its files are called {part.name!r}")
    if mode != "file":
        _FILES[part.format].write(path, part, records)
        return
    with TemporaryDirectory(dir=folder) as scratch, path.open("xb") as packed:
        _FILES[part.format].write(draft := Path(scratch, "part"), part, records)
        with draft.open("rb") as plain:
            zstandard.ZstdCompressor().copy_stream(plain, packed, size=draft.stat().st_size)


def _described(seen: Topics) -> list[dict[str, Any]]:
    channels = {connection.track: connection.channel for connection in seen.connections}
    return [
        {
            "topic_metadata": {
                "name": topic.name,
                "type": topic.type,
                "serialization_format": channels[track].encoding,
                "offered_qos_profiles": channels[track].metadata.get("offered_qos_profiles", ""),
                "type_description_hash": channels[track].metadata.get("topic_type_hash", ""),
            },
            "message_count": topic.messages,
        }
        for track, topic in enumerate(seen.listed)
    ]


def write_metadata(folder: Path, part: Part, seen: Topics) -> None:
    """For a folder that is made from a lone file."""
    topics, times = _described(seen), [time for topic in seen.listed if topic.messages for time in topic[-2:]]
    start, end = min(times, default=0), max(times, default=0)
    yaml = YAML(typ="safe")
    yaml.default_flow_style = False
    profiles = [topic["topic_metadata"] for topic in topics]
    # From version 9 on, the policies are words and not numbers, and are not wrapped in a string.
    in_words = any(re.search("history: [a-z]", own["offered_qos_profiles"]) for own in profiles)
    for own in profiles if in_words else ():
        try:
            own["offered_qos_profiles"] = yaml.load(own["offered_qos_profiles"]) or []
        except (YAMLError, RecursionError) as error:
            raise InputError(f"the quality of service of {own['name']!r:.200} is damaged") from error
    span = {
        "starting_time": {"nanoseconds_since_epoch": start},
        "duration": {"nanoseconds": end - start},
        "message_count": sum(topic["message_count"] for topic in topics),
    }
    facts = span | {
        "version": 9 if in_words else 8,
        "storage_identifier": "mcap" if part.format == "mcap" else "sqlite3",
        "relative_file_paths": [part.name],
        "files": [{"path": part.name} | copy.deepcopy(span)],
        "topics_with_message_count": topics,
        "compression_format": "",
        "compression_mode": "",
        "custom_data": None,
        "ros_distro": "",
    }
    yaml.dump({FOLDER_KEY: facts}, folder / FOLDER_METADATA)
