"""A tile's streams: one for the geometry, in grid or sequence mode, and one for each field."""

from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from pccodec.container.header import TILE_POINTS
from pccodec.entropy.coder import Coder, Decoder, Encoder, pick
from pccodec.errors import CorruptStreamError
from pccodec.tiles.exact.arrays import column_count, join, restore, split, store, stored_size
from pccodec.tiles.exact.columns import Column, code_values, describe, extent, untabled
from pccodec.tiles.exact.neighbours import LONGEST_PERIOD, Lanes, Levels, coarse_cells, lane_length, threaded
from pccodec.tiles.exact.octree import Octree, Watch, code_octree
from pccodec.tiles.exact.permutation import UNCHANGED, code_order, find_sorting, permutation_bits
from pccodec.tiles.exact.planning import FieldPlan, Plan, Planner
from pccodec.tiles.exact.prediction import Predictor
from pccodec.tiles.exact.scalars import code_flag, member

if TYPE_CHECKING:
    from pccodec.models import Networks

_FINEST_SHARE = 2.0**-23  # of the longest side: one step for the three axes keeps cells cubic
_WORTH_TRYING = 1.02  # the scaffold is too slow to run for a smaller gain than this, at best


class _BeatenError(Exception):
    """Grid mode can no longer be expected to be the smaller."""


class _Tile:
    """The state that the encoder and the decoder both build up. Arguments that may be None are the encoder's."""

    def __init__(self, coder: Coder, count: int, sequence: bool | None, period: int | None) -> None:
        self._count, self.is_sequence = count, code_flag(coder, sequence)
        self._period = coder.number(min(LONGEST_PERIOD, count), None if period is None else period - 1) + 1

    @cached_property
    def _in_file(self) -> Predictor:
        return Predictor(Lanes(threaded(self._count, self._period), lane_length(self._count)))

    @cached_property
    def _in_space(self) -> Predictor:
        return Predictor(Levels(coarse_cells(self._cells)))

    def code_sequence(self, coder: Coder, plan: Plan | None, cells: np.ndarray | None) -> None:
        models = member(plan, "axes")
        self._cells = np.stack([self._in_file.code(coder, pick(models, axis), pick(cells, axis)) for axis in range(3)])

    def code_grid(
        self, coder: Coder, networks: "Networks", tree: Octree | None, sorting: int | None, watch: Watch
    ) -> None:
        cells = code_octree(coder, networks, self._count, tree, watch)
        self._cells = code_order(coder, cells, sorting, member(tree, "order"))

    def code_xyz(self, coder: Coder, dtype: np.dtype, axes: list[Column] | None) -> list[np.ndarray]:
        return [code_values(coder, self._cells[axis], dtype, pick(axes, axis)) for axis in range(3)]

    def code_field(
        self, coder: Coder, template: np.ndarray, plan: FieldPlan | None, columns: list[Column] | None
    ) -> list[np.ndarray]:
        predictor, coded = self._in_space if code_flag(coder, member(plan, "spatial")) else self._in_file, []
        for number in range(column_count(template)):
            column = pick(columns, number)
            indices = predictor.code(coder, pick(member(plan, "models"), number), member(column, "indices"))
            coded.append(code_values(coder, indices, template.dtype.newbyteorder("="), column))
        return coded


def _encode_cells(
    cells: np.ndarray, planner: Planner, keep_order: bool, gapped: bool, networks: "Networks"
) -> tuple[Encoder, _Tile, Plan, np.ndarray | None]:
    """Codes the smaller mode, and gives its order of the rows if that is new. Grid mode goes on while it may win."""
    count, tree, sequence = cells.shape[1], Octree(cells), planner.sequence()
    sorting, grid = find_sorting(cells, tree.order) if keep_order else UNCHANGED, planner.grid(keep_order)
    encoder, room = Encoder(), sequence.bits - grid.bits - permutation_bits(sorting, count)

    def watch(level: int) -> None:
        hope = 0 if gapped else tree.fewest_bits[level]  # the estimate knows nothing of masks
        if encoder.bits_used() + hope * (1 if level else _WORTH_TRYING) > room:
            raise _BeatenError

    with suppress(_BeatenError):
        watch(0)
        tile = _Tile(encoder, count, False, grid.period)
        tile.code_grid(encoder, networks, tree, sorting, watch)
        if grid.bits + encoder.bits_used() <= sequence.bits + 32:
            return encoder, tile, grid, None if keep_order else tree.order
    encoder = Encoder()
    tile = _Tile(encoder, count, True, sequence.period)
    tile.code_sequence(encoder, sequence, cells)
    return encoder, tile, sequence, None


@np.errstate(all="ignore")  # NaN, overflow and wrapping are all expected
def _encode(xyz: np.ndarray, fields: list[np.ndarray], keep_order: bool, networks: "Networks") -> list[bytes]:
    coordinates = split(xyz)
    finest = _FINEST_SHARE * max(map(extent, coordinates))
    axes = [describe(values, finest) for values in coordinates]
    described = [[describe(values) for values in split(field)] for field in fields]
    choices = [_streams(axes, fields, described, keep_order, False, networks)]
    if not keep_order and (gapped := untabled(axes)):
        choices.append(_streams(gapped, fields, described, keep_order, True, networks))
    return min(choices, key=lambda streams: sum(map(len, streams)))


def _streams(
    axes: list[Column],
    fields: list[np.ndarray],
    described: list[list[Column]],
    keep_order: bool,
    gapped: bool,
    networks: "Networks",
) -> list[bytes]:
    cells = np.stack([axis.indices for axis in axes])
    planner = Planner(cells, [[column.indices for column in columns] for columns in described])
    encoder, tile, plan, rows = _encode_cells(cells, planner, keep_order, gapped, networks)

    def ordered(columns: list[Column]) -> list[Column]:
        return columns if rows is None else [column.take(rows) for column in columns]

    tile.code_xyz(encoder, axes[0].values.dtype, ordered(axes))
    streams = [encoder.finish()]
    for field, field_plan, columns in zip(fields, plan.fields, described):
        part = Encoder()
        tile.code_field(part, field, field_plan, ordered(columns))
        streams.append(part.finish())
    return streams


def encode_exact(
    xyz: np.ndarray, fields: dict[str, np.ndarray], keep_order: bool, networks: "Networks"
) -> tuple[bytes, list[bytes]]:
    """The geometry's stream and each field's, for 1 to 2**20 points. A field's stream needs all those before it."""
    geometry, *parts = _encode(xyz, list(fields.values()), keep_order, networks)
    if len(geometry) == xyz.nbytes:
        geometry += b"\0"  # that length means a stored tile, and the range coder reads zeros past the end anyway
    if len(geometry) + sum(map(len, parts)) < xyz.nbytes + sum(field.nbytes for field in fields.values()):
        return geometry, parts
    return store(xyz), [store(field) for field in fields.values()]


@np.errstate(all="ignore")
def decode_exact(
    geometry: bytes,
    parts: list[bytes],
    count: int,
    xyz_dtype: np.dtype,
    templates: dict[str, np.ndarray],
    networks: "Networks",
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """`templates` are empty arrays with each field's type and trailing shape."""
    if len(parts) != len(templates) or not 0 < count <= TILE_POINTS:
        raise CorruptStreamError("an exact tile has the wrong number of points or fields")
    xyz, pairs = np.zeros((0, 3), xyz_dtype), list(zip(templates.items(), parts))
    if len(geometry) == stored_size(count, xyz):
        return restore(geometry, count, xyz), {name: restore(part, count, field) for (name, field), part in pairs}
    decoder = Decoder(geometry)
    tile = _Tile(decoder, count, None, None)
    if tile.is_sequence:
        tile.code_sequence(decoder, None, None)
    else:
        tile.code_grid(decoder, networks, None, None, None)
    return join(tile.code_xyz(decoder, xyz.dtype.newbyteorder("="), None), count, xyz), {
        name: join(tile.code_field(Decoder(part), field, None, None), count, field) for (name, field), part in pairs
    }
