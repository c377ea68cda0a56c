"""The encoder's decisions for a tile: its mode, and how each field is predicted."""

from dataclasses import dataclass

import numpy as np

from pccodec.lossless.fitting import Rehearsal, find_period
from pccodec.lossless.neighbours import coarse_cells
from pccodec.lossless.prediction import Model


@dataclass(frozen=True)
class FieldPlan:
    spatial: bool  # predicted from its neighbours in space, not in the file
    models: list[Model]


@dataclass(frozen=True)
class Plan:
    period: int
    axes: list[Model]  # empty in grid mode
    fields: list[FieldPlan]
    bits: float  # expected, without what the octree and the permutation take


class Planner:
    """Plans for [3, n] cells and each field's columns of indices."""

    def __init__(self, cells: np.ndarray, fields: list[list[np.ndarray]]) -> None:
        self._cells, self._fields, self._period = cells, fields, find_period(cells)
        self._lanes = Rehearsal.of_lanes(cells.shape[1], self._period)
        self._levels = [Rehearsal.of_levels(coarse_cells(cells))] if fields else []

    def sequence(self) -> Plan:
        axes, bits, lanes = self._lanes.fit(list(self._cells))
        return self._plan(axes, bits, [*self._levels, lanes])

    def grid(self, keep_order: bool) -> Plan:
        return self._plan([], 0.0, [*self._levels, self._lanes] if keep_order else self._levels.copy())

    def _plan(self, axes: list[Model], bits: float, rehearsals: list[Rehearsal]) -> Plan:
        fields = []
        for columns in self._fields:
            fits = [rehearsal.fit(columns) for rehearsal in rehearsals]
            best = int(np.argmin([cost for _, cost, _ in fits]))
            models, cost, rehearsals[best] = fits[best]
            fields.append(FieldPlan(best == 0, models))
            bits += cost
        return Plan(self._period, axes, fields, bits)
