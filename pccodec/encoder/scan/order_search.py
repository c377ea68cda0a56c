"""The choice of a line along which the file's order of the points is cheapest to restore."""

import numpy as np

from pccodec.codecs.scan.lists import entropy_bits
from pccodec.codecs.scan.neighbours import curve_cells
from pccodec.codecs.scan.order import AS_CODED, LEXICAL, LINES, SHUFFLED, RowOrder, inverse_of, line_keys
from pccodec.encoder.choices import decided

_SAMPLE = 512


def find_row_order(cells: np.ndarray, order: np.ndarray) -> RowOrder:
    """`order` has each coded row's row in the file."""
    coded = inverse_of(order)
    return RowOrder(coded, decided("line", choose_line(cells, coded)[0], range(LINES)))


def choose_line(cells: np.ndarray, places: np.ndarray, in_file_order: bool = False) -> tuple[int, float]:
    """The best line by a sample of steps, and about their bits a point.

    `places` has each file row's coded row. `cells` are in the coded order, unless `in_file_order`.
    """
    count = len(places)
    shuffled = max(np.log2(count) - 1.44, 0)
    if count < 8:
        return SHUFFLED, shuffled
    rows = np.arange(0, count - 1, count // _SAMPLE + 1)
    picked = np.concatenate([rows, rows + 1, np.arange(0, count, count // (2 * _SAMPLE) + 1)])
    sampled = curve_cells(cells[:, picked if in_file_order else places[picked]])
    costs = {SHUFFLED: shuffled, AS_CODED: _step_bits(places[rows + 1] - places[rows])}
    for line in range(LEXICAL, LINES if costs[AS_CODED] > 1 else 0):
        keys = line_keys(sampled, line, int(sampled.max()).bit_length())
        # Between the sampled keys, the others are taken to be evenly spread.
        ladder = np.unique(keys[2 * len(rows) :]).astype(np.float64)
        along = np.interp(keys[: 2 * len(rows)].astype(np.float64), ladder, np.linspace(0, count, len(ladder)))
        steps, rises = along[len(rows) :] - along[: len(rows)], keys[len(rows) : 2 * len(rows)] >= keys[: len(rows)]
        is_sorted = rises.all() and (np.diff(keys[2 * len(rows) :]) >= 0).all()
        steps = np.where(rises, np.maximum(steps, 1), np.minimum(steps, -1))
        costs[line] = 0.0 if is_sorted else _step_bits(steps) + 0.5
    line = min(costs, key=costs.__getitem__)
    return line, costs[line]


def _step_bits(steps: np.ndarray) -> float:
    lengths = np.ceil(np.log2(np.abs(steps - 1) + 1)).astype(np.int64)
    return float(np.maximum(lengths - 1.7, 0).mean()) + entropy_bits(2 * lengths + (steps < 0))
