"""An 8-bit layer as compiled code for the CPU. It gives the integers of `exact.Linear`, without torch's cost a call."""

from typing import Any

import numpy as np

from pccodec.entropy.serial.range_coder import aligned_zeros
from pccodec.jit.compiling import compiled
from pccodec.jit.vectors import I32, U8, FlatArray, Lanes, constant, vectorised
from pccodec.models.products import IS_WIDE, RAISED, Total, loop

_ROWS, _COLUMNS = 4 if IS_WIDE else 2, 32  # of the sums that stay in registers


def packed(weight: np.ndarray, columns: int) -> np.ndarray:
    """Weights as x86's dot product wants them: `RAISED`, four inputs to a lane, `columns` outputs at a time."""
    unsigned = np.pad(np.ascontiguousarray(weight), ((0, -len(weight) % columns), (0, 0))).view(np.uint8) ^ RAISED
    panels = aligned_zeros(unsigned.size, unsigned.dtype)
    panels[:] = unsigned.reshape(-1, columns, weight.shape[1] // 4, 4).transpose(0, 2, 1, 3).ravel()
    return panels


class Dense:
    """From int8 [outputs, inputs] weights, with inputs a multiple of 4, and int32 biases. Inputs must be contiguous."""

    def __init__(self, weight: np.ndarray, bias: np.ndarray) -> None:
        self._outputs, self._weight = len(weight), packed(weight, _COLUMNS)
        self.bias = np.pad(bias, (0, -len(bias) % _COLUMNS)).astype(np.int32)

    def sums(self, x: np.ndarray) -> np.ndarray:
        return self._run(x, self.bias, 0, np.int32)

    def relu8(self, x: np.ndarray, bias: np.ndarray | None = None) -> np.ndarray:
        return self._run(x, self.bias if bias is None else bias, 0, np.int8)

    def signed8(self, x: np.ndarray) -> np.ndarray:
        return self._run(x, self.bias, -127, np.int8)

    def _run(self, x: np.ndarray, bias: np.ndarray, lowest: int, kind: type) -> np.ndarray:
        out: np.ndarray = np.empty((len(x), len(bias)), kind)
        _multiply(x, self._weight, bias, lowest, out)
        return out if len(bias) == self._outputs else out[:, : self._outputs].copy()


def signed_codes(sums: np.ndarray) -> np.ndarray:
    _round((codes := np.empty(sums.shape, np.int8)).reshape(-1), sums.reshape(-1))
    return codes


@compiled
def _round(codes: np.ndarray, sums: np.ndarray) -> None:
    """Sums as signed 8-bit codes."""
    for at in range(len(sums)):
        codes[at] = min(max(np.int32(sums[at] + 64) >> 7, -127), 127)


def as_codes(sums: Lanes, lowest: Lanes | int) -> Lanes:
    return (sums + 64 >> 7).clip(lowest, 127).to(U8)


def _excesses(words: FlatArray, rows: list[Lanes], inputs: Lanes) -> list[Any]:
    """The weights are 128 too high, so each sum is too high by 128 times that of its row."""
    excess = [Total(constant(inputs, [0] * 16, I32)) for _ in rows]
    with loop(inputs >> 6) as piece:
        for row, total in zip(rows, excess):
            total.add_products(constant(inputs, [-128] * 64, U8), words.load(16, (row * inputs >> 2) + piece * 16))
    with loop(inputs >> 2 & 15) as word:
        for row, total in zip(rows, excess):
            last_words = words[((row + 1) * inputs >> 2) - 1 - word].spread(16)
            total.add_products(constant(inputs, [-128] * 4 + [0] * 60, U8), last_words)
    return [total.lanes.fold() for total in excess]


@vectorised()
def _some_rows(
    x: FlatArray, first: Lanes, last: Lanes, inputs: Lanes, weight: FlatArray, bias: FlatArray, lowest: Lanes,
    out: FlatArray, outputs: Lanes,
) -> None:  # fmt: skip
    """Rows from `first` on; any beyond `last` repeat it. An int8 `out` gets codes, and an int32 one gets sums."""
    builder, rows = x.builder, [(first + row).at_most(last) for row in range(_ROWS)]
    words = FlatArray(builder, builder.bitcast(x.pointer, I32.as_pointer()))
    offsets = _excesses(words, rows, inputs) if RAISED else [0] * _ROWS
    with loop(outputs / _COLUMNS) as panel:
        columns = [panel * _COLUMNS + half for half in range(0, _COLUMNS, 16)]
        totals = [[Total(bias.load(16, column) - offset) for column in columns] for offset in offsets]
        with loop(inputs >> 2) as word:
            for row, own in zip(rows, totals):
                for half, total in enumerate(own):
                    weights = weight.load(64, (panel * inputs + word * 4) * _COLUMNS + 64 * half)
                    total.add_products(weights, words[(row * inputs >> 2) + word].spread(16))
        for row, own in zip(rows, totals):
            for column, total in zip(columns, own):
                codes = as_codes(total.lanes, lowest.to(I32))
                out.store(codes if out.pointer.type.pointee == U8 else total.lanes, row * outputs + column)


@compiled
def _multiply(x: np.ndarray, weight: np.ndarray, bias: np.ndarray, lowest: int, out: np.ndarray) -> None:
    """`x` times the packed weights, plus the bias: as sums, or as codes from `lowest` up."""
    for first in range(0, len(x), _ROWS):
        _some_rows(x, first, len(x) - 1, x.shape[1], weight, bias, lowest, out, len(bias))
