"""Open a .vpc file of any kind."""

from pccodec.container.archive import ArchiveFile
from pccodec.container.file import Stream, VpcFile, reader_of
from pccodec.container.header import IsArchiveError
from pccodec.container.kinds import OtherKindError

AnyFile = VpcFile | ArchiveFile
_READERS = {"an archive": ArchiveFile.read_by}  # for each of `KINDS`


def open_either(stream: Stream) -> AnyFile:
    reader = reader_of(stream)  # once, since a pipe cannot be read again
    try:
        return VpcFile.read_by(*reader)
    except IsArchiveError:
        pass
    try:
        return ArchiveFile.read_by(*reader)
    except OtherKindError as error:
        return _READERS[error.kind](*reader)
