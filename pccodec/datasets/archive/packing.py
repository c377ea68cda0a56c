"""Between the files of single clouds and an archive's blocks. No point changes either way."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from pccodec.container.archive import BLOCK_CLOUDS, Block, Shared, is_shape, seal_archive
from pccodec.container.file import CodedTile, EncodedFile, open_vpc
from pccodec.container.header import ONE
from pccodec.entropy.coder import Decoder
from pccodec.models import Networks
from pccodec.tiles.latents import Latents
from pccodec.tiles.modes import UNIT_SPHERE

T = TypeVar("T", bound=Hashable)
_BLOCK_BYTES = 1 << 16  # so that fetching one cloud never reads much of others


def pack(clouds: Sequence[EncodedFile], promise: str, names: bytes, networks: Networks) -> bytes:
    # Through their bytes, so that headers hold only what a file says, and can be compared.
    stored = [open_vpc(cloud.to_bytes()).read_whole() for cloud in clouds]
    blocks = [_block(run, networks) for run in _runs(stored)]
    return seal_archive(_shared([cloud for block in blocks for cloud in block.clouds], promise), names, blocks)


def _runs(clouds: Sequence[EncodedFile]) -> Iterator[list[EncodedFile]]:
    run: list[EncodedFile] = []
    filled = 0
    for cloud in clouds:
        size = sum(len(part) for tile in cloud.tiles for part in tile.parts)
        if len(run) == BLOCK_CLOUDS or (run and filled + size > _BLOCK_BYTES):
            yield run
            run, filled = [], 0
        run.append(cloud)
        filled += size
    yield run


def _block(clouds: Sequence[EncodedFile], networks: Networks) -> Block:
    if not (shapes := [cloud.tiles[0] for cloud in clouds if is_shape(cloud)]):
        return Block(clouds, b"")
    from pccodec.tiles.shape import ShapeCodec, write_shapes

    stream = write_shapes([(x.tile, ShapeCodec().untruncated(x, networks).latents) for x in shapes])
    return Block([replace(x, tiles=[CodedTile(x.tiles[0].tile)]) if is_shape(x) else x for x in clouds], stream)


def _commonest(values: Iterable[T]) -> T:
    return Counter(values).most_common(1)[0][0]


def _shared(clouds: Sequence[EncodedFile], promise: str) -> Shared:
    kind, fields = _commonest((cloud.header.type, cloud.header.fields) for cloud in clouds)
    shared = Shared(
        replace(clouds[0].header, promise=promise, type=kind, fields=fields, holds_everything=False, units=ONE),
        _commonest(cloud.metadata for cloud in clouds),
    )
    if points := [cloud.points for cloud in clouds if is_shape(cloud) and cloud.tiles[0].tile.frame == UNIT_SPHERE]:
        shared = shared._replace(usual_points=_commonest(points))
    cuts = [shared.usual_cut(cloud) for cloud in clouds]
    return shared._replace(cuts=tuple(sorted({cut for cut in cuts if cut})), all_usual=all(cuts))


class Unpacked:
    """A block whose shapes' stream is read once, when the first of them is wanted."""

    def __init__(self, block: Block, networks: Networks) -> None:
        self._block, self._networks = block, networks
        self._latents: dict[int, Latents] = {}

    def file(self, place: int) -> bytes:
        cloud = self._block.clouds[place]
        if not is_shape(cloud):
            return cloud.to_bytes()
        if not self._latents:
            from pccodec.tiles.shape import read_shapes

            tiles = {at: each.tiles[0].tile for at, each in enumerate(self._block.clouds) if is_shape(each)}
            self._latents = dict(
                zip(tiles, read_shapes(Decoder(self._block.latents), [*tiles.values()], self._networks))
            )
        tile = cloud.tiles[0].tile
        return replace(cloud, tiles=[CodedTile(tile, latents=self._latents[place].to_bytes(tile.prefix))]).to_bytes()
