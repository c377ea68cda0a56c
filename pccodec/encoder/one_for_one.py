"""The two promises under which every point comes back: lossless, and within a given error."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from pccodec.cloud.metadata import Metadata
from pccodec.cloud.points import PointCloud
from pccodec.codecs.frame import shortened
from pccodec.codecs.ground import ground_units
from pccodec.codecs.scan.model import Options
from pccodec.encoder.exact_tile import ExactEncoder, Search
from pccodec.encoder.levels import FIRST_SHARE, Sampler, with_overview
from pccodec.encoder.overview import needs_overviews
from pccodec.encoder.surveys import SmallTile, encode_small_tile, group_points, is_large_survey, small_tiles, tiles_in
from pccodec.encoder.tiling import regions
from pccodec.format.file import EncodedFile
from pccodec.format.header import TILE_POINTS, Header
from pccodec.format.modes import Grid
from pccodec.io import Source
from pccodec.work.tasks import Work

_PLACE_POINTS = 1 << 16  # that tell whether a survey is in degrees


def error_grid(header: Header, metadata: Metadata) -> Grid:
    """It does not depend on the points, so separately coded neighbours share it."""
    reach = min(header.max_error, 1e300) / math.sqrt(3) * (1 - 1e-6)
    if metadata.grid is None:
        # With so few bits in the step, float32 holds the grid's points exactly as far out as it resolves them well.
        return Grid((shortened(2 * reach, 6),) * 3)
    # Odd multiples of LAS's scale put the grid on values that LAS can store, so writing it adds no error.
    scale, offset = np.abs(metadata.grid[0]) * header.units, metadata.grid[1] * header.units
    remainder = offset - np.rint(offset / scale) * scale
    remainder[np.abs(remainder) < scale * 1e-4] = 0
    moves = np.floor(reach / scale)
    for wider in np.eye(3):  # rounding down may have left room for one more step on an axis or two
        if np.square((moves + wider) * scale / reach).sum() <= 3:
            moves += wider
    return Grid(tuple(((2 * moves + 1) * scale).tolist()), tuple(remainder.tolist()))


def encode_one_for_one(
    source: Source, head: EncodedFile, metadata: Metadata, fast: bool, best: bool, work: Work
) -> EncodedFile:
    header, work = head.header, work.side_by_side(source.count)
    width = metadata.image_size[0] if metadata.image_size and 0 < metadata.image_size[0] <= TILE_POINTS else 0
    options = Options(header.ordered, fast, width=width)
    if header.promise == "error":
        steps, offset = error_grid(header, metadata)
        options = replace(options, max_error=header.max_error, steps=steps, offset=offset)
        if metadata.grid is not None:
            options = replace(options, rounding=math.hypot(*metadata.grid[0] * header.units) / 2)
    search = Search(header) if best else None
    if not work.memory and is_large_survey(source, metadata):
        encoder = ExactEncoder(work.networks, replace(options, may_be_frame=False), search=search)
        return _encode_survey(source, head, metadata, encoder, work)
    clouds, sizes = _pieces(source, header, TILE_POINTS - TILE_POINTS % (width or 1))
    if search and work.progress and len(sizes) == 1 and not work.executor:  # a count of tiles would stand still
        search = search._replace(report=partial(work.progress, "trying candidates"))
    encoder = ExactEncoder(work.networks, options, needs_overviews(source.count), work.memory, search)
    return replace(head, tiles=list(work.map("encoding", encoder.encode, zip(clouds), len(sizes))))


def _pieces(source: Source, header: Header, size: int) -> tuple[Iterator[PointCloud], list[int]]:
    """Runs of `size` rows if the order is kept, and otherwise regions of space; and the points of each."""
    if header.ordered:
        return source.chunks(size), [min(size, source.count - start) for start in range(0, source.count, size)]
    pieces = regions(source, keep_non_finite=header.promise == "lossless")
    return (piece.load() for piece in pieces), [piece.points for piece in pieces]


def _encode_survey(
    source: Source, head: EncodedFile, metadata: Metadata, encoder: ExactEncoder, work: Work
) -> EncodedFile:
    """In small tiles, and with an overview of its own points."""
    header = head.header
    groups, sizes = _pieces(source, header, group_points(source.count))
    if (first := next(groups, None)) is None:
        return head
    place = Source.of(PointCloud(first.xyz[:_PLACE_POINTS] / header.units, metadata=metadata))
    units = np.divide(header.units, ground_units(place, at_most=False))
    sampler, groups = Sampler(source.count, FIRST_SHARE, units), chain(iter([first]), groups)
    del first

    def tasks() -> Iterator[tuple[ExactEncoder, SmallTile]]:
        for group in groups:
            yield from ((encoder, small) for small in small_tiles(group, header.ordered))
            sampler.add(group)

    tiles = list(work.map("encoding", encode_small_tile, tasks(), sum(map(tiles_in, sizes))))
    return with_overview(replace(head, tiles=tiles), sampler, encoder, work)
