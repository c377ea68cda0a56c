"""The clouds and other files of a .vpc file that holds many, whatever its layout."""

import binascii
import operator
import warnings
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator, Sequence
from functools import cached_property
from io import BytesIO
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

from pccodec.cloud.points import PointCloud
from pccodec.collection.batch.decoding import decode_files
from pccodec.collection.folders import has_suffix, led_to
from pccodec.collection.recording.groups import DecodedFrame
from pccodec.collection.same_bytes import restore_cloud
from pccodec.decoder.decoding import Selection, byte_limit
from pccodec.errors import CorruptStreamError, InputError, UnsupportedError
from pccodec.format.bits import require
from pccodec.format.bounds import EVERYWHERE, Bounds
from pccodec.format.catalogue import Catalogue
from pccodec.format.entries import FolderEntry, folders_above
from pccodec.format.file import VpcFile, open_vpc
from pccodec.format.header import Header
from pccodec.io import Source, open_cloud, suffix_of
from pccodec.io.atomic import replacing
from pccodec.work.tasks import Work

LEAST_BYTES = 1 << 14  # that a cloud counts for, since even an empty one takes time and becomes a file
NOT_THE_SAME_BYTES = "the same points, but not byte for byte"  # as when a later lazrs compresses them differently
_MOST_LINKS = 40  # in one name, as on Linux


class UnknownNameError(InputError, KeyError):
    __str__ = InputError.__str__  # a KeyError would quote its message


class UnknownIndexError(InputError, IndexError):
    pass


class Reader(ABC):
    """A cloud is a file of its own, a frame of a group, or a stored file. A layout says which, and finds its bytes."""

    bag = ""  # the kind of bag that it is restored as, if any
    is_recorded = False  # then its names and the clouds' times are ours, not the originals'
    notes: Sequence[str] = ()  # on a recording as a whole
    damage: Sequence[str] = ()  # what salvage found on opening it
    replaced: Sequence[str | int] = ()  # the files of earlier shards that it has anew
    is_salvaged = False  # then a file that is damaged is passed over, and named

    def __init__(self, header: Header, size: int, work: Work, max_bytes: int | None) -> None:
        """`header` has the promise that all its clouds keep."""
        self.header, self.size, self.work = header, size, work
        self.limit = byte_limit(size, Selection(max_bytes=max_bytes).max_bytes)
        self.progress = work.progress or (lambda *_: None)

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def points(self) -> int: ...

    @property
    @abstractmethod
    def indices(self) -> dict[str, int]:
        """Of the clouds by their names, in order. Empty if they have none."""

    @abstractmethod
    def check(self) -> None:
        """Before decoding everything: it is whole, and stays within the limit."""

    @abstractmethod
    def is_frame(self, index: int) -> bool:
        """Whether it is in a group, and so decoded by `frames`."""

    @abstractmethod
    def frames(self, indices: Iterable[int]) -> Iterator[DecodedFrame]: ...

    @abstractmethod
    def cloud_file(self, index: int) -> bytes:
        """Any cloud as a file of its own, with no further loss."""

    def own_file(self, index: int) -> bytes:
        """Of a cloud that is not stored. A frame's may need those before it."""
        return self.cloud_file(index)

    def stored_pieces(self, name: str) -> Iterator[bytes]:
        """Of one of the catalogue's files."""
        raise NotImplementedError

    def opened(self, index: int) -> VpcFile:
        """For a caller that may need only some of its tiles."""
        return open_vpc(self.cloud_file(index))

    def bounds(self, index: int) -> Bounds:
        return EVERYWHERE

    @property
    def rated_bytes(self) -> int:
        """Those that a rate counts."""
        return self.size

    @cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue()

    @cached_property
    def names(self) -> list[str] | None:
        return list(self.indices) or None

    @cached_property
    def other_files(self) -> dict[str, None]:
        return dict.fromkeys(self.catalogue.other_files)

    def resolved(self, name: str) -> str:
        """With any links in it followed."""
        for _ in range(0 if name in self.indices else _MOST_LINKS):
            above = sorted(folders_above([f"{name}/"]))
            if not (link := next((x for x in above if self.catalogue.entries.get(x, FolderEntry()).link), None)):
                break
            name = f"{led_to(link, self.catalogue.entries[link].link) or '/'}{name[len(link) :]}".removeprefix("./")
        return name

    def index(self, key: int | str) -> int:
        if isinstance(key, str):
            if (name := self.resolved(key)) not in self.indices:
                raise UnknownNameError(f"no cloud is called {key!r}" if self.names else "its clouds have no names")
            return self.indices[name]
        if not -len(self) <= operator.index(key) < len(self):
            raise UnknownIndexError(f"there is no cloud {key}; they are numbered from 0 to {len(self) - 1}")
        return operator.index(key) % len(self)

    def label(self, index: int) -> str:
        return self.names[index] if self.names else f"cloud {index}"

    def file_name(self, index: int, suffix: str = ".ply") -> str:
        """What a cloud is restored as. It gets `suffix` unless its name has a cloud's."""
        if stored := self.catalogue.clouds.get(index):
            return stored.name
        name = self.names[index] if self.names else f"{index:0{len(str(len(self) - 1))}}"
        return name if has_suffix(name) else name + suffix

    def sources(self, indices: Iterable[int]) -> Generator[Source]:
        stored = self.catalogue.clouds
        for (is_stored, is_frame), run in groupby(indices, lambda index: (index in stored, self.is_frame(index))):
            if is_stored:
                yield from (Source.of(self._stored_cloud(index)) for index in run)
            elif is_frame:
                yield from (Source.of(frame.cloud) for frame in self.frames(run))
            else:
                yield from decode_files(((self.label(at), self.own_file(at)) for at in run), self.work, self.limit)

    def stored_file(self, name: str) -> Iterator[bytes]:
        """In pieces."""
        if name not in self.catalogue.files:
            raise UnknownNameError(f"no stored file is called {name!r}")
        self.refuse_beyond(self.catalogue.files[name].size)
        return self.stored_pieces(name)

    def read(self, key: int | str) -> bytes:
        """A file as it is restored."""
        if isinstance(key, str) and (name := self.resolved(key)) in self.catalogue.files:
            return b"".join(self.stored_file(name))
        if isinstance(key, str) and name not in self.indices:
            raise UnknownNameError(f"no file is called {key!r}")
        if (index := self.index(key)) in self.catalogue.clouds:
            return self.read(self.file_name(index))
        restore_cloud(
            file := BytesIO(), self.file_name(index), next(self.sources([index])), index in self.catalogue.ascii
        )
        data = file.getvalue()
        if index in self.catalogue.checksums and binascii.crc32(data) != self.catalogue.checksums[index]:
            warnings.warn(f"{self.label(index)}: {NOT_THE_SAME_BYTES}", stacklevel=3)
        return data

    def _stored_cloud(self, index: int) -> PointCloud:
        name, points, columns = self.catalogue.clouds[index]
        with TemporaryDirectory() as folder:  # readers take paths
            path = Path(folder, f"cloud{suffix_of(name) if has_suffix(name) else ''}")
            with replacing(path, overwrite=False) as file:
                file.writelines(self.stored_file(name))
            try:
                source = open_cloud(path, columns=columns or None)
                require(source.count == points, "a stored cloud has another count of points")
                self.refuse_beyond(points * 12)
                return source.read()
            except InputError as error:
                raise CorruptStreamError(str(error).replace(str(path), name, 1)) from error

    def refuse_beyond(self, size: int) -> None:
        if size > self.limit:
            raise UnsupportedError(
                f"its {len(self):,} clouds{' and other files' * bool(self.bag or self.catalogue.files)} claim more"
                f" than the limit of {self.limit:,} bytes; if you trust it, raise the limit with `max_bytes`"
            )
