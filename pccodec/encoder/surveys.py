"""A large survey as small, compact tiles, so that a box decodes few points besides its own."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pccodec.cloud.metadata import Metadata
from pccodec.cloud.points import PointCloud
from pccodec.codecs.placement import Runs, footprint_of
from pccodec.encoder.exact_tile import ExactEncoder
from pccodec.format import header
from pccodec.format.file import CodedTile
from pccodec.format.header import Placement
from pccodec.io import Source
from pccodec.io.names import translations

_TILE_SHARE = 5 / 32  # of the largest tile: 163,840 points. Cuts and the models' cold start then cost 1% to 3%
_LARGE_SHARE = 1 / 2  # of the largest tile. A smaller survey has so few tiles that a box decodes most of them.
_GROUP_TILES = 2  # of the largest. A group is held in memory, both ways.
_LONGEST_PIECES = (512, 8)  # rows
_SHORTEST_LINES = 32  # rows on average. More leaps than that are between channels, or among shuffled rows.
_LEAP = 1 / 4  # of a square tile's side: a longer step starts a new scan line
_COMPACT_ENOUGH = 1.3  # times the tiles that a query touches if each row goes where it suits best
_QUERIES_A_TILE = 8  # in its area: the size of a usual query
_SAMPLE_A_TILE = 512  # rows


class SmallTile(NamedTuple):
    cloud: PointCloud
    runs: Runs | None = None  # among the rows of its group
    joins: bool = False  # the group of the tile before it


def is_large_survey(source: Source, metadata: Metadata) -> bool:
    is_large = source.count > _LARGE_SHARE * header.TILE_POINTS
    names = list(source.template.fields)
    is_timed = "gps_time" in [*names, *translations(names, "las").values()]
    return is_large and (is_timed or bool(metadata.las_header)) and not metadata.image_size


def group_points(count: int) -> int:
    """The rows of each group but the last, if a survey's order is kept."""
    return -(-count // -(-count // (_GROUP_TILES * header.TILE_POINTS)))


def tiles_in(points: int) -> int:
    return -(-points // int(_TILE_SHARE * header.TILE_POINTS))


def small_tiles(group: PointCloud, ordered: bool) -> Iterator[SmallTile]:
    """Each has its rows in the group's order."""
    if (tiles := tiles_in(len(group))) == 1:
        yield SmallTile(group)
        return
    cutting = _Cutting(group.xyz, tiles)
    # In any order a tile is best with whole pulses, wherever in the file they were.
    starts, regions = cutting.cheapest() if ordered else cutting.row_by_row()
    firsts = np.flatnonzero(np.diff(regions, prepend=-1))
    starts, regions, lengths = starts[firsts], regions[firsts], np.diff(starts[firsts], append=len(group))
    are_interleaved = len(starts) > tiles or (np.diff(regions) < 0).any()
    each_tile = np.split(regions.argsort(kind="stable"), np.bincount(regions).cumsum())
    for number, keys in enumerate(filter(len, each_tile)):
        runs = Runs(keys, lengths[keys])
        if len(keys) == 1:
            cloud = group.rows(slice(starts[keys[0]], starts[keys[0]] + lengths[keys[0]]), group.metadata)
        else:
            rows = np.repeat(starts[keys] + runs.lengths - runs.lengths.cumsum(), runs.lengths)
            rows += np.arange(len(rows))
            cloud = PointCloud(group.xyz.take(rows, 0), {name: x.take(rows, 0) for name, x in group.fields.items()})
        yield SmallTile(cloud, runs, number > 0) if ordered and are_interleaved else SmallTile(cloud)


class _Pieces(NamedTuple):
    """Stretches of rows that stay together."""

    starts: np.ndarray
    regions: np.ndarray


class _Cutting:
    """A cut in a scan line costs about 80 bits. So tiles are made of pieces as long as leave them compact enough."""

    def __init__(self, xyz: np.ndarray, tiles: int) -> None:
        self._xyz, self._tiles, self._count = xyz, tiles, len(xyz)
        self._sample = np.arange(0, len(xyz), len(xyz) // (tiles * _SAMPLE_A_TILE) | 1)
        self._places = self._centres(self._sample[None])
        x, y = self._places
        # Turned by an eighth, so that the queries' borders do not follow the tiles'.
        self._queries = _regions(np.stack([x + y, x - y]), _QUERIES_A_TILE * tiles).astype(np.int64)

    def cheapest(self) -> _Pieces:
        enough = _COMPACT_ENOUGH * self._touched(_regions(self._places, self._tiles))
        for pieces in self._candidates():
            if self._touched(pieces.regions[np.searchsorted(pieces.starts, self._sample, "right") - 1]) <= enough:
                return pieces
        return self.row_by_row()

    def row_by_row(self) -> _Pieces:
        rows = np.arange(self._count)
        return _Pieces(rows, _regions(self._centres(rows[None]), self._tiles))

    def _touched(self, regions: np.ndarray) -> int:
        """How many tiles all the queries decode, given the sample's."""
        return int(np.count_nonzero(np.bincount(self._queries * self._tiles + regions)))

    def _candidates(self) -> Iterator[_Pieces]:
        yield _Pieces(np.arange(self._tiles) * self._count // self._tiles, np.arange(self._tiles))
        lines = self._lines()
        sizes = np.diff(lines, append=self._count)
        for longest in (rows for rows in _LONGEST_PIECES if rows * self._tiles < self._count / 2):
            counts = -(-sizes // longest)
            line = np.repeat(np.arange(len(lines)), counts)
            starts = (
                lines[line] + (np.arange(len(line)) - (counts.cumsum() - counts)[line]) * sizes[line] // counts[line]
            )
            lengths = np.diff(starts, append=self._count)
            centres = self._centres(starts + lengths * np.arange(1, 8, 2)[:, None] // 8)
            yield _Pieces(starts, _regions(centres, self._tiles, lengths))

    @np.errstate(all="ignore")
    def _lines(self) -> np.ndarray:
        """The rows that leap, unless most do, as those of a scanner whose channels look far apart in turn."""
        leap = _LEAP * np.prod(_spread(self._places) / self._tiles**0.5) ** 0.5
        east, north = (np.abs(np.subtract(x[1:], x[:-1], dtype=np.float64)) > leap for x in self._xyz.T[:2])
        leaps = np.flatnonzero(east | north) + 1
        return np.r_[0, leaps[: len(leaps) * (len(leaps) < self._count / _SHORTEST_LINES)]]

    @np.errstate(all="ignore")
    def _centres(self, rows: np.ndarray) -> np.ndarray:
        """[2, n] places on the map: the means of [k, n] rows."""
        totals = sum(self._xyz.take(each, 0).astype(np.float64, copy=False) for each in rows)
        return np.fmin(np.fmax(np.transpose(totals)[:2] / len(rows), -1e100, order="C"), 1e100)


def _spread(places: np.ndarray) -> np.ndarray:
    """Along each axis, strays aside."""
    sample = np.sort(places[:, :: places.shape[1] // 256 | 1])
    return sample[:, -1 - sample.shape[1] // 16] - sample[:, sample.shape[1] // 16]


def _regions(places: np.ndarray, count: int, weights: np.ndarray | None = None) -> np.ndarray:
    """Each place's number among `count` rectangles that hold equal weights."""
    regions = np.zeros(places.shape[1], np.int16)
    waiting = [(np.arange(len(regions)), 0, count)]
    while waiting:
        members, first, count = waiting.pop()
        if count == 1 or len(members) < 2:
            regions[members] = first
            continue
        half, along = count // 2, places[_spread(places[:, members[:: len(members) // 256 | 1]]).argmax()][members]
        if weights is None:
            middle = len(members) * half // count
            members = members[along.argpartition(middle)]
        else:
            members = members[along.argsort()]
            totals = weights[members].cumsum()
            middle = int(np.searchsorted(totals, totals[-1] * half / count))
        waiting += [(members[:middle], first, half), (members[middle:], first + half, count - half)]
    return regions


def encode_small_tile(encoder: ExactEncoder, small: SmallTile) -> CodedTile[Any]:
    coded, runs = encoder.encode(small.cloud), small.runs.to_bytes() if small.runs else b""
    footprint = footprint_of(small.cloud.xyz, coded.tile.bounds) if coded.tile.bounds else 0
    tile = replace(coded.tile, placement=Placement(footprint, len(runs), small.joins))
    return coded._replace(tile=tile, geometry=runs + coded.geometry)
