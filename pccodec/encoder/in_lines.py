"""A survey at a high rate, as a scan on a grid: its rows follow the scanner's lines, of which cells know nothing."""

import math
from collections.abc import Sequence
from dataclasses import replace

from pccodec.cloud.points import PointCloud
from pccodec.encoder.budget import Attempt, search_budget
from pccodec.encoder.measuring import errors_of
from pccodec.encoder.overview import needs_overviews
from pccodec.encoder.tiles import encode_any_order, grid_options
from pccodec.encoder.tiling import Piece
from pccodec.format.file import EncodedFile
from pccodec.format.modes import CellsTile
from pccodec.work.tasks import Work

_LOWEST_BPP, _PILOT = 2.5, 1 << 13  # rows that are coded first, to see whether lines can win
_BITS_AN_OCTAVE = 2  # a point, about, that halving the step adds
_TRIES, _AIM, _FULL = 4, 0.995, 0.985


def in_lines_or(cells: EncodedFile, pieces: Sequence[Piece], room: int, work: Work) -> EncodedFile:
    """Whichever is nearer to the original in `room` bytes."""
    points, largest = cells.points, max(range(len(pieces)), key=lambda at: pieces[at].points)
    tile = cells.tiles[largest].tile
    if (
        8 * room < _LOWEST_BPP * points
        or tile.points < 2 * _PILOT
        or not isinstance(tile, CellsTile)
        or tile.lattice > 1
    ):
        return cells
    from pccodec.encoder.scan.encoding import encode_scan  # slow to import, and low rates do not need it

    # A grid as coarse as the cells is no nearer than they are, so it must at least be smaller.
    options = replace(grid_options(tile.frame.side), may_be_frame=False)
    pilot = encode_scan(pieces[largest].load().xyz[tile.points // 2 :][:_PILOT], {}, options)
    if pilot.model == "scattered" or (spare_bits := 8 * (room / points - pilot.size / _PILOT)) < 0:
        return cells

    def attempt(octaves: float) -> Attempt[EncodedFile]:
        common = 2.0**-octaves, needs_overviews(points), work.networks
        tasks = ((PointCloud(piece.load().xyz), *common) for piece in pieces)
        file = replace(
            cells, tiles=list(work.side_by_side(points).map("encoding", encode_any_order, tasks, len(pieces)))
        )
        step = 8 * (_AIM * room - file.size) / points / _BITS_AN_OCTAVE
        return Attempt(file, room - file.size, step, _FULL * room <= file.size <= room)

    even = -math.log2(tile.frame.side)
    best = search_budget(attempt, even + spare_bits / _BITS_AN_OCTAVE, _TRIES, least=even, most=even + 12)
    if best.spare < 0:
        return cells
    return min(cells, best.result, key=lambda file: errors_of(file, pieces, work).distortion)
