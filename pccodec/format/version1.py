"""The parameters of version 1's exact modes."""

from dataclasses import dataclass, field, replace
from typing import Self

from pccodec.format import modes
from pccodec.format.bits import Bits
from pccodec.format.header import Tile
from pccodec.format.modes import Grid


@dataclass(frozen=True)
class CellsTileV1(modes.CellsTile):
    def code_lattice(self, bits: Bits) -> int:
        return 4 if bits.flag(self.lattice == 4) else 2

    def code_allocation(self, bits: Bits, coded: Self) -> Self:
        return replace(coded, contrast=2 * bits.fixed(3, self.contrast // 2))


@dataclass(frozen=True)
class ExactTile(Tile):
    """Points bit for bit."""

    mode, keeps_points, needs_floats = "exact", True, False

    def code_parameters(self, bits: Bits) -> Self:
        return self.code_overview(bits)


@dataclass(frozen=True)
class GridTile(Tile):
    """Points rounded to a grid, whose integers are then coded as an exact tile's points are."""

    mode, keeps_points = "grid", True

    grid: Grid = field(default_factory=Grid)

    def code_parameters(self, bits: Bits) -> Self:
        return replace(self, grid=self.grid.code(bits)).code_overview(bits)
