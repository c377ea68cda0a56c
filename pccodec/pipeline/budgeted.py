"""The promise of a rate: the whole file, fields included, fits a budget."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cache, partial

import numpy as np

from pccodec.cloud import PointCloud
from pccodec.container.file import CodedTile, EncodedFile
from pccodec.container.header import TILE_POINTS, Frame, Tile
from pccodec.errors import BudgetError, InputError
from pccodec.models.cells import density_class_of
from pccodec.pipeline.rate.finish import finish
from pccodec.pipeline.rate.fit import fit, is_full
from pccodec.pipeline.rate.setting import Setting
from pccodec.pipeline.rate.summary import BLOCKS, SMALL, SMALLEST_SIDE, Summary, merged, summarise
from pccodec.pipeline.tiles import Exactly, add_fields, encode_exactly, encode_geometry
from pccodec.pipeline.tiling import Piece
from pccodec.pipeline.work import Work
from pccodec.tiles.fields import smallest_size
from pccodec.tiles.frame import columns_of
from pccodec.tiles.latents import UntruncatedTile
from pccodec.tiles.overview import needs_overviews

_SMALLEST = 1e-100  # squared distances must not underflow


def budget_of(bpp: float, points: int) -> int:
    """The most bytes whose rate is at most `bpp`, whichever way round a user works it out in floats."""
    budget = math.floor(min(bpp, 1e12) * points / 8)
    return budget - (8 * budget / points > bpp)


def lowest_rate(size: int, points: int) -> float:
    """The lowest rate of three significant digits whose budget is `size`."""
    unit = Fraction(10) ** (math.floor(math.log10(8 * size / points)) - 2)
    rates = (float(units * unit) for units in itertools.count(Fraction(8 * size, points) // unit))
    return next(rate for rate in rates if budget_of(rate, points) >= size)


def encode_within(
    pieces: Sequence[Piece], head: EncodedFile, bpp: float, field_share: float, work: Work
) -> EncodedFile:
    points = sum(piece.points for piece in pieces)
    if not points:
        return head
    budget, has_fields = budget_of(bpp, points), bool(head.header.fields)
    least_fields = [smallest_size(piece.load().fields) if has_fields else 0 for piece in pieces]
    summaries = _summaries(pieces, bpp * (1 - field_share * has_fields), work)
    smallest = replace(head, tiles=[_one_cell(part) for part in summaries])
    reserve = _with_field_sizes(smallest, least_fields).size - smallest.size
    if smallest.size + reserve > budget:
        raise _too_low(bpp, points, smallest, reserve)

    whole = merged(summaries)
    exact = cache(partial(_exactly, pieces, head, work, fields=False))
    if _might_be_exact(whole, budget) and _holds_fields(budget, pieces):
        everything = _exactly(pieces, head, work, fields=True) if has_fields else exact()
        everything = replace(everything, header=replace(head.header, promise="lossless"))
        if everything.size <= budget:
            return everything

    def geometry_within(room: int, loose: bool = False) -> EncodedFile:
        if _might_be_exact(whole, room) and exact().size <= room:
            draft = exact()
        else:
            draft = _geometry(pieces, head, whole, room, smallest, loose, work)
        excess = _with_field_sizes(draft, least_fields).size - budget  # the fields' checksums grow with the file
        return draft if excess <= 0 else geometry_within(max(draft.size - excess, smallest.size))

    if not has_fields:
        return geometry_within(budget)
    room = budget - reserve - int((budget - smallest.size - reserve) * field_share)
    draft = _add_fields(geometry := geometry_within(room, loose=True), pieces, least_fields, budget, work)
    for _ in range(3):  # the fields may have had no use for their share, or have been unable to fill it
        if is_full(draft.size, budget) or geometry.tiles[0].tile.mode == "exact" or room == budget - reserve:
            break
        room = min(geometry.size + budget - draft.size - (draft.size - geometry.size) // 100, budget - reserve)
        draft = _add_fields(geometry := geometry_within(room), pieces, least_fields, budget, work)
    return draft


def _summaries(pieces: Sequence[Piece], bpp: float, work: Work) -> list[Summary]:
    """Pieces share the sample's blocks by their points. A larger cloud can afford more blocks."""
    reached = np.cumsum([0, *(piece.points for piece in pieces)])
    blocks = np.diff(np.rint(reached * (BLOCKS * min(1 + reached[-1] // TILE_POINTS, 8)) / reached[-1])).astype(int)
    tasks = ((columns_of(piece.load().xyz), bpp, int(count)) for piece, count in zip(pieces, blocks))
    summaries = list(work.map("analysing", summarise, tasks, len(pieces)))
    if 0 < max(abs(x) for part in summaries for corner in part.box for x in corner) < _SMALLEST:
        raise InputError(f"coordinates that are all below {_SMALLEST:g} can be coded only with `lossless`")
    return summaries


def _one_cell(part: Summary) -> CodedTile:
    """The smallest tile that there is: one cell around all the points."""
    reach = max(part.box.extent, *(abs(x) / 4 for x in part.box.low), SMALLEST_SIDE)
    side = 2.0 ** math.ceil(math.log2(reach * 4 / 3))
    centre = tuple((low + high) / 2 - 3 * side / 8 for low, high in zip(*part.box))
    frame = Frame(side, tuple(math.floor(4 * x / side) for x in centre))
    box = part.box.widened(2 * side)
    return CodedTile(
        Tile("cells", part.points, frame, density_class=density_class_of(part.points, 1), bounds=(box.low, box.high))
    )


def _with_field_sizes(draft: EncodedFile, sizes: Sequence[int]) -> EncodedFile:
    """A stand-in at least as large as the draft would be with fields of these sizes, however they divide them."""
    count = len(draft.header.fields)
    return replace(
        draft,
        tiles=[
            tile._replace(fields=tuple(bytes(-(-size // count)) for _ in range(count)))
            for tile, size in zip(draft.tiles, sizes)
        ],
    )


def _too_low(bpp: float, points: int, smallest: EncodedFile, reserve: int) -> BudgetError:
    lowest = lowest_rate(smallest.size + reserve, points)
    message = f"{bpp:g} bpp is too low for these {points:,} points; the lowest rate that works is {lowest:g} bpp"
    if smallest.header.fields:
        alone = replace(smallest, header=replace(smallest.header, fields=()))
        message += f", or {lowest_rate(alone.size, points):g} bpp with `geometry_only`"
    return BudgetError(message, lowest)


def _might_be_exact(whole: Summary, budget: int) -> bool:
    """Whether the budget could pay for a scaffold that tells all distinct points apart."""
    distinct = whole.histogram.distinct
    sides = max(whole.box.extent, SMALLEST_SIDE) / 2.0 ** np.arange(22)
    side = sides[np.argmax(whole.histogram.cells(sides) >= 0.999 * distinct)]
    if whole.voxels:
        return bool(8 * budget > 0.4 * distinct)
    return bool(8 * budget > min(whole.histogram.scaffold_bits(side) / 3, 6 * distinct))


def _holds_fields(budget: int, pieces: Sequence[Piece]) -> bool:
    """Exact fields seldom take less than an eighth of their size in memory."""
    row = sum(values[:1].nbytes for values in pieces[0].load().fields.values())
    return 8 * budget >= row * sum(piece.points for piece in pieces)


def _exactly(pieces: Sequence[Piece], head: EncodedFile, work: Work, *, fields: bool) -> EncodedFile:
    exactly = Exactly(False, needs_overviews(sum(piece.points for piece in pieces)), work.networks)
    tasks = ((piece.load() if fields else PointCloud(piece.load().xyz), exactly) for piece in pieces)
    return replace(head, tiles=list(work.map("trying exactly", encode_exactly, tasks, len(pieces))))


def _geometry(
    pieces: Sequence[Piece],
    head: EncodedFile,
    whole: Summary,
    room: int,
    smallest: EncodedFile,
    loose: bool,
    work: Work,
) -> EncodedFile:
    overviews = needs_overviews(whole.points)

    def code(setting: Setting, rooms: Sequence[float]) -> list[UntruncatedTile]:
        tasks = ((piece.load().xyz, setting, share, overviews, work.networks) for piece, share in zip(pieces, rooms))
        return list(work.map("encoding", encode_geometry, tasks, len(pieces)))

    draft = fit(head, whole, room, [piece.points for piece in pieces], code, work.networks, loose) or smallest
    if len(pieces) == 1 and whole.points <= SMALL and (whole.is_whole or draft.tiles[0].tile.contrast):
        return finish(head, draft, pieces[0].load().xyz, room, work.networks)
    return draft


def _add_fields(
    draft: EncodedFile, pieces: Sequence[Piece], least: Sequence[int], budget: int, work: Work
) -> EncodedFile:
    """Fields take all that the geometry left, shared among the tiles by their points."""
    points, spare = sum(piece.points for piece in pieces), budget - _with_field_sizes(draft, least).size

    def shares() -> list[int]:
        return [size + max(spare, 0) * piece.points // points for size, piece in zip(least, pieces)]

    while spare > 0 and (excess := _with_field_sizes(draft, shares()).size - budget) > 0:
        spare -= excess
    while True:
        tasks = (
            (tile, piece.load(), share, work.networks) for tile, piece, share in zip(draft.tiles, pieces, shares())
        )
        whole = replace(draft, tiles=list(work.map("encoding fields", add_fields, tasks, len(pieces))))
        if whole.size <= budget or spare <= 0:
            return whole
        spare -= whole.size - budget
