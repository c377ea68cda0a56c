"""One column after another, each by the method that the encoder chose for it."""

import copy
from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol, final

import numpy as np

from pccodec.codecs.scan.columns.column import INDEX_BITS, Column, Mapping, code_listed, code_mapping, code_values
from pccodec.codecs.scan.columns.ordinals import from_ordinals, ordinals, rounded_to
from pccodec.codecs.scan.fields.bins import BINNED, Bins, code_bins
from pccodec.codecs.scan.fields.labels import MOST_LABEL, code_labels
from pccodec.codecs.scan.fields.quantities import new_trace
from pccodec.codecs.scan.fields.relations import Relation, Sources, code_relation
from pccodec.codecs.scan.fields.weights import Weights, code_trace
from pccodec.codecs.scan.lists import code_bits, code_choice, code_flag, code_rows
from pccodec.codecs.scan.memory import FrameMemory
from pccodec.codecs.scan.model import Geometry
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.errors import CorruptStreamError

Method = IntEnum("Method", "RUNS COPY LABELS QUANTITIES RAW RELATED BYTES UNIT", start=0)
_PLAIN = (Method.RUNS, Method.LABELS, Method.QUANTITIES, Method.RAW)
_WITHIN_BYTES = (*_PLAIN, Method.COPY)
_MOST_REMEMBERED = 32  # columns whose learners the next frame inherits


@final
@dataclass(frozen=True)
class ColumnPlan:
    method: Method
    values: np.ndarray
    column: Column | None = None  # of runs: each one's first value
    starts: np.ndarray | None = None  # of the runs after the first
    source: int = 0  # that is copied; or how many other parts a unit vector has
    partners: tuple[int, ...] = ()  # places among the latest traces
    relation: Relation | None = None
    weights: Weights | None = None


class Planning(Protocol):
    """The encoder's choices. Each depends on the columns coded so far, so they cannot all be made beforehand."""

    def plan(self, values: np.ndarray, methods: tuple[Method, ...]) -> ColumnPlan: ...

    def listed(self, values: np.ndarray) -> Column: ...

    def bins(self, indices: np.ndarray) -> Bins: ...


class ColumnCoder:
    """What both sides remember from column to column. Only the encoder has a planner, and passes values."""

    def __init__(self, points: Geometry, memory: FrameMemory) -> None:
        self._remembered, self._place = memory, 0
        self.points, self.count, self.sources = points, len(points.xyz), Sources(points)
        self.planner: Planning | None = None
        self._traces: list[np.ndarray] = []  # of the latest quantities, the newest first
        self._most_traces = min(max((1 << 22) // self.count, 4), 64)
        self._labels: np.ndarray | None = None
        self._aligned: tuple[np.ndarray, np.ndarray] | None = None  # a trace of the frame before, and it in our rows

    def trial(self, memory: FrameMemory) -> "ColumnCoder":
        """A copy on which the encoder may try the next column, given a trial of its memory."""
        other = copy.copy(self)
        other._remembered, other.sources = memory, self.sources.copy()
        return other

    def code(
        self,
        coder: SerialCoder,
        dtype: np.dtype,
        values: np.ndarray | None,
        methods: tuple[Method, ...] = tuple(Method),
    ) -> np.ndarray:
        plan = None if self.planner is None or values is None else self.planner.plan(values, methods)
        method = code_choice(coder, len(Method) - 1, plan and plan.method)
        if method not in methods:
            raise CorruptStreamError("a field is coded in a way that is not allowed there")
        values = self._code_as(coder, Method(method), dtype, plan)
        self._place += 1
        return values

    def _code_as(self, coder: SerialCoder, method: Method, dtype: np.dtype, plan: ColumnPlan | None) -> np.ndarray:
        values = plan and plan.values
        if method == Method.RUNS:
            return self._code_runs(coder, dtype, plan)
        if method == Method.UNIT:
            return self._code_unit(coder, dtype, plan)
        if method == Method.COPY:
            return self._code_copy(coder, dtype, plan)
        if method == Method.RELATED:
            return self._code_related(coder, dtype, plan)
        if method == Method.BYTES:
            return self._code_bytes(coder, dtype, values)
        column = plan and plan.column
        mapping = code_mapping(coder, dtype, self.count, column and column.mapping)
        if method == Method.RAW:
            widths = np.full(self.count, mapping.top.bit_length())
            indices = np.minimum(code_bits(coder, widths, column and column.indices), mapping.top)
        elif method == Method.LABELS:
            indices = self._code_labels(coder, mapping.top, column and column.indices)
        else:
            indices = self._code_quantities(coder, mapping.top, plan)
        return code_values(coder, dtype, mapping, indices, values)

    def _code_runs(self, coder: SerialCoder, dtype: np.dtype, plan: ColumnPlan | None) -> np.ndarray:
        starts = code_rows(coder, self.count - 1, None if plan is None or plan.starts is None else plan.starts - 1) + 1
        edges = np.concatenate([[0], starts, [self.count]])
        heads = code_listed(coder, dtype, len(edges) - 1, plan and plan.column).values
        return np.repeat(heads, np.diff(edges)) if plan is None else plan.values

    def _code_copy(self, coder: SerialCoder, dtype: np.dtype, plan: ColumnPlan | None) -> np.ndarray:
        source = code_choice(coder, len(self.sources) - 1, plan and plan.source)
        return copy_as(self.sources.at(source), dtype) if plan is None else plan.values

    def _code_labels(self, coder: SerialCoder, top: int, indices: np.ndarray | None) -> np.ndarray:
        if top >= BINNED:
            bins = self.planner.bins(indices) if self.planner and indices is not None else None
            self._offer(new_trace(self.count, indices := code_bins(coder, self.count, top, bins, indices)))
            return indices
        if not 0 < top <= MOST_LABEL:
            raise CorruptStreamError("a field has too many labels")
        labels = np.zeros(self.count, np.int16) if indices is None else indices.astype(np.int16)
        labels[0] = code_choice(coder, top, labels[0])
        code_labels(coder, self._memory(), self._name(), labels, top, self._labels, self.points)
        self._labels = labels
        return labels.astype(np.int64) if indices is None else indices

    def _code_quantities(self, coder: SerialCoder, top: int, plan: ColumnPlan | None) -> np.ndarray:
        indices, offered = plan and plan.column and plan.column.indices, self.offered()
        count = code_choice(coder, min(len(offered), 2), plan and len(plan.partners))
        partners = [offered[code_choice(coder, len(offered) - 1, plan and plan.partners[k])] for k in range(count)]
        net = self._memory().net(f"{self._name()} net", f"{self.points.name} field{count}")
        net["eager"] = self.points.name == "scattered"  # mostly colour, which is then most of the file
        trace = code_trace(coder, net, top, indices, tuple(partners), self.points, weights=plan and plan.weights)
        self._offer(trace)
        return trace["value"].astype(np.int64) if indices is None else indices

    def _offer(self, trace: np.ndarray) -> None:
        self._memory().keep(f"{self._name()} trace", trace)
        self._traces = [trace, *self._traces][: self._most_traces]

    def offered(self) -> list[np.ndarray]:
        """The traces that may be partners: the latest quantities', and then this column's in the frame before."""
        past, earlier = self.points.past, self._memory().recall(f"{self._name()} trace")
        if past is None or earlier is None:
            return self._traces
        if self._aligned is None or self._aligned[0] is not earlier:
            rows = past[np.maximum.accumulate((past >= 0) * np.arange(self.count))]
            self._aligned = earlier, earlier.take(rows, mode="clip")
        return [*self._traces, self._aligned[1]]

    def offers_past(self) -> bool:
        return len(self.offered()) > len(self._traces)

    def _memory(self) -> FrameMemory:
        return self._remembered if self._place < _MOST_REMEMBERED else FrameMemory()

    def _name(self) -> str:
        return f"column {self._place}"

    def _code_unit(self, coder: SerialCoder, dtype: np.dtype, plan: ColumnPlan | None) -> np.ndarray:
        """The last part of a unit vector: its sign, and then the rest with the value that this implies as a source."""
        others, values = 2 + code_flag(coder, plan and plan.source == 3), plan and plan.values
        negative = self.code(coder, np.dtype(np.uint8), plan and np.signbit(plan.values).view(np.uint8), _PLAIN)
        self.sources.append(np.where(negative, -1, 1) * self.sources.remainder(others))
        return self.code(coder, dtype, values, (*_PLAIN, Method.RELATED))

    def _code_related(self, coder: SerialCoder, dtype: np.dtype, plan: ColumnPlan | None) -> np.ndarray:
        """What a relation leaves is a column of its own: in indices, or in last places where those have low bits."""
        column, values = plan and plan.column, plan and plan.values
        listing = self.planner.listed if self.planner else None
        predicted = code_relation(coder, self.sources, plan and plan.relation, listing).predict(self.sources)
        if dtype.kind == "f" and code_flag(coder, plan and column is None):
            expected = ordinals(rounded_to(predicted, dtype))
            left = self.code(coder, expected.dtype, plan and ordinals(plan.values) - expected, _PLAIN)
            return from_ordinals(expected + left, dtype)
        mapping: Mapping = code_mapping(coder, dtype, self.count, column and column.mapping)
        expected = np.rint(predicted.clip(0, 1 << INDEX_BITS)).astype(np.int64)
        left = self.code(coder, expected.dtype, column and column.indices - expected, _PLAIN)
        return code_values(coder, dtype, mapping, (expected + left).clip(0, mapping.top), values)

    def _code_bytes(self, coder: SerialCoder, dtype: np.dtype, values: np.ndarray | None) -> np.ndarray:
        """A colour that is packed into one number."""
        little = dtype.newbyteorder("<")
        table = np.zeros((self.count, dtype.itemsize), np.uint8)
        if values is not None:
            table = values.astype(little).view(np.uint8).reshape(table.shape)
        for place in range(dtype.itemsize):
            given = None if values is None else table[:, place].copy()
            table[:, place] = self.code(coder, table.dtype, given, _WITHIN_BYTES)
        return table.view(little)[:, 0].astype(dtype)


def copy_as(source: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The same bits if the type is the same; otherwise the same ordinals, which for integers are the same values."""
    return source.copy() if source.dtype == dtype else from_ordinals(ordinals(source), dtype)
