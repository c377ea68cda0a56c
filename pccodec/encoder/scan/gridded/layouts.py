"""What each way of coding points on a grid needs to be told: lags and weights, scales, or an order."""

from dataclasses import replace

import numpy as np

from pccodec.codecs.scan.fields.quantities import new_trace
from pccodec.codecs.scan.gridded.layout import GriddedLayout, Way
from pccodec.codecs.scan.gridded.lines import LONGEST_LINE, PLAIN_LAGS, line_geometry
from pccodec.codecs.scan.gridded.scattered import MOST_LEVELS, curve_keys
from pccodec.codecs.scan.lists import code_list
from pccodec.encoder.choices import decided
from pccodec.encoder.scan.fields.weights import fit_weights, sample_rows
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.spatial import morton

_LONGEST_PERIOD = 256  # rows: twice the beams of the largest LiDARs
_MAP_CELL = 3.4  # times the points' spacing
_FLYING_HEIGHT = 1500.0  # metres: only a first guess for the filter that follows a scan line


def find_lags(cells: np.ndarray, width: int) -> tuple[int, int]:
    """How many rows back the same beam's last point is, and a point of the line beside it."""
    count = cells.shape[1]
    lags = np.arange(1, min(_LONGEST_PERIOD, count // 8) + 1)
    if len(lags) < 8:
        return PLAIN_LAGS
    lags = np.append(lags, width) if lags[-1] < width <= min(count // 4, LONGEST_LINE) else lags
    rows = sample_rows(count - lags[-1], 96) + lags[-1]
    bits = sum(np.log2(np.abs(axis[rows] - axis[rows - lags[:, None]]) + 1.0).mean(1) for axis in cells)
    period = int(lags[(bits + (lags > 1)).argmin()])
    return period, int(lags[np.where((lags % period == 0) & (lags <= 4 * period), np.inf, bits).argmin()])


def with_weights(layout: GriddedLayout, tops: list[int], cells: np.ndarray, fast: bool) -> GriddedLayout:
    """Lines predict each axis from its own earlier rows, and from the axes before it."""
    if layout.way != Way.LINES:
        return layout
    points, weights = line_geometry(cells, layout.lags), {}
    traces: tuple[np.ndarray, ...] = ()
    for axis in np.flatnonzero(tops).tolist():
        traces = (new_trace(cells.shape[1], cells[axis]), *traces)
        weights[axis] = fit_weights(traces[0], traces[1:], points, fast)
    return replace(layout, weights=weights)


def find_scales(cells: np.ndarray, step: float) -> tuple[int, int]:
    """As powers of the square root of two: the side of the map's cells, and the flying height. `step` is z's."""
    sample = cells[:2, :: cells.shape[1] // 8192 | 1]
    coarse = max(int(sample.max()) // 32, 1)
    area = len(np.unique(sample[0] // coarse << 8 | sample[1] // coarse)) * float(coarse) ** 2
    sizes = _MAP_CELL * np.sqrt(area / cells.shape[1]), _FLYING_HEIGHT / step
    shifts = decided("spacing", 0, (-2, -1, 1, 2)), decided("flying height", 0, (-6, 6))
    side, height = np.clip(np.rint(2 * np.log2(sizes)) + shifts, 0, 80).astype(int).tolist()
    return side, max(height, 16)


def sorted_along_curve(cells: np.ndarray, tops: list[int]) -> np.ndarray:
    return morton.sort(curve_keys(cells, max(tops).bit_length()))[1]


def blind_bits(cells: np.ndarray, tops: list[int]) -> float:
    """What sorted points cost each, as gaps along the curve, which know nothing of surfaces."""
    coder, depth = SerialCoder.encoder(), max(tops).bit_length()
    code_list(coder, cells.shape[1], np.diff(curve_keys(cells, depth), prepend=0))
    return coder.bits / cells.shape[1] + sum(min(max(depth - MOST_LEVELS, 0), top.bit_length()) for top in tops)
