"""What a way of coding points on a grid would cost, from a few stretches of its rows."""

from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from pccodec.codecs.scan.columns.arrays import split
from pccodec.codecs.scan.columns.column import Column, code_mapping, code_values
from pccodec.codecs.scan.columns.ordinals import ordinals
from pccodec.codecs.scan.gridded.layout import GriddedLayout, code_cells
from pccodec.codecs.scan.memory import FrameMemory
from pccodec.encoder.scan.gridded.layouts import with_weights
from pccodec.entropy.serial.streams import SerialCoder

_STRETCHES, _STRETCH = 4, 1024
MOSTLY_FORWARDS = 0.9  # of the steps in time, for points to be in the order of their pulses
_MOST_COLUMNS = 24  # that are looked at
_RESIDUAL_BITS = 3  # for the sign and the length of a residual that is not zero


def trial_rows(count: int) -> np.ndarray:
    if count <= _STRETCHES * _STRETCH:
        return np.arange(count)
    starts = np.arange(1, 2 * _STRETCHES, 2) * count // (2 * _STRETCHES) - _STRETCH // 2
    return (starts[:, None] + np.arange(_STRETCH)).ravel()


@dataclass(frozen=True)
class LayoutTrial:
    """Each method returns bits a point."""

    axes: list[Column]
    rows: np.ndarray
    layout: GriddedLayout  # of those rows
    in_lanes: bool = False

    @property
    def cells(self) -> np.ndarray:
        return np.stack([axis.indices[self.rows] for axis in self.axes])

    @cached_property
    def plain_bits(self) -> float:
        return self.cell_bits(networks=False)

    def cell_bits(self, networks: bool) -> float:
        tops, cells = [axis.mapping.top for axis in self.axes], self.cells
        if self.in_lanes:
            from pccodec.encoder.lanes import trial_bits  # loads compiled code

            return trial_bits(tops, cells, self.layout) / len(self.rows)
        coder = SerialCoder.encoder(0, not networks)
        code_cells(coder, FrameMemory(), tops, cells, with_weights(self.layout, tops, cells, coder.fast))
        return coder.bits / len(self.rows)

    def mapping_bits(self) -> float:
        """All that turns cells into values: tables, low bits and patches."""
        whole, sampled, count = SerialCoder.encoder(), SerialCoder.encoder(), len(self.axes[0].values)
        for axis in self.axes:
            code_mapping(whole, axis.values.dtype, count, axis.mapping)
            code_values(sampled, axis.values.dtype, axis.mapping, axis.indices[self.rows], axis.values[self.rows])
        return whole.bits / count + sampled.bits / len(self.rows)


def field_bits(fields: dict[str, np.ndarray], time: Column | None, rows: np.ndarray) -> np.ndarray:
    """For each column, roughly what it costs in the order of a trial's `rows`, to compare that with other orders."""
    rows = rows[np.arange(len(rows)) % _STRETCH < _STRETCH // 4]
    columns = [time.indices[rows]] if time else []
    for field in fields.values():
        if field.dtype.kind != "U" and not (time and np.may_share_memory(field, time.values)):
            sample = field[:: len(field) // _STRETCH | 1]
            for known, values in islice(zip(split(sample), split(field[rows])), _MOST_COLUMNS - len(columns)):
                # A float's ordinal would count the last places of its decimals, which cost nothing.
                columns.append(np.unique(known).searchsorted(values) if values.dtype.kind == "f" else ordinals(values))
    table = np.array(columns, np.int64).reshape(len(columns), len(rows))
    # A value is often near one of those before it, or its step is like one of the steps before.
    steps = np.diff(table)
    residuals = [steps[:, 4:] - steps[:, 4 - lag : -lag] for lag in (1, 2)]
    least = np.abs(residuals + [table[:, 5:] - table[:, 5 - lag : -lag] for lag in (1, 2, 3)]).min(0).astype(np.float64)
    return (np.log2(np.abs(least) + 1) + _RESIDUAL_BITS * (least != 0)).mean(1)


def lanes_field_bits(fields: dict[str, np.ndarray], time: Column | None, rows: np.ndarray) -> float:
    """All the columns' bits. The lanes have no mixture of predictors for times that are out of order."""
    bits = field_bits(fields, time, rows)
    if time and np.mean(np.diff(time.indices[rows]) >= 0) < MOSTLY_FORWARDS:
        from pccodec.encoder.lanes import column_bits  # loads compiled code

        bits[0] = column_bits(time.indices[rows]) / len(rows)
    return float(bits.sum())
