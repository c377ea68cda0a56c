"""Tiles whose points all come back, exactly or within an error: as a scan, or as an octree where that pays."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pccodec.cloud.points import PointCloud
from pccodec.codecs.checksums import with_checksums
from pccodec.codecs.frame import Box
from pccodec.codecs.scan.gridded.model import GriddedFit
from pccodec.codecs.scan.memory import FrameMemory
from pccodec.codecs.scan.model import Options
from pccodec.encoder.choices import Report, decided, smallest
from pccodec.encoder.listed import encode_listed
from pccodec.encoder.octree.encoding import CodedOctree, Limits, encode_octree
from pccodec.encoder.octree.grids import grid_bits
from pccodec.encoder.octree.pilot import loses_pilot
from pccodec.encoder.octree.voxels import are_dense_voxels
from pccodec.encoder.overview import encode_overview
from pccodec.encoder.precision import finer_bits, noise_in, stricter_bounds
from pccodec.encoder.recast.recasting import Recast, find_recast
from pccodec.encoder.recast.repeats import find_repeats
from pccodec.encoder.scan.encoding import CodedScan, encode_scan
from pccodec.encoder.scan.gridded.fitting import octree_bits
from pccodec.errors import is_installed
from pccodec.format.file import CodedTile, EncodedFile
from pccodec.format.findings import is_sensors_frame
from pccodec.format.header import Header
from pccodec.format.modes import LanesTile, ScanTile
from pccodec.models import Networks

_WORTH_THE_NETWORK = 0.02  # of a scan's bytes: an octree is several times as slow, so it must promise this
# With no option it must also save this; and more on a small, sparse cloud, which it decodes ten times as slowly.
_WORTH_IT_BY_DEFAULT, _WORTH_IT_IF_SMALL, _SMALL = 0.03, 0.08, 1 << 12
_FIELDS_HOPE = 0.2  # of their bytes in a scan, that fields may save along the Morton curve
_HEAD_START = 128  # bytes that the network saves on a small cloud, by having nothing to learn
_LOOSE_BITS = 16  # a point: a frame takes under ten where its calibration is exact
_COSTLY_BITS = 10  # a row: a field that takes fewer has been foreseen, or has a table
_WORTH_CODING_AGAIN = 0.03  # of a scan's bytes, that leaving out the rows which repeat must promise


class _Attempt(NamedTuple):
    recast: Recast
    options: Options  # with the memory that this attempt filled
    scan: CodedScan
    size: int  # with the recipe


class _LastChoice(NamedTuple):
    """What won for a stream's frame before. The frames up to the next full search try nothing else."""

    asked: float
    bound: float
    lattices: set[int]
    has_repeats: bool


class Search(NamedTuple):
    """What `best` needs, to try the alternatives to the encoder's guesses."""

    header: Header  # in which a tile's description counts towards its size
    report: Report | None = None


class ExactEncoder(NamedTuple):
    networks: Networks
    options: Options
    overviews: bool = False
    memory: FrameMemory | None = None  # of a stream, whose tiles are all scans
    search: Search | None = None

    def encode(self, cloud: PointCloud) -> CodedTile[Any]:
        if self.search is None:
            return self._encoded(cloud)
        header, report = self.search

        def run() -> tuple[CodedTile[Any], FrameMemory | None]:
            memory = self.memory and self.memory.trial()
            return self._replace(memory=memory)._encoded(cloud), memory

        (coded, memory), _ = smallest(run, lambda each: EncodedFile(header, tiles=[each[0]]).size, report)
        if self.memory and memory:
            self.memory.adopt(memory)
        return coded

    @np.errstate(all="ignore")  # NaN, overflow and wrapping are all expected
    def _encoded(self, cloud: PointCloud) -> CodedTile[Any]:
        if self.memory or self.overviews or (listed := encode_listed(cloud, self.options)) is None:
            return self._searched(cloud)
        tried = [self._searched(cloud), listed] if decided("searches", not self.options.keep_order) else [listed]
        if self.options.max_error and (exact := encode_listed(cloud, replace(self.options, max_error=0.0))):
            tried.append(exact)
        return min(tried, key=lambda coded: sum(map(len, coded.parts)))

    def _searched(self, cloud: PointCloud) -> CodedTile[Any]:
        coded, xyz, order = self._voxels(cloud) or self._scan_or_octree(cloud)
        cells, overview = encode_overview(xyz, sum(map(len, coded.parts))) if self.overviews else (0, b"")
        tile = replace(coded.tile, overview=cells, bounds=Box.of_points(xyz).bounds)
        fields = [values if order is None else values.take(order, 0) for values in cloud.fields.values()]
        return with_checksums(coded._replace(tile=tile, overview=overview), xyz, fields)

    @property
    def _allows_octree(self) -> bool:
        return not (self.options.fast or self.memory) and is_installed("constriction")

    def _voxels(self, cloud: PointCloud) -> CodedOctree | None:
        if not (self._allows_octree and are_dense_voxels(cloud, self.options) and decided("voxels", True)):
            return None
        options = replace(self.options, max_error=0.0, steps=None)
        return encode_octree(cloud, options, self.networks, Limits(np.inf, np.inf, False), lambda *_: None)

    def _scan_or_octree(self, cloud: PointCloud) -> tuple[CodedTile[Any], np.ndarray, np.ndarray | None]:
        """With the points as they will decode, and their rows in the cloud unless its order is kept."""
        recast, options, scan, _ = best = self._best_scan(cloud)
        needs = () if self.memory else scan.needs  # the next frame needs whatever this one learned
        tile: Any = LanesTile(len(cloud), needs) if options.fast else ScanTile(len(cloud))
        tile = replace(tile, findings=scan.fit.findings if scan.fit else ())
        coded: CodedTile[Any] = CodedTile(tile, scan.geometry, fields=tuple(scan.parts))
        coded, xyz, order = self._smaller_octree(best, list(cloud.fields)) or (coded, scan.xyz, scan.order)
        recipe, xyz, order = recast.finish(xyz, order)
        findings = coded.tile.findings + recast.findings
        if not (self.options.max_error or self.memory):
            findings += noise_in(scan, len(cloud), len(recipe))
        tile = replace(coded.tile, points=len(cloud), recipe=len(recipe), findings=findings)
        return coded._replace(tile=tile, geometry=coded.geometry + recipe), xyz, order

    def _best_scan(self, cloud: PointCloud) -> _Attempt:
        memory = self.memory or FrameMemory()
        attempt, habit = partial(self._attempt, list(cloud.fields), memory), memory.recall("exact habit")
        if habit and habit.asked == self.options.max_error:
            recast = find_recast(cloud, habit.lattices)
            back = find_repeats(recast.outer, self.options.fast) if habit.has_repeats else None
            best = attempt(replace(recast, back=back), habit.bound)
        else:
            best = self._best_of_attempts(find_recast(cloud, () if self.options.fast else [0]), attempt)
        memory.adopt(best.options.memory)
        habit = _LastChoice(
            self.options.max_error, best.options.max_error, best.recast.lattices, best.recast.back is not None
        )
        memory.keep("exact habit", habit)
        return best

    def _best_of_attempts(self, recast: Recast, attempt: Callable[..., _Attempt]) -> _Attempt:
        """Each further attempt is made only where the sizes so far show that it may gain."""
        asked = self.options.max_error
        finer = finer_bits(recast.inner[0], self.options) if asked else np.zeros(3)
        best = first = attempt(recast, bound := asked if finer.max() > 0 else 0.0)
        for alternative in (_without_lattice, _with_common_factors, _without_repeats):
            if (other := alternative(recast, best)) and (tried := attempt(other, bound)).size < best.size:
                best, recast = tried, other
        for stricter in stricter_bounds(recast.outer[0], recast.outer[1:], finer, asked, best.scan) if bound else ():
            best = min(best, attempt(recast, stricter), key=lambda each: each.size)
        is_loose = _fits_loosely(first.scan) or _fits_loosely(best.scan)
        if not (self.options.fast or self.memory) and decided("lanes", is_loose):
            best = min(best, attempt(recast, best.options.max_error, fast=True), key=lambda each: each.size)
        return best

    def _attempt(
        self, names: list[str], memory: FrameMemory, recast: Recast, bound: float, fast: bool = False
    ) -> _Attempt:
        options = replace(self.options, memory=memory.trial(), fast=self.options.fast or fast)
        if bound != options.max_error:
            options = replace(options, max_error=bound, steps=None)
        recast = recast.without_points() if bound else recast
        xyz, *fields = recast.inner
        scan = encode_scan(xyz, dict(zip(names, fields)), options)
        return _Attempt(recast, options, scan, scan.size + len(recast.recipe))

    def _smaller_octree(self, best: _Attempt, names: list[str]) -> CodedOctree | None:
        scan, (xyz, *fields) = best.scan, best.recast.inner
        cloud = PointCloud(xyz, dict(zip(names, fields)))
        if self._allows_octree and not best.options.fast and decided("octree", False, cost=1):
            limits = Limits(scan.size, scan.size, False)
            return encode_octree(cloud, best.options, self.networks, limits, partial(_known_fields, scan))
        shows_grid = self._allows_octree and _shows_grid(best)
        if not (shows_grid or self._octree_may_win(best)):
            return None
        most = (1 - (self._needed_by_default(scan) or _WORTH_THE_NETWORK / 2)) * scan.size
        # Node counts foretell an octree's size too poorly to rule it out on a grid, or against another octree.
        is_foreseeable = not shows_grid and scan.model != "scattered"
        limits = Limits(most, most - (1 - _FIELDS_HOPE) * (scan.size - len(scan.geometry)), is_foreseeable)
        if isinstance(scan.fit, GriddedFit) and loses_pilot(cloud, best.options, self.networks):
            return None
        return encode_octree(cloud, best.options, self.networks, limits, partial(_known_fields, scan))

    def _needed_by_default(self, scan: CodedScan) -> float:
        """0 if a bound or any order was asked for."""
        if self.options.max_error or not self.options.keep_order:
            return 0.0
        return _WORTH_IT_IF_SMALL if len(scan.xyz) <= min(_SMALL, len(scan.geometry) / 3) else _WORTH_IT_BY_DEFAULT

    def _octree_may_win(self, best: _Attempt) -> bool:
        """Against a sensor's frame, it can only on a coarse grid with no order to restore."""
        recast, options, scan, _ = best
        if options.fast or not self._allows_octree:
            return False
        if isinstance(scan.fit, GriddedFit):
            gain = max(scan.fit.octree_gain, 0) * len(scan.xyz) / 8
        elif scan.fit and options.max_error and not options.keep_order:
            gain = len(scan.geometry) - octree_bits(recast.inner[0], options) * len(scan.xyz) / 8
        else:
            return False
        return gain + _HEAD_START > (self._needed_by_default(scan) or _WORTH_THE_NETWORK) * scan.size


def _shows_grid(best: _Attempt) -> bool:
    _, options, scan, _ = best
    if options.fast or options.keep_order or not isinstance(scan.fit, GriddedFit):
        return False
    behind = max(-scan.fit.octree_gain, 0) / 2  # the estimate knows nothing of grids, so it is half believed
    saved = (grid_bits(np.stack([axis.indices for axis in scan.fit.axes])) - behind) * len(scan.xyz) / 8
    return saved > _WORTH_THE_NETWORK * scan.size


def _fits_loosely(scan: CodedScan) -> bool:
    """A sensor's model that leaves many bits, which the lanes' fitted predictors may follow better."""
    is_frame = scan.fit is not None and is_sensors_frame(scan.fit.findings)
    return is_frame and 8 * len(scan.geometry) > _LOOSE_BITS * len(scan.xyz)


def _without_lattice(recast: Recast, best: _Attempt) -> Recast | None:
    """A sensor's model may explain the points as they are, for less than the lattice's patches take."""
    is_patchy = 8 * len(best.recast.recipe) > len(best.scan.geometry)  # as when only one of several sensors was on it
    if 0 not in best.recast.lattices or decided(
        "lattice", best.scan.model in ("survey", "scattered") and not is_patchy
    ):
        return None
    return recast.searched_again([0], lattices=False)


def _with_common_factors(recast: Recast, plain: _Attempt) -> Recast | None:
    sizes = () if plain.options.fast else map(len, plain.scan.parts)
    costly = [place for place, size in enumerate(sizes, 1) if 8 * size > _COSTLY_BITS * len(plain.scan.xyz)]
    other = recast.searched_again(costly, lattices=True)
    return None if other.lattices == recast.lattices else other


def _without_repeats(recast: Recast, plain: _Attempt) -> Recast | None:
    """Rows that repeat are taken to cost as much as others, which dense scattered points in any order do not."""
    _, options, scan, size = plain
    is_free = scan.model == "scattered" and not options.keep_order and len(scan.geometry) < len(scan.xyz)
    if is_free or (back := find_repeats(recast.outer, options.fast)) is None:
        return None
    saved = float(np.mean(back > 0)) * size - len(Recast(recast.outer, back=back).recipe)
    return replace(recast, back=back) if decided("repeats", saved > _WORTH_CODING_AGAIN * size) else None


def _known_fields(scan: CodedScan, order: np.ndarray, cells: np.ndarray) -> list[bytes] | None:
    """Scattered points are mostly in the octree's order, and their fields then have the same streams."""
    fit = scan.fit
    if scan.model != "scattered" or not isinstance(fit, GriddedFit) or fit.order is None or fit.blank is not None:
        return None
    same = np.array_equal(fit.order, order) and np.array_equal([axis.indices for axis in fit.axes], cells)
    return scan.parts if same else None
