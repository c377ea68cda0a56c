"""Where an archive keeps each cloud and file: as a member with a label, or in a block."""

import pickle
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Generic, TypeVar

from pccodec.cloud.metadata_bytes import MAX_UNPACKED_BYTES, unpack_metadata
from pccodec.collection.archive.packing import Unpacked
from pccodec.collection.reading import LEAST_BYTES, Reader
from pccodec.collection.recording.groups import DecodedFrame, GroupDecoder
from pccodec.decoder.decoding import decoded_bytes, matching
from pccodec.encoder.encoding import Request, encode_source
from pccodec.errors import naming
from pccodec.format.archive import ArchiveFile
from pccodec.format.bits import require
from pccodec.format.blocks import keeps_promise
from pccodec.format.bounds import EVERYWHERE, Bounds
from pccodec.format.catalogue import Catalogue
from pccodec.format.file import EncodedFile, VpcFile, open_vpc
from pccodec.format.frame import CodedFrame
from pccodec.format.members import CLOUD, FOLLOWS, REPLACES, STORED, MemberFile
from pccodec.io import Source
from pccodec.work.tasks import Work

Layout = TypeVar("Layout", ArchiveFile, MemberFile)
_READ_WHOLE = 1 << 20  # bytes of a cloud, which one read fetches sooner than several fetch its parts


class _ArchiveReader(Reader, Generic[Layout]):
    """In either layout, the catalogue says which clouds are stored and which are frames of a group."""

    def __init__(self, file: Layout, work: Work, max_bytes: int | None) -> None:
        super().__init__(file.header, file.size, work, max_bytes)
        self.file: Layout = file
        self.damage, self._indices = file.damage, file.names or {}
        self._groups = GroupDecoder(self, work, self.limit)

    def __len__(self) -> int:
        return len(self.file)

    @property
    def points(self) -> int:
        return self.file.points

    @property
    def indices(self) -> dict[str, int]:
        return self._indices

    @cached_property
    def catalogue(self) -> Catalogue:
        return self.file.catalogue

    def lineage(self, index: int) -> Sequence[int]:
        """The frames from its key frame to itself. Empty for a cloud that is in no group."""
        groups = self.catalogue.groups
        at = bisect_right(groups, index, key=lambda group: group.start)
        return range(groups[at - 1].start, index + 1) if at and index in groups[at - 1] else range(0)

    def track(self, index: int) -> int:
        return 0

    def frame(self, index: int, before: EncodedFile | None) -> CodedFrame:
        return CodedFrame(open_vpc(self.own_file(index)).read_whole())

    def is_frame(self, index: int) -> bool:
        return bool(self.lineage(index))

    def frames(self, indices: Iterable[int]) -> Iterator[DecodedFrame]:
        return self._groups.frames(list(indices))

    def cloud_file(self, index: int) -> bytes:
        if index in self.catalogue.clouds:
            return encode_source(Source.of(self._stored_cloud(index)), Request(), self.work).file.to_bytes()
        return self._groups.file(index) if self.is_frame(index) else self.own_file(index)


class BlockReader(_ArchiveReader[ArchiveFile]):
    _latest: tuple[int, Unpacked] | None = None

    @property
    def rated_bytes(self) -> int:
        parts = self.file.part_sizes  # stored files may come on top, and with them the head
        return self.size - (parts["files"] and parts["files"] + parts["header"])

    def bounds(self, index: int) -> Bounds:
        return self.file.bounds[self.file.locate(index)[0]] if self.file.bounds else EVERYWHERE

    def frame(self, index: int, before: EncodedFile | None) -> CodedFrame:
        unpacked, place = self._block_of(index)
        return CodedFrame(unpacked.block.clouds[place])

    def own_file(self, index: int) -> bytes:
        unpacked, place = self._block_of(index)
        return unpacked.file(place)

    def _block_of(self, index: int) -> tuple[Unpacked, int]:
        """With the cloud's place there."""
        number, place = self.file.locate(index)
        latest = self._latest  # read once, since another thread may replace it
        if latest is None or latest[0] != number:
            networks = matching(self.header, self.work.networks)
            self._latest = latest = number, Unpacked(self.file.block(number), networks)
        return latest[1], place

    def stored_pieces(self, name: str) -> Iterator[bytes]:
        return self.file.stored.pieces(*self.catalogue.files[name])

    def check(self) -> None:
        self.refuse_beyond(LEAST_BYTES * len(self))
        catalogue, metadata = self.catalogue, self.file.shared.metadata
        # Stored once, but restored with every cloud that has it.
        unpacked = len(pickle.dumps(unpack_metadata(metadata, min(self.limit, MAX_UNPACKED_BYTES))))
        points = sum(cloud.points for cloud in catalogue.clouds.values())
        size = self.file.head.stored_bytes + LEAST_BYTES * (len(catalogue.entries) - len(catalogue.clouds))
        self.refuse_beyond(size)
        self.file.check_stored()
        for number in range(len(self.file.head.counts)):
            for cloud in self.file.block(number).clouds:
                points += cloud.points
                size += max(decoded_bytes(cloud.contents()[0]) + unpacked * (cloud.metadata == metadata), LEAST_BYTES)
            self.refuse_beyond(size)
        require(points == self.points, "its count of points is not that of its clouds")


class MemberReader(_ArchiveReader[MemberFile]):
    def __init__(self, file: MemberFile, work: Work, max_bytes: int | None) -> None:
        super().__init__(file, work, max_bytes)
        self.replaced = [member.name for member in file.members if member.flags & REPLACES]

    @property
    def rated_bytes(self) -> int:
        """Other files may come on top, and with them, or in a shard, its head and its contents."""
        own = [member.size for member in self.file.members if member.kind == CLOUD]
        return self.size if len(own) == len(self.file.members) and not self.file.head.options else sum(own)

    def bounds(self, index: int) -> Bounds:
        return self.file.clouds[index].bounds

    def own_file(self, index: int) -> bytes:
        return self.file.body(self.file.clouds[index])

    def opened(self, index: int) -> VpcFile:
        member = self.file.clouds[index]
        is_long = member.kind == CLOUD and member.size > _READ_WHOLE and not self.is_frame(index)
        return open_vpc(self.file.window(member)) if is_long else super().opened(index)

    def stored_pieces(self, name: str) -> Iterator[bytes]:
        return self.file.stored_pieces(self.file.members[self.catalogue.files[name].start])

    def check(self) -> None:
        size = sum(max(LEAST_BYTES, member.amount * (member.kind == STORED)) for member in self.file.members)
        self.refuse_beyond(size)
        for member in self.file.members:
            with naming(member.name):
                deque(self.file.payloads(member), 0)
                if member.kind == CLOUD:
                    header = open_vpc(self.file.window(member)).header
                    require(keeps_promise(header, self.header), "a cloud breaks the archive's promise")
                    is_as_labelled = (header.points, header.follows) == (member.amount, bool(member.flags & FOLLOWS))
                    require(is_as_labelled, "a cloud is not as its label says")
                    size += max(decoded_bytes(header) - LEAST_BYTES, 0)
            self.refuse_beyond(size)
