"""Each mode's parameters, as a tile's header holds them."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from pccodec.format.bits import Bits, require
from pccodec.format.header import MOST_COLUMNS, ZERO, Tile, Triple

DEEPEST = 21
LOWEST_CONTRAST = -4
WHOLE = 1 << 30  # the prefix that holds every latent


class Frame(NamedTuple):
    """Cell (0, 0, 0) has its lowest corner at `origin / 4 * side + offset`."""

    side: float = 1.0
    origin: tuple[int, ...] = (0, 0, 0)
    offset: Triple = ZERO

    def code(self, bits: Bits) -> "Frame":
        """All but the offset."""
        side = bits.positive(self.side)
        # A centred object's origin is a small negative number.
        near = bits.flag(all(-64 < value <= 0 for value in self.origin))
        origin = tuple(-bits.fixed(6, -x) if near else bits.signed(bits.large, x) for x in self.origin)
        require(max(x.bit_length() for x in origin) + math.frexp(side)[1] <= 400, "a frame is out of range")
        return Frame(side, origin)


UNIT_SPHERE = Frame(0.25)  # a shape's radius is four sides


@dataclass(frozen=True)
class CellsTile(Tile):
    """An octree of occupied cells, and a prefix of each cell's ordered latents."""

    mode = "cells"

    frame: Frame = UNIT_SPHERE
    depth: int = 0
    lattice: int = 0  # 1, 2 or 4 if a cell is that many voxels wide
    voxels: int = 0  # how many of them are occupied
    density_class: int = 0  # the points a cell that the networks are told, in half octaves
    contrast: int = 0  # predicted densities are raised to the power 1 + contrast / 16
    quality: int = 0  # the latents' precision
    run_bytes: int = 0  # at the start of its geometry, for the densities of runs of cells
    mirrors: int = 0  # 4, 2 and 1 for x, y and z: its points are reflected in the plane where that coordinate is 0

    def code_parameters(self, bits: Bits) -> Self:
        frame, depth = self.frame.code(bits), bits.natural(2, self.depth)
        require(depth <= DEEPEST, "the octree is too deep")
        coded = type(self)(self.points, frame, depth, density_class=bits.fixed(4, self.density_class))
        if bits.flag(self.lattice):
            lattice = self.code_lattice(bits)
            voxels = self.points - bits.natural(0, max(self.points - self.voxels, 0))
            require(voxels > 0, "a tile has no voxels")
            frame = frame._replace(offset=tuple(map(bits.real, self.frame.offset)))
            coded = replace(coded, frame=frame, lattice=lattice, voxels=voxels)
        else:
            coded = self.code_allocation(bits, coded)
        level = bits.fixed(2, self.quality + 1 if self.prefix else 0)
        prefix = level and (WHOLE if bits.flag(self.prefix == WHOLE) else bits.natural(8, self.prefix))
        return replace(coded, quality=max(level - 1, 0), prefix=prefix)

    def code_lattice(self, bits: Bits) -> int:
        return 4 if bits.flag(self.lattice == 4) else 2 if bits.flag(self.lattice == 2) else 1

    def code_allocation(self, bits: Bits, coded: Self) -> Self:
        contrast = LOWEST_CONTRAST + bits.fixed(4, self.contrast - LOWEST_CONTRAST)
        if bits.flag(self.run_bytes):
            return replace(coded, contrast=contrast, run_bytes=1 + bits.natural(4, max(self.run_bytes - 1, 0)))
        mirrors = bits.fixed(3, self.mirrors)
        near = (abs(x) < 1 << 32 for axis, x in enumerate(coded.frame.origin) if mirrors & 4 >> axis)
        require(all(near), "a mirror is too far from its cells")
        return replace(coded, contrast=contrast, mirrors=mirrors)

    def truncated(self, prefix: int, latents: int) -> Self:
        """Saying "all of them" is shorter than a count."""
        return self if prefix == latents > 0 and self.prefix == WHOLE else super().truncated(prefix, latents)


@dataclass(frozen=True)
class ShapeTile(Tile):
    """A whole small object as a prefix of one latent vector."""

    mode, has_geometry = "shape", False

    frame: Frame = UNIT_SPHERE
    quality: int = 0  # the latents' precision

    def code_parameters(self, bits: Bits) -> Self:
        frame = UNIT_SPHERE if bits.flag(self.frame == UNIT_SPHERE) else self.frame.code(bits)
        return replace(self, frame=frame, quality=bits.fixed(3, self.quality), prefix=bits.natural(5, self.prefix))


@dataclass(frozen=True)
class ScanTile(Tile):
    """Points one after another, as their scanner made them, exactly or within an error."""

    mode, keeps_points, needs_floats = "scan", True, False

    def code_parameters(self, bits: Bits) -> Self:
        return self.code_overview(bits)


@dataclass(frozen=True)
class LanesTile(Tile):
    """The points of a scan tile, coded for speed: 32 runs of them side by side."""

    mode, keeps_points, needs_floats = "lanes", True, False

    needs: tuple[int, ...] = ()  # how many of the fields before it each field needs; one that is not listed, all

    def code_parameters(self, bits: Bits) -> Self:
        require((count := bits.natural(1, len(self.needs))) <= MOST_COLUMNS, "too many fields")
        return replace(self, needs=bits.each(count, lambda x: bits.natural(0, x), self.needs, 0)).code_overview(bits)


@dataclass(frozen=True)
class ListedTile(Tile):
    """A few points, with each column as a plain list, exactly or within an error."""

    mode, keeps_points, needs_floats = "listed", True, False

    def code_parameters(self, bits: Bits) -> Self:
        return self


@dataclass(frozen=True)
class OctreeTile(Tile):
    """Points as a set on a grid, through the learned octree coder, exactly or within an error."""

    mode, keeps_points, needs_floats = "octree", True, False

    # Of its geometry: the scaffold, and the cells below it. The rest turns cells into values and restores their order.
    scaffold_bytes: int = 0
    cells_bytes: int = 0

    def code_parameters(self, bits: Bits) -> Self:
        scaffold, cells = bits.natural(8, self.scaffold_bytes), bits.natural(4, self.cells_bytes)
        return replace(self, scaffold_bytes=scaffold, cells_bytes=cells).code_overview(bits)


@dataclass(frozen=True)
class SplatsTile(Tile):
    """Gaussian splats at a rate, one for one, each as precise as it is visible."""

    mode = "splats"

    def code_parameters(self, bits: Bits) -> Self:
        return self


class Grid(NamedTuple):
    """A point is its integers times the steps, plus the offset."""

    steps: Triple = (1.0, 1.0, 1.0)
    offset: Triple = ZERO

    def code(self, bits: Bits) -> "Grid":
        cubic = bits.flag(len(set(self.steps)) == 1)
        steps = (bits.positive(self.steps[0]),) * 3 if cubic else tuple(map(bits.positive, self.steps))
        return Grid(steps, tuple(map(bits.real, self.offset)))
