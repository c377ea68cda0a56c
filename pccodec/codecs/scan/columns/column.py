"""A column's `indices`, which a model predicts, and all else that gives its values back.

A stream holds the mapping, then the indices in whatever way suits them, then what `code_values` adds.
"""

from dataclasses import dataclass, replace
from typing import final

import numpy as np

from pccodec.codecs.scan.columns.grids import Binary, Digits, Grid, code_grid
from pccodec.codecs.scan.columns.low_places import code_low_places
from pccodec.codecs.scan.columns.ordinals import bits_of, from_ordinals, ordinals, rounded_to
from pccodec.codecs.scan.lists import code_bits, code_choice, code_flag, code_integer, code_list, code_rows
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.errors import CorruptStreamError

INDEX_BITS = 40  # predictors work in float64, and need room for fractions
WIDE_BITS = 62  # for indices that only integer arithmetic touches


@final
@dataclass(frozen=True)
class Mapping:
    """A value is `table`'s entry at its index, or else the count `base + stride * (index << shift | low)` on `grid`."""

    top: int  # the largest index
    base: int = 0
    stride: int = 1
    shift: int = 0
    grid: Grid | None = None  # None: the counts are the values' ordinals
    table: "Column | None" = None

    @property
    def has_low_bits(self) -> bool:
        return bool(self.shift or (isinstance(self.grid, Binary | Digits) and self.grid.precision))


@final
@dataclass(frozen=True)
class Column:
    values: np.ndarray
    indices: np.ndarray  # int64, from 0 to `mapping.top`
    mapping: Mapping

    def take(self, rows: np.ndarray | slice) -> "Column":
        return replace(self, values=self.values[rows], indices=self.indices[rows])


def code_mapping(
    coder: SerialCoder,
    dtype: np.dtype,
    count: int,
    mapping: Mapping | None,
    bits: int = INDEX_BITS,
    tables: bool = True,
) -> Mapping:
    top = code_integer(coder, mapping and mapping.top)
    if not 0 <= top < 1 << bits:
        raise CorruptStreamError("a column's indices are too wide")
    if tables and top and code_flag(coder, mapping and mapping.table):
        if top >= count:
            raise CorruptStreamError("a table has more entries than there are points")
        return Mapping(top, table=code_listed(coder, dtype, top + 1, mapping and mapping.table, tables=False))
    base, stride, shift = code_integer(coder, mapping and mapping.base), 1, 0
    if code_flag(coder, mapping and (mapping.stride, mapping.shift) != (1, 0)):
        stride, shift = (
            code_integer(coder, mapping and mapping.stride),
            code_choice(coder, 24, mapping and mapping.shift),
        )
    on_grid = dtype.kind == "f" and code_flag(coder, mapping and mapping.grid)
    return Mapping(top, base, stride, shift, code_grid(coder, mapping and mapping.grid) if on_grid else None)


def code_listed(coder: SerialCoder, dtype: np.dtype, count: int, column: Column | None, tables: bool = True) -> Column:
    """A whole column, with its indices as a plain list: for short ones. They may be WIDE_BITS wide."""
    mapping = code_mapping(coder, dtype, count, column and column.mapping, WIDE_BITS, tables)
    indices = np.zeros(count, np.int64)
    if mapping.top:
        indices = code_list(coder, count, column and column.indices).clip(0, mapping.top)
    return Column(code_values(coder, dtype, mapping, indices, column and column.values), indices, mapping)


def code_values(
    coder: SerialCoder, dtype: np.dtype, mapping: Mapping, indices: np.ndarray, values: np.ndarray | None
) -> np.ndarray:
    """The values, given their indices, which are at most `mapping.top`."""
    if mapping.table is not None:
        return mapping.table.values[indices] if values is None else values
    plain = None if mapping.has_low_bits else _from_counts(mapping, _counts(mapping, indices), dtype)
    if plain is not None and not code_flag(coder, values is not None and (bits_of(plain) != bits_of(values)).any()):
        return plain
    # A value that repeats the one before it, as a second echo's time does, pays for its last places only once.
    is_new = np.concatenate([[True], indices[1:] != indices[:-1]])
    alike = np.flatnonzero(~is_new)
    differs = None if values is None else np.flatnonzero(bits_of(values[alike]) != bits_of(values[alike - 1]))
    is_new[alike[code_rows(coder, len(alike), differs)]] = True
    rows = np.flatnonzero(is_new) if len(alike) else slice(None)
    wanted = None if values is None else values[rows]
    near = _code_low_bits(coder, dtype, mapping, indices[rows], wanted) if plain is None else plain[rows]
    code_patches(coder, near, wanted)
    return values if values is not None else near[np.cumsum(is_new) - 1] if len(alike) else near


def _counts(mapping: Mapping, indices: np.ndarray) -> np.ndarray:
    counts = indices if mapping.stride == 1 else indices * mapping.stride
    return counts + mapping.base if mapping.base else counts


def _from_counts(mapping: Mapping, counts: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return from_ordinals(counts, dtype) if mapping.grid is None else rounded_to(mapping.grid.values(counts), dtype)


def _code_low_bits(
    coder: SerialCoder, dtype: np.dtype, mapping: Mapping, indices: np.ndarray, values: np.ndarray | None
) -> np.ndarray:
    grid, reals = mapping.grid, None if values is None else values.astype(np.float64)
    if mapping.shift:
        low = None
        if values is not None and reals is not None:
            counts = ordinals(values) if grid is None else grid.nearest(reals)
            low = ((counts - mapping.base).view(np.uint64) // np.uint64(mapping.stride)).view(np.int64)
        indices = indices << mapping.shift | code_bits(coder, np.full(len(indices), mapping.shift), low)
    counts = _counts(mapping, indices)
    if not (isinstance(grid, Binary | Digits) and grid.precision):
        return _from_counts(mapping, counts, dtype)
    return rounded_to(code_low_places(coder, grid, counts, reals), dtype)


def code_patches(coder: SerialCoder, near: np.ndarray, values: np.ndarray | None) -> None:
    """Corrects every value that the grid missed. The encoder compares bits here, so a wrong grid only costs space."""
    rows = code_rows(coder, len(near), None if values is None else np.flatnonzero(bits_of(near) != bits_of(values)))
    if not len(rows):
        return
    missed, changes = ordinals(near[rows]), None
    if values is not None:
        wanted = ordinals(values[rows])
        changes = wanted - missed
        changes[1:][wanted[1:] == wanted[:-1]] = 0  # no patch changes nothing, so 0 means "as the last patch"
    changes = code_list(coder, len(rows), changes)
    source = np.maximum.accumulate(np.where(changes != 0, np.arange(len(rows)), 0))
    near[rows] = from_ordinals((missed + changes)[source], near.dtype)
