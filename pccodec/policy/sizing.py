"""Find the cell side at which a setting meets a budget, from what it took at other sides."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pccodec.policy.setting import Setting
from pccodec.policy.survey import SMALLEST_SIDE, Census

_OVERSHOOT = 1.035  # thinning a few latents costs little, and falling short costs a second pass
_BARE_FILL = 0.985
_TICKS = np.linspace(0, 1, 33)


class Bits(NamedTuple):
    scaffold: float
    latents: float


@dataclass
class Sizer:
    census: Census
    _last: tuple[float, float] | None = field(default=None, init=False)  # a side, and the bits that it took

    def resized(self, setting: Setting, bits: Bits, budget: float) -> Setting:
        """The census says how bits should change with the side, and the last two results how they really do."""
        census, total = self.census, max(sum(bits), 1)
        a_node = max(bits.scaffold, 1) / census.in_octree(setting.side)
        a_cell = bits.latents / float(census.cells(setting.side))

        def modelled(sides: np.ndarray | float) -> np.ndarray:
            return np.log(a_node * census.in_octree(sides) + a_cell * census.cells(sides))

        here, stretch = modelled(setting.side), 1.0
        if self._last and abs(expected := modelled(self._last[0]) - here) > 0.03:
            stretch = min(max(math.log(self._last[1] / total) / expected, 0.4), 2.5)
        self._last = setting.side, total
        aim = here + math.log(budget * (_BARE_FILL if setting.bare else _OVERSHOOT) / total) / stretch
        low, high = setting.side / 2**40, min(setting.side * 2**24, census.widest)
        for _ in range(3):
            sides = low * (high / low) ** _TICKS
            too_narrow = np.count_nonzero(modelled(sides[1:-1]) > aim)
            low, high = sides[too_narrow : too_narrow + 2].tolist()
        return setting.with_side(max(high, SMALLEST_SIDE))
