"""The layout of an archive: clouds in blocks, and a catalogue of stored files."""

import pickle
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property

from pccodec.cloud.metadata_bytes import MAX_UNPACKED_BYTES, unpack_metadata
from pccodec.collection.archive.packing import Unpacked
from pccodec.collection.reading import LEAST_BYTES, Reader
from pccodec.decoder.decoding import decoded_bytes, matching
from pccodec.format.archive import ArchiveFile
from pccodec.format.bits import require
from pccodec.format.bounds import EVERYWHERE, Bounds
from pccodec.format.catalogue import Catalogue
from pccodec.format.file import EncodedFile
from pccodec.format.frame import CodedFrame
from pccodec.work.tasks import Work


class BlockReader(Reader):
    def __init__(self, file: ArchiveFile, work: Work, max_bytes: int | None) -> None:
        super().__init__(file.head.shared.header, file.opened.size, work, max_bytes)
        self.file, self._indices = file, file.names or {}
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

    def bounds(self, index: int) -> Bounds:
        return self.file.bounds[self.file.locate(index)[0]] if self.file.bounds else EVERYWHERE

    def lineage(self, index: int) -> range:
        groups = self.catalogue.groups
        at = bisect_right(groups, index, key=lambda group: group.start)
        return range(groups[at - 1].start, index + 1) if at and index in groups[at - 1] else range(0)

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
