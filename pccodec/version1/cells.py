"""Version 1's cells."""

from collections.abc import Iterator

from pccodec.container.file import CodedTile
from pccodec.entropy.coder import Decoder
from pccodec.models import Networks
from pccodec.models.octree import Level
from pccodec.tiles.cells.codec import CellsCodec
from pccodec.tiles.modes import CellsTile
from pccodec.version1.scaffold.stream import read_levels


class Codec(CellsCodec):
    def levels(self, coded: CodedTile[CellsTile], networks: Networks) -> Iterator[Level]:
        return read_levels(Decoder(coded.geometry), coded.tile.depth, coded.tile.points, networks)
