"""Open a .vpc file of any layout, or several archives as one."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from pccodec.collection.archive.reading import BlockReader, MemberReader
from pccodec.collection.joined import JoinedReader
from pccodec.collection.reading import Reader
from pccodec.collection.recording.reading import RecordingReader
from pccodec.errors import CorruptStreamError, InputError, naming
from pccodec.format.archive import ArchiveFile
from pccodec.format.archive_salvage import salvaged_archive
from pccodec.format.file import Stream, VpcFile, reader_of
from pccodec.format.opening import CollectionFile, open_either
from pccodec.format.recording import RecordingFile
from pccodec.format.recording_salvage import salvaged_recording
from pccodec.format.sources import ByteSource
from pccodec.work.tasks import Work

Streams = Stream | list[Stream] | tuple[Stream, ...]  # a path may be a folder of archives
SHARD, UNFINISHED = re.compile(r"shard-(\d{5,})\.vpc"), ".part"


class Origin(NamedTuple):
    """Where the bytes are. It can be sent to another process."""

    files: list[tuple[str | None, ByteSource]]  # each with its path, if there are several
    notes: list[str]

    @classmethod
    def of(cls, data: Streams) -> "Origin":
        notes = []
        if isinstance(data, str | os.PathLike) and Path(data).is_dir():
            notes = ["its last shard is unfinished, so run `pccodec encode` again"] * bool(shards_in(data, UNFINISHED))
            data = [path for path in sorted(Path(data).glob("*.vpc")) if not path.name.startswith(".")]
            if not data:
                raise InputError(next(iter(notes), "no file in it ends in .vpc"))
        if not isinstance(data, list | tuple):
            return cls([(None, reader_of(data)[0])], notes)
        if not data:
            raise InputError("the list of archives is empty")
        files: list[tuple[str | None, ByteSource]] = []
        for at, each in enumerate(data):
            with naming(label := os.fspath(each) if isinstance(each, str | os.PathLike) else f"archive {at}"):
                files.append((label, reader_of(each)[0]))
        return cls(files, notes)


def shards_in(folder: object, ending: str = "") -> list[Path]:
    """Those that `shard_size` wrote, in order. None if it is no folder."""
    if not (isinstance(folder, str | os.PathLike) and Path(folder).is_dir()):
        return []
    return sorted(x for x in Path(folder).glob(f"shard-*.vpc{ending}") if SHARD.fullmatch(x.name.removesuffix(ending)))


def open_any(
    origin: Origin, work: Work, max_bytes: int | None, topic: str | None = None, salvage: bool = False
) -> VpcFile | Reader:
    """With `salvage`, a reader has what is intact, and says what is not."""
    parts: list[tuple[str | None, Reader]] = []
    lost: list[str] = []
    for path, source in origin.files:
        try:
            with naming(path):
                found = (rescue(source, source.size) for rescue in (salvaged_recording, salvaged_archive) if salvage)
                salvaged = next((each for each in found if each is not None), None)
                file = open_either(source) if salvaged is None else salvaged
                if path is not None and isinstance(file, VpcFile | RecordingFile):
                    raise InputError("it is not an archive, and only archives can be read as one")
                if isinstance(file, VpcFile):
                    return file
                parts.append((path, _reader_for(file, work, max_bytes, topic)))
        except CorruptStreamError as error:
            if not (salvage and len(lost) + 1 < len(origin.files)):
                raise
            lost.append(str(error))
    reader = parts[0][1] if parts[0][0] is None else JoinedReader(parts, sum(x.size for _, x in parts), max_bytes)
    reader.is_salvaged, reader.damage, reader.notes = salvage, [*lost, *reader.damage], [*reader.notes, *origin.notes]
    return reader


def _reader_for(file: CollectionFile, work: Work, max_bytes: int | None, topic: str | None) -> Reader:
    if isinstance(file, RecordingFile):
        return RecordingReader(file, work, max_bytes, topic)
    if topic is not None:
        raise InputError("`topic` is for bags, and it is an archive")
    if isinstance(file, ArchiveFile):
        return BlockReader(file, work, max_bytes)
    members = MemberReader(file, work, max_bytes)
    if file.pool is None:
        return members
    return JoinedReader([(None, BlockReader(file.pool, work, max_bytes)), (None, members)], file.size, max_bytes)
