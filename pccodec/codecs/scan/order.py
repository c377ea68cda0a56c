"""The file's order of the points, given them in the order in which they were coded.

The points are lined up in some way that both sides know. The file then walks along that line: each step says how many
points that are not yet taken it passes. A file that is sorted, or sorted in stretches, takes short steps.
"""

from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from pccodec.codecs.scan.lists import code_choice, code_list, code_rows
from pccodec.codecs.scan.neighbours import curve_cells
from pccodec.entropy.serial.range_coder import code_uniform
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.jit.compiling import compiled
from pccodec.spatial import morton

_AXES = tuple(permutations(range(3)))
AS_CODED, SHUFFLED, LEXICAL, _MORTON, _FLAT = 0, 1, 2, 8, 14  # each of the last three is followed by its variants
LINES = 16


class RowOrder(NamedTuple):
    coded: np.ndarray  # each file row's coded row
    line: int


def line_keys(cells: np.ndarray, line: int, bits: int) -> np.ndarray:
    if line >= _FLAT:
        cells = np.stack([cells[line - _FLAT], cells[1 + _FLAT - line], np.zeros_like(cells[2])])
        return morton.interleave(cells.T)
    first, second, third = cells[list(_AXES[(line - LEXICAL) % len(_AXES)])]
    if line >= _MORTON:
        return morton.interleave(np.stack([first, second, third], 1))
    return (first << bits | second) << bits | third


def _lined_up(cells: np.ndarray, line: int) -> np.ndarray:
    """The coded rows along a line."""
    if line < LEXICAL:
        return np.arange(cells.shape[1])
    if line < _MORTON and int(cells.max()).bit_length() >= morton.DEEPEST:
        return np.lexsort(cells[list(_AXES[line - LEXICAL])][::-1])
    cells = curve_cells(cells)
    return morton.sort(line_keys(cells, line, int(cells.max()).bit_length()))[1]


def code_order(coder: SerialCoder, cells: np.ndarray, given: RowOrder | None) -> np.ndarray:
    """Returns each file row's coded row. `cells` are the coded points' [3, n] non-negative int64 coordinates."""
    count, coded = cells.shape[1], given.coded if given else None
    line = code_choice(coder, LINES - 1, given and given.line)
    along = _lined_up(cells, line)
    places = np.zeros(count, np.int64) if coded is None else inverse_of(along)[coded]
    if line == SHUFFLED:
        coder.reserve(count)
        _code_shuffled(coder.state, places, np.arange(count), np.arange(count))
        coder.check()
        return places
    steps = np.zeros(count, np.int64)
    if coded is not None and (places[1:] < places[:-1]).any():
        _walk(places, steps, _all_free(count), False)
    if code_choice(coder, 1, np.count_nonzero(steps) > count / 8):
        steps = code_list(coder, count, None if coded is None else steps)
    else:
        rows = code_rows(coder, count, None if coded is None else np.flatnonzero(steps))
        steps[rows] = code_list(coder, len(rows), None if coded is None else steps[rows])
    if coded is not None:
        return coded
    if not steps.any():
        return along
    _walk(places, steps.clip(-count, count), _all_free(count), True)
    return along[places]


def inverse_of(permutation: np.ndarray) -> np.ndarray:
    inverse = np.empty(len(permutation), np.int64)
    inverse[permutation] = np.arange(len(permutation))
    return inverse


def _all_free(count: int) -> np.ndarray:
    """A Fenwick tree over a power of two places, all of which are free."""
    nodes = np.arange((1 << count.bit_length()) + 1, dtype=np.int32)
    return nodes & -nodes


@compiled
def _walk(places: Any, steps: Any, tree: Any, decoding: bool) -> None:
    """Between places on the line and steps among those that are free. Steps wrap around the line's ends."""
    rank = 0
    for row in range(len(places)):
        left = len(places) - row
        wanted = (rank + steps[row]) % left if decoding else places[row]
        place, below, span = 0, 0, (len(tree) - 1) >> 1
        while span:
            passed = below + tree[place + span] <= wanted if decoding else place + span <= wanted
            below += tree[place + span] if passed else 0
            tree[place + span] -= 0 if passed else 1
            place += span if passed else 0
            span >>= 1
        step = below - rank
        places[row], steps[row] = place, step - left if 2 * step > left else step + left if 2 * step < -left else step
        rank = below


@compiled
def _code_shuffled(coder: Any, places: Any, free: Any, slots: Any) -> None:
    """Each row picks one of the places that are left, and the last of those moves into the gap."""
    for row in range(len(places)):
        left = len(places) - row
        slot = code_uniform(coder, left, slots[places[row]])
        places[row], free[slot] = free[slot], free[left - 1]
        slots[free[slot]] = slot
