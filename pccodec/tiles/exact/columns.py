"""A column of any type as small unsigned integers, its `indices`, and the way back from them to every bit."""

from dataclasses import dataclass, replace

import numpy as np

from pccodec.entropy.adaptive import AdaptiveSymbols, unzigzag, zigzag
from pccodec.entropy.coder import Coder, pick
from pccodec.errors import CorruptStreamError
from pccodec.tiles.exact.arrays import restore, store
from pccodec.tiles.exact.grid_search import find_grid, tame
from pccodec.tiles.exact.grids import Binary, Grid, code_grid
from pccodec.tiles.exact.scalars import code_flag, code_integer, code_list, member

_SIGN = np.int64(-(1 << 63))
_FINEST_SHARE = 2.0**-40  # of a column's range: prediction has room in 64 bits
_FEW = 3  # values: a grid's description costs more than it saves


@dataclass(frozen=True)
class Column:
    """A value is `table`'s entry at its index, or else the count `base + stride * index` on `grid`."""

    values: np.ndarray
    indices: np.ndarray  # int64, read as unsigned
    base: int = 0
    stride: int = 1
    grid: Grid | None = None  # None: the counts are the values' ordinals
    table: "Column | None" = None

    def take(self, rows: np.ndarray) -> "Column":
        return replace(self, values=self.values[rows], indices=self.indices[rows])


def _is_number(dtype: np.dtype) -> bool:
    """Strings and long doubles are only bytes."""
    return dtype.kind in "biuf" and dtype.itemsize <= 8


def _ordinals(values: np.ndarray) -> np.ndarray:
    """int64, one for one with the bit patterns and in the values' order."""
    if values.dtype.kind == "f":
        bits = values.view(f"i{values.itemsize}")
        return (bits ^ (bits >> 8 * values.itemsize - 1) & np.iinfo(bits.dtype).max).astype(np.int64)
    if values.dtype == np.uint64:
        return values.view(np.int64) ^ _SIGN
    return (values.view(np.uint8) if values.dtype.kind == "b" else values).astype(np.int64)


def _from_ordinals(ordinals: np.ndarray, dtype: np.dtype) -> np.ndarray:
    bits = ordinals.astype(f"i{dtype.itemsize}")
    if dtype.kind == "f":
        bits ^= (bits >> 8 * dtype.itemsize - 1) & np.iinfo(bits.dtype).max
    return (bits ^ _SIGN if dtype == np.uint64 else bits).view(dtype)


def extent(values: np.ndarray) -> float:
    """The range that a grid has to cover; 0 for a column that needs none."""
    kept = values[tame(values)] if values.dtype.kind == "f" and _is_number(values.dtype) else values[:0]
    return min(float(kept.max()) - float(kept.min()), np.finfo(np.float64).max) if len(kept) else 0.0


def describe(values: np.ndarray, finest: float = 0.0) -> Column:
    """`values` is contiguous and in native byte order. Floats on no grid keep what is below `finest` as low bits."""
    if not _is_number(values.dtype):
        entries, ranks = np.unique(values.view(f"V{values.itemsize}"), return_inverse=True)
        return Column(values, ranks, table=Column(entries.view(values.dtype), np.arange(len(entries))))
    column = _on_grid(values, finest)
    return _with_table(column) or column


def untabled(axes: list[Column]) -> list[Column] | None:
    """The axes at their true spacing, if tables squeeze some far more than others, as with a depth camera's.

    Ranks then distort the shape, and hide the gaps that the scaffold's masks make cheap.
    """
    if not any(axis.table for axis in axes) or any(isinstance((axis.table or axis).grid, Binary) for axis in axes):
        return None
    plain = [_on_grid(axis.values, 0.0) if axis.table else axis for axis in axes]
    squeeze = [
        (int(a.indices.view(np.uint64).max()) + 1) / (int(b.indices.view(np.uint64).max()) + 1)
        for a, b in zip(plain, axes)
    ]
    return plain if max(squeeze) > 2 * min(squeeze) else None


def _on_grid(values: np.ndarray, finest: float) -> Column:
    grid = None
    if values.dtype.kind == "f" and len(values) > _FEW and (covered := tame(values)).any():
        kept = values if covered.all() else values[covered]
        grid = find_grid(kept, max(finest, _FINEST_SHARE * float(kept.max()) - _FINEST_SHARE * float(kept.min())))
        counts = grid.nearest(kept.astype(np.float64))
        if len(kept) < len(values):
            counts = counts[np.maximum(np.cumsum(covered) - 1, 0)]  # a repeat is the cheapest thing to predict
    else:
        counts = _ordinals(values)
    base = int(counts.min())
    indices = (counts - base).view(np.uint64)
    stride = 1 if np.gcd.reduce(indices[:: len(indices) // 64 + 1]) == 1 else int(np.gcd.reduce(indices))
    if 1 < stride < 1 << 63:
        return Column(values, (indices // stride).view(np.int64), base, stride, grid)
    return Column(values, indices.view(np.int64), base, 1, grid)


def _with_table(column: Column) -> Column | None:
    """The column as ranks among its distinct values, if skipping the gaps between those saves enough."""
    count, dtype = len(column.values), column.values.dtype
    if int(column.indices.view(np.uint64).max()) < count and not isinstance(column.grid, Binary):
        # Counting is far quicker than sorting, and most such columns have no gaps to skip.
        seen = np.bincount(column.indices)
        if seen[1:][seen[:-1] == 0].sum() < count / 8:
            return None
    ordinals = _ordinals(column.values)
    distinct, repeats = np.unique(ordinals, return_counts=True)
    if not 1 < len(distinct) <= 0.8 * count:
        return None
    table = _on_grid(_from_ordinals(distinct, dtype), 0.0)
    if _table_saving(table, distinct, repeats) < count / 4 + 32:
        return None
    return Column(column.values, np.searchsorted(distinct, ordinals), table=table)


def _table_saving(table: Column, ordinals: np.ndarray, repeats: np.ndarray) -> float:
    """Bits: each point saves the gap beside its value, and the table pays for each gap once."""
    if isinstance(table.grid, Binary) and table.grid.precision:
        gaps = np.diff(ordinals).view(np.uint64) >> np.finfo(table.values.dtype).nmant + 1 - table.grid.precision
        repeats = np.where(table.values == 0, 1, repeats)  # zero has no low bits to save
    else:
        gaps = np.diff(table.indices).view(np.uint64)
    bits = np.log2(np.maximum(gaps, 1).astype(np.float64))
    beside = (np.append(bits, bits[-1]) + np.append(bits[0], bits)) / 2
    return float(beside @ np.where(np.isfinite(table.values), repeats, 1) - (bits + 2).sum())


def code_values(coder: Coder, indices: np.ndarray, dtype: np.dtype, column: Column | None) -> np.ndarray:
    """All that a decoder needs beyond the indices. Returns the values."""
    if _is_number(dtype) and not (indices.any() and code_flag(coder, member(column, "table") is not None)):
        return _code_numbers(coder, indices, dtype, column)
    table, size = member(column, "table"), int(indices.view(np.uint64).max()) + 1
    if size > len(indices):
        raise CorruptStreamError("a table has more entries than there are points")
    if not _is_number(dtype):
        return _code_bytes(coder, size, dtype, member(table, "values"))[indices]
    gaps = code_list(coder, None if table is None else zigzag(np.diff(table.indices, prepend=0)), size)
    return _code_numbers(coder, np.cumsum(unzigzag(gaps)), dtype, table)[indices]


def _code_numbers(coder: Coder, indices: np.ndarray, dtype: np.dtype, column: Column | None) -> np.ndarray:
    base = code_integer(coder, member(column, "base"))
    stride = code_integer(coder, member(column, "stride")) if code_flag(coder, member(column, "stride") != 1) else 1
    counts = indices * stride + base
    if dtype.kind != "f" or not code_flag(coder, member(column, "grid") is not None):
        return _from_ordinals(counts, dtype)
    grid, values = code_grid(coder, member(column, "grid")), member(column, "values")
    if isinstance(grid, Binary):
        near = grid.code_low_bits(coder, counts, None if values is None else values.astype(np.float64))
    else:
        near = grid.values(counts)
    return _code_patches(coder, near.astype(dtype), values)


def _code_patches(coder: Coder, near: np.ndarray, values: np.ndarray | None) -> np.ndarray:
    """Corrects every value that the grid missed. The encoder compares bits here, so a wrong grid only costs space."""
    bits = f"u{near.itemsize}"
    rows = None if values is None else np.flatnonzero(near.view(bits) != values.view(bits))
    if not code_flag(coder, rows is not None and len(rows) > 0):
        return near
    count = coder.number(len(near), None if rows is None else len(rows) - 1) + 1
    skips = code_list(coder, None if rows is None else np.diff(rows, prepend=-1) - 1, count)
    rows = np.cumsum(np.minimum(skips, len(near)).view(np.int64) + 1) - 1
    if rows[-1] >= len(near):
        raise CorruptStreamError("a patch lies beyond the last point")
    missed, changes = _ordinals(near[rows]), None
    if values is not None:
        wanted = _ordinals(values[rows])
        changes = zigzag(wanted - missed)
        changes[1:][wanted[1:] == wanted[:-1]] = 0  # no patch changes nothing, so 0 means "as the last patch"
    changes = code_list(coder, changes, count)
    source = np.maximum.accumulate(np.where(changes != 0, np.arange(count), 0))
    near[rows] = _from_ordinals((missed + unzigzag(changes))[source], near.dtype)
    return near


def _code_bytes(coder: Coder, count: int, dtype: np.dtype, entries: np.ndarray | None) -> np.ndarray:
    """Byte by byte across all entries, each less the same byte of the entry before."""
    planes = None if entries is None else np.frombuffer(store(entries), np.uint8).reshape(count, -1).T
    changes = None if planes is None else np.diff(planes, prepend=np.uint8(0))
    symbols, coded = AdaptiveSymbols(2, 256), np.zeros((dtype.itemsize, count), np.uint8)
    differs = np.zeros(count, np.intp)
    for place in range(dtype.itemsize):
        if code_flag(coder, changes is not None and bool(changes[place].any())):
            coded[place] = symbols.code(coder, differs, pick(changes, place))
            differs |= coded[place] != 0
    return restore(np.cumsum(coded, 1, np.uint8).T.tobytes(), count, np.zeros(0, dtype))
