"""A block of an archive: up to 64 clouds, which say only how they differ from what all share."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, islice, pairwise, repeat
from typing import NamedTuple

from pccodec.format.bits import BitReader, Bits, BitWriter, require
from pccodec.format.file import FIELDS, CodedTile, EncodedFile, code_part_sizes
from pccodec.format.header import TILE_POINTS, Header, Tile
from pccodec.format.modes import ShapeTile
from pccodec.format.versions import code_header

BLOCK_CLOUDS = 64


class Cut(NamedTuple):
    """How much of a shape is kept."""

    quality: int = 0
    prefix: int = 0


class Shared(NamedTuple):
    """What the clouds have in common. A *usual* cloud is a shape in the unit sphere that adds only its cut.

    Its fields are the shared ones, and it gives their constants as any shape does.
    """

    header: Header = Header()  # has no tiles
    metadata: bytes = b""
    usual_points: int = 0
    cuts: tuple[Cut, ...] = ()
    all_usual: bool = False

    @property
    def blank(self) -> Header:
        """What every cloud's header has: a cloud that is taken out keeps the archive's version and weights."""
        return Header(version=self.header.version, weight_set=self.header.weight_set)

    def usual(self, cut: Cut, constants: tuple[bytes, ...] = ()) -> EncodedFile:
        tile, common = ShapeTile(self.usual_points, quality=cut.quality, prefix=cut.prefix), self.header
        fields = common.fields if common.version > 1 else ()
        header = replace(self.blank, type=common.type, weights=common.weights, fields=fields)
        return EncodedFile(header, self.metadata, [CodedTile(tile, fields=constants)])

    def usual_cut(self, cloud: EncodedFile) -> Cut | None:
        if not is_shape(cloud):
            return None
        cut = Cut(cloud.tiles[0].tile.quality, cloud.tiles[0].tile.prefix)
        return cut if cloud == self.usual(cut, cloud.tiles[0].fields) else None


def is_shape(cloud: EncodedFile) -> bool:
    """Such a cloud's latents are not among its parts, but in one stream with those of the block's other shapes."""
    return _is_shape(cloud.header, [coded.tile for coded in cloud.tiles])


def _is_shape(header: Header, tiles: Sequence[Tile]) -> bool:
    return [type(tile) for tile in tiles] == [ShapeTile] and (header.version > 1 or not header.fields)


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
    require(keeps_promise(own, common), "a cloud breaks the archive's promise")
    header = replace(own, weights=common.weights, fields=common.fields if has_fields else own.fields)
    if _is_shape(header, header.tiles):
        return header, has_metadata, [header.metadata_bytes, *[0] * FIELDS]
    sizes = [len(part) for part in parts] if cloud.tiles else []
    return header, has_metadata, code_part_sizes(bits, header, sizes, open_ended=False)


def keeps_promise(own: Header, common: Header) -> bool:
    if common.promise == "rate":
        return True
    is_as_close = (own.promise, own.max_error) == (common.promise, common.max_error)
    if common.version == 1:
        return is_as_close and own.ordered == common.ordered
    return (is_as_close or own.promise == "lossless") and own.ordered >= common.ordered  # it may do better


def _code_constants(bits: Bits, header: Header, cloud: EncodedFile, last: dict[str, bytes]) -> tuple[bytes, ...]:
    """A shape's fields' parts, without their first byte, which is 0. Each is often the `last` of its name."""
    if not _is_shape(header, header.tiles):
        return ()
    for field, part in zip(header.fields, cloud.tiles[0].fields if cloud.tiles else repeat(b"")):
        if bits.flag(part != last.setdefault(field.name, b"")):
            size = bits.natural(1, len(part))
            last[field.name] = bits.fixed(8 * max(size - 1, 0), int.from_bytes(part)).to_bytes(size)
    return tuple(last[field.name] for field in header.fields)


def block_bytes(shared: Shared, block: Block) -> bytes:
    bits, body = BitWriter(), []
    last: dict[str, bytes] = {}
    for cloud in block.clouds:
        header, has_metadata, _ = _code_entry(bits, shared, cloud)
        parts = cloud.contents()[1]
        body += parts[has_metadata : len(parts) - len(_code_constants(bits, header, cloud, last))]
    return b"".join([bits.to_bytes(), *body, block.latents])


def read_block(data: bytes, shared: Shared, count: int) -> Block:
    bits, blank, entries, constants = BitReader(data), EncodedFile(shared.blank), [], []
    last: dict[str, bytes] = {}
    for _ in range(count):
        entries.append(entry := _code_entry(bits, shared, blank))
        constants.append(_code_constants(bits, entry[0], blank, last))
    ends = list(accumulate((size for _, _, sizes in entries for size in sizes), initial=bits.bytes_used))
    require(ends[-1] <= len(data), "a block's clouds do not fit in it")
    parts, clouds = (data[start:end] for start, end in pairwise(ends)), []
    for (header, has_metadata, sizes), own in zip(entries, constants):
        cloud = EncodedFile.of(header, [*islice(parts, len(sizes)), *own])
        clouds.append(replace(cloud, metadata=shared.metadata) if has_metadata else cloud)
    return Block(clouds, data[ends[-1] :])
