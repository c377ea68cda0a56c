"""The scan mode, behind the interface of all tile codecs."""

from pccodec.cloud.points import PointCloud
from pccodec.codecs.codec import DecodedTile, TileCodec
from pccodec.codecs.scan.codec import decode_scan
from pccodec.codecs.scan.memory import FrameMemory
from pccodec.format.file import CodedTile
from pccodec.format.modes import ScanTile
from pccodec.models import Networks


class ScanCodec(TileCodec[ScanTile]):
    def __init__(self, memory: FrameMemory | None = None) -> None:
        self._memory = memory

    def remembering(self, memory: FrameMemory) -> "ScanCodec":
        return ScanCodec(memory)

    def decode(self, coded: CodedTile[ScanTile], template: PointCloud, networks: Networks) -> DecodedTile:
        count, dtype = coded.tile.points, template.xyz.dtype
        return DecodedTile(
            *decode_scan(coded.geometry, list(coded.fields), count, dtype, template.fields, self._memory)
        )
