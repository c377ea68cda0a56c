"""Several archives as one: a dataset's shards, or an archive's pool of clouds and its other files."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby

from pccodec.collection.reading import Reader
from pccodec.collection.recording.groups import DecodedFrame
from pccodec.errors import InputError, naming
from pccodec.format.bounds import Bounds
from pccodec.format.catalogue import Catalogue
from pccodec.format.entries import FOLDER
from pccodec.format.file import VpcFile


class JoinedReader(Reader):
    """Their clouds come in turn. Two may hold one name only if the later says that it replaces the earlier."""

    def __init__(self, parts: Sequence[tuple[str | None, Reader]], size: int, max_bytes: int | None) -> None:
        """Each part comes with its path, for errors."""
        self._paths, readers = {reader: path for path, reader in parts}, [reader for _, reader in parts]
        loosest = max(readers, key=lambda x: (bool(len(x)), x.header.promise != "lossless", bool(x.header.tolerances)))
        super().__init__(loosest.header, size, loosest.work, max_bytes)
        self.damage = [f"{path}: {said}" if path else said for path, reader in parts for said in reader.damage]
        self._owners: dict[str, Reader] = {}
        for path, reader in parts:
            entries, replaced = reader.catalogue.entries, set(reader.replaced)
            for name in {**reader.indices, **entries}:
                if (
                    name in self._owners
                    and name not in replaced
                    and (name not in entries or entries[name].kind != FOLDER)
                ):
                    raise InputError(
                        f"{path or 'an archive'} and {self._paths[self._owners[name]] or 'another'} both hold {name!r}"
                    )
                self._owners[name] = reader
        self._clouds = [
            (x, at) for x in readers for at in range(len(x)) if not x.names or self._owners[x.names[at]] is x
        ]
        has_names = all(reader.names for reader in readers if len(reader))
        self._indices = {x.label(at): index for index, (x, at) in enumerate(self._clouds) if has_names}

    def __len__(self) -> int:
        return len(self._clouds)

    @property
    def points(self) -> int:
        return sum(reader.points for reader in self._paths)

    @property
    def indices(self) -> dict[str, int]:
        return self._indices

    @property
    def rated_bytes(self) -> int:
        return sum(reader.rated_bytes for reader in self._paths)

    @cached_property
    def catalogue(self) -> Catalogue:
        clouds = [(index, reader.catalogue, at) for index, (reader, at) in enumerate(self._clouds)]
        owners = [(name, reader.catalogue) for name, reader in self._owners.items()]
        return Catalogue(
            {name: own.files[name] for name, own in owners if name in own.files},
            {name: own.entries[name] for name, own in owners if name in own.entries},
            {index: own.clouds[at] for index, own, at in clouds if at in own.clouds},
            {index: own.checksums[at] for index, own, at in clouds if at in own.checksums},
            frozenset(index for index, own, at in clouds if at in own.ascii),
        )

    def check(self) -> None:
        for reader, path in self._paths.items():
            with naming(path):
                reader.check()

    def bounds(self, index: int) -> Bounds:
        reader, at = self._clouds[index]
        return reader.bounds(at)

    def is_frame(self, index: int) -> bool:
        reader, at = self._clouds[index]
        return reader.is_frame(at)

    def cloud_file(self, index: int) -> bytes:
        reader, at = self._clouds[index]
        with naming(self._paths[reader]):
            return reader.cloud_file(at)

    def opened(self, index: int) -> VpcFile:
        reader, at = self._clouds[index]
        with naming(self._paths[reader]):
            return reader.opened(at)

    def frames(self, indices: Iterable[int]) -> Iterator[DecodedFrame]:
        for reader, run in groupby((self._clouds[index] for index in indices), lambda place: place[0]):
            with naming(self._paths[reader]):
                yield from reader.frames(at for _, at in run)

    def stored_pieces(self, name: str) -> Iterator[bytes]:
        with naming(self._paths[self._owners[name]]):
            yield from self._owners[name].stored_pieces(name)
