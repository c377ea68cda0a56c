"""From a file to a source of points, tile by tile."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from pccodec.cloud.metadata_bytes import MAX_UNPACKED_BYTES, unpack_metadata
from pccodec.cloud.points import PointCloud, concatenate
from pccodec.cloud.scans import AS_STORED, placed
from pccodec.decoder.preview import coarse_points, preview_tile, preview_type
from pccodec.decoder.salvage import Salvage, decode_salvaged
from pccodec.decoder.tiles import decode_tile, template_of
from pccodec.errors import InputError, UnsupportedError, positive
from pccodec.format.bits import require
from pccodec.format.file import VpcFile
from pccodec.format.header import ONE, Header, Tile, Triple
from pccodec.io import Source
from pccodec.models import Networks
from pccodec.work.tasks import Work

_ALWAYS_ALLOWED, _GREATEST_EXPANSION = 1 << 30, 1 << 17


@dataclass(frozen=True)
class Selection:
    box: Sequence[float] | None = None
    bpp: float | None = None
    salvage: bool = False
    max_bytes: int | None = None  # that the decoded points may take
    lossy_fields: bool = True  # exact ones are always decoded, since the points may depend on them

    def __post_init__(self) -> None:
        if self.bpp is not None:
            positive("bpp", self.bpp)
        if self.max_bytes is not None:
            positive("max_bytes", self.max_bytes)
        if self.box is not None and not (np.size(self.box) in (4, 6) and np.less_equal(*self.corners).all()):
            raise InputError("`box` must be x0,y0,z0,x1,y1,z1 or x0,y0,x1,y1, with the lower corner first")

    @property
    def corners(self) -> np.ndarray:
        corners = np.array(self.box, np.float64).reshape(2, -1)
        return corners if corners.shape[1] == 3 else np.c_[corners, [-np.inf, np.inf]]  # a rectangle on the map

    def forgiving(self, template: PointCloud) -> "Selection":
        """With room for rounding, so that a point whose decimal digits lie on the box's face is inside it."""
        if self.box is None:
            return self
        dtype, grid = template.xyz.dtype, template.metadata.grid
        rounding = np.finfo(dtype).eps * (2 if dtype.itemsize == 8 else 0.5) if dtype.kind == "f" else 0.0
        margin = np.nan_to_num(np.abs(self.corners)) * rounding + (0 if grid is None else np.abs(grid[0]) / 1000)
        return replace(self, box=(self.corners + margin * [[-1], [1]]).ravel().tolist())

    def touches(self, tile: Tile, units: Triple = ONE) -> bool:
        if self.box is None or tile.bounds is None:
            return True
        low, high = np.divide(tile.bounds, units)
        return bool((low <= self.corners[1]).all() and (high >= self.corners[0]).all())

    def inside(self, cloud: PointCloud) -> PointCloud:
        if self.box is None:
            return cloud
        return cloud[((cloud.xyz >= self.corners[0]) & (cloud.xyz <= self.corners[1])).all(1)]


EVERYTHING = Selection()


def matching(header: Header, networks: Networks) -> Networks:
    """The networks that the file was made with."""
    if header.weights not in (None, networks.fingerprint):
        given = f", not {networks.weights} ({networks.fingerprint:08x})" if networks.weights else ""
        raise UnsupportedError(f"it needs `weights`: the file whose SHA-256 starts with {header.weights:08x}{given}")
    wanted = Networks(networks.device_name, None if header.weights is None else networks.weights, header.weight_set)
    return networks if wanted == networks else wanted  # the one in hand has hashed its file already


class Decoded(NamedTuple):
    source: Source  # its chunks are the tiles, whatever size is asked for
    missing: list[str]  # from a salvaged file


def byte_limit(file_size: int, max_bytes: int | None) -> int:
    """How much a file may unpack to. By default far more than real clouds do, and less than forged ones claim."""
    return max_bytes or max(_ALWAYS_ALLOWED, _GREATEST_EXPANSION * file_size)


def decoded_bytes(header: Header) -> int:
    columns = [(header.type, 3), *((field.type, field.columns or 1) for field in header.fields)]
    return header.points * sum(np.dtype(code).itemsize * count for code, count in columns)


def refuse_beyond(limit: int, header: Header) -> None:
    if (size := decoded_bytes(header)) > limit:
        raise UnsupportedError(
            f"it claims {header.points:,} points that take {size:,} bytes, over the limit of {limit:,};"
            " if you trust it, raise the limit with `max_bytes`"
        )


def decode_source(file: VpcFile, work: Work, selection: Selection = EVERYTHING) -> Decoded:
    limit = byte_limit(file.opened.size, selection.max_bytes)
    refuse_beyond(limit, file.header)
    require(work.memory or not file.header.follows, "it is a frame that decodes only after the one before it")
    header, networks = replace(file.header, tiles=()), matching(file.header, work.networks)
    wanted = list(range(len(file.header.tiles)))
    decode: Callable[..., PointCloud]
    if selection.salvage:
        salvage = Salvage(file)
        read, packed, missing, decode = salvage.tile, salvage.metadata or b"", salvage.missing(), decode_salvaged
        wanted = list(filter(salvage.has, wanted))
    else:
        file.opened.check_length()
        read, packed, missing, decode = file.tile, file.metadata(), [], partial(decode_tile, memory=work.memory)
    metadata = unpack_metadata(packed, min(limit, MAX_UNPACKED_BYTES))
    if selection.box is not None or selection.bpp or len(wanted) < len(file.header.tiles):
        metadata = metadata.for_moved_points()
    if selection.bpp or not (selection.lossy_fields or header.exact_fields):
        header = replace(header, fields=())
    if selection.bpp:
        decode = partial(preview_tile, bpp=selection.bpp)
    xyz = np.zeros((0, 3), preview_type(header) if selection.bpp else header.type)
    template = placed(PointCloud(xyz, template_of(header).fields, metadata))
    selection = selection.forgiving(template)
    if metadata.origin != AS_STORED:  # whose tiles' bounds are in each scanner's own frame
        wanted = [index for index in wanted if selection.touches(file.header.tiles[index], header.units)]
    counts = [file.header.tiles[index].points for index in wanted]
    if bpp := selection.bpp:
        counts = [coarse_points(read(index, with_fields=False), bpp) or whole for index, whole in zip(wanted, counts)]
    if not selection.bpp:
        work = work.side_by_side(sum(counts))

    def tiles(_: int = 0) -> Iterator[PointCloud]:
        tasks = ((read(index, with_fields=bool(header.fields)), header, networks) for index in wanted)
        for cloud in work.map("decoding", decode, tasks, len(wanted)):
            cloud = cloud[_spread_order(len(cloud))] if file.header.spreads_points else cloud
            xyz = cloud.xyz if header.units == ONE else cloud.xyz / header.units
            yield selection.inside(placed(PointCloud(xyz, cloud.fields, metadata)))

    source = Source(sum(counts), template, tiles)
    # A writer must know the count first, and only decoding tells how many points are in a box.
    return Decoded(source if selection.box is None else Source.of(gathered(source)), missing)


def _spread_order(count: int) -> np.ndarray:
    """Rows by the golden ratio's multiples, so that the first few are evenly spaced along the Morton curve."""
    return (np.arange(count, dtype=np.uint32) * np.uint32(0x9E3779B9)).argsort()


def gathered(source: Source) -> PointCloud:
    return concatenate(list(source.chunks(1 << 62)) or [source.template])
