"""Each field as a stream of its own, which needs the geometry and the fields before it."""

import numpy as np

from pccodec.codecs.scan.columns.arrays import check_characters, column_count, join
from pccodec.codecs.scan.columns.column import code_listed
from pccodec.codecs.scan.fields.coding import ColumnCoder
from pccodec.codecs.scan.lists import code_choice
from pccodec.codecs.scan.memory import FrameMemory
from pccodec.codecs.scan.model import Geometry
from pccodec.entropy.serial.streams import SerialCoder


@np.errstate(all="ignore")
def decode_fields(
    points: Geometry, parts: list[bytes], templates: dict[str, np.ndarray], fast: bool, memory: FrameMemory
) -> dict[str, np.ndarray]:
    """`templates` are empty arrays with each field's type and trailing shape."""
    columns, fields = ColumnCoder(points, memory), {}
    for (name, template), part in zip(templates.items(), parts):
        values = []
        if len(part):
            coder, native = SerialCoder.decoder(part, fast), template.dtype.newbyteorder("=")
            values = [code_column(coder, columns, native, None) for _ in range(column_count(template))]
            coder.finish()
        fields[name] = join(values, columns.count, template)
    return fields


def code_column(coder: SerialCoder, columns: ColumnCoder, dtype: np.dtype, values: np.ndarray | None) -> np.ndarray:
    if dtype.kind == "U":
        return _code_text(coder, columns, dtype, values)
    values = columns.code(coder, dtype, values)
    columns.sources.append(values)
    return values


def _code_text(coder: SerialCoder, columns: ColumnCoder, dtype: np.dtype, values: np.ndarray | None) -> np.ndarray:
    """The distinct strings, one character's place at a time, and then each row's rank among them."""
    entries, ranks = (None, None) if values is None else np.unique(values.view(f"V{dtype.itemsize}"), False, True)
    size = code_choice(coder, columns.count - 1, None if entries is None else len(entries) - 1) + 1
    shape = size, dtype.itemsize // 4
    characters = np.zeros(shape, np.uint32) if entries is None else entries.view(np.uint32).reshape(shape)
    for place in range(code_choice(coder, shape[1], np.flatnonzero(characters.any(0)).max(initial=-1) + 1)):
        listed = columns.planner.listed(characters[:, place].copy()) if columns.planner else None
        characters[:, place] = code_listed(coder, characters.dtype, size, listed).values
    check_characters(characters)
    ranks = code_column(coder, columns, np.dtype(np.int32), None if ranks is None else ranks.astype(np.int32))
    return characters.view(dtype)[ranks.clip(0, size - 1), 0]
