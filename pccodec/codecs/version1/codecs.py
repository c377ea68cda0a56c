"""Version 1's exact modes, behind the interface of all tile codecs."""

import numpy as np

from pccodec.cloud.points import PointCloud
from pccodec.codecs.codec import DecodedTile, TileCodec
from pccodec.codecs.frame import off_grid
from pccodec.codecs.overview import decode_overview
from pccodec.codecs.version1.adaptive import read_list
from pccodec.codecs.version1.exact.tile import decode_exact
from pccodec.format.file import CodedTile, Mode
from pccodec.format.version1 import ExactTile, GridTile
from pccodec.models import Networks


class _WithOverview(TileCodec[Mode]):
    def preview(self, coded: CodedTile[Mode], points: int, networks: Networks) -> np.ndarray:
        return decode_overview(coded.overview, points, read_list)


class ExactCodec(_WithOverview[ExactTile]):
    def decode(self, coded: CodedTile[ExactTile], template: PointCloud, networks: Networks) -> DecodedTile:
        parts, count = list(coded.fields), coded.tile.points
        return DecodedTile(*decode_exact(coded.geometry, parts, count, template.xyz.dtype, template.fields, networks))


class GridCodec(_WithOverview[GridTile]):
    def decode(self, coded: CodedTile[GridTile], template: PointCloud, networks: Networks) -> DecodedTile:
        parts, count = list(coded.fields), coded.tile.points
        integers, fields = decode_exact(coded.geometry, parts, count, np.dtype(np.int64), template.fields, networks)
        return DecodedTile(off_grid(integers, coded.tile.grid, template.xyz.dtype), fields)
