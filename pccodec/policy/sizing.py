"""Find the cell side at which a setting meets a budget, from what it took at other sides."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from pccodec.policy.setting import Setting
from pccodec.policy.survey import SMALLEST_SIDE, Census

_OVERSHOOT = 1.035  # thinning a few latents costs little, and falling short costs a second pass
_BARE_FILL = 0.985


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

        def modelled(side: float) -> float:
            return math.log(a_node * census.in_octree(side) + a_cell * float(census.cells(side)))

        here, stretch = modelled(setting.side), 1.0
        if self._last and abs(expected := modelled(self._last[0]) - here) > 0.03:
            stretch = min(max(math.log(self._last[1] / total) / expected, 0.4), 2.5)
        self._last = setting.side, total
        aim = here + math.log(budget * (_BARE_FILL if setting.bare else _OVERSHOOT) / total) / stretch
        low, high = setting.side / 2**40, min(setting.side * 2**24, census.widest)
        for _ in range(15):
            middle = math.sqrt(low) * math.sqrt(high)
            low, high = (middle, high) if modelled(middle) > aim else (low, middle)
        return setting.with_side(max(high, SMALLEST_SIDE))
