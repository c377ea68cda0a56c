"""The choices that all tiles of a lossy file share."""

from dataclasses import dataclass, replace

from pccodec.codecs.frame import Box, frame_around, shortened
from pccodec.encoder.rate import tuning
from pccodec.format.header import ZERO, Triple
from pccodec.format.modes import WHOLE, CellsTile

SPREAD_PLACES = (1, 3, 1), (3, 1, 3), (0, 0, 2), (3, 3, 0), (1, 0, 3), (0, 1, 1)  # shifts of a grid that differ well


@dataclass(frozen=True)
class Setting:
    side: float
    anchor: Triple  # a point that stays at the same place in its cell, whatever the side
    place: tuple[int, ...] = (0, 0, 0)  # that place, in quarter cells
    on_grid: bool = False  # each point is rounded to a grid of this side and kept, with no cells or latents
    quality: int = 0
    bare: bool = False  # no latents
    centred: bool = False  # and no synthesis: each point goes to its cell's centre
    tight: bool = False  # the rate is so high that a hundredth of it shows in the error
    density_class: int = 0  # kept while the side is adjusted, since the latents' bits jump when it changes
    contrast: int = 0
    lattice: int = 0
    offset: Triple = ZERO

    def with_side(self, side: float) -> "Setting":
        return replace(self, side=shortened(side, 8))

    @property
    def phase(self) -> tuple[int, ...]:
        """The grid's shift, in quarter cells."""
        return tuple((round(4 * x / self.side) - place) % 4 for x, place in zip(self.anchor, self.place))

    @property
    def window(self) -> range:
        """The hundredths of a budget that the streams may naturally take, and still be made to fill it well."""
        return range(100 if self.tight else 96, 101) if self.bare else range(98, 111)

    @property
    def aim(self) -> float:
        """The share of a budget that they should take."""
        return (tuning.TIGHT_FILL if self.tight else tuning.BARE_FILL) if self.bare else tuning.OVERSHOOT

    def tile(self, box: Box, points: int) -> CellsTile:
        phase = (0, 0, 0) if self.lattice else self.phase
        frame = frame_around(box, self.side, phase, self.offset)
        prefix = 0 if self.bare else WHOLE
        return CellsTile(
            points,
            frame,
            lattice=1 if self.centred else self.lattice,
            density_class=self.density_class,
            contrast=self.contrast,
            quality=self.quality,
            prefix=prefix,
        )
