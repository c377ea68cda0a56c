"""A scan tile's streams: one for the geometry, which decodes alone, and one for each field."""

from collections.abc import Callable
from dataclasses import replace
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from pccodec.codecs.scan.columns.arrays import restore, stored_size
from pccodec.codecs.scan.columns.ordinals import as_reals
from pccodec.codecs.scan.fields.codec import decode_fields
from pccodec.codecs.scan.frames import depth, sources, spinning
from pccodec.codecs.scan.gridded import model as gridded
from pccodec.codecs.scan.lists import code_flag
from pccodec.codecs.scan.memory import FrameMemory
from pccodec.codecs.scan.model import KINDS, Geometry, Setup
from pccodec.codecs.scan.order import code_order
from pccodec.codecs.scan.polar import model as polar
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.errors import CorruptStreamError, UnsupportedError

MOST_ROWS = 1 << 20
_MODEL_BITS = 4


class ScanModel(IntEnum):
    """Each geometry model's number in the stream."""

    GRIDDED = 0
    DEPTH = 1
    SPINNING = 2
    SOURCES = 4  # 3 is for no model: a conformance file has it
    POLAR = 5


_CODERS: dict[int, Callable[[SerialCoder, Setup, Any], Geometry]] = {
    ScanModel.GRIDDED: gridded.code,
    ScanModel.DEPTH: depth.code,
    ScanModel.SPINNING: spinning.code,
    ScanModel.SOURCES: sources.code,
    ScanModel.POLAR: polar.code,
}


class Coding(NamedTuple):
    """Where a scan tile differs from a lanes tile."""

    coder: type[SerialCoder]
    models: dict[int, Callable[[Any, Setup, Any], Geometry]]
    decode_fields: Callable[..., dict[str, np.ndarray]]


SERIAL = Coding(SerialCoder, _CODERS, lambda points, *others: decode_fields(checked(points), *others))


def code_model(coder: SerialCoder, setup: Setup, model: int, fit: Any, coding: Coding = SERIAL) -> Geometry:
    """The start of a geometry stream, in either direction: the model's number, and the points in coding order."""
    coder.raw(_MODEL_BITS + 1, model << 1 | setup.fast)
    return coding.models[model](coder, setup, fit)


@np.errstate(all="ignore")
def decode_scan(
    geometry: bytes,
    parts: list[bytes],
    count: int,
    xyz_dtype: np.dtype,
    templates: dict[str, np.ndarray],
    memory: FrameMemory | None = None,
    coding: Coding = SERIAL,
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """`templates` are empty arrays with each field's type and trailing shape. Any first few fields decode alone."""
    if len(parts) != len(templates) or not 0 < count <= MOST_ROWS:
        raise CorruptStreamError("a scan tile has the wrong number of points or fields")
    template, memory = np.zeros((0, 3), xyz_dtype), memory or FrameMemory()
    if len(geometry) == (size := stored_size(count, template)):
        fields = {name: restore(part, count, field) for (name, field), part in zip(templates.items(), parts)}
        return restore(geometry, count, template), fields
    number, fast = divmod(coding.coder.decoder(geometry).raw(_MODEL_BITS + 1), 2)
    if number not in coding.models:
        raise UnsupportedError(f"scan model {number} needs a newer release of pccodec")
    coder = coding.coder.decoder(geometry, bool(fast))
    points = code_model(coder, Setup(count, template.dtype, bool(fast), memory, bool(parts)), number, None, coding)
    rows = code_order(coder, order_cells(points.xyz), None) if code_flag(coder, None) else None
    if len(geometry) != size + 1:
        coder.finish()
    fields = coding.decode_fields(points, parts, templates, bool(fast), memory) if parts else {}
    if rows is None:
        return points.xyz, fields
    return points.xyz.take(rows, 0), {name: values.take(rows, 0) for name, values in fields.items()}


def order_cells(xyz: np.ndarray) -> np.ndarray:
    """[3, n] integers of up to 30 bits, for lining the points up."""
    reals = as_reals(np.ascontiguousarray(xyz.T))
    reals -= reals.min(1, keepdims=True)
    return (reals * ((1 << 30) - 1) / max(reals.max(), 2.0**-100)).astype(np.int64)


def checked(points: Geometry) -> Geometry:
    """Compiled code checks no bounds, so nothing that a model made of a stream is taken on trust."""
    earlier = np.maximum(np.arange(len(points.xyz), dtype=np.uint32), 1)[:, None] - np.uint32(1)
    near = np.minimum(np.ascontiguousarray(points.near, np.int32).view(np.uint32), earlier).view(np.int32)
    hints = np.fmin(np.fmax(np.ascontiguousarray(points.hints, np.float32), -4), 4)
    return replace(points, near=near, kind=points.kind.astype(np.uint8) & KINDS - 1, hints=hints)
