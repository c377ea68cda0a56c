"""A block of an archive: up to 64 clouds, which say only how they differ from what all share."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, islice, pairwise
from typing import NamedTuple

from pccodec.container.bits import BitReader, Bits, BitWriter, require
from pccodec.container.file import FIELDS, CodedTile, EncodedFile, code_part_sizes
from pccodec.container.header import TILE_POINTS, Header, Tile
from pccodec.container.versions import code_header
from pccodec.tiles.modes import ShapeTile

BLOCK_CLOUDS = 64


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


def code_shared(bits: Bits, shared: Shared) -> Shared:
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
    require(_keeps_promise(own, common), "a cloud breaks the archive's promise")
    header = replace(own, weights=common.weights, fields=common.fields if has_fields else own.fields)
    if _is_shape(header, header.tiles):
        return header, has_metadata, [header.metadata_bytes, *[0] * FIELDS]
    sizes = [len(part) for part in parts] if cloud.tiles else []
    return header, has_metadata, code_part_sizes(bits, header, sizes, open_ended=False)


def _keeps_promise(own: Header, common: Header) -> bool:
    if common.promise == "rate":
        return True
    is_as_close = (own.promise, own.max_error) == (common.promise, common.max_error)
    if common.version == 1:
        return is_as_close and own.ordered == common.ordered
    return (is_as_close or own.promise == "lossless") and own.ordered >= common.ordered  # it may do better


def block_bytes(shared: Shared, block: Block) -> bytes:
    bits, body = BitWriter(), []
    for cloud in block.clouds:
        has_metadata = _code_entry(bits, shared, cloud)[1]
        body += cloud.contents()[1][has_metadata:]
    return b"".join([bits.to_bytes(), *body, block.latents])


def read_block(data: bytes, shared: Shared, count: int) -> Block:
    bits = BitReader(data)
    entries = [_code_entry(bits, shared, EncodedFile(shared.blank)) for _ in range(count)]
    ends = list(accumulate((size for _, _, sizes in entries for size in sizes), initial=bits.bytes_used))
    require(ends[-1] <= len(data), "a block's clouds do not fit in it")
    parts, clouds = (data[start:end] for start, end in pairwise(ends)), []
    for header, has_metadata, sizes in entries:
        cloud = EncodedFile.of(header, list(islice(parts, len(sizes))))
        clouds.append(replace(cloud, metadata=shared.metadata) if has_metadata else cloud)
    return Block(clouds, data[ends[-1] :])
