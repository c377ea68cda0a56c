"""The scan mode, behind the interface of all tile codecs."""

from pccodec.cloud import PointCloud
from pccodec.container.file import CodedTile
from pccodec.models import Networks
from pccodec.tiles.codec import DecodedTile, TileCodec
from pccodec.tiles.modes import ScanTile
from pccodec.tiles.scan.codec import decode_scan
from pccodec.tiles.scan.memory import Memory


class ScanCodec(TileCodec[ScanTile]):
    def __init__(self, memory: Memory | None = None) -> None:
        self._memory = memory

    def remembering(self, memory: Memory) -> "ScanCodec":
        return ScanCodec(memory)

    def decode(self, coded: CodedTile[ScanTile], template: PointCloud, networks: Networks) -> DecodedTile:
        count, dtype = coded.tile.points, template.xyz.dtype
        return DecodedTile(
            *decode_scan(coded.geometry, list(coded.fields), count, dtype, template.fields, self._memory)
        )
