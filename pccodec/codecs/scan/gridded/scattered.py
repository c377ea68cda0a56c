"""Points in no useful order, sorted along the Morton curve: an octree for as long as it pays, and then raw low bits."""

import numpy as np

from pccodec.codecs.scan.gridded.occupancy import code_occupancy
from pccodec.codecs.scan.lists import code_bits, code_flag, code_list, code_rows
from pccodec.codecs.scan.memory import FrameMemory
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.errors import CorruptStreamError
from pccodec.spatial import morton

MOST_LEVELS = morton.DEEPEST - 1  # a neighbour's raster key then never overflows
_WORTHWHILE = 0.96  # of the raw bits: a level that costs more, and parts few points, is the last
_FEW_LEFT = 0.04  # of the points, that still share their cell


def curve_keys(cells: np.ndarray, depth: int) -> np.ndarray:
    return morton.interleave((cells >> max(depth - MOST_LEVELS, 0)).T)


def code_scattered(coder: SerialCoder, memory: FrameMemory, tops: list[int], cells: np.ndarray) -> None:
    """Fills in the [3, n] `cells` when decoding."""
    count, widths = cells.shape[1], [top.bit_length() for top in tops]
    keys = None if coder.decoding else curve_keys(cells, max(widths))
    nodes, left, sizes = _code_tree(coder, memory, count, widths, keys)
    if len(nodes) < count:
        sizes = code_list(coder, len(nodes), None if sizes is None else sizes - 1).clip(0, count) + 1
        if sizes.sum() != count:
            raise CorruptStreamError("a tile's cells do not hold its number of points")
        nodes = np.repeat(nodes, sizes)
    # A point that repeats the one before it has no low bits of its own.
    is_new = np.ones(count, bool)
    if left and len(shared := np.flatnonzero(nodes[1:] == nodes[:-1]) + 1):
        repeats = None if coder.decoding else np.flatnonzero((cells[:, shared] == cells[:, shared - 1]).all(0))
        is_new[shared[code_rows(coder, len(shared), repeats)]] = False
    coarse, source = morton.deinterleave(nodes).T if coder.decoding else None, np.cumsum(is_new) - 1
    for axis, top in enumerate(tops):
        width, given = min(left, widths[axis]), None if coder.decoding else cells[axis, is_new]
        low = code_bits(coder, np.full(source[-1] + 1, width), given)[source] if width else 0
        if coarse is not None:
            cells[axis] = np.minimum(coarse[axis] << left | low, top)


def _code_tree(
    coder: SerialCoder, memory: FrameMemory, count: int, widths: list[int], keys: np.ndarray | None
) -> tuple[np.ndarray, int, np.ndarray | None]:
    """The last level's nodes, how many bits an axis are left below them, and for the encoder each one's points."""
    counts = [memory.counts(f"octree {name}", count) for name in ("both", "side", "child")]
    nodes, left, below = np.zeros(1, np.int64), max(widths), max(max(widths) - MOST_LEVELS, 0)
    levels, pays = [] if keys is None else _levels(keys, left - below), True
    while left > below and code_flag(coder, pays):
        left -= 1
        splits, before = sum((width > left) << axis for axis, width in enumerate(widths)), coder.bits
        occupancy = code_occupancy(coder, counts, nodes, levels[left - below][1] if levels else None, splits)
        if levels:
            nodes, distinct = levels[left - below][0], len(levels[0][0])
            raw = len(nodes) * splits.bit_count()
            pays = distinct - len(nodes) > _FEW_LEFT * distinct or coder.bits - before < _WORTHWHILE * raw
        else:
            places = np.flatnonzero(np.unpackbits(occupancy, bitorder="little"))
            nodes = nodes[places >> 3] << 3 | places & 7
            if len(nodes) > count:
                raise CorruptStreamError("an octree has more cells than its tile has points")
    return nodes, left, None if keys is None else morton.runs(keys >> 3 * (left - below))[1]


def _levels(keys: np.ndarray, depth: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """From the finest level up: its nodes, and their parents' occupancy."""
    levels, nodes = [], morton.runs(keys)[0]
    for _ in range(depth):
        starts = morton.run_edges(nodes >> 3)[:-1]
        levels.append((nodes, np.add.reduceat(1 << (nodes & 7), starts).astype(np.uint8)))
        nodes = nodes[starts] >> 3
    return levels
