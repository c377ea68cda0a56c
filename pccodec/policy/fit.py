"""Make real streams meet a budget of bytes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from pccodec.container.file import Draft
from pccodec.geometry.latents import Uncut
from pccodec.policy.plan import resized
from pccodec.policy.setting import Setting
from pccodec.policy.survey import Survey

_ATTEMPTS = 8
_WASTEFUL = 1.2  # latents that overshoot by more are better spent on wider cells
DEBUG = False

def is_full(size: int, budget: int) -> bool:
    return size >= min(0.97 * (budget + 1), budget - 1)


def cut_to_fit(shell: Draft, tiles: Sequence[Uncut], budget: int) -> Draft | None:
    """The file with the longest prefixes that fit, or None if even none do. Tiles keep equal shares of their bits."""
    bare = replace(shell, tiles=[tile.cut(0) for tile in tiles])
    room, worth = 8.0 * (budget - bare.size), [float(tile.latents.bits().sum()) for tile in tiles]
    if room < 0:
        return None
    while room > 0 and any(worth):
        prefixes = [tile.latents.prefix_within(room * bits / sum(worth)) for tile, bits in zip(tiles, worth)]
        draft = replace(shell, tiles=[tile.cut(prefix) for tile, prefix in zip(tiles, prefixes)])
        if (excess := draft.size - budget) <= 0:
            return draft
        room = min(room, sum(worth)) - (8 * excess - 5)  # the last byte over may hold a single bit
    return bare


def fit(
    shell: Draft, settings: Sequence[Setting], survey: Survey, budget: int, code: Callable[[Setting], list[Uncut]]
) -> Draft | None:
    """Code the best setting that fits, changing its side if the estimates missed. None if nothing tried fits."""
    *on_voxels, setting = settings
    too_large = set()
    for fixed in on_voxels:
        if fixed.lattice not in too_large and (draft := cut_to_fit(shell, code(fixed), budget)):
            return draft
        too_large.add(fixed.lattice)

    best, narrow, wide = None, 0.0, math.inf
    for attempt in range(_ATTEMPTS + 64):
        tiles = code(setting)
        draft = cut_to_fit(shell, tiles, budget)
        scaffold = 8.0 * sum(len(tile.coded.geometry) for tile in tiles)
        latents = sum(float(tile.latents.bits().sum()) for tile in tiles)
        room = 8.0 * (budget - replace(shell, tiles=[tile.cut(0) for tile in tiles]).size) + scaffold
        if DEBUG: print("      fit", setting.mode, setting.grade, setting.bare, f"{setting.side:.4g} {scaffold/room:.3f} {latents/room:.3f}", draft and draft.size, budget)
        full = draft is not None and is_full(draft.size, budget)
        if draft and (not best or full or draft.size > best.size):
            best = draft
        aimed = scaffold >= 0.85 * room if setting.bare else scaffold + latents <= _WASTEFUL * room
        if full and (aimed or attempt) or (best and attempt >= _ATTEMPTS):
            break
        if draft is None or (full and not setting.bare):
            narrow = setting.side
        else:
            wide = setting.side
        side = resized(setting, survey, scaffold, latents, room).side
        if not narrow * 1.01 < side < wide / 1.01 or attempt >= _ATTEMPTS // 2:
            growth = 1.03 ** (2 ** min(attempt, 10))
            side = wide / growth if not narrow else narrow * growth if wide == math.inf else math.sqrt(narrow) * math.sqrt(wide)
        setting = setting.with_side(side)
        if not narrow < setting.side < min(wide, 1e120):
            break
    return best
