"""Between the files of single clouds and an archive's blocks. No point changes either way."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from pccodec.codecs.latents import Latents
from pccodec.entropy.bulk.coder import BulkDecoder
from pccodec.errors import require_installed
from pccodec.format.archive import ArchiveHead, Packed
from pccodec.format.blocks import BLOCK_CLOUDS, Block, Shared, block_bytes, is_shape
from pccodec.format.bounds import EVERYWHERE, bounds_of, enclosing
from pccodec.format.file import EncodedFile, open_vpc
from pccodec.format.header import Header
from pccodec.format.modes import UNIT_SPHERE
from pccodec.models import Networks

T = TypeVar("T", bound=Hashable)
_BLOCK_BYTES = 1 << 16  # so that fetching one cloud never reads much of others
_BYTES_FOR_BOUNDS = 1 << 12  # blocks that are smaller than this, on average, are not worth a box each


def pack(files: Sequence[EncodedFile], names: bytes, networks: Networks) -> Packed:
    """Clouds at a rate, which are small, as an archive of blocks."""
    runs = list(_runs(files))
    # Through their bytes, so that headers hold only what a file says, and can be compared.
    blocks = [_block([open_vpc(file.to_bytes()).read_whole() for file in run], networks) for run in runs]
    shared = _shared([cloud for block in blocks for cloud in block.clouds], networks)
    parts = [block_bytes(shared, block) for block in blocks]
    bounds = [enclosing(bounds_of(file.contents()[0]) for file in run) for run in runs]
    has_bounds = sum(map(len, parts)) >= _BYTES_FOR_BOUNDS * len(parts) and set(bounds) != {EVERYWHERE}
    head = ArchiveHead(shared, sum(file.points for file in files), tuple(map(len, runs)))
    return Packed(head, names, parts, bounds if has_bounds else ())


def _runs(files: Iterable[EncodedFile]) -> Iterator[list[EncodedFile]]:
    run: list[EncodedFile] = []
    filled = 0
    for file in files:
        size = sum(len(part) for tile in file.tiles for part in tile.parts)
        if len(run) == BLOCK_CLOUDS or (run and filled + size > _BLOCK_BYTES):
            yield run
            run, filled = [], 0
        run.append(file)
        filled += size
    if run:
        yield run


def _block(clouds: Sequence[EncodedFile], networks: Networks) -> Block:
    if not (shapes := [cloud.tiles[0] for cloud in clouds if is_shape(cloud)]):
        return Block(clouds, b"")
    from pccodec.codecs.shape import ShapeCodec, write_shapes

    stream = write_shapes([(x.tile, ShapeCodec().untruncated(x, networks).latents) for x in shapes])
    return Block([replace(x, tiles=[x.tiles[0]._replace(latents=b"")]) if is_shape(x) else x for x in clouds], stream)


def _commonest(values: Iterable[T]) -> T:
    return Counter(values).most_common(1)[0][0]


def _shared(clouds: Sequence[EncodedFile], networks: Networks) -> Shared:
    kind, fields = _commonest((cloud.header.type, cloud.header.fields) for cloud in clouds)
    shared = Shared(
        Header("rate", kind, weights=networks.fingerprint, fields=fields),
        _commonest(cloud.metadata for cloud in clouds),
    )
    if points := [cloud.points for cloud in clouds if is_shape(cloud) and cloud.tiles[0].tile.frame == UNIT_SPHERE]:
        shared = shared._replace(usual_points=_commonest(points))
    cuts = [shared.usual_cut(cloud) for cloud in clouds]
    return shared._replace(cuts=tuple(sorted({cut for cut in cuts if cut})), all_usual=all(cuts))


class Unpacked:
    """A block whose shapes' stream is read once, when the first of them is wanted."""

    def __init__(self, block: Block, networks: Networks) -> None:
        self.block, self._networks = block, networks
        self._latents: dict[int, Latents] = {}

    def file(self, place: int) -> bytes:
        cloud = self.block.clouds[place]
        if not is_shape(cloud):
            return cloud.to_bytes()
        if not self._latents:
            require_installed("an archive that was coded at a rate", "torch", "constriction")
            from pccodec.codecs.shape import read_shapes

            tiles = {at: each.tiles[0].tile for at, each in enumerate(self.block.clouds) if is_shape(each)}
            self._latents = dict(
                zip(tiles, read_shapes(BulkDecoder(self.block.latents), [*tiles.values()], self._networks))
            )
        latents = self._latents[place].to_bytes(cloud.tiles[0].tile.prefix)
        return replace(cloud, tiles=[cloud.tiles[0]._replace(latents=latents)]).to_bytes()
