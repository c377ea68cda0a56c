"""From a file to a source of points, tile by tile."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from pccodec.cloud.metadata import Metadata
from pccodec.cloud.metadata_bytes import MAX_UNPACKED_BYTES, unpack_metadata
from pccodec.cloud.points import PointCloud, concatenate
from pccodec.cloud.scans import AS_STORED, INVALID_STATES, placed
from pccodec.codecs.placement import Runs, interleaved
from pccodec.decoder.preview import coarse_points, preview_tile, preview_type
from pccodec.decoder.salvage import Salvage, decode_salvaged
from pccodec.decoder.selection import EVERYTHING as EVERYTHING
from pccodec.decoder.selection import Selection as Selection
from pccodec.decoder.selection import picked
from pccodec.decoder.tiles import decode_tile, needed, template_of
from pccodec.errors import UnsupportedError
from pccodec.format.bits import require
from pccodec.format.file import GEOMETRY, CodedTile, VpcFile
from pccodec.format.header import ONE, TILE_POINTS, Header, Tile
from pccodec.io import Source
from pccodec.io.spool import Spool
from pccodec.models import Networks
from pccodec.work.tasks import Work

_ALWAYS_ALLOWED, _GREATEST_EXPANSION = 1 << 30, 1 << 17
_COARSER_BY = 1.35  # than the resolution, that an overview may be and still give points at about that spacing
_HELD_BYTES = 1 << 27


def matching(header: Header, networks: Networks) -> Networks:
    """The networks that the file was made with."""
    if header.weights not in (None, networks.fingerprint):
        given = f", not {networks.weights} ({networks.fingerprint:08x})" if networks.weights else ""
        raise UnsupportedError(f"it needs `weights`: the file whose SHA-256 starts with {header.weights:08x}{given}")
    wanted = Networks(networks.device_name, None if header.weights is None else networks.weights, header.weight_set)
    return networks if wanted == networks else wanted  # the one in hand has hashed its file already


class Decoded(NamedTuple):
    source: Source  # its chunks are the groups of tiles, whatever size is asked for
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
    """With the true count, which a writer must know first."""
    source, missing = decode_lazily(file, work, selection)
    return Decoded(counted(source.template, source.chunks(TILE_POINTS)) if selection.drops_points else source, missing)


def decode_lazily(file: VpcFile, work: Work, selection: Selection) -> Decoded:
    """Nothing is decoded until it is asked for. So if the selection `drops_points`, the count is only a limit."""
    limit = byte_limit(file.opened.size, selection.max_bytes)
    refuse_beyond(limit, file.header)
    require(work.memory or not file.header.follows, "it is a frame that decodes only after the one before it")
    salvage = Salvage(file) if selection.salvage else None
    if not salvage:
        file.opened.check_length()
    metadata = unpack_metadata(
        (salvage.metadata or b"") if salvage else file.metadata(), min(limit, MAX_UNPACKED_BYTES)
    )
    metadata = salvage.still_true(metadata) if salvage else metadata
    if selection.bpp and metadata.scans and any(field.name in INVALID_STATES for field in file.header.fields):
        selection = replace(selection, bpp=None, fields=())  # only their fields tell which points are invalid
    level = file if salvage else _coarsest_level(file, selection, limit)
    source = _Decoding(level, metadata, salvage, selection, work).source()
    return Decoded(source, salvage.missing() if salvage else [])


def _coarsest_level(file: VpcFile, selection: Selection, limit: int) -> VpcFile:
    """The file itself, its overview, or that one's overview, and so on."""
    budget = (selection.bpp or math.inf) * file.header.points / 8
    while file.overview_spacing:
        geometry = sum(
            file.opened.spans[file.part_numbers(tile)[GEOMETRY]].size for tile in range(len(file.header.tiles))
        )
        if (selection.resolution or 0) * _COARSER_BY < file.overview_spacing and budget >= geometry:
            break
        file = file.overview()
        refuse_beyond(limit, file.header)
    return file


class _Decoding:
    """The tiles and the fields of a file that a selection needs."""

    def __init__(
        self, file: VpcFile, metadata: Metadata, salvage: Salvage | None, selection: Selection, work: Work
    ) -> None:
        self._header = header = file.header
        self._metadata, self._work, self._networks = metadata, work, matching(header, work.networks)
        self._read = salvage.tile if salvage else file.tile
        xyz = np.zeros((0, 3), preview_type(header) if selection.bpp else header.type)
        whole = placed(PointCloud(xyz, {} if selection.bpp else template_of(header).fields, metadata))
        self._template = selection.template_from(whole) if selection.is_partial or selection.bpp else whole
        self._selection = selection.forgiving(self._template)
        is_unplaced = metadata.origin == AS_STORED  # its tiles' bounds are then in each scanner's own frame
        self._wanted = [
            index
            for index, tile in enumerate(header.tiles)
            if (not salvage or salvage.has(index)) and (is_unplaced or self._selection.touches(tile, header))
        ]
        places = {place for place, field in enumerate(header.fields) if field.name in self._template.fields}
        # Fields tell where some files' points are, and which of them are invalid.
        needs_all = (salvage or is_unplaced or metadata.scans) and not selection.bpp
        self._fields = None if needs_all or len(places) == len(header.fields) else places
        self._decode: Callable[..., PointCloud] = partial(decode_tile, memory=work.memory, fields=self._fields)
        if salvage or selection.bpp:
            self._decode = partial(preview_tile, bpp=selection.bpp) if selection.bpp else decode_salvaged

    def source(self) -> Source:
        counts = [self._header.tiles[index].points for index in self._wanted]
        if bpp := self._selection.bpp:
            counts = [coarse_points(self._read(at, fields=()), bpp) or whole for at, whole in zip(self._wanted, counts)]
        work = self._work if bpp else self._work.side_by_side(sum(counts))
        return Source(sum(counts), self._template, lambda _: self._selection.thinned(self._groups(work)))

    def _groups(self, work: Work) -> Iterator[PointCloud]:
        """Each group's wanted points, in order."""
        header, stated_runs = self._header, deque[bytes]()
        bare = replace(header, tiles=(), fields=() if self._selection.bpp else header.fields)

        def task(index: int) -> tuple[CodedTile[Tile], Header, Networks]:
            coded = self._read(index, fields=needed(header.tiles[index], header, self._fields))
            stated_runs.append(coded.geometry[: coded.tile.placement.run_bytes])
            return coded, bare, self._networks

        clouds = work.map("decoding", self._decode, map(task, self._wanted), len(self._wanted))
        wanted = set(self._wanted)
        for group in header.groups:
            count = len(wanted.intersection(group))
            if parts := [self._finished(cloud, stated_runs.popleft()) for cloud in islice(clouds, count)]:
                cloud, parts = interleaved(*zip(*parts)), []
                yield cloud
        deque(clouds, 0)  # which ends the workers

    def _finished(self, cloud: PointCloud, stated_runs: bytes) -> tuple[PointCloud, Runs]:
        """A tile's wanted points and fields."""
        header, runs = self._header, Runs.of(stated_runs, len(cloud))
        cloud = cloud[_spread_order(len(cloud))] if header.spreads_points else cloud
        xyz = cloud.xyz if header.units == ONE else cloud.xyz / header.units
        cloud = placed(PointCloud(xyz, cloud.fields, self._metadata))
        rows = self._selection.rows_inside(cloud.xyz)
        return picked(cloud, rows, self._template), runs if rows is None else runs.among(rows)


def _spread_order(count: int) -> np.ndarray:
    """Rows by the golden ratio's multiples, so that the first few are evenly spaced along the Morton curve."""
    return (np.arange(count, dtype=np.uint32) * np.uint32(0x9E3779B9)).argsort()


def gathered(source: Source) -> PointCloud:
    return concatenate(list(source.chunks(1 << 62)) or [source.template])


def counted(template: PointCloud, clouds: Iterable[PointCloud]) -> Source:
    """Clouds whose points were not known in advance, kept in bounded memory."""
    return Spool(_HELD_BYTES).keep_source(template, clouds)


def in_chunks(clouds: Iterable[PointCloud], size: int) -> Iterator[PointCloud]:
    """The same points, `size` at a time but for the last."""
    parts, missing = [], size
    for cloud in clouds:
        metadata, start = cloud.metadata.for_selection(lambda _: None), 0
        while start < len(cloud):
            parts.append(cloud.rows(slice(start, start + missing), metadata))
            start, missing = start + missing, missing - len(parts[-1])
            if not missing:
                whole, parts, missing = concatenate(parts), [], size
                yield whole
    if parts:
        yield concatenate(parts)
