"""The gridded model's stream: blank rows, the axes' mappings, the pulses, the cells, and the last places."""

from dataclasses import dataclass, replace
from typing import final

import numpy as np

from pccodec.codecs.scan.columns.column import Column, code_listed, code_mapping, code_values
from pccodec.codecs.scan.gridded.layout import GriddedLayout, Way, code_cells
from pccodec.codecs.scan.gridded.lines import rows_back
from pccodec.codecs.scan.gridded.pulses import Pulses, code_pulses
from pccodec.codecs.scan.lists import code_choice, code_flag, code_integer, code_rows
from pccodec.codecs.scan.model import EXTRA, HINTS, KINDS, NEIGHBOURS, ROW, Fit, Geometry, Setup
from pccodec.codecs.scan.neighbours import spatial_geometry
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.errors import CorruptStreamError


@final
@dataclass(kw_only=True)
class GriddedFit(Fit):
    blank: np.ndarray | None  # which of the coded rows hold no point
    blank_axes: list[Column]
    axes: list[Column]  # of the others
    layout: GriddedLayout
    width: int
    octree_gain: float  # bits a point that the learned octree can be expected to save; negative if it should lose


def code(coder: SerialCoder, setup: Setup, given: GriddedFit | None) -> Geometry:
    width = code_integer(coder, given and given.width)
    if not 0 <= width <= 1 << 30:
        raise CorruptStreamError("an image's width is out of range")
    blank = _code_blank(coder, setup.count, given)
    count = setup.count if blank is None else setup.count - int(blank.sum())
    axes = [given and given.axes[k] for k in range(3)]
    mappings = [code_mapping(coder, setup.dtype, count, axis and axis.mapping) for axis in axes]
    layout = given.layout if given else GriddedLayout(Way.SURVEY)
    way = Way(code_choice(coder, len(Way) - 1, layout.way))
    pulses = code_pulses(coder, setup.memory, count, layout.pulses) if code_flag(coder, layout.pulses) else None
    cells = np.stack([axis.indices for axis in given.axes]) if given else np.zeros((3, count), np.int64)
    tops = [mapping.top for mapping in mappings]
    found = code_cells(coder, setup.memory, tops, cells, replace(layout, way=way, pulses=pulses))
    values = [
        code_values(coder, setup.dtype, mappings[k], cells[k], axis and axis.values) for k, axis in enumerate(axes)
    ]
    xyz = np.stack(values, 1)
    points = replace(found, xyz=xyz) if isinstance(found, Geometry) else _surroundings(xyz, cells, found, setup)
    if setup.has_fields and pulses:
        _add_pulses(points, pulses)
    if blank is not None:
        points = with_blanks(points, blank, _code_blank_xyz(coder, setup, count, given), width)
    if setup.has_fields and width:
        points.keys += np.divmod(np.arange(setup.count), width)
    return replace(points, name=way.name.lower())


def _code_blank(coder: SerialCoder, count: int, given: GriddedFit | None) -> np.ndarray | None:
    """As the rows where blank ones start and stop."""
    blank = given and given.blank
    flips = code_rows(coder, count, None if blank is None else np.flatnonzero(np.diff(blank, prepend=False)))
    if not len(flips):
        return None
    blank = np.cumsum(np.bincount(flips, minlength=count)) & 1 == 1
    if blank.all():
        raise CorruptStreamError("every row of a tile is blank")
    return blank


def _code_blank_xyz(coder: SerialCoder, setup: Setup, filled: int, given: GriddedFit | None) -> np.ndarray:
    columns = given.blank_axes if given else [None] * 3
    return np.stack([code_listed(coder, setup.dtype, setup.count - filled, each).values for each in columns], 1)


def _surroundings(xyz: np.ndarray, cells: np.ndarray, period: int, setup: Setup) -> Geometry:
    """`period` is 0 for scattered points."""
    count = len(xyz)
    if setup.has_fields and not (setup.fast and period):
        points = spatial_geometry(xyz, cells, setup.fast)
        if period:
            points.near[:, [ROW, EXTRA]] = rows_back(count, [1, max(period, 2)])
    else:
        lags = [period, 2 * period, 3 * period, 4 * period, period + 1, 2, 1, 3]
        near = rows_back(count, lags) if setup.has_fields else np.zeros((count, NEIGHBOURS), np.int32)
        points = Geometry(xyz, near, np.zeros(count, np.uint8), np.zeros((count, HINTS), np.float32))
    if setup.has_fields and period > 1:
        points.keys += np.divmod(np.arange(count), period)
    return points


def _add_pulses(points: Geometry, pulses: Pulses) -> None:
    points.keys += [(pulses.echoes >> shift & 15).astype(np.uint8) for shift in (8, 4, 0)]
    if pulses.clock:
        points.measures.append(pulses.clock.time.values)


def with_blanks(points: Geometry, blank: np.ndarray, blank_xyz: np.ndarray, width: int) -> Geometry:
    count, filled = len(blank), np.flatnonzero(~blank)

    def spread(values: np.ndarray, others: np.ndarray | int = 0) -> np.ndarray:
        whole = np.empty((count, *values.shape[1:]), values.dtype)
        whole[filled], whole[blank] = values, others
        return whole

    line = max(min(width, count), 3)
    near = rows_back(count, [1, 2, line, line + 1, line - 1, 2 * line, 1, 3])
    near[filled] = filled[points.near]
    keys, measures = ([spread(each) for each in columns] for columns in (points.keys, points.measures))
    xyz, kind = spread(points.xyz, blank_xyz), spread(points.kind, KINDS - 1)
    return Geometry(xyz, near, kind, spread(points.hints), [*keys, blank.view(np.uint8)], measures)
