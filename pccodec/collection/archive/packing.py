"""Between the files of single clouds and an archive's blocks. No point changes either way."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple, TypeVar

from pccodec.codecs.latents import Latents
from pccodec.encoder.encoding import Request
from pccodec.entropy.bulk.coder import BulkDecoder
from pccodec.format.archive import ArchiveHead, Packed
from pccodec.format.blocks import BLOCK_CLOUDS, Block, Shared, block_bytes, is_shape
from pccodec.format.bounds import EVERYWHERE, Bounds, bounds_of, enclosing
from pccodec.format.envelope import LazyPart
from pccodec.format.file import EncodedFile, open_vpc
from pccodec.format.header import Header
from pccodec.format.modes import UNIT_SPHERE
from pccodec.models import Networks

T = TypeVar("T", bound=Hashable)
_BLOCK_BYTES = 1 << 16  # so that fetching one cloud never reads much of others
_SAMPLE_BYTES = 1 << 25  # of the first clouds, which show what most have in common
_BYTES_FOR_BOUNDS = 1 << 12  # blocks that are smaller than this, on average, are not worth a box each


class Entry(NamedTuple):
    file: EncodedFile
    points: int
    bounds: Bounds

    @classmethod
    def of(cls, file: EncodedFile) -> "Entry":
        # Through its bytes, so that headers hold only what a file says, and can be compared.
        return cls(open_vpc(file.to_bytes()).read_whole(), file.points, bounds_of(file.contents()[0]))

    @classmethod
    def stored(cls, points: int, bounds: Bounds) -> "Entry":
        """It only keeps the place of a cloud that is among the stored files."""
        return cls(EncodedFile(Header("lossless", ordered=True)), points, bounds)

    @property
    def size(self) -> int:
        return sum(len(part) for tile in self.file.tiles for part in tile.parts)


def pack(
    entries: Iterable[Entry],
    request: Request,
    names: bytes,
    networks: Networks,
    keep: Callable[[bytes], LazyPart] = bytes,
) -> Packed:
    """Each finished block goes to `keep`. Only under a rate are all the clouds held at once, for their cuts."""
    blocks = ((run, _block([entry.file for entry in run], networks)) for run in _runs(entries))
    sample, size = [], 0
    for run, block in blocks:
        sample.append((run, block))
        if (size := size + sum(entry.size for entry in run)) > _SAMPLE_BYTES and not request.bpp:
            break
    shared = _shared([cloud for _, block in sample for cloud in block.clouds], request, networks)
    parts, counts, bounds, points, has_stored = [], [], [], 0, False
    for run, block in chain(sample, blocks):
        parts.append(keep(block_bytes(shared, block)))
        counts.append(len(run))
        bounds.append(enclosing(entry.bounds for entry in run))
        points += sum(entry.points for entry in run)
        has_stored |= any(entry.points != entry.file.points for entry in run)
    is_large = sum(map(len, parts)) >= _BYTES_FOR_BOUNDS * len(parts) or (has_stored and not request.bpp)
    has_bounds = is_large and set(bounds) != {EVERYWHERE}
    return Packed(ArchiveHead(shared, points, tuple(counts)), names, parts, bounds if has_bounds else ())


def _runs(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    run: list[Entry] = []
    filled = 0
    for entry in entries:
        if len(run) == BLOCK_CLOUDS or (run and filled + entry.size > _BLOCK_BYTES):
            yield run
            run, filled = [], 0
        run.append(entry)
        filled += entry.size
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


def _shared(clouds: Sequence[EncodedFile], request: Request, networks: Networks) -> Shared:
    is_ordered = request.promise != "rate" and not request.any_order
    header = Header(request.promise, "f4", is_ordered, request.max_error or 1.0, networks.fingerprint)
    if not clouds:
        return Shared(header)
    kind, fields = _commonest((cloud.header.type, cloud.header.fields) for cloud in clouds)
    shared = Shared(replace(header, type=kind, fields=fields), _commonest(cloud.metadata for cloud in clouds))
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
            from pccodec.codecs.shape import read_shapes

            tiles = {at: each.tiles[0].tile for at, each in enumerate(self.block.clouds) if is_shape(each)}
            self._latents = dict(
                zip(tiles, read_shapes(BulkDecoder(self.block.latents), [*tiles.values()], self._networks))
            )
        latents = self._latents[place].to_bytes(cloud.tiles[0].tile.prefix)
        return replace(cloud, tiles=[cloud.tiles[0]._replace(latents=latents)]).to_bytes()
