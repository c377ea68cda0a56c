"""A sparse convolution over cells' 27 neighbours, compiled for the CPU. Absent ones, which are most, cost nothing."""

from typing import Any

import numpy as np
from llvmlite import ir

from pccodec.jit.compiling import compiled
from pccodec.jit.vectors import BIT, I32, I64, U8, FlatArray, Lanes, constant, vectorised
from pccodec.models.dense import Dense, as_codes, packed
from pccodec.models.products import IS_WIDE, RAISED, Total, loop


class Convolution:
    """A layer whose inputs are a message of `width` codes from each neighbour, and then the cell's own codes.

    It has 64, 96 or 128 outputs.
    """

    def __init__(self, weight: np.ndarray, bias: np.ndarray, width: int) -> None:
        self._heard, self._own = packed(weight[:, : 27 * width], len(weight)), Dense(weight[:, 27 * width :], bias)

    def relu8(self, messages: np.ndarray, neighbours: np.ndarray, own: np.ndarray) -> np.ndarray:
        """`messages` has a row for every cell, and the other two for some. All are contiguous."""
        sums = self._own.sums(own)
        out = np.empty(sums.shape, np.int8)
        _add_heard(self._heard, messages, neighbours, sums, out)
        return out


def _hearing(outputs: int) -> Any:
    """The step for one row. The number of outputs is fixed, so that the sums of a pass stay in registers."""

    @vectorised()
    def hear(
        weight: FlatArray, messages: FlatArray, cells: Lanes, words: Lanes, neighbours: FlatArray, sums: FlatArray,
        out: FlatArray, row: Lanes,
    ) -> None:  # fmt: skip
        builder, passes = row.builder, 1 if IS_WIDE or outputs == 64 else 2
        heard = FlatArray(builder, builder.bitcast(messages.pointer, I32.as_pointer()))
        is_present = neighbours.load(27, 27 * row) < cells.to(I32)
        with loop(constant(row, passes, I64)) as part:
            columns = [part * (outputs // passes) + column for column in range(0, outputs // passes, 16)]
            waiting = Total(Lanes(builder, builder.zext(builder.bitcast(is_present.value, ir.IntType(27)), I64)))
            totals, excess = (
                [Total(sums.load(16, row * outputs + x)) for x in columns],
                Total(constant(row, [0] * 16, I32)),
            )
            with loop(is_present.count()):
                offset = Lanes(builder, builder.cttz(waiting.lanes.value, BIT(1)))
                waiting.lanes &= waiting.lanes - 1
                start = neighbours[27 * row + offset].to(I64) * words
                with loop(words) as word:
                    codes = heard[start + word].spread(16)
                    if RAISED:
                        excess.add_products(constant(row, [-128] * 64, U8), codes)
                    for column, total in zip(columns, totals):
                        total.add_products(weight.load(64, 4 * ((offset * words + word) * outputs + column)), codes)
            for column, total in zip(columns, totals):
                out.store(as_codes(total.lanes - excess.lanes, 0), row * outputs + column)

    return hear


_hear_64, _hear_96, _hear_128 = map(_hearing, (64, 96, 128))


@compiled
def _add_heard(
    weight: np.ndarray, messages: np.ndarray, neighbours: np.ndarray, sums: np.ndarray, out: np.ndarray
) -> None:
    """Codes for each row: its own `sums`, plus the weighted messages of the neighbours that it has, through a ReLU."""
    cells, words = len(messages), messages.shape[1] // 4
    for row in range(len(out)):
        if out.shape[1] == 64:
            _hear_64(weight, messages, cells, words, neighbours, sums, out, row)
        elif out.shape[1] == 96:
            _hear_96(weight, messages, cells, words, neighbours, sums, out, row)
        else:
            _hear_128(weight, messages, cells, words, neighbours, sums, out, row)
