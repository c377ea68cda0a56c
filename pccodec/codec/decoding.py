"""From a file to a source of points, tile by tile."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pccodec.cloud import PointCloud, concatenate
from pccodec.codec.encoding import positive
from pccodec.codec.tiles import decode_tile, empty_fields, preview_tile
from pccodec.codec.work import Work
from pccodec.container.file import VpcFile
from pccodec.container.header import Header, Tile
from pccodec.errors import InputError, UnsupportedError
from pccodec.io import Source
from pccodec.metadata import Metadata
from pccodec.models import Networks


@dataclass(frozen=True)
class Selection:
    box: Sequence[float] | None = None
    bpp: float | None = None

    def __post_init__(self) -> None:
        if self.bpp is not None:
            positive("--bpp", self.bpp)
        if self.box is not None and not (np.size(self.box) == 6 and np.less_equal(*self.corners).all()):
            raise InputError("--box must be six numbers, x0,y0,z0,x1,y1,z1, with the lower corner first")

    @property
    def corners(self) -> np.ndarray:
        return np.array(self.box, np.float64).reshape(2, 3)

    def touches(self, tile: Tile) -> bool:
        if self.box is None or tile.bounds is None:
            return True
        return bool((tile.bounds[0] <= self.corners[1]).all() and (tile.bounds[1] >= self.corners[0]).all())

    def inside(self, cloud: PointCloud) -> PointCloud:
        if self.box is None:
            return cloud
        return cloud[((cloud.xyz >= self.corners[0]) & (cloud.xyz <= self.corners[1])).all(1)]


EVERYTHING = Selection()


def matching(header: Header, networks: Networks) -> Networks:
    """The networks that the file was made with."""
    if header.weights is None:
        return networks if networks.weights is None else Networks(networks.device_name)
    if header.weights != networks.fingerprint:
        given = f", not {networks.weights} ({networks.fingerprint:08x})" if networks.weights else ""
        raise UnsupportedError(f"it needs --weights: the file whose SHA-256 starts with {header.weights:08x}{given}")
    return networks


def decode_source(file: VpcFile, work: Work, selection: Selection = EVERYTHING) -> Source:
    """Its chunks are the tiles, whatever size is asked for."""
    file.opened.check_length()
    header, metadata = replace(file.header, tiles=()), Metadata.from_bytes(file.metadata())
    networks = matching(header, work.networks)
    decode: Callable[..., PointCloud] = partial(decode_tile, header=header, networks=networks)
    if selection.bpp:
        header = replace(header, fields=())
        decode = partial(preview_tile, header=header, networks=networks, bpp=selection.bpp)
    if selection.box is not None:
        metadata = metadata.for_moved_points()
    template = PointCloud(np.zeros((0, 3), header.type), empty_fields(header), metadata)
    wanted = [index for index, tile in enumerate(file.header.tiles) if selection.touches(tile)]

    def tiles(_: int = 0) -> Iterator[PointCloud]:
        tasks = ((file.tile(index, with_fields=bool(header.fields)),) for index in wanted)
        for cloud in work.map("decoding", decode, tasks, len(wanted)):
            yield selection.inside(PointCloud(cloud.xyz, cloud.fields, metadata))

    if selection.box is None:
        return Source(file.header.points, template, tiles)
    return Source.of(gathered(Source(0, template, tiles)))  # the count must be known before writing starts


def gathered(source: Source) -> PointCloud:
    return concatenate(list(source.chunks(1 << 62)) or [source.template])
