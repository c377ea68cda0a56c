"""From an archive to the files, and then the points, of its clouds."""

import operator
import pickle
from collections.abc import Iterable, Iterator

from pccodec.container.archive import ArchiveFile
from pccodec.container.bits import require
from pccodec.datasets.archive.packing import Unpacked
from pccodec.datasets.batch.decoding import decode_files
from pccodec.errors import InputError, UnsupportedError
from pccodec.io import Source
from pccodec.metadata_bytes import MAX_UNPACKED_BYTES, unpack_metadata
from pccodec.pipeline.decoding import Selection, byte_limit, decoded_bytes, matching
from pccodec.pipeline.work import Work

_LEAST_BYTES = 1 << 14  # that a cloud counts for, since even an empty one takes time and becomes a file


class UnknownNameError(InputError, KeyError):
    __str__ = InputError.__str__  # a KeyError would quote its message


class UnknownIndexError(InputError, IndexError):
    pass


class Reader:
    def __init__(self, file: ArchiveFile, work: Work, max_bytes: int | None) -> None:
        self.file, self._work = file, work
        self.names = list(file.names) if file.names else None
        self._limit = byte_limit(file.opened.size, Selection(max_bytes=max_bytes).max_bytes)
        self._latest: tuple[int, Unpacked] | None = None

    def index(self, key: int | str) -> int:
        if isinstance(key, str):
            if not self.file.names or key not in self.file.names:
                raise UnknownNameError(f"no cloud is called {key!r}" if self.names else "its clouds have no names")
            return self.file.names[key]
        count = len(self.file)
        if not -count <= operator.index(key) < count:
            raise UnknownIndexError(f"there is no cloud {key}; they are numbered from 0 to {count - 1}")
        return operator.index(key) % count

    def cloud_file(self, index: int) -> bytes:
        number, place = self.file.locate(index)
        latest = self._latest  # read once, since another thread may replace it
        if latest is None or latest[0] != number:
            networks = matching(self.file.shared.header, self._work.networks)
            self._latest = latest = number, Unpacked(self.file.block(number), networks)
        return latest[1].file(place)

    def sources(self, indices: Iterable[int]) -> Iterator[Source]:
        files = ((self.names[at] if self.names else f"cloud {at}", self.cloud_file(at)) for at in indices)
        return decode_files(files, self._work, self._limit)

    def check(self) -> None:
        """Before decoding everything: every block is whole, and together they stay within the limit."""
        self._refuse_beyond(_LEAST_BYTES * len(self.file))
        metadata = self.file.shared.metadata
        # Stored once, but restored with every cloud that has it.
        unpacked = len(pickle.dumps(unpack_metadata(metadata, min(self._limit, MAX_UNPACKED_BYTES))))
        points = size = 0
        for number in range(len(self.file.head.counts)):
            for cloud in self.file.block(number).clouds:
                points += cloud.points
                size += max(decoded_bytes(cloud.contents()[0]) + unpacked * (cloud.metadata == metadata), _LEAST_BYTES)
            self._refuse_beyond(size)
        require(points == self.file.head.points, "its count of points is not that of its clouds")

    def _refuse_beyond(self, size: int) -> None:
        if size > self._limit:
            raise UnsupportedError(
                f"its {len(self.file):,} clouds claim more than the limit of {self._limit:,} bytes;"
                " if you trust it, raise the limit with `max_bytes`"
            )
