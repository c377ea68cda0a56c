"""The encoder's decisions for a tile: its mode, and how each field is predicted."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pccodec.tiles.exact.fitting import Rehearsal, find_period
from pccodec.tiles.exact.neighbours import coarse_cells
from pccodec.tiles.exact.prediction import Model


@dataclass(frozen=True)
class FieldPlan:
    spatial: bool  # predicted from its neighbours in space, not in the file
    models: list[Model]
    bits: float  # expected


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

    def sequence(self) -> Plan:
        axes, bits, lanes = self._lanes.fit(list(self._cells))
        return self._plan(axes, bits, self._best_fields(lanes))

    def grid(self, keep_order: bool) -> Plan:
        return self._plan([], 0.0, self._best_fields(self._lanes) if keep_order else self._all_spatial)

    def _plan(self, axes: list[Model], bits: float, fields: list[FieldPlan]) -> Plan:
        return Plan(self._period, axes, fields, bits + _total(fields))

    @cached_property
    def _levels(self) -> Rehearsal:
        return Rehearsal.of_levels(coarse_cells(self._cells))

    @cached_property
    def _all_spatial(self) -> list[FieldPlan]:
        return self._fit([True] * len(self._fields), self._lanes)

    def _best_fields(self, lanes: Rehearsal) -> list[FieldPlan]:
        """A field only helps to predict those of its own kind, so a mix has to prove itself as a whole."""
        choices = [self._fit([False] * len(self._fields), lanes), self._all_spatial]
        mix = [in_space.bits < in_file.bits for in_file, in_space in zip(*choices)]
        if any(mix) and not all(mix):
            choices.append(self._fit(mix, lanes))
        return min(choices, key=_total)

    def _fit(self, kinds: list[bool], lanes: Rehearsal) -> list[FieldPlan]:
        rehearsals, plans = {False: lanes, True: self._levels} if any(kinds) else {False: lanes}, []
        for spatial, columns in zip(kinds, self._fields):
            models, bits, rehearsals[spatial] = rehearsals[spatial].fit(columns)
            plans.append(FieldPlan(spatial, models, bits))
        return plans


def _total(fields: list[FieldPlan]) -> float:
    return sum(field.bits for field in fields)
