"""The reader for each layout."""

from pccodec.collection.archive.reading import BlockReader
from pccodec.collection.reading import Reader
from pccodec.collection.recording.reading import RecordingReader
from pccodec.errors import InputError
from pccodec.format.opening import CollectionFile
from pccodec.format.recording import RecordingFile
from pccodec.work.tasks import Work


def reader_for(file: CollectionFile, work: Work, max_bytes: int | None, topic: str | None = None) -> Reader:
    if isinstance(file, RecordingFile):
        return RecordingReader(file, work, max_bytes, topic)
    if topic is not None:
        raise InputError("`topic` is for bags, and it is an archive")
    return BlockReader(file, work, max_bytes)
