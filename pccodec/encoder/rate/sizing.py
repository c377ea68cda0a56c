"""Find the cell side at which a setting meets a budget, from what it took at other sides."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pccodec.codecs.latents import UntruncatedTile
from pccodec.encoder.rate.setting import Setting
from pccodec.encoder.rate.summary import SMALLEST_SIDE, OccupancyHistogram

_TICKS = np.linspace(0, 1, 33)


class SpentBits(NamedTuple):
    scaffold: float
    latents: float

    @classmethod
    def of(cls, tiles: Sequence[UntruncatedTile[Any]]) -> "SpentBits":
        """Before RDOQ and truncation."""
        return cls(8.0 * sum(len(tile.coded.geometry) for tile in tiles), sum(tile.natural_bits for tile in tiles))


@dataclass
class Sizer:
    histogram: OccupancyHistogram
    keeps_density_class: bool = True  # and so each cell's latents take about as many bits as before
    _last: tuple[float, float] | None = field(default=None, init=False)  # a side, and the bits that it took

    def resized(self, setting: Setting, bits: SpentBits, budget: float) -> Setting:
        """The histogram says how bits should change with the side, and the last two results how they really do."""
        histogram, total = self.histogram, max(sum(bits), 1)
        latents = (
            histogram.cells if self.keeps_density_class else partial(histogram.latent_bits, quality=setting.quality)
        )
        scale = max(bits.scaffold, 1) / histogram.scaffold_bits(setting.side)
        latent_scale = bits.latents / float(latents(setting.side))

        def modelled(sides: np.ndarray | float) -> np.ndarray:
            return np.log(scale * histogram.scaffold_bits(sides) + latent_scale * latents(sides))

        here, stretch = modelled(setting.side), 1.0
        if self._last and abs(expected := modelled(self._last[0]) - here) > 0.03:
            stretch = min(max(math.log(self._last[1] / total) / expected, 0.4), 2.5)
        self._last = setting.side, total
        aim = here + math.log(budget * setting.aim / total) / stretch
        low, high = setting.side / 2**40, min(setting.side * 2**24, histogram.widest)
        for _ in range(3):
            sides = low * (high / low) ** _TICKS
            too_narrow = np.count_nonzero(modelled(sides[1:-1]) > aim)
            low, high = sides[too_narrow : too_narrow + 2].tolist()
        return setting.with_side(max(high, SMALLEST_SIDE))
