"""Open a .vpc file of any kind."""

from pccodec.errors import InputError
from pccodec.format.archive import ArchiveFile
from pccodec.format.file import Stream, VpcFile, reader_of
from pccodec.format.header import IsArchiveError
from pccodec.format.kinds import MEMBERS, RECORDING, OtherKindError
from pccodec.format.members import MemberFile
from pccodec.format.recording import RecordingFile

CollectionFile = ArchiveFile | MemberFile | RecordingFile


def open_either(stream: Stream) -> VpcFile | CollectionFile:
    reader = reader_of(stream)  # once, since a pipe cannot be read again
    try:
        return VpcFile.read_by(*reader)
    except IsArchiveError:
        pass
    try:
        return ArchiveFile.read_by(*reader)
    except OtherKindError as error:
        kind = error.kind
    if kind not in (MEMBERS, RECORDING):
        raise InputError(f"it is {kind}, which only pccodec.StreamDecoder reads")
    return MemberFile.read_by(*reader) if kind == MEMBERS else RecordingFile.read_by(*reader)


def as_shard(file: VpcFile | CollectionFile) -> ArchiveFile | MemberFile:
    if isinstance(file, VpcFile | RecordingFile):
        raise InputError("it is not an archive, and only archives can be read as one")
    return file
