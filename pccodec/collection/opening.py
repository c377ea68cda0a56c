"""Open a .vpc file of any layout, or several archives as one."""

from pccodec.collection.archive.reading import BlockReader, MemberReader
from pccodec.collection.joined import JoinedReader
from pccodec.collection.reading import Reader
from pccodec.collection.recording.reading import RecordingReader
from pccodec.errors import CorruptStreamError, InputError, naming
from pccodec.format.archive import ArchiveFile
from pccodec.format.archive_salvage import salvaged_archive
from pccodec.format.file import VpcFile
from pccodec.format.opening import CollectionFile, as_shard, open_either
from pccodec.format.origin import Origin
from pccodec.format.recording import RecordingFile
from pccodec.format.recording_salvage import salvaged_recording
from pccodec.work.tasks import Work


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
                if path is not None:
                    as_shard(file)
                if isinstance(file, VpcFile):
                    return file
                parts.append((path, _reader_for(file, work, max_bytes, topic)))
        except CorruptStreamError as error:
            if not (salvage and len(lost) + 1 < len(origin.files)):
                raise
            lost.append(str(error))
    reader = parts[0][1] if parts[0][0] is None else JoinedReader(parts, sum(x.size for _, x in parts), max_bytes)
    reader.is_salvaged, reader.damage = salvage, [*origin.missing, *lost, *reader.damage]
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
