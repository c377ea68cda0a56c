"""A .vpc file of many clouds: one head, then blocks of clouds. formats/archive.md describes every bit."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate, islice, pairwise
from typing import NamedTuple

from pccodec.container.bits import BitReader, Bits, BitWriter, require
from pccodec.container.envelope import Opened, ReadAt, seal, unseal
from pccodec.container.file import FIELDS, CodedTile, EncodedFile, Stream, code_part_sizes, reader_of
from pccodec.container.header import TILE_POINTS, Header, Tile
from pccodec.container.kinds import code_kind
from pccodec.container.names import unpack_names
from pccodec.container.versions import code_header
from pccodec.tiles.modes import ShapeTile

BLOCK_CLOUDS = 64
_METADATA, _NAMES, _FIRST_BLOCK = range(3)


class Cut(NamedTuple):
    """How much of a shape is kept."""

    quality: int = 0
    prefix: int = 0


class Shared(NamedTuple):
    """What the clouds have in common. A *usual* cloud is a shape in the unit sphere that adds only its cut."""

    header: Header = Header()  # has no tiles
    metadata: bytes = b""
    usual_points: int = 0
    cuts: tuple[Cut, ...] = ()
    all_usual: bool = False

    @property
    def blank(self) -> Header:
        """What every cloud's header has: a cloud that is taken out keeps the archive's version and weights."""
        return Header(version=self.header.version, weight_set=self.header.weight_set)

    def usual(self, cut: Cut) -> EncodedFile:
        tile = ShapeTile(self.usual_points, quality=cut.quality, prefix=cut.prefix)
        return EncodedFile(
            replace(self.blank, type=self.header.type, weights=self.header.weights), self.metadata, [CodedTile(tile)]
        )

    def usual_cut(self, cloud: EncodedFile) -> Cut | None:
        if not is_shape(cloud):
            return None
        cut = Cut(cloud.tiles[0].tile.quality, cloud.tiles[0].tile.prefix)
        return cut if cloud == self.usual(cut) else None


def is_shape(cloud: EncodedFile) -> bool:
    """Such a cloud's latents are not among its parts, but in one stream with those of the block's other shapes."""
    return _is_shape(cloud.header, [coded.tile for coded in cloud.tiles])


def _is_shape(header: Header, tiles: Sequence[Tile]) -> bool:
    return [type(tile) for tile in tiles] == [ShapeTile] and not header.fields


class Block(NamedTuple):
    clouds: Sequence[EncodedFile]
    latents: bytes


class Head(NamedTuple):
    shared: Shared = Shared()
    points: int = 0
    counts: tuple[int, ...] = ()  # of each block's clouds

    @classmethod
    def blank(cls, version: int) -> "Head":
        return cls(Shared(Header(version=version)))

    @property
    def version(self) -> int:
        return self.shared.header.version


def _layout(bits: Bits, head: Head, sizes: Sequence[int], segmented: bool) -> tuple[Head, list[int]]:
    code_kind(bits, head.version, "an archive")
    shared = _code_shared(bits, head.shared)

    def code_count(count: int) -> int:
        return BLOCK_CLOUDS if bits.flag(count == BLOCK_CLOUDS) else 1 + bits.fixed(6, count - 1)

    counts = bits.each(1 + bits.natural(0, max(len(head.counts) - 1, 0)), code_count, head.counts, 1)
    points = shared.usual_points * sum(counts) if shared.all_usual else bits.large(head.points)
    coded = [shared.header.metadata_bytes, bits.natural(0, sizes[_NAMES] if sizes else 0)]
    # Even the last block has its size, so that a file cut short is refused whatever its checksum says.
    coded += bits.each(len(counts), lambda size: bits.natural(8, size), sizes[_FIRST_BLOCK:], 0)
    return Head(shared, points, counts), coded


def _code_shared(bits: Bits, shared: Shared) -> Shared:
    header = code_header(bits, replace(shared.header, metadata_bytes=len(shared.metadata)), with_bounds=False)
    require(not header.tiles, "an archive's shared header has tiles")

    def code_cut(cut: Cut) -> Cut:
        return Cut(bits.fixed(3, cut.quality), bits.natural(5, cut.prefix))

    if not (cuts := bits.each(bits.natural(2, len(shared.cuts)), code_cut, shared.cuts, Cut())):
        return Shared(header)
    points = 2048 if bits.flag(shared.usual_points == 2048) else bits.natural(10, shared.usual_points)
    require(0 < points <= TILE_POINTS, "a tile has no points or too many")
    require(header.promise == "rate" and header.type in ("f4", "f8"), "shapes must be lossy floats")
    return Shared(header, b"", points, cuts, bits.flag(shared.all_usual))


def _code_entry(bits: Bits, shared: Shared, cloud: EncodedFile) -> tuple[Header, bool, list[int]]:
    """A cloud's header, whether it has the shared metadata, and the sizes of its own parts."""
    cut, common = shared.usual_cut(cloud), shared.header
    if shared.all_usual or (shared.cuts and bits.flag(cut)):
        return shared.usual(bits.choice(shared.cuts, cut or shared.cuts[0])).contents()[0], True, [0] * (1 + FIELDS)
    header, parts = cloud.contents()
    has_fields = bool(common.fields) and bits.flag(header.fields == common.fields)
    has_metadata = bool(shared.metadata) and bits.flag(cloud.metadata == shared.metadata)
    own = replace(
        header,
        weights=None,
        fields=() if has_fields else header.fields,
        metadata_bytes=0 if has_metadata else header.metadata_bytes,
    )
    own = code_header(bits, own, with_bounds=True)
    require(own.weights is None and own.weight_set == common.weight_set, "a cloud in an archive names its own weights")
    require(not (has_fields and own.fields) and not (has_metadata and own.metadata_bytes), "a part is given twice")
    require(common.promise == "rate" or _promise(own) == _promise(common), "a cloud breaks the archive's promise")
    header = replace(own, weights=common.weights, fields=common.fields if has_fields else own.fields)
    if _is_shape(header, header.tiles):
        return header, has_metadata, [header.metadata_bytes, *[0] * FIELDS]
    sizes = [len(part) for part in parts] if cloud.tiles else []
    return header, has_metadata, code_part_sizes(bits, header, sizes, open_ended=False)


def _promise(header: Header) -> tuple[object, ...]:
    return header.promise, header.ordered, header.max_error


def _block_bytes(shared: Shared, block: Block) -> bytes:
    bits, body = BitWriter(), []
    for cloud in block.clouds:
        has_metadata = _code_entry(bits, shared, cloud)[1]
        body += cloud.contents()[1][has_metadata:]
    return b"".join([bits.to_bytes(), *body, block.latents])


def _read_block(data: bytes, shared: Shared, count: int) -> Block:
    bits = BitReader(data)
    entries = [_code_entry(bits, shared, EncodedFile(shared.blank)) for _ in range(count)]
    ends = list(accumulate((size for _, _, sizes in entries for size in sizes), initial=bits.bytes_used))
    require(ends[-1] <= len(data), "a block's clouds do not fit in it")
    parts, clouds = (data[start:end] for start, end in pairwise(ends)), []
    for header, has_metadata, sizes in entries:
        cloud = EncodedFile.of(header, list(islice(parts, len(sizes))))
        clouds.append(replace(cloud, metadata=shared.metadata) if has_metadata else cloud)
    return Block(clouds, data[ends[-1] :])


def seal_archive(shared: Shared, names: bytes, blocks: Sequence[Block]) -> bytes:
    points = sum(cloud.points for block in blocks for cloud in block.clouds)
    head = Head(shared, points, tuple(len(block.clouds) for block in blocks))
    return b"".join(seal(_layout, head, [shared.metadata, names, *(_block_bytes(shared, block) for block in blocks)]))


class ArchiveFile:
    """An open archive. Blocks are read, and checked, only when asked for."""

    def __init__(self, opened: Opened[Head]) -> None:
        opened.check_length()
        self.opened, self.head = opened, opened.head
        self._starts = list(accumulate(self.head.counts, initial=0))

    @classmethod
    def read_by(cls, read_at: ReadAt, size: int) -> "ArchiveFile":
        return cls(unseal(_layout, Head.blank, read_at, size))

    def __len__(self) -> int:
        return self._starts[-1]

    @cached_property
    def shared(self) -> Shared:
        return self.head.shared._replace(metadata=self.opened.part(_METADATA))

    @cached_property
    def names(self) -> dict[str, int] | None:
        """Each name's index."""
        packed = self.opened.part(_NAMES)
        return unpack_names(packed, len(self)) if packed else None

    def locate(self, index: int) -> tuple[int, int]:
        """A cloud's block, and its place there."""
        block = bisect_right(self._starts, index) - 1
        return block, index - self._starts[block]

    def block(self, number: int) -> Block:
        return _read_block(self.opened.part(_FIRST_BLOCK + number), self.shared, self.head.counts[number])


def open_archive(stream: Stream) -> ArchiveFile:
    return ArchiveFile.read_by(*reader_of(stream))
