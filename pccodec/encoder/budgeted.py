"""The promise of a rate: the whole file, fields included, fits a budget."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from pccodec.codecs.frame import columns_of
from pccodec.codecs.latents import UntruncatedTile
from pccodec.encoder.best.search import best_geometry
from pccodec.encoder.budget import Attempt, budget_of, is_full, lowest_rate, search_budget
from pccodec.encoder.checks import (
    affords_fingerprints,
    checksums_afforded,
    with_blank_checksums,
    with_blank_fingerprints,
)
from pccodec.encoder.exactly import exact_cloud, exact_geometry, exact_voxels
from pccodec.encoder.in_lines import in_lines_or
from pccodec.encoder.lossy_fields import LossyFields
from pccodec.encoder.mirrors import folded, symmetric_axes, with_mirrors
from pccodec.encoder.overview import needs_overviews
from pccodec.encoder.rate import tuning
from pccodec.encoder.rate.fit import BudgetFit
from pccodec.encoder.rate.setting import Setting
from pccodec.encoder.rate.shape_or_cells import shape_or
from pccodec.encoder.rate.summary import SMALLEST_SIDE, Summary, merged, summarise
from pccodec.encoder.scanned import scan_or
from pccodec.encoder.tiles import check_points, encode_geometry
from pccodec.encoder.tiling import Piece
from pccodec.errors import BudgetError, InputError
from pccodec.format.file import CodedTile, EncodedFile
from pccodec.format.header import TILE_POINTS
from pccodec.format.modes import CellsTile, Frame
from pccodec.models.cells import density_class_of
from pccodec.work.tasks import Work

_SMALLEST = 1e-100  # squared distances must not underflow
# An exact copy is tried from these bits a distinct point, or from this share of a rough estimate of its scaffold.
_CHEAPEST_VOXEL, _CHEAP_POINT, _SCAFFOLD_HOPE = 0.4, 6, 1 / 3
_LOOSE_SHARE = 0.4  # fields with a smaller one would get far more than it from what a loose fit leaves
_TRIES = 4  # at sharing the budget between the geometry and the fields
_FIELDS_LEEWAY = 1.01  # times what the fields took: over other points they may need a little more


def encode_within(
    pieces: Sequence[Piece],
    head: EncodedFile,
    bpp: float,
    field_share: float,
    required: Collection[str],
    work: Work,
    best: bool = False,
) -> EncodedFile:
    points = sum(piece.points for piece in pieces)
    if not points:
        return head
    budget, fields = budget_of(bpp, points), LossyFields(pieces, head, required, work)
    summaries = _summaries(pieces, bpp * (1 - field_share * bool(fields.varying)), work)
    smallest = replace(head, tiles=[_one_cell(part) for part in summaries])
    reserve = fields.at_their_least(smallest).size - smallest.size
    if smallest.size + reserve > budget:
        raise _too_low(bpp, points, smallest, reserve)

    whole = merged(summaries)
    if head.header.fields and _might_be_exact(whole, budget) and (file := exact_cloud(pieces, head, budget, work)):
        return file

    fields.choose(int((unspent := budget - smallest.size - reserve) * field_share))
    if affords_fingerprints(unspent, points):
        fields.head = with_blank_fingerprints(fields.head)
    head, smallest = fields.head, replace(smallest, header=fields.head.header)
    checksums = min(checksums_afforded(budget, unspent, len(pieces)), 1 + bool(fields.varying))
    reserve = fields.at_their_least(with_blank_checksums(smallest, checksums)).size - smallest.size
    exact = cache(partial(exact_geometry, pieces, head, work))

    def lossy_geometry(room: int, loose: bool, whole: Summary = whole) -> EncodedFile:
        synthesised = partial(_geometry, pieces, head, whole, room, smallest, loose, bool(fields.varying), work)
        if len(pieces) > 1:  # no sensor's frame is so large
            file = synthesised()
        else:
            file = scan_or(synthesised, head, pieces[0].load().xyz, room, work.networks)
        return in_lines_or(file, pieces, room, work)

    def exactly(room: int) -> EncodedFile | None:
        if not _might_be_exact(whole, room):
            return None
        return exact() if exact().size <= room else exact_voxels(pieces, head, whole, exact().size, room, work)

    first_room = budget - reserve - int((budget - smallest.size - reserve) * field_share) * bool(fields.varying)

    def attempt(room: float) -> Attempt[EncodedFile]:
        """The geometry in `room` bytes. The fields may have no use for the rest, or be unable to fill it."""
        exact_file = exactly(int(room))
        loose = bool(fields.varying) and room == first_room and field_share >= _LOOSE_SHARE
        geometry = exact_file or lossy_geometry(int(room), loose)
        if best and not exact_file:
            own_room = geometry.size if loose else int(room)  # fields keep what a loose fit left
            geometry = best_geometry(geometry, partial(lossy_geometry, own_room, False), whole, pieces, own_room, work)
        file = fields.at_their_least(checked := with_blank_checksums(geometry, checksums))
        spare = budget - file.size  # the parts' own checksums grow with the file
        if spare < 0 or not fields.varying:
            return Attempt(file, spare, geometry.size + spare - room, spare >= 0)
        taken = (file := fields.added_to(checked, budget)).size - geometry.size
        step = max(budget - _FIELDS_LEEWAY * max(taken, 0) - room, 1)
        return Attempt(file, budget - file.size, step, is_full(file.size, budget) or exact_file is not None)

    file = search_budget(attempt, first_room, _TRIES, smallest.size, budget - reserve).result
    if all(all(coded.tile.checksums) for coded in file.tiles):
        return file
    tasks = ((coded, piece.load().xyz, work.networks) for coded, piece in zip(file.tiles, pieces))
    return replace(file, tiles=list(work.side_by_side(points).map("checking", check_points, tasks, len(pieces))))


def _summaries(pieces: Sequence[Piece], bpp: float, work: Work) -> list[Summary]:
    """Pieces share the sample's blocks by their points. A larger cloud can afford more blocks."""
    reached = np.cumsum([0, *(piece.points for piece in pieces)])
    blocks = np.diff(
        np.rint(reached * (tuning.SAMPLE_BLOCKS * min(1 + reached[-1] // TILE_POINTS, 8)) / reached[-1])
    ).astype(int)
    tasks = ((columns_of(piece.load().xyz), bpp, int(count)) for piece, count in zip(pieces, blocks))
    summaries = list(work.side_by_side(reached[-1]).map("analysing", summarise, tasks, len(pieces)))
    if 0 < max(abs(x) for part in summaries for corner in part.box for x in corner) < _SMALLEST:
        raise InputError(f"coordinates that are all below {_SMALLEST:g} can be coded only with `lossless`")
    return summaries


def _one_cell(part: Summary) -> CodedTile[CellsTile]:
    """The smallest tile that there is: one cell around all the points."""
    reach = max(part.box.extent, *(abs(x) / 4 for x in part.box.low), SMALLEST_SIDE)
    side = 2.0 ** math.ceil(math.log2(reach * 4 / 3))
    centre = tuple((low + high) / 2 - 3 * side / 8 for low, high in zip(*part.box))
    frame = Frame(side, tuple(math.floor(4 * x / side) for x in centre))
    box = part.box.widened(2 * side)
    return CodedTile(CellsTile(part.points, frame, density_class=density_class_of(part.points, 1), bounds=box.bounds))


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
        return bool(8 * budget > _CHEAPEST_VOXEL * distinct)
    return bool(8 * budget > min(whole.histogram.scaffold_bits(side) * _SCAFFOLD_HOPE, _CHEAP_POINT * distinct))


def _geometry(
    pieces: Sequence[Piece],
    head: EncodedFile,
    whole: Summary,
    room: int,
    smallest: EncodedFile,
    loose: bool,
    fields_vary: bool,
    work: Work,
) -> EncodedFile:
    overviews = needs_overviews(whole.points)

    def fitted(summary: Summary, load: Callable[[Piece], np.ndarray]) -> EncodedFile | None:
        def code(setting: Setting, rooms: Mapping[int, float]) -> list[UntruncatedTile[Any]]:
            common = overviews, work.networks, summary.has_runs
            tasks = ((load(pieces[at]), setting, share, *common) for at, share in rooms.items())
            return list(work.side_by_side(whole.points).map("encoding", encode_geometry, tasks, len(rooms)))

        return BudgetFit(head, summary, room, [piece.points for piece in pieces], code, loose).best(work.networks)

    def mirrored() -> EncodedFile | None:
        bpp = 8 * room / whole.points
        if len(pieces) > 1 or not (axes := symmetric_axes(xyz := pieces[0].load().xyz, bpp)):
            return None
        part = folded(xyz, axes)
        summary = summarise(columns_of(part), bpp, tuning.SAMPLE_BLOCKS)
        file = fitted(replace(summary, has_runs=False, variation=whole.variation), lambda _: part)
        return file if file and (file := with_mirrors(file, axes)) and file.size <= room else None

    def cells() -> EncodedFile:
        return mirrored() or fitted(whole, lambda piece: piece.load().xyz) or smallest

    if len(pieces) > 1 or fields_vary:
        return cells()
    return shape_or(cells, head, pieces[0].load().xyz, whole, room, work.networks)
