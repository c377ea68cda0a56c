"""Splats' centres in an octree, where each stops at a depth of its own and lies in the middle of that cell."""

from typing import Any, NamedTuple

import numpy as np

from pccodec.entropy.serial.range_coder import code_flag, code_raw, code_uniform
from pccodec.entropy.serial.residuals import code_residual, code_token, new_tables
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.errors import InputError
from pccodec.jit.compiling import compiled, inner
from pccodec.jit.maths import bit_length

DEEPEST, MOST_EXPONENT = 61, 400
_HEIGHT, _ROW = 3, 4  # a record's places after its cell: the levels below its own cell, and its row in the input
_SIZES, _STOPS = 12, 16  # contexts for the splats in a node, and for its height
_HEIGHTS = 3 * _SIZES  # the table after those of the splits


class Positions(NamedTuple):
    """In the order of the stream."""

    xyz: np.ndarray
    heights: np.ndarray
    order: np.ndarray  # each one's row in the encoder's input


def code_positions(coder: SerialCoder, count: int, xyz: Any = None, exponents: Any = None) -> Positions:
    """A splat's cell is 2**exponent wide."""
    records, finest, depth = np.zeros((count, 5), np.int64), 0, 1
    if not coder.decoding:
        finest = int(exponents.min())
        cells = np.floor(np.ldexp(xyz, -finest))
        if (depth := int(np.frexp(np.abs(cells).max() + 1)[1]) + 1) > DEEPEST:
            raise InputError("some splats lie too far from the origin, for the size of others; use `max_error`")
        records[:, :3] = cells.astype(np.int64) + (1 << depth - 1)
        records[:, _HEIGHT], records[:, _ROW] = np.minimum(exponents - finest, depth - 1), np.arange(count)
    finest = coder.number(2 * MOST_EXPONENT, finest + MOST_EXPONENT) - MOST_EXPONENT
    depth = coder.number(DEEPEST - 1, depth - 1) + 1
    coder.reserve(4 * count + 64 * depth)
    stack, chances = np.zeros((3 * depth + 2, 3), np.int64), np.zeros(2 * _STOPS, np.int32)
    _walk(coder.state, new_tables(_HEIGHTS + 1), chances, records, stack, depth)
    coder.check()
    heights = records[:, _HEIGHT, None]
    middles = ((records[:, :3] >> heights << heights) - (1 << depth - 1)) + np.ldexp(0.5, heights)
    return Positions(np.ldexp(middles, finest), heights[:, 0].copy(), records[:, _ROW].copy())


@inner
def _partition(records: Any, start: int, end: int, place: int, mask: int, wanted: int) -> int:
    """Moves the records whose bits at `place` under `mask` are as `wanted` to the front, and counts them."""
    front = start
    for row in range(start, end):
        if records[row, place] & mask == wanted:
            for each in range(5 if row > front else 0):
                records[row, each], records[front, each] = records[front, each], records[row, each]
            front += 1
    return front - start


@inner
def _code_split(coder: Any, table: Any, count: int, lower: int) -> int:
    """From 0 to `count`: either end, or one of fourteen equal spans between them and a place in that."""
    token = code_token(coder, table.tokens, 15 if lower == count else lower and 1 + (lower - 1) * 14 // (count - 1))
    if token == 0 or token == 15:
        return count if token else 0
    first, beyond = ((token - 1) * (count - 1) + 13) // 14, (token * (count - 1) + 13) // 14
    return min(1 + first + code_uniform(coder, max(beyond - first, 1), lower - 1 - first), count)


@compiled
def _walk(coder: Any, tables: Any, chances: Any, records: Any, stack: Any, depth: int) -> None:
    """Depth first, one axis at a time. A node is a run of records, and the bits that its cell has yet to fix."""
    stack[0, 1], stack[0, 2], waiting, usual = len(records), 3 * depth, 1, 0  # `usual` is 8 times recent heights
    while waiting and not coder.overrun:
        waiting -= 1
        start, end, bits = stack[waiting, 0], stack[waiting, 1], stack[waiting, 2]
        height, axis, predicted = bits // 3, -bits % 3, (usual + 4) >> 3
        if end - start == 1:
            own = predicted + code_residual(coder, tables[_HEIGHTS], 0, records[start, _HEIGHT] - predicted)
            records[start, _HEIGHT] = own = min(max(own, 0), height)
            usual += own - predicted
            for each in range(3):
                low = code_raw(coder, (bits + each) // 3 - own, records[start, each] >> own)
                records[start, each] |= low << own
            continue
        if axis == 0:
            stopped = 0 if coder.decoding else _partition(records, start, end, _HEIGHT, -1, height)
            context = min(max(height - predicted + _STOPS // 2, 0), _STOPS - 1) * 2 + (end - start > 4)
            if height == 0:
                stopped = end - start
            elif code_flag(coder, chances, context, stopped > 0):
                stopped = 1 + code_uniform(coder, end - start, stopped - 1)
            for row in range(start, start + stopped):
                records[row, _HEIGHT] = height
                usual += height - ((usual + 4) >> 3)
            start += stopped
            if start == end:
                continue
        count, bit = end - start, 1 << (bits - 1) // 3
        lower = 0 if coder.decoding else _partition(records, start, end, axis, bit, 0)
        size = min(count if count < 8 else bit_length(count) + 4, _SIZES) - 1
        middle = start + _code_split(coder, tables[3 * size + axis], count, lower)
        for row in range(middle, end if coder.decoding else middle):
            records[row, axis] |= bit
        for first, beyond in ((middle, end), (start, middle)):
            if first < beyond:
                stack[waiting, 0], stack[waiting, 1], stack[waiting, 2] = first, beyond, bits - 1
                waiting += 1
