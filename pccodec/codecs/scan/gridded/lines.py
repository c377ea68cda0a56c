"""Coordinates in the order given, each from the rows before it: scan lines, interleaved beams, mesh vertices."""

import numpy as np

from pccodec.codecs.scan.fields.weights import code_trace, sample_rows
from pccodec.codecs.scan.lists import code_choice, code_flag
from pccodec.codecs.scan.memory import FrameMemory
from pccodec.codecs.scan.model import HINTS, Geometry
from pccodec.entropy.serial.streams import SerialCoder

PLAIN_LAGS = (1, 5)
_LONGEST_PERIOD = 256
_LONGEST_LINE = (1 << 16) - 1


def find_lags(cells: np.ndarray, width: int) -> tuple[int, int]:
    """How many rows back the same beam's last point is, and a point of the line beside it."""
    count = cells.shape[1]
    lags = np.arange(1, min(_LONGEST_PERIOD, count // 8) + 1)
    if len(lags) < 8:
        return PLAIN_LAGS
    lags = np.append(lags, width) if lags[-1] < width <= min(count // 4, _LONGEST_LINE) else lags
    rows = sample_rows(count - lags[-1], 96) + lags[-1]
    bits = sum(np.log2(np.abs(axis[rows] - axis[rows - lags[:, None]]) + 1.0).mean(1) for axis in cells)
    period = int(lags[(bits + (lags > 1)).argmin()])
    return period, int(lags[np.where((lags % period == 0) & (lags <= 4 * period), np.inf, bits).argmin()])


def rows_back(count: int, lags: list[int]) -> np.ndarray:
    """[count, len(lags)] earlier rows. Where a lag goes past the start, the row before stands in."""
    rows = np.arange(count, dtype=np.int32)[:, None]
    near, start = rows - np.array(lags, np.int32), slice(max(lags))
    near[start] = np.where(near[start] < 0, np.maximum(rows[start] - 1, 0), near[start])
    return near


def code_lines(
    coder: SerialCoder, memory: FrameMemory, tops: list[int], cells: np.ndarray, lags: tuple[int, int]
) -> int:
    """Fills in the [3, n] `cells` when decoding. Returns the first lag."""
    count, period, line = cells.shape[1], *PLAIN_LAGS
    if code_flag(coder, lags != PLAIN_LAGS):
        period, line = (code_choice(coder, _LONGEST_LINE, lag - 1) + 1 for lag in lags)
    near = rows_back(count, [*(period * k for k in (1, 2, 3, 4)), line, line + period, line + 2 * period, 2 * line])
    points = Geometry(cells.T, near, np.zeros(count, np.uint8), np.zeros((count, HINTS), np.float32))
    traces: tuple[np.ndarray, ...] = ()
    for axis, top in enumerate(tops):
        if top:
            net, given = memory.net(f"axis{len(traces)}"), None if coder.decoding else cells[axis]
            traces = (code_trace(coder, net, top, given, traces, points, on_rays=True), *traces)
            cells[axis] = traces[0]["value"]
    return period
