"""A tile's streams: one for the geometry, as an octree or a sequence, and one for each field."""

from functools import cache, partial
from itertools import permutations
from math import prod

import numpy as np

from pccodec.codecs.octree.stream import code_octree
from pccodec.codecs.version1.adaptive import read_list
from pccodec.codecs.version1.exact.columns import read_values, restore
from pccodec.codecs.version1.exact.neighbours import LONGEST_PERIOD, LevelsOfDetail, ScanOrder
from pccodec.codecs.version1.exact.prediction import ColumnReader
from pccodec.codecs.version1.scaffold.stream import read_levels
from pccodec.entropy.bulk.coder import BulkDecoder
from pccodec.entropy.bulk.scalars import code_flag
from pccodec.errors import CorruptStreamError
from pccodec.models import Networks

_AXIS_ORDERS = tuple(permutations(range(3)))
_UNCHANGED, _SHUFFLED = len(_AXIS_ORDERS), len(_AXIS_ORDERS) + 1
_BATCHES = 8  # of a permutation: each takes this share of the rows that are left


@np.errstate(all="ignore")  # NaN, overflow and wrapping are all expected
def decode_exact(
    geometry: bytes,
    parts: list[bytes],
    count: int,
    dtype: np.dtype,
    templates: dict[str, np.ndarray],
    networks: Networks,
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """`templates` are empty arrays with each field's type and trailing shape."""
    pairs = list(zip(templates.items(), parts, strict=True))
    if len(geometry) == 3 * count * dtype.itemsize:
        fields = {name: restore(part, count, template) for (name, template), part in pairs}
        return restore(geometry, count, np.zeros((0, 3), dtype)), fields
    decoder = BulkDecoder(geometry)
    is_sequence, period = code_flag(decoder), decoder.number(min(LONGEST_PERIOD, count)) + 1

    @cache
    def predictor(spatial: bool) -> ColumnReader:
        return ColumnReader(LevelsOfDetail(cells) if spatial else ScanOrder(count, period))

    def read_field(part: BulkDecoder, template: np.ndarray) -> np.ndarray:
        own, table = predictor(code_flag(part)), np.zeros((count, prod(template.shape[1:])), template.dtype)
        for column in table.T if template.itemsize else ():
            column[:] = read_values(part, own.read(part), template.dtype)
        return table.reshape(count, *template.shape[1:])

    if is_sequence:
        cells = np.stack([predictor(False).read(decoder) for _ in range(3)])
    else:
        levels = partial(read_levels, decoder, networks=networks)
        cells = code_octree(decoder, count, levels, lists=lambda coder, length, _: read_list(coder, length))
        cells = _in_file_order(decoder, cells)
    xyz = np.stack([read_values(decoder, axis, dtype) for axis in cells], 1)
    return xyz, {name: read_field(BulkDecoder(part), template) for (name, template), part in pairs}


def _in_file_order(decoder: BulkDecoder, cells: np.ndarray) -> np.ndarray:
    """The file was in the octree's order, sorted by some order of the axes, or shuffled."""
    sorting = decoder.number(_SHUFFLED + 1)
    if sorting == _UNCHANGED:
        return cells
    if sorting < _UNCHANGED:
        axes = (cells[axis].view(np.uint64) for axis in reversed(_AXIS_ORDERS[sorting]))
        # numpy sorts 16-bit keys by radix, many times as fast.
        return cells.take(np.lexsort([axis.astype(np.min_scalar_type(axis.max())) for axis in axes]), 1)
    count = cells.shape[1]
    free, restored = np.arange(count), np.empty_like(cells)
    while len(free):
        batch = slice(count - len(free), count - len(free) + -(-len(free) // _BATCHES))
        ranks = decoder.uniform(np.full(batch.stop - batch.start, len(free)))
        restored[:, free[ranks]] = cells[:, batch]
        free = np.delete(free, ranks)
        if len(free) != count - batch.stop:
            raise CorruptStreamError("two points claim the same row")
    return restored
