"""The octree mode. Its values, order and fields are coded as a scan tile's are, along the Morton curve."""

from functools import partial

import numpy as np

from pccodec.cloud.points import PointCloud
from pccodec.codecs.codec import DecodedTile, TileCodec
from pccodec.codecs.octree.stream import code_octree
from pccodec.codecs.scaffold.stream import read_levels
from pccodec.codecs.scan.columns.column import Column, code_mapping, code_values
from pccodec.codecs.scan.fields.codec import decode_fields
from pccodec.codecs.scan.lists import code_flag
from pccodec.codecs.scan.memory import FrameMemory
from pccodec.codecs.scan.neighbours import spatial_geometry
from pccodec.codecs.scan.order import RowOrder, code_order
from pccodec.entropy.bulk.coder import BulkDecoder
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.errors import CorruptStreamError
from pccodec.format.file import CodedTile
from pccodec.format.modes import OctreeTile
from pccodec.models import Networks


def code_points(
    coder: SerialCoder,
    cells: np.ndarray,
    dtype: np.dtype,
    axes: list[Column] | None = None,
    order: RowOrder | None = None,
) -> tuple[np.ndarray, np.ndarray | None]:
    """The points of [3, n] cells and, if their order is kept, which of them each row of the file is."""
    values = []
    for number, indices in enumerate(cells):
        mapping = code_mapping(coder, dtype, len(indices), axes[number].mapping if axes else None)
        if indices.view(np.uint64).max() > mapping.top:
            raise CorruptStreamError("an octree has a cell outside its grid")
        values.append(code_values(coder, dtype, mapping, indices, axes[number].values if axes else None))
    return np.stack(values, 1), code_order(coder, cells, order) if code_flag(coder, order is not None) else None


class OctreeCodec(TileCodec[OctreeTile]):
    @np.errstate(all="ignore")  # NaN, overflow and wrapping are all expected
    def decode(self, coded: CodedTile[OctreeTile], template: PointCloud, networks: Networks) -> DecodedTile:
        first, fields = coded.tile.scaffold_bytes, {}
        split = first + coded.tile.cells_bytes
        scaffold = partial(read_levels, coded.geometry[:first], networks=networks)
        cells = np.ascontiguousarray(code_octree(BulkDecoder(coded.geometry[first:split]), coded.tile.points, scaffold))
        coder = SerialCoder.decoder(coded.geometry[split:], False)
        xyz, rows = code_points(coder, cells, template.xyz.dtype)
        coder.finish()
        if template.fields:
            fields = decode_fields(
                spatial_geometry(xyz, cells), list(coded.fields), template.fields, False, FrameMemory()
            )
        if rows is None:
            return DecodedTile(xyz, fields)
        return DecodedTile(xyz.take(rows, 0), {name: field.take(rows, 0) for name, field in fields.items()})
