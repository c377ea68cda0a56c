"""The polar model's stream: blank rows, the scanner, each row's direction and range, and what those leave."""

from dataclasses import dataclass, replace
from typing import NamedTuple, final

import numpy as np

from pccodec.codecs.scan.columns.column import code_patches
from pccodec.codecs.scan.frames.blanks import Blanks, code_blanks
from pccodec.codecs.scan.frames.motion import posed
from pccodec.codecs.scan.frames.placement import FARTHEST
from pccodec.codecs.scan.frames.ranges import code_ranges
from pccodec.codecs.scan.frames.targets import Target, check_type, code_target
from pccodec.codecs.scan.gridded.lines import rows_back
from pccodec.codecs.scan.gridded.model import with_blanks
from pccodec.codecs.scan.lists import code_choice, code_flag, code_list
from pccodec.codecs.scan.model import Fit, Geometry, Setup
from pccodec.codecs.scan.polar.indices import Guides, code_part, network
from pccodec.codecs.scan.polar.scanner import Scanner, SineTable, code_scanner, code_table, unit_vectors
from pccodec.codecs.scan.polar.surroundings import direction_cells, link, nearest_earlier
from pccodec.codecs.scan.polar.tracks import MOST_TRACKS, Tracks, code_tracks, rows_above
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.errors import CorruptStreamError


class PolarFrame(NamedTuple):
    """What a frame leaves for the next."""

    scanner: Scanner
    indices: np.ndarray  # [parts, m] int64
    tables: list[SineTable]
    cells: np.ndarray  # [3, m]: of its directions
    counts: np.ndarray
    rows: np.ndarray  # its points' places among its rows


@final
@dataclass(kw_only=True)
class PolarFit(Fit):
    blanks: Blanks
    width: int  # rows in a line, by which blank ones are predicted
    scanner: Scanner
    pose: np.ndarray | None  # 3 x 4, from the scanner's axes to the cloud's
    tracks: Tracks
    indices: np.ndarray  # [parts, m] int64, of the rows that are not blank
    recurs: list[bool]  # for each part
    source: np.ndarray | None  # each row's row in the frame before that has the same direction, or -1
    tables: list[SineTable]  # for each angle
    counts: np.ndarray
    along_tracks: bool  # a range is better predicted along its track than along its line
    resembles: bool  # the frame before's ranges are a guide
    target: Target
    exact: np.ndarray | None  # the points, if `target` has zeros for coordinates that are too small for it


def code(coder: SerialCoder, setup: Setup, given: PolarFit | None) -> Geometry:
    check_type(setup)
    width = code_choice(coder, MOST_TRACKS, given and given.width)
    line = max(width, 3)
    around = rows_back(setup.count, [1, 2, line, line + 1, line - 1, 2 * line, 4, 3])
    blanks = code_blanks(coder, setup, around, np.zeros(setup.count, np.uint8), given.blanks if given else None)
    if not len(rows := np.flatnonzero(blanks.which == 0)):
        raise CorruptStreamError("every row of a tile is blank")
    points = _code_points(coder, replace(setup, count=len(rows)), rows, given)
    if len(rows) < setup.count:
        past, points = points.past, with_blanks(points, blanks.which != 0, np.zeros(3, setup.dtype), width)
        blanks.fill(points.xyz)
        if past is not None:
            points.past = np.full(setup.count, -1, np.int32)
            points.past[rows] = past
    return replace(points, name="polar")


def _code_points(coder: SerialCoder, setup: Setup, rows: np.ndarray, given: PolarFit | None) -> Geometry:
    scanner, past = _code_scanner(coder, setup.memory.recall("polar"), given)
    track = code_tracks(coder, setup.memory, rows, given.tracks if given else None)
    above = rows_above(track)
    indices = _code_indices(coder, setup, scanner, track, above, past, given)
    tables, ranks = [], []
    for part, scale in enumerate(scanner.angles):
        distinct, rank = np.unique(indices[part], return_inverse=True)
        earlier_table, table = past.tables[part] if past else None, given.tables[part] if given else None
        tables.append(code_table(coder, scale, distinct, earlier_table, table))
        ranks.append(rank)
    factors = scanner.factors(indices, tables, ranks)

    cells = direction_cells(unit_vectors(factors))
    near, kind = link(indices, track, above, code_flag(coder, given and given.along_tracks))
    earlier, past_rows = np.full((setup.count, 2), -1, np.int32), None
    if past and code_flag(coder, given and given.resembles):
        nearest = nearest_earlier(cells, past.cells)
        earlier[:, 0], past_rows = past.counts.take(nearest), past.rows.take(nearest).astype(np.int32)
    net, gaps = network(setup.memory, "polar range", "range", setup.count), np.ones(setup.count, np.uint8)
    counts, hints = code_ranges(coder, net, near, kind, gaps, earlier, given and given.counts)
    setup.memory.keep("polar", PolarFrame(scanner, indices, tables, cells, counts, rows))

    model = scanner.points(counts, factors).take(np.argsort(scanner.axes), 1)
    if code_flag(coder, given and given.pose is not None):
        model = posed(coder.floats(12, given and given.pose).clip(-FARTHEST, FARTHEST).reshape(3, 4), model)
    xyz = code_target(coder, setup, model, near, kind, given.target if given else None)
    code_patches(
        coder, xyz.reshape(-1), None if given is None else (xyz if given.exact is None else given.exact).ravel()
    )
    line = np.cumsum(np.diff(track, prepend=0) < 0)
    return Geometry(xyz, near, kind, hints, [track, line, *ranks], [counts, *indices], past_rows)


def _code_scanner(
    coder: SerialCoder, past: PolarFrame | None, given: PolarFit | None
) -> tuple[Scanner, PolarFrame | None]:
    """And the frame before, if that had the same one."""
    if not code_flag(coder, given and past and given.scanner == past.scanner):
        return code_scanner(coder, given.scanner if given else None), None
    if past is None:
        raise CorruptStreamError("this frame continues a stream, and needs the frame before it")
    return past.scanner, past


def _code_indices(
    coder: SerialCoder,
    setup: Setup,
    scanner: Scanner,
    track: np.ndarray,
    above: np.ndarray,
    past: PolarFrame | None,
    given: PolarFit | None,
) -> np.ndarray:
    indices = given.indices.copy() if given else np.zeros((3 if scanner.length else 2, setup.count), np.int64)
    known = np.zeros(setup.count, bool)
    if past and code_flag(coder, given and given.source is not None):
        source = _code_sources(coder, setup.count, given.source if given else None).clip(-1, len(past.counts) - 1)
        known = source >= 0
        indices[:, known] = past.indices[:, source[known]]
    progress = track.astype(np.int64) if track.any() else np.arange(setup.count)
    guides = Guides(above, progress, np.zeros(0), known, np.zeros(setup.count, np.uint8))
    for part, values in enumerate(indices):
        if part == 2:
            x, y = indices[:2].astype(np.float64)
            guides = guides._replace(implied=np.sqrt(np.maximum(float(scanner.length) ** 2 - x * x - y * y, 0)))
        recurs = code_flag(coder, given and given.recurs[part])
        code_part(coder, setup.memory, f"polar part {part}", guides, recurs, values)
        if not (part or recurs):
            guides = guides._replace(progress=values)
    return indices


def _code_sources(coder: SerialCoder, count: int, given: np.ndarray | None) -> np.ndarray:
    """As which rows have one, and how far each is from the next after the last."""
    missing = code_list(coder, count, None if given is None else given < 0) != 0
    skips = code_list(coder, int((~missing).sum()), None if given is None else np.diff(given[~missing], prepend=-1) - 1)
    source = np.full(count, -1)
    source[~missing] = np.cumsum(skips + 1) - 1
    return source
