"""Points on a grid: as a survey, as lines, as rays from a sensor, or as gaps along the Morton curve."""

from dataclasses import replace

import numpy as np

from pccodec.codecs.lanes.labels import code_labels
from pccodec.codecs.lanes.layout import BLANK, Deal, DealtGeometry, LaneTrace, as_they_come, by_key, dealt, merged
from pccodec.codecs.lanes.pulses import DealtPulses, code_pulses
from pccodec.codecs.lanes.quantities import code_overflow, code_quantities
from pccodec.codecs.lanes.rays import code_rays
from pccodec.codecs.lanes.tracks import code_tracks
from pccodec.codecs.scan.columns.column import code_listed, code_mapping, code_values
from pccodec.codecs.scan.gridded.layout import GriddedLayout, Way
from pccodec.codecs.scan.gridded.lines import LONGEST_LINE
from pccodec.codecs.scan.gridded.model import GriddedFit
from pccodec.codecs.scan.gridded.scattered import MOST_LEVELS, curve_keys
from pccodec.codecs.scan.lists import code_bits, code_choice, code_flag, code_list
from pccodec.codecs.scan.memory import FrameMemory
from pccodec.codecs.scan.model import Setup
from pccodec.entropy.lanes.streams import LanesCoder
from pccodec.errors import CorruptStreamError
from pccodec.spatial import morton

FEWEST_LINED = 128  # rows: fewer cannot pay for the lanes' states, and are plain lists

Cells = list[np.ndarray]  # x, y and z as int64


def code(coder: LanesCoder, setup: Setup, given: GriddedFit | None) -> DealtGeometry:
    blank = None
    if code_flag(coder, given and given.blank is not None):
        marks = None if given is None or given.blank is None else given.blank.view(np.uint8)
        blank = code_labels(coder, as_they_come(setup.count), marks, np.uint8) != 0
    if not (count := setup.count - (0 if blank is None else int(np.count_nonzero(blank)))):
        raise CorruptStreamError("every row of a tile is blank")
    axes = [given and given.axes[k] for k in range(3)]
    mappings = [code_mapping(coder, setup.dtype, count, axis and axis.mapping) for axis in axes]
    cells = [axis.indices for axis in given.axes] if given else [*np.zeros((3, count), np.int64)]
    layout, pulses = given and given.layout, None
    if code_flag(coder, layout and layout.pulses):
        pulses = code_pulses(coder, setup.memory, count, layout.pulses if layout else None)
    points = code_cells(coder, setup.memory, [mapping.top for mapping in mappings], cells, pulses, layout)
    points.xyz = np.empty((count, 3), setup.dtype)
    for k, (axis, mapping) in enumerate(zip(axes, mappings)):
        indices = cells[k] if axis else cells[k].clip(0, mapping.top, out=cells[k])
        points.xyz[:, k] = code_values(coder, setup.dtype, mapping, indices, axis and axis.values)
    if blank is not None:
        columns = given.blank_axes if given else [None] * 3
        xyz = np.stack([code_listed(coder, setup.dtype, setup.count - count, each).values for each in columns], 1)
        blanks = dealt("", xyz, np.full(len(xyz), BLANK, np.uint8), as_they_come(len(xyz)), None)
        points = merged([points, blanks], [np.flatnonzero(~blank), np.flatnonzero(blank)])
    if width := code_choice(coder, LONGEST_LINE, given and given.width <= LONGEST_LINE and given.width):
        points.keys += np.divmod(np.arange(setup.count, dtype=np.int32), np.int32(width))
        if blank is not None:
            points.lanes = as_they_come(setup.count).with_kinds(points.kind).with_lag(width)
    return points


def code_cells(
    coder: LanesCoder,
    memory: FrameMemory,
    tops: list[int],
    cells: Cells,
    pulses: DealtPulses | None,
    given: GriddedLayout | None,
) -> DealtGeometry:
    """Fills in `cells` when decoding, with values that may exceed their tops. The geometry has no coordinates yet."""
    way, count = Way(code_choice(coder, len(Way) - 1, given and given.way)), len(cells[0])
    layout, kind = given or GriddedLayout(way), np.zeros(count, np.uint8)
    keys: list[np.ndarray] = []
    if way == Way.SCATTERED:
        _code_gaps(coder, tops, cells)
        lanes, trace = as_they_come(count), None
    elif way == Way.RAYS:
        lanes, trace, *keys = code_rays(coder, memory, cells, layout.rays)
    elif way == Way.LINES:
        lanes, trace, keys = _code_lines(coder, memory, tops, cells, layout.lags)
    elif pulses is None:
        raise CorruptStreamError("a survey has no pulses")
    else:
        lanes, kind, trace = pulses.lanes, pulses.kind, _code_survey(coder, memory, cells, pulses, layout.scales[1])
    points = dealt(way.name.lower(), np.empty((count, 0)), kind, lanes, trace)
    return replace(points, keys=keys + (pulses.keys if pulses else []), measures=pulses.measures if pulses else [])


def _given(coder: LanesCoder, values: np.ndarray) -> np.ndarray | None:
    return None if coder.decoding else values


def _code_survey(coder: LanesCoder, memory: FrameMemory, cells: Cells, pulses: DealtPulses, height: int) -> LaneTrace:
    """`height` is in half octaves."""
    cells[2], trace = code_quantities(coder, memory, "z", pulses.lanes, _given(coder, cells[2]))
    code_tracks(coder, memory, pulses.lanes, cells, pulses.pulses, height // 2)
    for axis in cells[:2]:
        code_overflow(coder, pulses.lanes, axis)
    return trace


def _code_lines(
    coder: LanesCoder, memory: FrameMemory, tops: list[int], cells: Cells, lags: tuple[int, int]
) -> tuple[Deal, LaneTrace | None, list[np.ndarray]]:
    """Each axis is guided by those before it. Interleaved beams are taken one after another."""
    count = len(cells[0])
    keys: list[np.ndarray] = []
    if count < FEWEST_LINED:
        cells[:] = [code_list(coder, count, _given(coder, axis)) if top else axis for top, axis in zip(tops, cells)]
        return as_they_come(count), None, keys
    period, line = (code_choice(coder, LONGEST_LINE, lag - 1) + 1 for lag in lags)
    lanes = as_they_come(count).with_lag(line)
    if period > 1:
        keys = list(np.divmod(np.arange(count, dtype=np.int32), np.int32(period)))
        lanes = by_key(keys[1], period).with_lag(-(-count // period))
    traces: list[LaneTrace] = []
    for axis in np.flatnonzero(tops).tolist():
        cells[axis], trace = code_quantities(coder, memory, "axis", lanes, _given(coder, cells[axis]), guides=traces)
        traces.insert(0, trace)
    return lanes, traces[0] if traces else None, keys


def _code_gaps(coder: LanesCoder, tops: list[int], cells: Cells) -> None:
    """Sorted points, as the gaps between their keys, and then the bits that are too fine for a key."""
    count, depth = len(cells[0]), max(tops).bit_length()
    gaps = code_list(coder, count, None if coder.decoding else np.diff(curve_keys(np.stack(cells), depth), prepend=0))
    coarse, left = morton.deinterleave(np.cumsum(gaps)).T if coder.decoding else cells, max(depth - MOST_LEVELS, 0)
    for axis, top in enumerate(tops):
        width = min(left, top.bit_length())
        low = code_bits(coder, np.full(count, width), _given(coder, cells[axis])) if width else 0
        if coder.decoding:
            cells[axis] = coarse[axis] << left | low
