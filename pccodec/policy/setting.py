"""The choices that all tiles of a lossy file share."""

from dataclasses import dataclass, replace

from pccodec.container.header import ZERO, Tile, Triple
from pccodec.geometry.frame import Box, centred_phase, frame_around, shortened


@dataclass(frozen=True)
class Setting:
    side: float
    anchor: Box  # the grid is shifted to centre this box in its cells
    mode: str = "cells"
    grade: int = 0
    bare: bool = False  # the scaffold is meant to take the budget, and latents only what it leaves
    lattice: int = 0
    offset: Triple = ZERO

    def with_side(self, side: float) -> "Setting":
        return replace(self, side=shortened(side, 8))

    def tile(self, box: Box, points: int) -> Tile:
        phase = (0, 0, 0) if self.lattice else centred_phase(self.anchor, self.side)
        frame = frame_around(box, self.side, phase, self.offset)
        return Tile("cells", points, frame, grade=self.grade, lattice=self.lattice)
