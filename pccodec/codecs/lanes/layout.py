"""How a tile's rows are dealt to the lanes: lined up so that each is like the one before, and cut into equal runs."""

import functools
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numba import types

from pccodec.codecs.scan.model import Geometry
from pccodec.entropy.lanes.tokens import LANES
from pccodec.jit.compiling import compiled, inner
from pccodec.jit.vectors import I32, FlatArray, Lanes, vectorised

# A row's kind: its pulse's last or only echo, an earlier one, or no return; or a lane that has run out of rows.
LAST_ECHO, EARLIER_ECHO, BLANK, PADDING = range(4)
SHORTEST_RUN = 256  # each lane starts knowing nothing, so a small tile leaves some of them idle


class LaneTrace(NamedTuple):
    """What a column leaves to guide later ones, as [steps, LANES] float32."""

    change: np.ndarray
    residual: np.ndarray


@dataclass(frozen=True)
class Deal:
    order: np.ndarray  # [n] int32: the rows in line
    rows: np.ndarray  # [steps, LANES] int32, and n where a lane has run out
    kinds: np.ndarray  # [steps, LANES] uint8
    lag: int = 0  # how many places back in the line the row above is; 0 if there is none
    past: np.ndarray | None = None  # [n] int32: the row of the frame before that looked the same way, or -1

    def with_kinds(self, kind: np.ndarray) -> "Deal":
        """Given each row's, as uint8."""
        kinds = np.empty_like(self.kinds)
        _take_kinds(kind, self.rows.ravel(), kinds.ravel())
        return replace(self, kinds=kinds)

    def with_lag(self, lag: int) -> "Deal":
        return replace(self, lag=lag if 1 < lag < len(self.rows) else 0)


@dataclass(kw_only=True)
class DealtGeometry(Geometry):
    """With no neighbours or hints: its fields are dealt as its points were, and guided by their trace."""

    lanes: Deal
    trace: LaneTrace | None


def dealt(name: str, xyz: np.ndarray, kind: np.ndarray, lanes: Deal, trace: LaneTrace | None) -> DealtGeometry:
    return DealtGeometry(
        xyz, np.empty((len(xyz), 0)), kind, np.empty((len(xyz), 0)), name=name, lanes=lanes, trace=trace
    )


def merged(parts: list[DealtGeometry], rows: list[np.ndarray]) -> DealtGeometry:
    """Parts that have these rows of a tile, lined up one after another, with the keys and measures of the first."""

    def merge(columns: list[np.ndarray]) -> np.ndarray:
        whole = np.zeros((sum(map(len, rows)), *columns[0].shape[1:]), columns[0].dtype)
        for own, column in zip(rows, columns):
            whole[own] = column
        return whole

    first, kind = parts[0], merge([part.kind for part in parts])
    order = np.concatenate([own[part.lanes.order] for own, part in zip(rows, parts)], dtype=np.int32)
    whole = dealt(first.name, merge([part.xyz for part in parts]), kind, deal(order).with_kinds(kind), None)
    # Types are never mixed, since processors differ in the integer that they make of NaN or a huge float.
    layouts = {(part.name, len(part.keys), *(x.dtype for x in part.keys + part.measures)) for part in parts}
    alike = parts if len(layouts) == 1 else [first]
    whole.keys = [merge(list(each)) for each in zip(*(part.keys for part in alike))]
    whole.measures = [merge(list(each)) for each in zip(*(part.measures for part in alike))]
    return whole


def deal(order: np.ndarray, shortest: int = SHORTEST_RUN) -> Deal:
    count = len(order)
    steps = max(-(-count // LANES), min(count, shortest))
    if steps > shortest and steps % 128 == 0:
        steps += 16  # or all the lanes would compete for the same lines of the processor's cache
    _deal(order, rows := np.empty((steps, LANES), np.int32))
    return Deal(order, rows, (rows == count).view(np.uint8) * np.uint8(PADDING))


@functools.lru_cache(4)
def as_they_come(count: int, shortest: int = SHORTEST_RUN) -> Deal:
    return deal(np.arange(count, dtype=np.int32), shortest)


def by_key(keys: np.ndarray, count: int) -> Deal:
    """In the order of int32 keys from 0 to `count` - 1, and then as they come."""
    order = np.empty(len(keys), np.int32)
    _sort(keys, np.zeros(count + 1, np.int32), order)
    return deal(order)


@compiled
def _deal(order: Any, rows: Any) -> None:
    """Each lane takes the next run of the line."""
    for step in range(len(rows)):
        for lane in range(LANES):
            place = np.uint64(lane * len(rows) + step)
            rows[step, lane] = order[place] if place < np.uint64(len(order)) else len(order)


@compiled
def _sort(keys: Any, starts: Any, order: Any) -> None:
    """A counting sort."""
    for key in keys:
        starts[np.uint32(key + 1)] += 1
    for key in range(1, len(starts)):
        starts[key] += starts[key - 1]
    for row in range(len(keys)):
        key = np.uint32(keys[row])
        order[np.uint32(starts[key])] = row
        starts[key] += 1


@compiled
def _take_kinds(kind: Any, rows: Any, kinds: Any) -> None:
    """Each lane's kind at each step."""
    for place in range(len(rows)):
        kinds[place] = kind[np.uint32(rows[place])] if rows[place] < len(kind) else PADDING


@vectorised(types.boolean)
def _is_full(rows: FlatArray, count: Lanes) -> Lanes:
    """Whether every lane has a row at this step, as at nearly all."""
    return (rows.load(LANES) < count.to(I32)).count().equals(LANES)


@inner
def fetch(lanes: Any, values: Any, rows: Any) -> None:
    """One step's values, cut to the lanes' type. A lane that has run out gets the last row's."""
    if _is_full(rows, len(values)):
        for lane in range(LANES):
            lanes[lane] = values[np.uint32(rows[lane])]
    else:
        for lane in range(len(rows)):
            lanes[lane] = values[np.uint32(min(rows[lane], len(values) - 1))]


@inner
def deliver(lanes: Any, values: Any, rows: Any) -> None:
    """The inverse of `fetch`."""
    for lane in range(LANES):
        if rows[lane] < len(values):
            values[np.uint32(rows[lane])] = lanes[lane]
