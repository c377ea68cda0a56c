"""Make real streams meet a budget of bytes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from pccodec.codecs.frame import shortened
from pccodec.encoder.budget import Attempt, is_full, search_budget
from pccodec.encoder.prefixes import truncate_to_fit
from pccodec.encoder.rate import tuning
from pccodec.encoder.rate.plan import RatePlan
from pccodec.encoder.rate.rounds import Code, in_rounds
from pccodec.encoder.rate.setting import SPREAD_PLACES, Setting
from pccodec.encoder.rate.sizing import Sizer, SpentBits
from pccodec.encoder.rate.summary import SMALLEST_SIDE, Summary
from pccodec.format.file import CodedTile, EncodedFile
from pccodec.format.header import ZERO
from pccodec.format.modes import WHOLE, CellsTile
from pccodec.models import Networks

_PREFIX_BYTES = 3  # that a header may spend on saying where latents start and end
_LEAST_STEP = 0.01  # of the side: its eight bits show no less


class _Pass(NamedTuple):
    """What came of coding every tile with one setting."""

    file: EncodedFile | None  # None if even the scaffolds do not fit
    real: SpentBits  # before RDOQ and truncation
    room: int  # bytes, for the streams
    is_final: bool


class BudgetFit:
    """Passes over a cloud's tiles, of which `best` returns the one that fills the budget.

    The fit may be `loose` if fields will take what is left. That nearly always saves the second pass.
    """

    def __init__(
        self, head: EncodedFile, summary: Summary, budget: int, points: Sequence[int], code: Code, loose: bool
    ) -> None:
        self._head, self._summary, self._budget, self._points, self._code = head, summary, budget, points, code
        self._loose, self._aim = loose, tuning.LOOSE_AIM if loose else 1
        self._is_screened = False
        # Each tile's share of the bits. None is held to one until all have been seen.
        self._shares = [1.0] if len(points) == 1 else [math.inf] * len(points)

    def best(self, networks: Networks) -> EncodedFile | None:
        """Code the planned setting, and again with another side if the estimates missed. None if nothing fits."""
        typical = Setting(shortened(max(self._summary.box.extent, SMALLEST_SIDE) / 11, 8), self._summary.box.low)
        spare = self._spare if len(self._points) == 1 else None
        plan = RatePlan(self._summary, 8 * self._aim * self._room(typical), spare, networks)
        self._is_screened = plan.is_screened
        if len(self._points) > 2 and not (self._loose or plan.best.lattice):
            room, histogram = self._room(plan.best), self._summary.histogram
            if file := in_rounds(self._head, histogram, plan.best, self._budget, room, self._code):
                return file
        last = self._pass(plan.best)
        for again in range(tuning.PASSES):  # voxels have no side to adjust, so they go on choosing
            if last.is_final or (again and not plan.best.lattice) or not plan.correct(last.real):
                break
            last = self._pass(plan.best)
        if last.is_final or (plan.best.lattice and last.file):
            return last.file
        # Voxels that get here left no room for the header.
        return self._search_sides(replace(plan.best, lattice=0, offset=ZERO), last)

    def _search_sides(self, first: Setting, first_pass: _Pass) -> EncodedFile | None:
        """The aim is minus the logarithm of the cells' side."""
        sizer, start = Sizer(self._summary.histogram), -math.log(first.side)
        sides: list[float] = []
        enough = tuning.TIGHT_PASSES if first.tight else tuning.PASSES // 2 + 1  # if the last is full

        def attempt(aim: float) -> Attempt[EncodedFile | None]:
            setting = first.with_side(math.exp(-aim)) if sides else first
            if setting.side in sides:  # no side is left between two that were tried, so move the grid
                setting = replace(setting, place=SPREAD_PLACES[len(sides) % len(SPREAD_PLACES)])
            file, real, room, is_final = self._pass(setting) if sides else first_pass
            sides.append(setting.side)
            full = file is not None and is_full(file.size, self._budget)
            step = math.log(setting.side / sizer.resized(setting, real, 8 * self._aim * room).side)
            step = min(step, -_LEAST_STEP) if not file or (full and not setting.bare) else max(step, _LEAST_STEP)
            spare = -1 if not file else 0 if full and not setting.tight else self._budget - file.size
            return Attempt(file, spare, step, is_final or (full and len(sides) >= enough))

        tries = 1 + tuning.PASSES * (2 if self._budget < tuning.SMALL_FILE else 1)
        widest = 16 * max(self._summary.histogram.widest, first.side)  # by then the cloud is one cell, however it falls
        return search_budget(attempt, start, tries, -math.log(widest), -math.log(SMALLEST_SIDE)).result

    def _pass(self, setting: Setting) -> _Pass:
        room = self._room(setting)
        tiles = self._code(setting, {at: room * share for at, share in enumerate(self._shares)})
        natural = [8 * len(tile.coded.geometry) + tile.natural_bits + 1 for tile in tiles]
        self._shares = [bits / sum(natural) for bits in natural]
        real = SpentBits.of(tiles)
        file, fill = truncate_to_fit(self._head, tiles, self._budget), sum(real) / (8 * room)
        if self._is_screened and file and is_full(file.size, self._budget) and fill < tuning.TRIMMABLE[1][1]:
            return _Pass(file, real, room, True)  # another side would fall anew, and lose more than trimming did
        if file is None or (not setting.bare and any(0 < coded.tile.prefix < WHOLE for coded in file.tiles)):
            return _Pass(file, real, room, False)
        on_target = is_full(file.size, self._budget) and (
            math.ceil(100 * fill) in setting.window or (setting.on_grid and not setting.tight)
        )
        return _Pass(
            file, real, room, on_target or (self._loose and tuning.LOOSE_FILL[0] < fill < tuning.LOOSE_FILL[1])
        )

    def _spare(self, tile: CellsTile, bits: SpentBits) -> tuple[int, bool]:
        """For a cloud of one tile: the bytes that it would leave, and whether the file could be made full."""
        budget, latents = int(self._aim * self._budget), round(bits.latents / 8)
        coded = CodedTile(replace(tile, bounds=self._summary.box), bytes(int(bits.scaffold) // 8), bytes(latents))
        spare = budget - replace(self._head, tiles=[coded]).size
        can_trim = spare < 0 and -spare < latents - _PREFIX_BYTES
        can_top_up = not latents and _PREFIX_BYTES < spare < tuning.TOP_UP * budget + tuning.TOP_UP_BYTES
        return spare, can_trim or can_top_up or (
            spare >= 0 and (self._loose or is_full(budget - spare - bool(latents), budget))
        )

    def _room(self, setting: Setting) -> int:
        """The budget, less the header and checksums that the file will have."""
        tiles, summary = [], self._summary
        for count in self._points:
            share = max(self._budget - 16, 1) * count // summary.points
            tile = replace(setting.tile(summary.box, count), depth=4, voxels=count, bounds=summary.box)
            tiles.append(CodedTile(tile, bytes(share // 2), bytes(0 if setting.bare else share // 2)))
        streams = sum(len(tile.geometry + tile.latents) for tile in tiles)
        return max(self._budget - replace(self._head, tiles=tiles).size + streams, 1)
