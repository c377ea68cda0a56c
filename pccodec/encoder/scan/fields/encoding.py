"""A tile's fields to their streams."""

from functools import partial

import numpy as np

from pccodec.codecs.scan.columns.arrays import split
from pccodec.codecs.scan.fields.codec import code_column
from pccodec.codecs.scan.fields.coding import ColumnCoder
from pccodec.codecs.scan.memory import FrameMemory
from pccodec.codecs.scan.model import Geometry
from pccodec.encoder.choices import decided, following, smallest
from pccodec.encoder.scan.fields.planning import Planner
from pccodec.entropy.serial.streams import SerialCoder


@np.errstate(all="ignore")  # NaN, overflow and wrapping are all expected
def encode_fields(points: Geometry, fields: dict[str, np.ndarray], memory: FrameMemory) -> list[bytes]:
    """The fields' rows are in the order of `points`."""
    columns, parts = ColumnCoder(points, memory), []
    columns.planner = planner = Planner(columns, False, memory)
    is_searched = bool(fields) and decided("columns", False, cost=2)  # each on its own, which spares coding the rest
    for field in fields.values():
        values = split(field)
        if not any(column.view(np.uint8).any() for column in values):
            parts.append(b"")
            continue
        coder = SerialCoder.encoder()
        for column in values:
            with following(smallest(partial(_bits_of, planner, column), float)[1] if is_searched else {}):
                code_column(coder, columns, column.dtype, column)
        parts.append(coder.finish())
    columns.planner = None  # they refer to each other, which would hold the tile's arrays until a full collection
    return parts


def _bits_of(planner: Planner, column: np.ndarray) -> float:
    columns, coder = planner.trial(), SerialCoder.encoder()
    code_column(coder, columns, column.dtype, column)
    columns.planner = None
    return coder.bits
