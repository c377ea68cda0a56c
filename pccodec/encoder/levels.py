"""A large survey's overview: a file of some of its own points, evenly spaced, which may have an overview in turn."""

import math
from dataclasses import replace

import numpy as np

from pccodec.cloud.points import PointCloud, concatenate, is_finite
from pccodec.codecs.scan.memory import FrameMemory
from pccodec.encoder.exact_tile import ExactEncoder
from pccodec.encoder.surveys import encode_small_tile, small_tiles
from pccodec.format import header
from pccodec.format.file import EncodedFile
from pccodec.spatial.thinning import Thinning
from pccodec.work.tasks import Work

# Sparse points cost about three times as much, so this adds 1.5%. It serves requests of up to one point in a hundred.
FIRST_SHARE = 1 / 170
_NEXT_SHARE = 1 / 16  # of each level, that the next one has
_FEWEST_SHARE = 1 / 64  # of the largest tile: a level with fewer points is quick enough to need no next one
_SPARE = 4  # times the points wanted are gathered, since later flight lines over the same ground will add few
_NEAR_ENOUGH = 0.9  # of the points wanted
_MOST_TRIES = 12


class Sampler:
    """Gathers the first point of each cube, as a cloud passes once. The cubes grow to fit a share of the points."""

    def __init__(self, count: int, share: float, units: np.ndarray) -> None:
        """`units` are the lengths along each axis that make one unit of spacing."""
        self._wanted, self._share, self.units = math.ceil(count * share), share, units
        self._thinning: Thinning | None = None
        self._parts: list[PointCloud] = []
        self.spacing = 0.0

    def add(self, cloud: PointCloud) -> None:
        if self._thinning is None:
            if not (spacing := _spacing_for(cloud.xyz, _SPARE * self._share * len(cloud), self.units)):
                return
            self._thinning, self.spacing = Thinning(spacing * self.units), spacing
        self._parts.append(cloud.rows(self._thinning.rows(cloud.xyz), cloud.metadata))
        if sum(map(len, self._parts)) > 2 * _SPARE * self._wanted:
            self._coarsen(_SPARE * self._wanted)

    def _coarsen(self, wanted: int) -> None:
        cloud = concatenate(self._parts)
        if len(cloud) > wanted:
            self.spacing = max(_spacing_for(cloud.xyz, wanted, self.units, self.spacing), self.spacing)
            self._thinning = Thinning(self.spacing * self.units)
            cloud = cloud.rows(self._thinning.rows(cloud.xyz), cloud.metadata)
        self._parts = [cloud]

    def finish(self) -> PointCloud | None:
        """None if no points are finite and apart."""
        if self._parts:
            self._coarsen(self._wanted)
        return self._parts[0] if self._parts and len(self._parts[0]) else None


def with_overview(file: EncodedFile, sampler: Sampler, encoder: ExactEncoder, work: Work) -> EncodedFile:
    """`sampler` has seen all the file's points."""
    if (sample := sampler.finish()) is None or 2 * len(sample) > file.points:
        return file
    # With a memory it codes only scans. An octree would gain little here, and make a quick look import torch.
    unordered = encoder._replace(options=replace(encoder.options, keep_order=False))
    tasks = [(unordered._replace(memory=FrameMemory()), small) for small in small_tiles(sample, ordered=False)]
    tiles = list(work.map("overview", encode_small_tile, tasks, len(tasks)))
    level = EncodedFile(replace(file.header, ordered=False), tiles=tiles)
    if len(sample) > _FEWEST_SHARE * header.TILE_POINTS:
        coarser = Sampler(len(sample), _NEXT_SHARE, sampler.units)
        coarser.add(sample)
        level = with_overview(level, coarser, encoder, work)
    first, *others = file.tiles
    tile = replace(first.tile, placement=first.tile.placement._replace(spacing=sampler.spacing))
    return replace(file, tiles=[first._replace(tile=tile, overview=level.to_bytes()), *others])


def _spacing_for(xyz: np.ndarray, wanted: float, units: np.ndarray, start: float = 0.0) -> float:
    """The side of cubes of which nearly the `wanted` number hold points, or 0 if the points have no extent."""
    xyz = xyz[:: max(int(len(xyz) / (8 * wanted)), 1) | 1]  # eight points a cube find most cubes
    if not start:
        sample = xyz[:: len(xyz) // 1024 | 1]
        sample = sample[is_finite(sample)].clip(-1e100, 1e100) / units
        start = float(np.ptp(np.quantile(sample, [0.02, 0.98], 0), axis=0).max()) / wanted**0.5 if len(sample) else 0
    spacing, best = start, 0.0
    for _ in range(_MOST_TRIES if start > 1e-100 else 0):
        found = len(Thinning(spacing * units).rows(xyz))
        best = min(spacing, best or math.inf) if found <= wanted else best
        if _NEAR_ENOUGH * wanted <= found <= wanted:
            break
        spacing *= (max(found, 1) / wanted / (1 + _NEAR_ENOUGH) * 2) ** 0.45  # cubes go by a power between 2 and 3
    return best or spacing * (start > 1e-100)
