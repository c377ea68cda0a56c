"""The choices that all tiles of a lossy file share."""

from dataclasses import dataclass, replace

from pccodec.container.header import WHOLE, ZERO, Tile, Triple
from pccodec.geometry.frame import Box, centred_phase, frame_around, shortened


@dataclass(frozen=True)
class Setting:
    side: float
    anchor: Box  # the grid is shifted to centre this box in its cells
    mode: str = "cells"
    grade: int = 0
    bare: bool = False  # no latents
    contrast: int = 0
    lattice: int = 0
    offset: Triple = ZERO

    def with_side(self, side: float) -> "Setting":
        return replace(self, side=shortened(side, 8))

    def tile(self, box: Box, points: int) -> Tile:
        phase = (0, 0, 0) if self.lattice else centred_phase(self.anchor, self.side)
        frame = frame_around(box, self.side, phase, self.offset)
        prefix = 0 if self.bare else WHOLE
        return Tile("cells", points, frame, lattice=self.lattice, contrast=self.contrast, grade=self.grade, prefix=prefix)
