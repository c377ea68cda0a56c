"""Make real streams meet a budget of bytes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from pccodec.container.file import CodedTile, Draft
from pccodec.container.header import ZERO
from pccodec.geometry.frame import shortened
from pccodec.geometry.latents import Uncut
from pccodec.models import Networks
from pccodec.policy.placement import SPREAD_PLACES
from pccodec.policy.plan import Plan
from pccodec.policy.setting import Setting
from pccodec.policy.sizing import Bits, Sizer
from pccodec.policy.survey import SMALLEST_SIDE, Survey

_ATTEMPTS = 8
_LOOSE_AIM, _LOOSEST = 0.94, 0.72
Code = Callable[[Setting, Sequence[float]], list[Uncut]]  # given the bytes that each tile's streams may take


def is_full(size: int, budget: int) -> bool:
    return size >= min(0.97 * (budget + 1), budget - 1)


def cut_to_fit(shell: Draft, tiles: Sequence[Uncut], budget: int) -> Draft | None:
    """The file with the longest prefixes that fit, or None if even none do. Tiles keep equal shares of their bits."""
    bare = replace(shell, tiles=[tile.cut(0) for tile in tiles])
    room, worth = 8.0 * (budget - bare.size), [float(tile.latents.bits().sum()) for tile in tiles]
    if room < 0:
        return None
    if sum(worth) < room + 16:  # "all of them" is shorter to say than a count
        whole = replace(shell, tiles=[tile.cut(len(tile.latents)) for tile in tiles])
        if whole.size <= budget:
            return whole
    while room > 0 and any(worth):
        prefixes = [tile.latents.prefix_within(room * bits / sum(worth)) for tile, bits in zip(tiles, worth)]
        draft = replace(shell, tiles=[tile.cut(prefix) for tile, prefix in zip(tiles, prefixes)])
        if (excess := draft.size - budget) <= 0:
            return draft
        room = min(room, sum(worth)) - (8 * excess - 5)  # the last byte over may hold a single bit
    return bare


def _streams_room(shell: Draft, setting: Setting, survey: Survey, budget: int, points: Sequence[int]) -> int:
    """The budget, less the header and checksums that the file will have."""
    tiles = []
    for count in points:
        share = max(budget - 16, 1) * count // survey.points
        tile = replace(setting.tile(survey.box, count), depth=4, voxels=count, bounds=survey.box)
        tiles.append(CodedTile(tile, bytes(share // 2), bytes(0 if setting.bare else share // 2)))
    return budget - replace(shell, tiles=tiles).size + sum(len(tile.geometry + tile.latents) for tile in tiles)


def _between(narrow: float, wide: float, growth: float) -> float:
    """Halfway between a side that is too narrow and one that is too wide, or a step away from the only one known."""
    if not narrow:
        return wide / growth
    return narrow * (growth if wide == math.inf else math.sqrt(wide / narrow))


def fit(
    shell: Draft, survey: Survey, budget: int, points: Sequence[int], code: Code, networks: Networks, loose: bool
) -> Draft | None:
    """Code the best setting, and again with another side if the estimates missed. None if nothing tried fits.

    The fit may be `loose` if fields will take what is left. That nearly always saves the second pass.
    """
    aim = _LOOSE_AIM if loose else 1
    typical = Setting(shortened(max(survey.box.extent, SMALLEST_SIDE) / 11, 8), survey.box.low)
    plan = Plan(survey, 8 * aim * max(_streams_room(shell, typical, survey, budget, points), 1), networks)
    setting, best, narrow, wide = plan.best, None, 0.0, math.inf
    sizer = Sizer(survey.census)
    shares = [1.0] if len(points) == 1 else [math.inf] * len(points)  # no tile is thinned until all have been seen
    for attempt in range(_ATTEMPTS + 64):
        room = max(_streams_room(shell, setting, survey, budget, points), 1)
        tiles = code(setting, [room * share for share in shares])
        natural = [8 * len(tile.coded.geometry) + tile.natural_bits + 1 for tile in tiles]
        real = Bits(8.0 * sum(len(tile.coded.geometry) for tile in tiles), sum(tile.natural_bits for tile in tiles))
        draft = cut_to_fit(shell, tiles, budget)
        full = draft is not None and is_full(draft.size, budget)
        if draft and (not best or full or draft.size > best.size):
            best = draft
        shares = [bits / sum(natural) for bits in natural]
        uncut = draft is not None and (setting.bare or not any(x.tile.is_cut for x in draft.tiles))
        aimed = math.ceil(100 * sum(real) / (8 * room)) in setting.window or setting.mode == "grid"
        if loose and uncut and _LOOSEST < sum(real) / (8 * room) < 1.1:
            return draft
        if (full and uncut and aimed) or (best and attempt >= _ATTEMPTS * (2 if budget < 1000 else 1)):
            break
        if (setting.lattice or not attempt) and plan.correct(real):
            setting = plan.best
            continue
        if setting.lattice and draft:
            return draft
        if setting.lattice:  # the header took the last few bytes
            setting = replace(setting, lattice=0, offset=ZERO)
        if full and attempt >= _ATTEMPTS // 2:
            break
        narrow, wide = (setting.side, wide) if draft is None or (full and not setting.bare) else (narrow, setting.side)
        side = sizer.resized(setting, real, 8 * aim * room).side
        if not narrow * 1.005 < side < wide / 1.005 or (attempt >= _ATTEMPTS - 2 and not best):
            side = _between(narrow, wide, 1.02 ** (1 if best else 2 ** min(attempt, 11)))
        setting = setting.with_side(side)
        if not SMALLEST_SIDE < setting.side < 1e120:
            break
        if not narrow < setting.side < wide:  # no side is left between too many bits and too few: move the grid
            setting, narrow, wide = replace(setting, place=SPREAD_PLACES[attempt % len(SPREAD_PLACES)]), 0.0, math.inf
    return best
