"""Where an archive keeps each cloud and file: as a member with a label, or in a block."""

import pickle
from collections import deque
from collections.abc import Iterator
from functools import cached_property

from pccodec.cloud.metadata_bytes import MAX_UNPACKED_BYTES, unpack_metadata
from pccodec.collection.archive.packing import Unpacked
from pccodec.collection.reading import LEAST_BYTES, Reader
from pccodec.decoder.decoding import decoded_bytes, matching
from pccodec.errors import naming
from pccodec.format.archive import ArchiveFile
from pccodec.format.bits import require
from pccodec.format.blocks import keeps_promise
from pccodec.format.bounds import EVERYWHERE, Bounds
from pccodec.format.catalogue import Catalogue
from pccodec.format.file import EncodedFile, VpcFile, open_vpc
from pccodec.format.frame import CodedFrame
from pccodec.format.members import CLOUD, FOLLOWS, REPLACES, STORED, MemberFile
from pccodec.work.tasks import Work

_READ_WHOLE = 1 << 20  # bytes of a cloud, which one read fetches sooner than several fetch its parts


class BlockReader(Reader):
    def __init__(self, file: ArchiveFile, work: Work, max_bytes: int | None) -> None:
        super().__init__(file.header, file.size, work, max_bytes)
        self.file, self._indices = file, file.names or {}
        self.damage = file.damage
        self._latest: tuple[int, Unpacked] | None = None

    def __len__(self) -> int:
        return len(self.file)

    @property
    def points(self) -> int:
        return self.file.head.points

    @property
    def indices(self) -> dict[str, int]:
        return self._indices

    @cached_property
    def catalogue(self) -> Catalogue:
        return self.file.catalogue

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


class MemberReader(Reader):
    def __init__(self, file: MemberFile, work: Work, max_bytes: int | None) -> None:
        super().__init__(file.header, file.size, work, max_bytes)
        self.file, self.damage = file, file.damage
        self.replaced = [member.name for member in file.members if member.flags & REPLACES]

    def __len__(self) -> int:
        return len(self.file)

    @property
    def points(self) -> int:
        return self.file.points

    @property
    def indices(self) -> dict[str, int]:
        return self.file.names or {}

    @cached_property
    def catalogue(self) -> Catalogue:
        return self.file.catalogue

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
