"""The listed mode: each column as a plain list. A few points have too little structure to pay for looking for any."""

from collections.abc import Sequence

import numpy as np

from pccodec.cloud.points import PointCloud
from pccodec.codecs.codec import DecodedTile, TileCodec
from pccodec.codecs.scan.columns.arrays import column_count, join
from pccodec.codecs.scan.columns.column import Column, code_listed
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.format.bits import require
from pccodec.format.file import CodedTile
from pccodec.format.modes import ListedTile
from pccodec.models import Networks


def listed_part(columns: Sequence[Column]) -> bytes:
    coder = SerialCoder.encoder(sum(len(column.values) for column in columns))
    for column in columns:
        code_listed(coder, column.values.dtype, len(column.values), column)
    return coder.finish()


@np.errstate(all="ignore")  # overflow and wrapping are expected
def _read_part(part: bytes, count: int, template: np.ndarray) -> np.ndarray:
    require(template.dtype.kind != "U", "a listed tile has text")
    coder, dtype = SerialCoder.decoder(part), template.dtype.newbyteorder("=")
    columns = [code_listed(coder, dtype, count, None).values for _ in range(column_count(template))]
    coder.finish()
    return join(columns, count, template)


class ListedCodec(TileCodec[ListedTile]):
    def decode(self, coded: CodedTile[ListedTile], template: PointCloud, networks: Networks) -> DecodedTile:
        count, parts = coded.tile.points, zip(template.fields.items(), coded.fields)
        fields = {name: _read_part(part, count, own) for (name, own), part in parts}
        return DecodedTile(_read_part(coded.geometry, count, template.xyz), fields)
