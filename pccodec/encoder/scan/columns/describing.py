"""The encoder's choice of a column's indices."""

import numpy as np

from pccodec.codecs.scan.columns.column import INDEX_BITS, WIDE_BITS, Column, Mapping
from pccodec.codecs.scan.columns.grids import TENS, Binary, Decimal, Digits, Grid
from pccodec.codecs.scan.columns.ordinals import from_ordinals, ordinals
from pccodec.encoder.scan.columns.grid_search import find_grid, log_spacing, tame_limit

_WIDE = 1 << 12  # indices: a narrower column has a table if it skips any
_CHANCE_VOTES = 4  # triples of a sample that may share a large factor by chance
_FEW = 3  # values: a grid's description costs more than it saves
_SAMPLE, _SPACING_SAMPLE = 4096, 256


def extent(values: np.ndarray) -> float:
    """The range that a grid has to cover; 0 for a column that needs none."""
    if values.dtype.kind != "f":
        return 0.0
    covered, low, high = _tame(values)
    return 0.0 if covered is not None and not covered.any() else min(high - low, np.finfo(np.float64).max)


def describe(
    values: np.ndarray,
    finest: float = 0.0,
    bits: int = INDEX_BITS,
    tables: bool = True,
    decimals: bool = True,
    likely: Grid | None = None,
) -> Column:
    """For contiguous numbers in native byte order. Floats on no grid keep what is below `finest` as low bits.

    A `likely` grid that holds a sample spares the search.
    """
    grid: Grid | None = None
    covered = None
    if values.dtype.kind == "f" and len(values) > _FEW:
        covered, low, high = _tame(values)
        if covered is None and isinstance(likely, Decimal) and _holds(likely, values):
            grid = likely
        elif covered is None or covered.any():
            share = 2.0 ** (1 - bits)
            kept = values if covered is None else values[covered]
            grid = find_grid(kept, low, high, max(finest, share * high - share * low), decimals)
    column = on_grid(values, grid, covered, bits)
    return with_table(column) if tables else column


def _holds(grid: Decimal, values: np.ndarray) -> bool:
    sample = values[:: len(values) // _SPACING_SAMPLE | 1]
    return bool((grid.values(grid.nearest(sample.astype(np.float64))).astype(values.dtype) == sample).all())


def _sample(values: np.ndarray) -> np.ndarray:
    sample = values[:: len(values) // _SPACING_SAMPLE | 1]
    return np.ascontiguousarray(sample[np.isfinite(sample)], sample.dtype.newbyteorder("="))


def sampled_mapping(values: np.ndarray) -> Mapping | None:
    """That of a sample of the finite values, if they are not all the same."""
    mapping = describe(sample, bits=WIDE_BITS, tables=False).mapping if len(sample := _sample(values)) else None
    return mapping if mapping and mapping.top else None


def own_spacing(values: np.ndarray) -> float:
    """The mean log2 of the gap between the values that a column can have, by a sample. Infinite if it has one."""
    if (mapping := sampled_mapping(values)) is None:
        return np.inf
    if mapping.grid is None:
        return -np.inf if values.dtype.kind == "f" else float(np.log2(mapping.stride))
    sample = _sample(values)
    return float(np.log2(mapping.stride)) + log_spacing(mapping.grid, sample[sample != 0].astype(np.float64))


def describe_short(values: np.ndarray) -> Column:
    """For `code_listed`."""
    return describe(values, bits=WIDE_BITS)


def _tame(values: np.ndarray) -> tuple[np.ndarray | None, float, float]:
    """Which values a grid should cover, or None for all of them; and the least and greatest of those."""
    limit, low, high = tame_limit(values), float(values.min()), float(values.max())
    if -limit <= low and high <= limit:
        return None, low, high
    covered = np.abs(values) <= limit
    return covered, float(values[covered].min(initial=np.inf)), float(values[covered].max(initial=-np.inf))


def on_grid(values: np.ndarray, grid: Grid | None, covered: np.ndarray | None = None, bits: int = INDEX_BITS) -> Column:
    """Values that are not `covered` are left to patches."""
    if grid is None:
        counts = ordinals(values)
    elif covered is None:
        counts = grid.nearest(values.astype(np.float64, copy=False))
    else:
        counts = grid.nearest(values[covered].astype(np.float64))
        counts = counts[np.maximum(np.cumsum(covered) - 1, 0)]  # a repeat is the cheapest thing to predict
    base, highest = int(counts.min()), int(counts.max())
    counts -= base
    indices = counts.view(np.uint64)
    stride = int(np.gcd.reduce(indices[:: len(indices) // 64 + 1]))
    if stride != 1 and not (stride and np.array_equal(indices // np.uint64(stride) * np.uint64(stride), indices)):
        stride = int(np.gcd.reduce(indices))  # several times as slow as dividing
    if 1 < stride < 1 << 63:
        indices //= np.uint64(stride)
    else:
        stride = 1
    top = (highest - base) // stride
    shift = max(top.bit_length() - bits, 0)
    if shift:
        indices >>= np.uint64(shift)
    return Column(values, counts, Mapping(top >> shift, base, stride, shift, grid))


def with_common_stride(column: Column) -> Column:
    """Integers, most of which have one remainder by some factor, as multiples of it. The others are left to patches."""
    mapping = column.mapping
    if column.values.dtype.kind not in "iu" or mapping.table or mapping.shift or mapping.top < _WIDE:
        return column
    sample = column.indices[:: len(column.indices) // _SPACING_SAMPLE | 1]
    if len(distinct := np.unique(sample)) < _SPACING_SAMPLE // 4:
        return column
    factors, votes = np.unique(np.gcd(*(np.roll(distinct, lag) - distinct for lag in (17, 31))), return_counts=True)
    stride = int(factors[(votes * (votes > _CHANCE_VOTES) * np.log2(factors)).argmax()])
    remainders, repeats = np.unique(distinct % stride, return_counts=True)
    patched = 1 - repeats.max() / len(distinct)
    if patched * (np.log2(stride) + 1) + 2 > np.log2(stride):  # a bit says which are patched, and one must be gained
        return column
    remainder = int(remainders[repeats.argmax()])
    indices = np.maximum(column.indices - remainder + stride // 2, 0) // stride
    return Column(
        column.values,
        indices,
        Mapping(int(indices.max()), mapping.base + remainder * mapping.stride, stride * mapping.stride),
    )


def with_table(column: Column) -> Column:
    """The column as ranks among its distinct values, if skipping the gaps between those saves enough."""
    values, mapping, count = column.values, column.mapping, len(column.values)
    dense = mapping.top < max(count, 1 << 16) and not mapping.has_low_bits
    if dense:
        # Counting is far quicker than sorting, and most such columns have no gaps to skip.
        seen = np.bincount(column.indices)
        if seen[1:][seen[:-1] == 0].sum() < count / 8:
            return column
        present = np.flatnonzero(seen)
        if _saving(np.diff(present), seen[present]) < count / 4:
            return column
    elif not _repeats_often(column):
        return column
    if dense and mapping.grid is None:
        distinct, repeats = present * mapping.stride + mapping.base, seen[present]
        ranks = (np.cumsum(seen > 0) - 1)[column.indices]
    else:
        distinct, ranks, repeats = np.unique(ordinals(values), return_inverse=True, return_counts=True)
    if not 1 < len(distinct) <= 0.8 * count:
        return column
    table = _table_of(distinct, values.dtype)
    if _table_saving(table, distinct, repeats) < count / 4 + 32:
        return column
    return Column(values, ranks, Mapping(len(distinct) - 1, table=table))


def as_ranks(column: Column) -> Column:
    """With a table, whatever that saves."""
    distinct, ranks = np.unique(ordinals(column.values), return_inverse=True)
    return Column(column.values, ranks, Mapping(len(distinct) - 1, table=_table_of(distinct, column.values.dtype)))


def _table_of(distinct: np.ndarray, dtype: np.dtype) -> Column:
    return describe(from_ordinals(distinct, dtype), bits=WIDE_BITS, tables=False)


def _repeats_often(column: Column) -> bool:
    """Whether a value occurs again more often than chance would have it, by the pairs in a sample."""
    count = len(column.values)
    rows = np.unique(np.random.default_rng(0).integers(count, size=_SAMPLE)) if count > _SAMPLE else slice(None)
    repeats = np.unique(ordinals(column.values[rows]), return_counts=True)[1]
    others = (repeats * (repeats - 1)).sum() * count / repeats.sum() ** 2
    return bool(others > 0.3 + (0 if column.mapping.has_low_bits else count / (column.mapping.top + 1)))


def _table_saving(table: Column, counts: np.ndarray, repeats: np.ndarray) -> float:
    grid = table.mapping.grid
    if isinstance(grid, Binary) and grid.precision:
        gaps = np.diff(counts).view(np.uint64) >> max(np.finfo(table.values.dtype).nmant + 1 - grid.precision, 0)
        repeats = np.where(table.values == 0, 1, repeats)  # zero has no low bits to save
    elif isinstance(grid, Digits):
        gaps = (
            np.diff(table.values.astype(np.float64)) * TENS[grid.low_widths(grid.nearest(table.values[1:]))] / grid.step
        )
        gaps = np.nan_to_num(gaps, posinf=0)
    else:
        gaps = np.diff(table.indices).view(np.uint64)
    return _saving(gaps, np.where(np.isfinite(table.values), repeats, 1))


def _saving(gaps: np.ndarray, repeats: np.ndarray) -> float:
    """Bits: each point saves the gap beside its value, and the table pays for each gap once."""
    bits = np.log2(np.maximum(gaps, 1).astype(np.float64))
    beside = (np.append(bits, bits[-1]) + np.append(bits[0], bits)) / 2
    return float(beside @ repeats - (bits + 2).sum())
