"""Coordinates in the order given, each from the rows before it: scan lines, interleaved beams, mesh vertices."""

import numpy as np

from pccodec.codecs.scan.fields.weights import Weights, code_trace
from pccodec.codecs.scan.lists import code_choice, code_flag
from pccodec.codecs.scan.memory import FrameMemory
from pccodec.codecs.scan.model import HINTS, Geometry
from pccodec.entropy.serial.streams import SerialCoder

PLAIN_LAGS = (1, 5)
LONGEST_LINE = (1 << 16) - 1


def rows_back(count: int, lags: list[int]) -> np.ndarray:
    """[count, len(lags)] earlier rows. Where a lag goes past the start, the row before stands in."""
    rows = np.arange(count, dtype=np.int32)[:, None]
    near, start = rows - np.array(lags, np.int32), slice(max(lags))
    near[start] = np.where(near[start] < 0, np.maximum(rows[start] - 1, 0), near[start])
    return near


def line_geometry(cells: np.ndarray, lags: tuple[int, int]) -> Geometry:
    """Each row's neighbours: four along its own line, and four on the lines before."""
    count, (period, line) = cells.shape[1], lags
    near = rows_back(count, [*(period * k for k in (1, 2, 3, 4)), line, line + period, line + 2 * period, 2 * line])
    return Geometry(cells.T, near, np.zeros(count, np.uint8), np.zeros((count, HINTS), np.float32))


def code_lines(
    coder: SerialCoder,
    memory: FrameMemory,
    tops: list[int],
    cells: np.ndarray,
    lags: tuple[int, int],
    weights: dict[int, Weights],
) -> int:
    """Fills in the [3, n] `cells` when decoding. Returns the first lag."""
    period, line = PLAIN_LAGS
    if code_flag(coder, lags != PLAIN_LAGS):
        period, line = (code_choice(coder, LONGEST_LINE, lag - 1) + 1 for lag in lags)
    points = line_geometry(cells, (period, line))
    traces: tuple[np.ndarray, ...] = ()
    for axis, top in enumerate(tops):
        if top:
            net, given = memory.net(f"axis{len(traces)}"), None if coder.decoding else cells[axis]
            traces = (code_trace(coder, net, top, given, traces, points, True, weights.get(axis)), *traces)
            cells[axis] = traces[0]["value"]
    return period
