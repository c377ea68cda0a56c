"""The encoder's choice of a method for each column, from its values alone."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pccodec.codecs.scan.columns.column import WIDE_BITS, Column, Mapping
from pccodec.codecs.scan.columns.grids import Binary, Digits, Grid
from pccodec.codecs.scan.columns.ordinals import as_reals, bits_of, ordinals
from pccodec.codecs.scan.fields.bins import BINNED, Bins
from pccodec.codecs.scan.fields.coding import ColumnCoder, ColumnPlan, Method, copy_as
from pccodec.codecs.scan.fields.labels import MOST_FAST_LABEL, MOST_LABEL
from pccodec.codecs.scan.fields.quantities import new_trace
from pccodec.codecs.scan.fields.relations import Relation
from pccodec.codecs.scan.fields.weights import Weights
from pccodec.codecs.scan.lists import entropy_bits, magnitude_bits
from pccodec.codecs.scan.memory import FrameMemory
from pccodec.codecs.scan.model import LAST, SIDE
from pccodec.encoder.choices import Option, decided
from pccodec.encoder.scan.columns.describing import (
    as_ranks,
    describe,
    describe_short,
    on_grid,
    with_common_stride,
    with_table,
)
from pccodec.encoder.scan.fields.histograms import find_bins, is_unordered
from pccodec.encoder.scan.fields.relation_search import LastPlaces, RelationSearch
from pccodec.encoder.scan.fields.weights import fit_weights, sample_rows, weights_again

_FEW_ROWS = 64  # these are too few to learn from
_SAMPLE = 1024
_SAMPLING_ERROR = 0.04  # of a share, or of an entropy in bits, in a sample of that size
_MOST_LABEL = 23  # a column with more distinct values is predicted better as a quantity
_LONG_RUN, _LONG_RUN_IF_FAST = 64, 24  # rows on average, from which listing the runs beats a model
_SHORT_RUN = 8  # the same, from which `best` tries that
_WIDE_BITS = 16  # a frame's columns that are wider are times and angles, which are too costly to leave unexplained
_LEAST_GAIN, _LEAST_GAIN_IF_FAST = 0.006, 0.05  # of the power of a column's steps, that a partner must explain
_MANY_PATCHES = 0.003  # of the rows, each of which takes some forty bits
_SURE_GAIN = 0.05  # the same, for a partner to be worth more than a histogram
_SMOOTH_BYTE_BITS = 5  # that a step of a colour's channel takes at most; a random byte's takes 6
_BYTES = (0, 8, 16, 24)
_MOST_COPIED = 64  # earlier columns that are tried
_MOST_PARTNERS_TRIED = 6  # by `best`
_LEAST_PAST_GAIN = 0.08  # a new partner unsettles the network that the key frame left
_LONGEST_HABIT = 16  # frames, after which the searches are run again


class _Habit(NamedTuple):
    """What the searches found for a column of the frame before, which spares most of them now."""

    setting: tuple[object, ...]  # it holds only if this is the same
    age: int
    has_table: bool
    has_low_bits: bool  # floats on no decimal grid
    grid: Grid | None
    relation: Relation | None
    offered: int
    partners: tuple[int, ...]
    weights: Weights | None


class Planner:
    def __init__(self, columns: ColumnCoder, fast: bool, memory: FrameMemory) -> None:
        self._columns, self._fast, self._memory, self._planned = columns, fast, memory, 0
        self._rows = sample_rows(columns.count, _SAMPLE)
        self._near = columns.points.near[self._rows]
        self._relations = RelationSearch(columns.points, columns.sources)

    def plan(self, values: np.ndarray, methods: tuple[Method, ...]) -> ColumnPlan:
        name, self._planned = f"habit {self._planned}", self._planned + 1
        setting = values.dtype, methods, self._columns.points.name, len(self._columns.sources)
        habit = self._memory.recall(name)
        habit = habit if habit and habit.setting == setting and habit.age < _LONGEST_HABIT else None
        plan = self._plan(values, methods, habit)
        if plan.method in (Method.LABELS, Method.QUANTITIES, Method.RELATED):
            self._memory.keep(name, self._habit_after(plan, habit, setting))
        return plan

    def trial(self) -> ColumnCoder:
        """A copy of its columns, with a planner of their own, on which to try the next."""
        columns = self._columns.trial(memory := self._memory.trial())
        columns.planner = planner = Planner(columns, self._fast, memory)
        planner._planned = self._planned
        return columns

    def _decided(self, name: str, guess: Option, options: Collection[Any] = (False, True)) -> Option:
        """A column's parts, such as a colour's bytes, are planned in turn, and each has its own choices."""
        return decided(f"{name} {self._planned}", guess, options)

    def listed(self, values: np.ndarray) -> Column:
        """A relation's entries are rounded in binary, so a search for decimals or repeats seldom pays for its time."""
        return describe(values, bits=WIDE_BITS, tables=False, decimals=False) if self._fast else describe_short(values)

    def bins(self, indices: np.ndarray) -> Bins:
        return find_bins(indices)

    def _habit_after(self, plan: ColumnPlan, habit: _Habit | None, setting: tuple[object, ...]) -> _Habit:
        mapping = plan.column and plan.column.mapping
        return _Habit(
            setting=setting,
            age=habit.age + 1 if habit else 0,
            has_table=bool(mapping and mapping.table),
            has_low_bits=not mapping or _is_binary(mapping),
            grid=mapping.grid if mapping else None,
            relation=plan.relation or (habit.relation if habit else None),  # one odd frame does not disprove it
            offered=len(self._columns.offered()) if plan.weights else 0,
            partners=plan.partners,
            weights=plan.weights,
        )

    def _plan(self, values: np.ndarray, methods: tuple[Method, ...], habit: _Habit | None) -> ColumnPlan:
        bits, count = bits_of(values), len(values)
        changed = bits[1:] != bits[:-1]
        changes = int(np.count_nonzero(changed))
        if changes and Method.COPY in methods and (source := self._copied(values)) is not None:
            return ColumnPlan(Method.COPY, values, source=source)
        is_steady = changes <= count / (_LONG_RUN_IF_FAST if self._fast else _LONG_RUN)
        if count < _FEW_ROWS or (self._decided("runs", is_steady) if 0 < changes < count / _SHORT_RUN else is_steady):
            return (
                self._runs(values, changed) if changes < count / 2 else ColumnPlan(Method.RAW, values, describe(values))
            )
        may_be_packed = not habit and Method.BYTES in methods and values.itemsize == 4
        if may_be_packed and self._decided("bytes", self._is_packed(values)):
            return ColumnPlan(Method.BYTES, values)
        others = not habit and Method.UNIT in methods and self._unit_parts(values)
        if others and self._decided("unit", True):
            return ColumnPlan(Method.UNIT, values, source=others)
        column = describe(
            values, tables=False, decimals=not (habit and habit.has_low_bits), likely=habit.grid if habit else None
        )
        if habit and habit.relation and (related := self._related(column, habit.relation)):
            return related
        ranked = with_table(column) if not habit or habit.has_table or habit.relation else column
        if self._decided("table", ranked is not column):
            column = as_ranks(column) if ranked is column else ranked
        column = with_common_stride(column)
        method = self._method(column)
        if Method.RELATED in methods:
            costly = method == Method.QUANTITIES or changes > count / 3
            deserves_second_look = habit and not habit.age and column.mapping.top >> _WIDE_BITS
            is_measured = self._columns.points.name == "survey" and values.itemsize <= 2  # and not calculated
            is_likely = costly and not is_measured and (not habit or habit.relation or deserves_second_look)
            related = self._related(column) if is_likely else None
            if self._decided("relation", bool(related)) and (related := related or self._related(column, eagerly=True)):
                return related
        return self._by_itself(column, method, habit)

    def _by_itself(self, column: Column, likely: Method, habit: _Habit | None) -> ColumnPlan:
        """With no relation to other columns."""
        values, top = column.values, column.mapping.top
        may_be_binned = likely == Method.QUANTITIES and not self._fast and len(values) > _SAMPLE
        binned = self._binned(column) if may_be_binned else None
        possible = [Method.QUANTITIES, Method.RAW, *[Method.LABELS] * (top <= MOST_LABEL or top >= BINNED)]
        method = self._decided("method", Method.LABELS if binned else likely, possible if top else ())
        if method == Method.QUANTITIES:
            return self._weighted(ColumnPlan(method, values, column), column.indices, habit)
        return binned if binned and method == Method.LABELS else ColumnPlan(method, values, column)

    def _binned(self, column: Column) -> ColumnPlan | None:
        """Floats that their grid leaves to patches, such as NaN and tiny ones, are binned by their bits instead."""
        values, grid, rows = column.values, column.mapping.grid, self._rows
        if column.mapping.top < BINNED or not is_unordered(
            *(ordinals(values[x]) for x in (rows, self._near[:, [LAST, SIDE]]))
        ):
            return None
        if self._partners(column.indices, _SURE_GAIN):
            return None
        if isinstance(grid, Binary) and grid.precision > np.finfo(values.dtype).nmant:
            is_patched = (values[rows] != 0) & ~(np.abs(values[rows]) >= grid.step)
            column = on_grid(values, None) if is_patched.mean() > _MANY_PATCHES else column
        return ColumnPlan(Method.LABELS, values, column) if column.mapping.top >= BINNED else None

    def _weighted(self, plan: ColumnPlan, indices: np.ndarray, habit: _Habit | None) -> ColumnPlan:
        habit = habit if habit and habit.weights and habit.offered == len(self._columns.offered()) else None
        if habit and habit.weights:
            return replace(plan, partners=habit.partners, weights=weights_again(habit.weights, indices))
        partners, offered = self._partners(indices), self._columns.offered()
        latest = [None, *range(len(offered))[:_MOST_PARTNERS_TRIED]]
        pair = (self._decided(name, each, latest) for name, each in zip(("first", "second"), (*partners, None, None)))
        partners = tuple(dict.fromkeys(each for each in pair if each is not None))
        traces = tuple(offered[place] for place in partners)
        weights = fit_weights(new_trace(len(indices), indices), traces, self._columns.points, fast=False)
        return replace(plan, partners=partners, weights=weights)

    def _runs(self, values: np.ndarray, changed: np.ndarray) -> ColumnPlan:
        starts = np.flatnonzero(changed) + 1
        return ColumnPlan(Method.RUNS, values, describe_short(values[np.append(0, starts)]), starts)

    def _copied(self, values: np.ndarray) -> int | None:
        sources, rows = self._columns.sources, self._rows[:: len(self._rows) // 32 + 1]
        wanted = values[rows].tobytes()
        for source in [*range(sources.given), *range(max(len(sources) - _MOST_COPIED, sources.given), len(sources))]:
            kinds = {sources.dtype(source).kind, values.dtype.kind}
            if sources.dtype(source) != values.dtype and "f" in kinds:
                continue
            if copy_as(sources.at(source, rows), values.dtype).tobytes() == wanted and np.array_equal(
                bits_of(copy_as(sources.at(source), values.dtype)), bits_of(values)
            ):
                return source
        return None

    def _is_packed(self, values: np.ndarray) -> bool:
        """Whether each byte is smooth on its own, as a colour's channels are and a number's low bytes are not."""
        here, last = (bits_of(values)[rows].astype(np.int64) for rows in (self._rows, self._near[:, LAST]))
        here, last = here[here != last], last[here != last]
        low, middle, high, top = (magnitude_bits((here >> shift & 255) - (last >> shift & 255)) for shift in _BYTES)
        smooth = max(low, middle, high) < _SMOOTH_BYTE_BITS and len(np.unique(here >> 8 & 255)) > 16
        return smooth and min(high, max(low, top)) > 0.5 * middle > 0.25 * low

    def _unit_parts(self, values: np.ndarray) -> int:
        """With how many of the columns before it this one makes a vector of length one."""
        if values.dtype.kind == "f":
            magnitudes = np.abs(as_reals(values[self._rows]))
            for others in (2, 3):
                errors = np.abs(self._columns.sources.remainder(others, self._rows) - magnitudes)
                if np.mean((errors < 1e-3) & (magnitudes > 0) & (magnitudes < 1)) > 0.5:
                    return others
        return 0

    def _related(self, column: Column, earlier: Relation | None = None, eagerly: bool = False) -> ColumnPlan | None:
        values = column.values
        plain = describe(values, tables=False) if column.mapping.table else column
        exact = self._fast and not (self._columns.points.name == "spinning" and plain.mapping.top >> _WIDE_BITS)
        if _is_binary(plain.mapping) and values.dtype.kind == "f":
            relation = self._relations.find(
                as_reals(values), exact, _last_places(column, plain, self._rows), earlier, eagerly
            )
            return ColumnPlan(Method.RELATED, values, relation=relation) if relation else None
        relation = self._relations.find(plain.indices.astype(np.float64), exact, None, earlier, eagerly)
        return ColumnPlan(Method.RELATED, values, plain, relation=relation) if relation else None

    def _method(self, column: Column) -> Method:
        if not (top := column.mapping.top):
            return Method.RAW
        if top > (MOST_FAST_LABEL if self._fast else _MOST_LABEL):
            return Method.QUANTITIES
        return Method.RAW if not self._fast and self._is_noise(column.indices, top) else Method.LABELS

    def _is_noise(self, labels: np.ndarray, top: int) -> bool:
        """Whether they fill their bits evenly, and are like their neighbours only by chance."""
        sample = labels[self._rows]
        if top < 3 or entropy_bits(sample) < top.bit_length() - _SAMPLING_ERROR:
            return False
        return bool(np.abs((labels[self._near] == sample[:, None]).mean(0) - 1 / (top + 1)).max() < _SAMPLING_ERROR)

    def _partners(self, indices: np.ndarray, least_gain: float = 0.0) -> tuple[int, ...]:
        """The earlier quantities whose steps are most like this one's."""
        offered = self._columns.offered()
        if not offered:
            return ()
        columns = [indices, *(trace["value"] for trace in offered)]
        steps = np.stack([each[self._rows] - each[self._near[:, LAST]] for each in columns]).astype(np.float64)
        steps = np.clip(steps / (np.abs(steps).mean(1, keepdims=True) + 1e-9), -4, 4)
        chosen: list[int] = []
        for _ in range(min(len(offered), 2)):
            gains = _explained(steps)
            gains[chosen] = 0
            if self._columns.offers_past() and gains[-1] < _LEAST_PAST_GAIN:
                gains[-1] = 0
            if gains.max() < max(_LEAST_GAIN_IF_FAST if self._fast else _LEAST_GAIN, least_gain):
                break
            chosen.append(int(gains.argmax()))
            picked = steps[chosen[-1] + 1].copy()
            steps -= np.outer(steps @ picked / (picked @ picked + 1e-9), picked)
        return tuple(chosen)


def _is_binary(mapping: Mapping) -> bool:
    """Whether its floats are on no decimal grid."""
    return mapping.has_low_bits and not isinstance(mapping.grid, Digits)


def _last_places(column: Column, plain: Column, rows: np.ndarray) -> LastPlaces:
    grid, dtype = plain.mapping.grid, plain.values.dtype
    if not isinstance(grid, Binary) or not grid.precision:
        return LastPlaces(dtype, 0, plain.mapping.shift)
    raw = 0.0 if column.mapping.table else float(grid.low_widths(grid.nearest(as_reals(plain.values[rows]))).mean())
    return LastPlaces(dtype, np.finfo(dtype).nmant + 1 - grid.precision, raw)


def _explained(table: np.ndarray) -> np.ndarray:
    """The share of the first row's power that each other row accounts for."""
    power = np.einsum("ij,ij->i", table, table) + 1e-6
    return (table[1:] @ table[0]) ** 2 / (power[1:] * power[0])
