"""Open a .vpc file of any kind."""

from pccodec.container.archive import ArchiveFile
from pccodec.container.envelope import ReadAt
from pccodec.container.file import Stream, VpcFile, reader_of
from pccodec.container.header import IsArchiveError
from pccodec.container.kinds import RECORDING, OtherKindError
from pccodec.container.recording import RecordingFile
from pccodec.errors import InputError


def open_either(stream: Stream) -> VpcFile | ArchiveFile | RecordingFile:
    reader = reader_of(stream)  # once, since a pipe cannot be read again
    try:
        return VpcFile.read_by(*reader)
    except IsArchiveError:
        pass
    return open_clouds(*reader)


def open_clouds(read_at: ReadAt, size: int) -> ArchiveFile | RecordingFile:
    try:
        return ArchiveFile.read_by(read_at, size)
    except OtherKindError as error:
        if error.kind != RECORDING:
            raise InputError(f"it is {error.kind}, which only pccodec.StreamDecoder reads") from None
    return RecordingFile.read_by(read_at, size)
