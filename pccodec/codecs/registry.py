"""Which codec decodes each mode."""

from dataclasses import replace
from typing import Any

from pccodec.codecs.codec import TileCodec
from pccodec.errors import require_installed
from pccodec.format import modes, version1
from pccodec.format.header import Tile


def codec_of(tile: Tile) -> TileCodec[Any]:
    """Each is imported on first use, since some need torch and the others do not."""
    if isinstance(tile, modes.CellsTile | modes.ShapeTile):
        require_installed("a file that was coded at a rate", "torch", "constriction")
    if tile.recipe:
        from pccodec.codecs.recast.recipe import RecastCodec

        return RecastCodec(codec_of(replace(tile, recipe=0)))
    match tile:
        case modes.ScanTile():
            from pccodec.codecs.scan.tile import ScanCodec

            return ScanCodec()
        case modes.LanesTile():
            from pccodec.codecs.lanes.tile import LanesCodec

            return LanesCodec()
        case modes.ListedTile():
            from pccodec.codecs.listed import ListedCodec

            return ListedCodec()
        case modes.OctreeTile():
            from pccodec.codecs.octree.codec import OctreeCodec

            return OctreeCodec()
        case modes.ShapeTile():
            from pccodec.codecs.shape import ShapeCodec

            return ShapeCodec()
        case modes.SplatsTile():
            from pccodec.codecs.splats.codec import SplatsCodec

            return SplatsCodec()
        case version1.CellsTileV1():
            from pccodec.codecs.version1.cells import CellsCodecV1

            return CellsCodecV1()
        case modes.CellsTile():
            from pccodec.codecs.cells.codec import CellsCodec

            return CellsCodec()
        case version1.ExactTile() | version1.GridTile():
            from pccodec.codecs.version1.codecs import ExactCodec, GridCodec

            return ExactCodec() if isinstance(tile, version1.ExactTile) else GridCodec()
    raise TypeError(f"no codec for {tile.mode} tiles")
