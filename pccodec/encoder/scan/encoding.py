"""Encoding a scan tile: the choice of a geometry model, and its streams."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from types import ModuleType
from typing import NamedTuple

import numpy as np

from pccodec.codecs.scan.codec import SERIAL, Coding, ScanModel, checked, code_model, order_cells
from pccodec.codecs.scan.columns.arrays import store
from pccodec.codecs.scan.lists import code_flag
from pccodec.codecs.scan.memory import FrameMemory
from pccodec.codecs.scan.model import Fit, Options, Points, Setup
from pccodec.codecs.scan.order import code_order
from pccodec.encoder.choices import decided
from pccodec.encoder.scan.fields.encoding import encode_fields
from pccodec.encoder.scan.frames import frame, picture, sources
from pccodec.encoder.scan.gridded import fitting
from pccodec.encoder.scan.gridded.coordinates import is_within
from pccodec.encoder.scan.gridded.pulse_search import is_from_las
from pccodec.encoder.scan.order_search import find_row_order
from pccodec.encoder.scan.polar import fitting as polar

# The module of each model's search, in the order that they are tried. Its `fit(points, options)` returns a Fit, or
# None, quickly, for points that the model does not suit.
SEARCHES: dict[ScanModel, ModuleType] = {
    ScanModel.SPINNING: frame,
    ScanModel.DEPTH: picture,
    ScanModel.SOURCES: sources,
    ScanModel.POLAR: polar,
    ScanModel.GRIDDED: fitting,
}
_FRAME_MODELS = [ScanModel.SPINNING, ScanModel.DEPTH, ScanModel.SOURCES]
# What a stream still tries after a frame of these models, since the others failed on that.
_AFTER = {"rays": [ScanModel.GRIDDED], "polar": [ScanModel.POLAR, ScanModel.GRIDDED]}
_UNEXPLAINED = 64  # bits a point: doubles that take more may have been printed, in a way that a later model sees


class CodedScan(NamedTuple):
    geometry: bytes
    parts: list[bytes]  # one for each field
    xyz: np.ndarray  # as the decoder will return it
    order: np.ndarray | None  # each decoded row's row in the input, if the order was not kept
    model: str  # "stored", or a model's name
    fit: Fit | None = None
    needs: tuple[int, ...] = ()  # of a lanes tile

    @property
    def size(self) -> int:
        return len(self.geometry) + sum(map(len, self.parts))


@np.errstate(all="ignore")  # NaN, overflow and wrapping are all expected
def encode_scan(xyz: np.ndarray, fields: dict[str, np.ndarray], options: Options) -> CodedScan:
    """For 1 to MOST_ROWS points. `options.memory` takes in what the next frame may use."""
    points = Points(xyz, fields)
    models = _AFTER.get(options.memory.recall("model"), SEARCHES) if options.may_be_frame else [ScanModel.GRIDDED]
    if options.fast and is_from_las(fields):  # it is nearly always a survey, and these take as long as coding it
        models = [model for model in models if model not in (ScanModel.DEPTH, ScanModel.SOURCES)]
    best, memory = min(_attempts(points, options, models), key=lambda each: each[0].size, default=(None, None))
    stored_bytes = xyz.nbytes + sum(field.nbytes for field in fields.values())
    if best is None or memory is None or best.size >= stored_bytes:
        return CodedScan(store(xyz), [store(field) for field in fields.values()], xyz, None, "stored")
    options.memory.adopt(memory)
    options.memory.keep("model", best.model)
    return best


def is_frame(xyz: np.ndarray, surely: bool = False) -> bool:
    """Whether a spinning LiDAR or a depth camera made these points, as far as a quick search can tell."""
    options = Options(keep_order=False, max_error=float(np.abs(xyz).max()) / 256)
    fits = (SEARCHES[model].fit(Points(xyz, {}), options) for model in _FRAME_MODELS)
    return any(fit and not (surely and fit.doubtful) for fit in fits)


@np.errstate(all="ignore")
def encode_frame(xyz: np.ndarray, max_error: float) -> CodedScan | None:
    """Geometry in any order, if a frame's model suits it. A few points may exceed `max_error`."""
    options = Options(keep_order=False, max_error=max_error, on_average=max_error > 0)
    attempts = _attempts(Points(xyz, {}), options, _FRAME_MODELS)
    return next((coded for coded, _ in attempts), None)


def _attempts(points: Points, options: Options, models: Iterable[ScanModel]) -> Iterator[tuple[CodedScan, FrameMemory]]:
    for model in models:
        memory = options.memory.trial()
        fit = SEARCHES[model].fit(points, replace(options, memory=memory))
        if fit is not None and (coded := _encode(model, fit, points, replace(options, memory=memory))):
            yield coded, memory
            for rival in fit.rivals:
                memory = options.memory.trial()
                if coded := _encode(model, rival, points, replace(options, memory=memory)):
                    yield coded, memory
            is_explained = points.xyz.itemsize < 8 or 8 * len(coded.geometry) < _UNEXPLAINED * len(coded.xyz)
            is_settled = not fit.doubtful and (options.fast or is_explained)
            if model == ScanModel.GRIDDED or decided("first model", is_settled):
                return


def _encode(model: ScanModel, fit: Fit, points: Points, options: Options) -> CodedScan | None:
    """None if the model did not keep the promise."""
    xyz, fields, order = points.xyz, points.fields, fit.order
    if order is not None:
        xyz, fields = xyz.take(order, 0), {name: values.take(order, 0) for name, values in fields.items()}
    coding, code_fields = _coding(options.fast)
    coder, setup = coding.coder.encoder(), Setup(len(xyz), xyz.dtype, False, options.memory, bool(fields))
    geometry = code_model(coder, setup, model, fit, coding)
    if not is_within(geometry.xyz, xyz, options.max_error * (frame.LEEWAY if options.on_average else 1)):
        return None
    decoded = geometry.xyz
    if code_flag(coder, options.keep_order and order is not None) and order is not None:
        cells = order_cells(decoded)
        decoded, order = decoded.take(code_order(coder, cells, find_row_order(cells, order)), 0), None
    stream = coder.finish()
    stream += b"\0" * (len(stream) == xyz.nbytes)  # that length means a stored tile
    parts, needs = code_fields(geometry, fields, options.memory) if fields else ([], ())
    return CodedScan(stream, parts, decoded, order, geometry.name, fit, needs)


def _coding(fast: bool) -> tuple[Coding, Callable[..., tuple[list[bytes], tuple[int, ...]]]]:
    """With its encoder of fields. The lanes are imported on first use, since that loads compiled code."""
    if not fast:
        return SERIAL, lambda points, fields, memory: (encode_fields(checked(points), fields, memory), ())
    from pccodec.codecs.lanes.tile import IN_LANES
    from pccodec.encoder import lanes

    return IN_LANES, lanes.encode_fields
