"""A tile as the simpler cloud that is coded in its place, and the recipe that leads back."""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pccodec.cloud.points import PointCloud
from pccodec.codecs.recast.recipe import code_outer, code_repeats, code_steps, inner_rows
from pccodec.codecs.recast.steps import Counting, Step, Style, Transform, Widening
from pccodec.codecs.scan.columns.grids import Decimal
from pccodec.encoder.recast.hinges import find_hinge
from pccodec.encoder.recast.lattices import Lattice, find_lattice
from pccodec.encoder.recast.widening import find_widening, loses_bits
from pccodec.encoder.scan.columns.describing import own_spacing, sampled_mapping
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.format.findings import Finding, Found

_FEWEST_ROWS, _FEWEST_FOR_LATTICE = 256, 4096  # that pay for a recipe, and for the time to look for a lattice
# Of their size, the spacing of doubles that use most of their bits. Only there is one axis on a lattice worth undoing:
# elsewhere that axis is a depth camera's, whose own model needs it as it is.
_DOUBLES = 2.0**-32
_STRAIGHT = 1e-6  # radians
_ROUNDING = 0.5  # of a last place: the typical error of a few operations


class Layer(NamedTuple):
    step: Step
    inner: np.ndarray  # in the shape of the outer array
    findings: tuple[Finding, ...] = ()


def find_layers(values: np.ndarray, is_points: bool, lattices: bool) -> list[Layer]:
    """The outermost first."""
    if len(values) < _FEWEST_ROWS or values.dtype.kind != "f" or not values.dtype.isnative:
        return []
    lattices = lattices and len(values) >= _FEWEST_FOR_LATTICE and (is_points or values.ndim == 1)
    widening = find_widening(values) if values.itemsize == 8 else None
    if lattices and (widening is None or loses_bits(widening, values)):
        lattices = False
        with suppress(np.linalg.LinAlgError):
            if layers := _lattice_layers(values.reshape(len(values), -1)):
                layers = [layer._replace(inner=layer.inner.reshape(values.shape)) for layer in layers]
                return layers + [
                    layer._replace(findings=()) for layer in find_layers(layers[-1].inner, is_points, False)
                ]
    if widening is None:
        return []
    inner = values.astype(widening.dtype)
    return [Layer(widening, inner, _described(widening)), *find_layers(inner, is_points, lattices)]


def _described(step: Widening) -> tuple[Finding, ...]:
    printed = {Style.DECIMALS: Found.DECIMALS, Style.DIGITS: Found.DIGITS}.get(step.style)
    return Finding(Found.FLOATS, 8 * step.dtype.itemsize), *([Finding(printed, step.places)] if printed else [])


def _lattice_layers(values: np.ndarray) -> list[Layer]:
    """Values that were rounded to a grid afterwards are first made its counts, in which patches are small."""
    reals, spacings = values.astype(np.float64, copy=False), 2.0 ** np.array([own_spacing(each) for each in values.T])
    typical = np.nanmedian(np.abs(reals[:: len(reals) // _FEWEST_ROWS | 1]).max(1))  # the size of the terms in a sum

    def search(axes: slice) -> Lattice | None:
        def noise(rows: np.ndarray) -> np.ndarray:
            sizes = np.maximum(np.abs(rows).max(1), typical).astype(values.dtype)
            return _ROUNDING * np.maximum(np.spacing(sizes).astype(np.float64), spacing)

        spacing = np.median(spacings[axes])
        return (
            find_lattice(reals[:, axes], noise, find_hinge(spacings[axes])) if np.isfinite(spacing + typical) else None
        )

    found = search(slice(None))
    if found is None and len(spacings) > 1:
        found = _axis_by_axis(reals, search, some_will_do=bool(spacings.min() < typical * _DOUBLES))
    if found is None:
        return []
    matrix, layers = found.matrix, []
    is_turned = np.abs(matrix[:, :-1] - np.diag(matrix.diagonal())).max() > _STRAIGHT * np.abs(matrix.diagonal()).max()
    grids = [each.grid for each in map(sampled_mapping, values.T) if each and each.grid and not each.has_low_bits]
    if len(grids) == len(spacings) and np.isfinite(reals).all():
        layers = [Layer(Counting(tuple(grids)), np.stack([x.nearest(column) for x, column in zip(grids, reals.T)], 1))]
        offsets = [grid.offset if isinstance(grid, Decimal) else 0.0 for grid in grids]
        matrix = np.column_stack([matrix[:, :-1], matrix[:, -1] - offsets]) / [[grid.step] for grid in grids]
    finding = Finding(Found.TURNED_LATTICE if is_turned else Found.LATTICE)
    return [*layers, Layer(Transform(matrix), found.inner, (finding,))]


def _axis_by_axis(values: np.ndarray, search: Callable[[slice], Lattice | None], some_will_do: bool) -> Lattice | None:
    matrix, columns = np.eye(3, 4), {}
    for axis in range(3):
        if found := search(slice(axis, axis + 1)):
            matrix[axis, [axis, 3]], columns[axis] = found.matrix[0], found.inner[:, 0]
        elif not some_will_do:
            return None
    return Lattice(matrix, np.stack([columns.get(k, values[:, k]) for k in range(3)], 1)) if columns else None


@dataclass(frozen=True)
class Recast:
    outer: list[np.ndarray]  # the points and each field, as given
    layers: dict[int, list[Layer]] = field(default_factory=dict)  # of those that have any
    back: np.ndarray | None = None  # for each row, how far back the row is that it repeats, or 0

    @cached_property
    def inner(self) -> list[np.ndarray]:
        arrays = [self.layers[k][-1].inner if k in self.layers else each for k, each in enumerate(self.outer)]
        return arrays if self.back is None else [each[self.back == 0] for each in arrays]

    @property
    def findings(self) -> tuple[Finding, ...]:
        found = [each for layer in self.layers.get(0, []) for each in layer.findings]
        return *found, *([] if self.back is None else [Finding(Found.REPEATS, round(100 * np.mean(self.back > 0)))])

    @property
    def lattices(self) -> set[int]:
        return {place for place, own in self.layers.items() if any(isinstance(x.step, Transform) for x in own)}

    def searched_again(self, places: Iterable[int], lattices: bool) -> "Recast":
        layers = self.layers | {place: find_layers(self.outer[place], place == 0, lattices) for place in places}
        return replace(self, layers={place: own for place, own in sorted(layers.items()) if own})

    @cached_property
    def recipe(self) -> bytes:
        """If the inner cloud keeps its order."""
        return self._coded(None if self.back is None else np.flatnonzero(self.back == 0), self.back)

    def without_points(self) -> "Recast":
        """For points that may move."""
        return replace(self, layers={k: own for k, own in self.layers.items() if k}) if 0 in self.layers else self

    def finish(self, xyz: np.ndarray, order: np.ndarray | None) -> tuple[bytes, np.ndarray, np.ndarray | None]:
        """Given the inner cloud's points as they will decode, and their order: the recipe, and the outer cloud's."""
        kept, back = order, self.back  # each inner row's row in the outer cloud
        if back is not None:
            source = inner_rows(back)
            if order is not None:  # copies follow their row
                source, kept = np.argsort(order)[source], np.flatnonzero(back == 0)[order]
                order = np.argsort(source, kind="stable")
                source = source[order]
                back = (np.diff(source, prepend=-1) == 0).astype(np.int64)
            xyz = xyz.take(source, 0)
        if 0 in self.layers:
            xyz = self.outer[0] if order is None else self.outer[0].take(order, 0)
        return self.recipe if order is None else self._coded(kept, back), xyz, order

    def _coded(self, kept: np.ndarray | None, back: np.ndarray | None) -> bytes:
        if not self.layers and back is None:
            return b""
        coder = SerialCoder.encoder()
        code_repeats(coder, len(self.outer[0]), back)
        code_steps(coder, {place: [layer.step for layer in own] for place, own in self.layers.items()})
        for place, own in self.layers.items():
            arrays = [self.outer[place], *(layer.inner for layer in own)]
            arrays = [(each if kept is None else each.take(kept, 0)).reshape(-1, 1 if place else 3) for each in arrays]
            for layer, outer, inner in reversed(list(zip(own, arrays, arrays[1:]))):
                code_outer(coder, layer.step, inner, outer.dtype, outer)
        return coder.finish()


def find_recast(cloud: PointCloud, lattices: Collection[int]) -> Recast:
    """Looks for `lattices` only at these places: 0 for the points, and from 1 for the fields."""
    outer = [cloud.xyz, *cloud.fields.values()]
    return Recast(outer, {k: own for k, x in enumerate(outer) if (own := find_layers(x, k == 0, k in lattices))})
