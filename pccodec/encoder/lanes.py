"""What the lanes mode's encoder does otherwise than the scan mode's, whose searches it shares."""

from dataclasses import replace
from typing import Any

import numpy as np

from pccodec.codecs.lanes.fields import DealtColumns
from pccodec.codecs.lanes.gridded import code_cells
from pccodec.codecs.lanes.layout import Deal, DealtGeometry, as_they_come
from pccodec.codecs.lanes.pulses import code_pulses
from pccodec.codecs.lanes.quantities import code_quantities
from pccodec.codecs.scan.columns.arrays import split
from pccodec.codecs.scan.columns.ordinals import bits_of
from pccodec.codecs.scan.fields.coding import ColumnPlan, Method
from pccodec.codecs.scan.gridded.layout import GriddedLayout, Way
from pccodec.codecs.scan.memory import FrameMemory
from pccodec.codecs.scan.model import NEIGHBOURS, ROW, SECOND
from pccodec.codecs.scan.order import inverse_of
from pccodec.encoder.choices import following
from pccodec.encoder.scan.fields.planning import Planner
from pccodec.entropy.lanes.streams import LanesCoder

_SAMPLE = 1024
_STEADY = 12  # rows for each change: a predictor would only blur such a column
_SELF_CONTAINED = Method.RUNS, Method.LABELS, Method.QUANTITIES, Method.RAW, Method.BYTES


def trial_bits(tops: list[int], cells: np.ndarray, layout: GriddedLayout) -> float:
    """What [3, n] cells take in all, without their pulses."""
    coder, pulses = LanesCoder.encoder(), None
    if layout.way == Way.SURVEY:
        pulses = code_pulses(LanesCoder.encoder(), FrameMemory(), cells.shape[1], layout.pulses)
    code_cells(coder, FrameMemory(), tops, list(np.ascontiguousarray(cells)), pulses, layout)
    return 8 * len(coder.finish())


def column_bits(values: np.ndarray) -> float:
    """What int64 values take in all, as a field."""
    code_quantities(coder := LanesCoder.encoder(), FrameMemory(), "", as_they_come(len(values)), values)
    return 8 * len(coder.finish())


class _Neighbours:
    """Stands in for `Geometry.near`, at the few rows that the searches sample."""

    def __init__(self, lanes: Deal) -> None:
        self._order = self._places = lanes.order
        if (lanes.order[1:] < lanes.order[:-1]).any():
            self._places = inverse_of(lanes.order)

    def __len__(self) -> int:
        return len(self._order)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        near = self._order.take(self._places[rows, None] - 1 - (np.arange(NEIGHBOURS) == SECOND), mode="clip")
        near[:, ROW] = np.maximum(rows - 1, 0)
        return near


class _DealtPlanner(Planner):
    """The lanes learn their own weights. It notes the earliest field that the one in hand refers to."""

    def __init__(self, columns: DealtColumns, memory: FrameMemory) -> None:
        super().__init__(columns, True, memory)
        self._dealt, self.earliest = columns, 0

    def plan(self, values: np.ndarray, methods: tuple[Method, ...]) -> ColumnPlan:
        plan, sources = self._along_line(values, methods) or super().plan(values, methods), [len(self._dealt.sources)]
        if plan.method == Method.COPY:
            sources = [plan.source]
        elif plan.method == Method.RELATED and plan.relation:
            sources = [plan.relation.measure, *(table.source for table in plan.relation.tables)]
        if plan.method not in _SELF_CONTAINED and max(sources) >= self._dealt.sources.given:
            self.earliest = 0
        self.earliest = min([self.earliest, *(int(self._dealt.offered()[place]["field"]) for place in plan.partners)])
        return plan

    def _along_line(self, values: np.ndarray, methods: tuple[Method, ...]) -> ColumnPlan | None:
        """Runs, if a sample changes seldom along the lanes' line, and far more often from row to row."""
        bits, order, stride = bits_of(values), self._dealt.geometry.lanes.order, len(values) // _SAMPLE | 1
        in_line = np.count_nonzero(bits.take(order[1::stride]) != bits.take(order[:-1:stride]))
        in_rows = np.count_nonzero(bits[1::stride] != bits[:-1:stride])
        if in_line * _STEADY * stride >= len(values) or 2 * in_line >= in_rows:
            return None
        if Method.COPY in methods and (source := self._copied(values)) is not None:
            return ColumnPlan(Method.COPY, values, source=source)
        lined = values.take(order)
        return replace(self._runs(lined, bits_of(lined[1:]) != bits_of(lined[:-1])), values=values, source=1)

    def _weighted(self, plan: ColumnPlan, indices: np.ndarray, habit: Any) -> ColumnPlan:
        suits = habit and max(habit.partners, default=-1) < len(self._dealt.offered())
        return replace(plan, partners=habit.partners if suits else self._partners(indices))


@np.errstate(all="ignore")  # NaN, overflow and wrapping are all expected
def encode_fields(
    points: DealtGeometry, fields: dict[str, np.ndarray], memory: FrameMemory
) -> tuple[list[bytes], tuple[int, ...]]:
    """Each field's stream, and how many of the fields before it that needs."""
    near: Any = _Neighbours(points.lanes)
    columns, parts, needs = DealtColumns(replace(points, near=near), memory), [], []
    columns.planner = planner = _DealtPlanner(columns, memory)
    for number, field in enumerate(fields.values()):
        values, planner.earliest = split(field), number
        coder = LanesCoder.encoder() if any(column.view(np.uint8).any() for column in values) else None
        with following({}):  # the alternatives are a scan's
            columns.code_field(coder, field, values)
        parts.append(coder.finish() if coder else b"")
        needs.append(number - planner.earliest)
    columns.planner = None  # they refer to each other, which would hold the tile's arrays until a full collection
    return parts, tuple(needs)
