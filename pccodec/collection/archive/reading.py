"""From an archive to the files, and then the points, of its clouds."""

import operator
import pickle
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

from pccodec.cloud.metadata_bytes import MAX_UNPACKED_BYTES, unpack_metadata
from pccodec.cloud.points import PointCloud
from pccodec.collection.archive.folders import has_suffix
from pccodec.collection.archive.packing import Unpacked
from pccodec.collection.batch.decoding import decode_files
from pccodec.collection.recording.groups import DecodedFrame, GroupDecoder
from pccodec.decoder.decoding import Selection, byte_limit, decode_source, decoded_bytes, gathered, matching
from pccodec.encoder.encoding import Request, encode_source
from pccodec.errors import CorruptStreamError, InputError, UnsupportedError
from pccodec.format.archive import ArchiveFile
from pccodec.format.bits import require
from pccodec.format.file import EncodedFile, open_vpc
from pccodec.format.frame import CodedFrame
from pccodec.io import Source, open_cloud, suffix_of
from pccodec.io.atomic import replacing
from pccodec.work.tasks import Work

LEAST_BYTES = 1 << 14  # that a cloud counts for, since even an empty one takes time and becomes a file


class UnknownNameError(InputError, KeyError):
    __str__ = InputError.__str__  # a KeyError would quote its message


class UnknownIndexError(InputError, IndexError):
    pass


def index_of(key: int | str, names: dict[str, int] | None, count: int) -> int:
    if isinstance(key, str):
        if not names or key not in names:
            raise UnknownNameError(f"no cloud is called {key!r}" if names else "its clouds have no names")
        return names[key]
    if not -count <= operator.index(key) < count:
        raise UnknownIndexError(f"there is no cloud {key}; they are numbered from 0 to {count - 1}")
    return operator.index(key) % count


class Reader:
    def __init__(self, file: ArchiveFile, work: Work, max_bytes: int | None) -> None:
        self.file, self._work = file, work
        self.names = list(file.names) if file.names else None
        self._limit = byte_limit(file.opened.size, Selection(max_bytes=max_bytes).max_bytes)
        self._latest: tuple[int, Unpacked] | None = None
        self._frames = GroupDecoder(self, work, self._limit)

    @cached_property
    def other_files(self) -> dict[str, None]:
        return dict.fromkeys(self.file.catalogue.other_files)

    def __len__(self) -> int:
        return len(self.file)

    @property
    def indices(self) -> dict[str, int]:
        return self.file.names or {}

    def index(self, key: int | str) -> int:
        return index_of(key, self.file.names, len(self.file))

    def cloud_file(self, index: int) -> bytes:
        if index in self.file.catalogue.clouds:
            return encode_source(Source.of(self._stored_cloud(index)), Request(), self._work).file.to_bytes()
        if self.is_frame(index):
            return self._frames.file(index)
        block, place = self._block_of(index)
        return block.file(place)

    def _block_of(self, index: int) -> tuple[Unpacked, int]:
        """With the cloud's place there."""
        number, place = self.file.locate(index)
        latest = self._latest  # read once, since another thread may replace it
        if latest is None or latest[0] != number:
            networks = matching(self.file.shared.header, self._work.networks)
            self._latest = latest = number, Unpacked(self.file.block(number), networks)
        return latest[1], place

    def lineage(self, index: int) -> range:
        """From its key frame to itself. Empty for a cloud that is in no group."""
        groups = self.file.catalogue.groups
        at = bisect_right(groups, index, key=lambda group: group.start)
        return range(groups[at - 1].start, index + 1) if at and index in groups[at - 1] else range(0)

    def is_frame(self, index: int) -> bool:
        return bool(self.lineage(index))

    def track(self, index: int) -> int:
        return 0

    def frame(self, index: int, before: EncodedFile | None) -> CodedFrame:
        unpacked, place = self._block_of(index)
        return CodedFrame(unpacked.block.clouds[place])

    def frames(self, indices: Sequence[int]) -> Iterator[DecodedFrame]:
        return self._frames.frames(indices)

    def sources(self, indices: Iterable[int]) -> Iterator[Source]:
        stored = self.file.catalogue.clouds
        for (is_stored, is_frame), run in groupby(indices, lambda index: (index in stored, self.is_frame(index))):
            if is_stored:
                yield from (Source.of(self._stored_cloud(index)) for index in run)
            elif is_frame:
                yield from (Source.of(frame.cloud) for frame in self.frames(list(run)))
            else:
                yield from decode_files(((self.label(at), self.cloud_file(at)) for at in run), self._work, self._limit)

    def selected(self, index: int, selection: Selection) -> PointCloud:
        """The points of one cloud that are in a box."""
        if index not in self.file.catalogue.clouds and not self.is_frame(index):
            return gathered(decode_source(open_vpc(self.cloud_file(index)), self._work, selection).source)
        cloud = gathered(next(self.sources([index])))
        cloud.metadata = cloud.metadata.for_moved_points()
        return selection.forgiving(cloud).inside(cloud)

    def label(self, index: int) -> str:
        return self.names[index] if self.names else f"cloud {index}"

    def stored_file(self, name: str) -> Iterator[bytes]:
        """In pieces."""
        if name not in self.file.catalogue.files:
            raise UnknownNameError(f"no stored file is called {name!r}")
        start, size, _ = self.file.catalogue.files[name]
        self._refuse_beyond(size)
        return self.file.stored.pieces(start, size)

    def _stored_cloud(self, index: int) -> PointCloud:
        name, points = self.file.catalogue.clouds[index]
        with TemporaryDirectory() as folder:  # readers take paths
            path = Path(folder, f"cloud{suffix_of(name) if has_suffix(name) else ''}")
            with replacing(path, overwrite=False) as file:
                file.writelines(self.stored_file(name))
            try:
                source = open_cloud(path, columns=self.file.catalogue.columns or None)
                require(source.count == points, "a stored cloud has another count of points")
                self._refuse_beyond(points * 12)
                return source.read()
            except InputError as error:
                raise CorruptStreamError(str(error).replace(str(path), name, 1)) from error

    def check(self) -> None:
        """Before decoding everything: every block is whole, and together they stay within the limit."""
        self._refuse_beyond(LEAST_BYTES * len(self.file))
        catalogue = self.file.catalogue
        metadata = self.file.shared.metadata
        # Stored once, but restored with every cloud that has it.
        unpacked = len(pickle.dumps(unpack_metadata(metadata, min(self._limit, MAX_UNPACKED_BYTES))))
        points = sum(cloud.points for cloud in catalogue.clouds.values())
        size = self.file.head.stored_bytes + LEAST_BYTES * (len(catalogue.other_files) + len(catalogue.folders))
        self._refuse_beyond(size)
        self.file.check_stored()
        for number in range(len(self.file.head.counts)):
            for cloud in self.file.block(number).clouds:
                points += cloud.points
                size += max(decoded_bytes(cloud.contents()[0]) + unpacked * (cloud.metadata == metadata), LEAST_BYTES)
            self._refuse_beyond(size)
        require(points == self.file.head.points, "its count of points is not that of its clouds")

    def _refuse_beyond(self, size: int) -> None:
        if size > self._limit:
            raise UnsupportedError(
                f"its {len(self.file):,} clouds{' and other files' * bool(self.file.head.stored_bytes)} claim more"
                f" than the limit of {self._limit:,} bytes; if you trust it, raise the limit with `max_bytes`"
            )
