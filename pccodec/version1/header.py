"""The parameters of version 1's exact modes."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

from pccodec.container.bits import Bits
from pccodec.container.header import Tile
from pccodec.tiles import modes
from pccodec.tiles.modes import Grid

if TYPE_CHECKING:
    from pccodec.tiles.codec import TileCodec


@dataclass(frozen=True)
class CellsTile(modes.CellsTile):
    def code_lattice(self, bits: Bits) -> int:
        return 4 if bits.flag(self.lattice == 4) else 2

    def code_allocation(self, bits: Bits, coded: Self) -> Self:
        return replace(coded, contrast=2 * bits.fixed(3, self.contrast // 2))

    def codec(self) -> "TileCodec[modes.CellsTile]":
        from pccodec.version1.cells import Codec

        return Codec()


@dataclass(frozen=True)
class ExactTile(Tile):
    """Points bit for bit."""

    mode, keeps_points, needs_floats = "exact", True, False

    def code_parameters(self, bits: Bits) -> Self:
        return self.code_overview(bits)

    def codec(self) -> "TileCodec[ExactTile]":
        from pccodec.version1.codecs import ExactCodec

        return ExactCodec()


@dataclass(frozen=True)
class GridTile(Tile):
    """Points rounded to a grid, whose integers are then coded as an exact tile's points are."""

    mode, keeps_points = "grid", True

    grid: Grid = field(default_factory=Grid)

    def code_parameters(self, bits: Bits) -> Self:
        return replace(self, grid=self.grid.code(bits)).code_overview(bits)

    def codec(self) -> "TileCodec[GridTile]":
        from pccodec.version1.codecs import GridCodec

        return GridCodec()
