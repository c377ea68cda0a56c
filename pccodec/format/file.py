"""A .vpc file of one cloud: its header, its metadata, and the parts of each tile."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from operator import attrgetter
from typing import Any, Generic, NamedTuple, TypeVar

from pccodec.format.bits import Bits, require
from pccodec.format.envelope import REST, Opened, ReadAt, Span, seal, sealed_size, unseal
from pccodec.format.header import Header, Tile
from pccodec.format.remote import remote_source
from pccodec.format.sources import ByteSource, is_url, local_source
from pccodec.format.sources import Stream as Stream
from pccodec.format.versions import code_header

GEOMETRY, LATENTS, OVERVIEW, FIELDS = range(4)  # the places of a tile's parts
Mode = TypeVar("Mode", bound=Tile)
_WORTH_BOUNDS = 1 << 12  # bytes of a lone tile, of which its bounds then take about 1% at most


class CodedTile(NamedTuple, Generic[Mode]):
    tile: Mode
    geometry: bytes = b""
    latents: bytes = b""
    overview: bytes = b""
    fields: tuple[bytes, ...] = ()

    @property
    def parts(self) -> tuple[bytes, ...]:
        return self.geometry, self.latents, self.overview, *self.fields


def _layout(bits: Bits, header: Header, sizes: Sequence[int], segmented: bool) -> tuple[Header, list[int]]:
    if len(header.tiles) == 1 and sum(sizes) < _WORTH_BOUNDS * (4 if header.promise == "rate" else 1):
        header = replace(header, tiles=(replace(header.tiles[0], bounds=None),))
    header = code_header(bits, header, with_bounds=segmented)
    return header, code_part_sizes(bits, header, sizes, open_ended=not segmented)


def code_part_sizes(bits: Bits, header: Header, sizes: Sequence[int], *, open_ended: bool) -> list[int]:
    """If `open_ended`, the last part that is present needs no size."""
    present = [
        flag
        for tile in header.tiles
        for flag in (tile.has_geometry, tile.prefix > 0, tile.has_overview, *(True for _ in header.fields))
    ]
    last = max((index for index, flag in enumerate(present) if flag and open_ended), default=-1)
    coded = [header.metadata_bytes]
    for index, flag in enumerate(present):
        size = sizes[index + 1] if sizes else 0
        coded.append(REST if index == last else flag and bits.natural(6, size))
    return coded


@dataclass(frozen=True)
class EncodedFile:
    """A file in memory, as its parts. The header's tiles and metadata size are filled in on writing."""

    header: Header
    metadata: bytes = b""
    tiles: Sequence[CodedTile[Any]] = ()

    @classmethod
    def of(cls, header: Header, parts: Sequence[bytes]) -> "EncodedFile":
        """The inverse of `contents`."""
        count = FIELDS + len(header.fields)
        groups = (parts[start : start + count] for start in range(1, len(parts), count))
        tiles = [
            CodedTile(tile, own[GEOMETRY], own[LATENTS], own[OVERVIEW], tuple(own[FIELDS:]))
            for tile, own in zip(header.tiles, groups)
        ]
        return cls(replace(header, metadata_bytes=0, tiles=()), parts[0], tiles)

    def contents(self) -> tuple[Header, list[bytes]]:
        """The whole header, and the parts: the metadata, then each tile's."""
        header = replace(self.header, metadata_bytes=len(self.metadata), tiles=tuple(t.tile for t in self.tiles))
        count = FIELDS + len(header.fields)
        parts = [part for tile in self.tiles for part in (*tile.parts, *[b""] * count)[:count]]
        return header, [self.metadata, *parts]

    @property
    def points(self) -> int:
        return sum(coded.tile.points for coded in self.tiles)

    @cached_property
    def size(self) -> int:
        header, parts = self.contents()
        return sealed_size(_layout, header, [len(part) for part in parts])

    def pieces(self) -> Iterator[bytes]:
        return seal(_layout, *self.contents())

    def to_bytes(self) -> bytes:
        return b"".join(self.pieces())


@dataclass(frozen=True)
class VpcFile:
    """An open file. Parts are read, and checked, only when asked for."""

    opened: Opened[Header]

    @classmethod
    def read_by(cls, read_at: ReadAt, size: int) -> "VpcFile":
        return cls(unseal(_layout, lambda version: Header(version=version), read_at, size))

    @classmethod
    def of(cls, file: EncodedFile) -> "VpcFile":
        """With no need to write it out."""
        header, parts = file.contents()
        spans = list(map(Span, accumulate(map(len, parts), initial=0), map(len, parts)))
        read_at, size = reader_of(b"".join(parts))
        return cls(Opened(header, spans, size, False, read_at))

    def read_whole(self) -> EncodedFile:
        return EncodedFile.of(self.header, self.opened.parts(range(len(self.opened.spans))))

    @property
    def header(self) -> Header:
        return self.opened.head

    def metadata(self) -> bytes:
        return self.opened.part(0)

    def part_numbers(self, tile: int) -> range:
        count = FIELDS + len(self.header.fields)
        return range(1 + tile * count, 1 + (tile + 1) * count)

    def tile(self, index: int, *, fields: Collection[int] | None = None) -> CodedTile[Any]:
        """With the places of some `fields`, others are empty or cut off. The whole cloud's overview is left out."""
        tile, numbers = self.header.tiles[index], self.part_numbers(index)
        places = range(len(self.header.fields)) if fields is None else sorted(fields)
        wanted = [GEOMETRY, LATENTS, *[OVERVIEW] * bool(tile.overview), *(FIELDS + place for place in places)]
        read = dict(zip(wanted, self.opened.parts(numbers[part] for part in wanted)))
        geometry, latents, overview, *own = (read.get(part, b"") for part in range(max(*wanted, OVERVIEW) + 1))
        tile = replace(tile, placement=tile.placement._replace(spacing=0.0)) if tile.placement.spacing else tile
        return CodedTile(tile, geometry, latents, overview, tuple(own))

    @property
    def overview_spacing(self) -> float:
        """0 unless it has a file of some of its points as an overview."""
        return self.header.tiles[0].placement.spacing if self.header.tiles else 0.0

    def overview(self) -> "VpcFile":
        """Its own checksums cover whatever is read of it. It must be smaller, which limits how deep overviews nest."""
        start, size = self.opened.spans[self.part_numbers(0)[OVERVIEW]]
        file = VpcFile.read_by(lambda at, count: self.opened.read_at(start + at, max(min(count, size - at), 0)), size)
        file.opened.check_length()
        kind_of = attrgetter("promise", "type", "fields", "units", "follows")
        require(kind_of(file.header) == kind_of(self.header), "its overview is of another kind of cloud")
        require(0 < 2 * file.header.points <= self.header.points, "its overview has no points or too many")
        return file


def reader_of(stream: Stream) -> tuple[ByteSource, int]:
    source = remote_source(str(stream)) if is_url(stream) else local_source(stream)
    return source, source.size


def open_vpc(stream: Stream) -> VpcFile:
    return VpcFile.read_by(*reader_of(stream))
