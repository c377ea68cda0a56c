"""Make real streams meet a budget of bytes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from pccodec.container.file import CodedTile, EncodedFile
from pccodec.container.header import ZERO
from pccodec.models import Networks
from pccodec.pipeline.rate.placement import SPREAD_PLACES
from pccodec.pipeline.rate.plan import Plan
from pccodec.pipeline.rate.setting import Setting
from pccodec.pipeline.rate.sizing import Bits, Sizer
from pccodec.pipeline.rate.summary import SMALLEST_SIDE, OccupancyHistogram, Summary
from pccodec.tiles.frame import shortened
from pccodec.tiles.latents import UntruncatedTile

_ATTEMPTS = 8
_LOOSE_AIM, _LOOSEST = 0.94, 0.72
Code = Callable[[Setting, Sequence[float]], list[UntruncatedTile]]  # given the bytes that each tile's streams may take


def is_full(size: int, budget: int) -> bool:
    return size >= min(0.97 * (budget + 1), budget - 1)


def cut_to_fit(head: EncodedFile, tiles: Sequence[UntruncatedTile], budget: int) -> EncodedFile | None:
    """The file with the longest prefixes that fit, or None if even none do. Tiles keep equal shares of their bits."""
    bare = replace(head, tiles=[tile.cut(0) for tile in tiles])
    room, worth = 8.0 * (budget - bare.size), [float(tile.latents.bits().sum()) for tile in tiles]
    if room < 0:
        return None
    if sum(worth) < room + 16:  # "all of them" is shorter to say than a count
        whole = replace(head, tiles=[tile.cut(len(tile.latents)) for tile in tiles])
        if whole.size <= budget:
            return whole
    while room > 0 and any(worth):
        prefixes = [tile.latents.prefix_within(room * bits / sum(worth)) for tile, bits in zip(tiles, worth)]
        draft = replace(head, tiles=[tile.cut(prefix) for tile, prefix in zip(tiles, prefixes)])
        if (excess := draft.size - budget) <= 0:
            return draft
        room = min(room, sum(worth)) - (8 * excess - 5)  # the last byte over may hold a single bit
    return bare


def _streams_room(head: EncodedFile, setting: Setting, summary: Summary, budget: int, points: Sequence[int]) -> int:
    """The budget, less the header and checksums that the file will have."""
    tiles = []
    for count in points:
        share = max(budget - 16, 1) * count // summary.points
        tile = replace(setting.tile(summary.box, count), depth=4, voxels=count, bounds=summary.box)
        tiles.append(CodedTile(tile, bytes(share // 2), bytes(0 if setting.bare else share // 2)))
    streams = sum(len(tile.geometry + tile.latents) for tile in tiles)
    return max(budget - replace(head, tiles=tiles).size + streams, 1)


class _Pass(NamedTuple):
    """What came of coding every tile with one setting."""

    draft: EncodedFile | None  # None if even the scaffolds do not fit
    real: Bits  # before thinning and cutting
    fill: float  # those bits over their room
    shares: list[float]  # each tile's, of them
    is_full: bool
    is_uncut: bool

    @classmethod
    def of(
        cls, tiles: Sequence[UntruncatedTile], setting: Setting, head: EncodedFile, budget: int, room: int
    ) -> "_Pass":
        natural = [8 * len(tile.coded.geometry) + tile.natural_bits + 1 for tile in tiles]
        real = Bits(8.0 * sum(len(tile.coded.geometry) for tile in tiles), sum(tile.natural_bits for tile in tiles))
        draft = cut_to_fit(head, tiles, budget)
        full = draft is not None and is_full(draft.size, budget)
        uncut = draft is not None and (setting.bare or not any(x.tile.is_cut for x in draft.tiles))
        return cls(draft, real, sum(real) / (8 * room), [bits / sum(natural) for bits in natural], full, uncut)

    def is_final(self, setting: Setting) -> bool:
        aimed = math.ceil(100 * self.fill) in setting.window or setting.mode == "grid"
        return self.is_full and self.is_uncut and aimed


class _Bracket:
    """The widest side that is known to take too many bits, and the narrowest that takes too few."""

    def __init__(self, histogram: OccupancyHistogram) -> None:
        self._sizer, self._narrow, self._wide = Sizer(histogram), 0.0, math.inf

    def next_setting(self, setting: Setting, last: _Pass, bits: float, attempt: int, any_fits: bool) -> Setting:
        if last.draft is None or (last.is_full and not setting.bare):
            self._narrow = setting.side
        else:
            self._wide = setting.side
        side = self._sizer.resized(setting, last.real, bits).side
        if not self._narrow * 1.005 < side < self._wide / 1.005 or (attempt >= _ATTEMPTS - 2 and not any_fits):
            side = self._between(1.02 ** (1 if any_fits else 2 ** min(attempt, 11)))
        setting = setting.with_side(side)
        if self._narrow < setting.side < self._wide:
            return setting
        self._narrow, self._wide = 0.0, math.inf  # no side is left between the two: move the grid
        return replace(setting, place=SPREAD_PLACES[attempt % len(SPREAD_PLACES)])

    def _between(self, growth: float) -> float:
        """Halfway between the two, or a step away from the only one known."""
        if not self._narrow:
            return self._wide / growth
        return self._narrow * (growth if self._wide == math.inf else math.sqrt(self._wide / self._narrow))


def fit(
    head: EncodedFile, summary: Summary, budget: int, points: Sequence[int], code: Code, networks: Networks, loose: bool
) -> EncodedFile | None:
    """Code the best setting, and again with another side if the estimates missed. None if nothing tried fits.

    The fit may be `loose` if fields will take what is left. That nearly always saves the second pass.
    """
    aim, patience = _LOOSE_AIM if loose else 1, _ATTEMPTS * (2 if budget < 1000 else 1)
    typical = Setting(shortened(max(summary.box.extent, SMALLEST_SIDE) / 11, 8), summary.box.low)
    plan = Plan(summary, 8 * aim * _streams_room(head, typical, summary, budget, points), networks)
    setting, bracket, best = plan.best, _Bracket(summary.histogram), None
    shares = [1.0] if len(points) == 1 else [math.inf] * len(points)  # no tile is thinned until all have been seen
    for attempt in range(_ATTEMPTS + 64):
        room = _streams_room(head, setting, summary, budget, points)
        last = _Pass.of(code(setting, [room * share for share in shares]), setting, head, budget, room)
        draft, shares = last.draft, last.shares
        if last.is_final(setting) or (loose and last.is_uncut and _LOOSEST < last.fill < 1.1):
            return draft
        if draft and (not best or last.is_full or draft.size > best.size):
            best = draft
        if best and attempt >= patience:
            break
        if (setting.lattice or not attempt) and plan.correct(last.real):
            setting = plan.best
            continue
        if (setting.lattice and draft) or (last.is_full and attempt >= _ATTEMPTS // 2):
            return draft
        setting = replace(setting, lattice=0, offset=ZERO)  # voxels that get here left no room for the header
        setting = bracket.next_setting(setting, last, 8 * aim * room, attempt, best is not None)
        if not SMALLEST_SIDE < setting.side < 1e120:
            break
    return best
