"""The lanes mode, behind the interface of all tile codecs. Its tiles are laid out as the scan mode's are."""

from collections.abc import Collection

from pccodec.cloud.points import PointCloud
from pccodec.codecs.codec import DecodedTile, TileCodec
from pccodec.codecs.lanes import depth, gridded, sources, spinning
from pccodec.codecs.lanes.fields import decode_fields
from pccodec.codecs.scan.codec import Coding, ScanModel, decode_scan
from pccodec.codecs.scan.memory import FrameMemory
from pccodec.entropy.lanes.streams import LanesCoder
from pccodec.format.file import CodedTile
from pccodec.format.modes import LanesTile
from pccodec.models import Networks

IN_LANES = Coding(
    LanesCoder,
    {
        ScanModel.GRIDDED: gridded.code,
        ScanModel.DEPTH: depth.code,
        ScanModel.SPINNING: spinning.code,
        ScanModel.SOURCES: sources.code,
    },
    lambda points, parts, templates, _, memory: decode_fields(points, parts, templates, memory),
)


class LanesCodec(TileCodec[LanesTile]):
    def __init__(self, memory: FrameMemory | None = None) -> None:
        self._memory = memory

    def remembering(self, memory: FrameMemory) -> "LanesCodec":
        return LanesCodec(memory)

    def fields_needed(self, tile: LanesTile, wanted: Collection[int]) -> Collection[int]:
        needed, earliest = set(), max(wanted, default=-1) + 1
        for place in reversed(range(earliest)):
            if place in wanted or place >= earliest:
                needed.add(place)
                earliest = min(earliest, place - tile.needs[place] if place < len(tile.needs) else 0)
        return needed

    def decode(self, coded: CodedTile[LanesTile], template: PointCloud, networks: Networks) -> DecodedTile:
        count, dtype, parts = coded.tile.points, template.xyz.dtype, list(coded.fields)
        return DecodedTile(*decode_scan(coded.geometry, parts, count, dtype, template.fields, self._memory, IN_LANES))
