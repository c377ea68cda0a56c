"""A scan tile's streams: one for the geometry, which decodes alone, and one for each field."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from pccodec.codecs.scan.columns.arrays import restore, store, stored_size
from pccodec.codecs.scan.columns.ordinals import as_reals
from pccodec.codecs.scan.fields.codec import decode_fields, encode_fields
from pccodec.codecs.scan.gridded.coordinates import is_within
from pccodec.codecs.scan.lists import code_flag
from pccodec.codecs.scan.memory import FrameMemory
from pccodec.codecs.scan.model import KINDS, Fit, Geometry, Options, Points, Setup
from pccodec.codecs.scan.order import code_order
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.errors import CorruptStreamError, UnsupportedError

MOST_ROWS = 1 << 20

# Each model's number in the stream, and its module in this package. The encoder tries them from the last to the first.
MODELS = {0: "gridded.model", 1: "frames.depth", 2: "frames.spinning"}
_FRAME_MODELS = 1, 2
_MODEL_BITS = 4


class CodedScan(NamedTuple):
    geometry: bytes
    parts: list[bytes]  # one for each field
    xyz: np.ndarray  # as the decoder will return it
    order: np.ndarray | None  # each decoded row's row in the input, if the order was not kept
    model: str  # "stored", or a model's name
    fit: Fit | None = None

    @property
    def size(self) -> int:
        return len(self.geometry) + sum(map(len, self.parts))


def _module(number: int) -> Any:
    return import_module(f"{__package__}.{MODELS[number]}")


@np.errstate(all="ignore")  # NaN, overflow and wrapping are all expected
def encode_scan(xyz: np.ndarray, fields: dict[str, np.ndarray], options: Options) -> CodedScan:
    """For 1 to MOST_ROWS points. `options.memory` takes in what the next frame may use."""
    points = Points(xyz, fields)
    best, memory = min(_attempts(points, options), key=lambda each: each[0].size, default=(None, None))
    stored_bytes = xyz.nbytes + sum(field.nbytes for field in fields.values())
    if best is None or memory is None or best.size >= stored_bytes:
        return CodedScan(store(xyz), [store(field) for field in fields.values()], xyz, None, "stored")
    options.memory.adopt(memory)
    return best


def is_frame(xyz: np.ndarray) -> bool:
    """Whether a spinning LiDAR or a depth camera made these points, as far as a quick search can tell."""
    options = Options(keep_order=False, fast=True, max_error=float(np.abs(xyz).max()) / 256)
    return any(_module(number).fit(Points(xyz, {}), options) for number in _FRAME_MODELS)


@np.errstate(all="ignore")
def encode_frame(xyz: np.ndarray, max_error: float) -> CodedScan | None:
    """Geometry in any order, if a frame's model suits it."""
    attempts = _attempts(Points(xyz, {}), Options(keep_order=False, max_error=max_error), _FRAME_MODELS)
    return next((coded for coded, _ in attempts), None)


def _attempts(
    points: Points, options: Options, models: Iterable[int] = MODELS
) -> Iterator[tuple[CodedScan, FrameMemory]]:
    for number in sorted(models, reverse=True):
        memory = options.memory.trial()
        fit = _module(number).fit(points, replace(options, memory=memory))
        if fit is not None and (coded := _encode(number, fit, points, replace(options, memory=memory))):
            yield coded, memory
            if not fit.doubtful:
                return


def _encode(number: int, fit: Fit, points: Points, options: Options) -> CodedScan | None:
    """None if the model did not keep the promise."""
    xyz, fields, order = points.xyz, points.fields, fit.order
    if order is not None:
        xyz, fields = xyz.take(order, 0), {name: values.take(order, 0) for name, values in fields.items()}
    coder, setup = (
        SerialCoder.encoder(0, options.fast),
        Setup(len(xyz), xyz.dtype, options.fast, options.memory, bool(fields)),
    )
    coder.raw(_MODEL_BITS + 1, number << 1 | options.fast)
    geometry = _module(number).code(coder, setup, fit)
    if not is_within(geometry.xyz, xyz, options.max_error):
        return None
    decoded = geometry.xyz
    if code_flag(coder, options.keep_order and order is not None):
        decoded, order = decoded.take(code_order(coder, _cells(decoded), order), 0), None
    stream = coder.finish()
    stream += b"\0" * (len(stream) == xyz.nbytes)  # that length means a stored tile
    parts = encode_fields(_checked(geometry), fields, options.fast, options.memory) if fields else []
    return CodedScan(stream, parts, decoded, order, geometry.name, fit)


@np.errstate(all="ignore")
def decode_scan(
    geometry: bytes,
    parts: list[bytes],
    count: int,
    xyz_dtype: np.dtype,
    templates: dict[str, np.ndarray],
    memory: FrameMemory | None = None,
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """`templates` are empty arrays with each field's type and trailing shape. Any first few fields decode alone."""
    if len(parts) != len(templates) or not 0 < count <= MOST_ROWS:
        raise CorruptStreamError("a scan tile has the wrong number of points or fields")
    template, memory = np.zeros((0, 3), xyz_dtype), memory or FrameMemory()
    if len(geometry) == (size := stored_size(count, template)):
        fields = {name: restore(part, count, field) for (name, field), part in zip(templates.items(), parts)}
        return restore(geometry, count, template), fields
    number, fast = divmod(SerialCoder.decoder(geometry).raw(_MODEL_BITS + 1), 2)
    if number not in MODELS:
        raise UnsupportedError(f"scan model {number} needs a newer release of pccodec")
    coder = SerialCoder.decoder(geometry, bool(fast))
    coder.raw(_MODEL_BITS + 1)
    points = _module(number).code(coder, Setup(count, template.dtype, bool(fast), memory, bool(parts)), None)
    rows = code_order(coder, _cells(points.xyz), None) if code_flag(coder, None) else None
    if len(geometry) != size + 1:
        coder.finish()
    fields = decode_fields(_checked(points), parts, templates, bool(fast), memory) if parts else {}
    if rows is None:
        return points.xyz, fields
    return points.xyz.take(rows, 0), {name: values.take(rows, 0) for name, values in fields.items()}


def _cells(xyz: np.ndarray) -> np.ndarray:
    """[3, n] integers of up to 30 bits, for lining the points up."""
    reals = as_reals(np.ascontiguousarray(xyz.T))
    reals -= reals.min(1, keepdims=True)
    return (reals * ((1 << 30) - 1) / max(reals.max(), 2.0**-100)).astype(np.int64)


def _checked(points: Geometry) -> Geometry:
    """Compiled code checks no bounds, so nothing that a model made of a stream is taken on trust."""
    earlier = np.maximum(np.arange(len(points.xyz), dtype=np.uint32), 1)[:, None] - np.uint32(1)
    near = np.minimum(np.ascontiguousarray(points.near, np.int32).view(np.uint32), earlier).view(np.int32)
    hints = np.fmin(np.fmax(np.ascontiguousarray(points.hints, np.float32), -4), 4)
    return replace(points, near=near, kind=points.kind.astype(np.uint8) & KINDS - 1, hints=hints)
