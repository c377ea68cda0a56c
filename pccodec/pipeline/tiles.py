"""One tile to its parts and back. These are the tasks that an executor's workers run."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pccodec.cloud import PointCloud
from pccodec.container.file import CodedTile
from pccodec.container.header import DEEPEST, ZERO, Field, Frame, Header, Tile, Triple
from pccodec.entropy.coder import Decoder
from pccodec.errors import CorruptStreamError
from pccodec.models import Networks
from pccodec.pipeline.rate.setting import Setting
from pccodec.tiles.exact import decode_exact, encode_exact
from pccodec.tiles.fields import RahtTree, decode_fields, encode_fields, recolour
from pccodec.tiles.frame import Box, columns_of
from pccodec.tiles.latents import UntruncatedTile
from pccodec.tiles.overview import encode_overview


def describe_fields(cloud: PointCloud) -> tuple[Field, ...]:
    return tuple(
        Field(name, values.dtype.str[1:], values.shape[1] if values.ndim > 1 else 0)
        for name, values in cloud.fields.items()
    )


def empty_fields(header: Header) -> dict[str, np.ndarray]:
    return {name: np.zeros((0, columns) if columns else 0, code) for name, code, columns in header.fields}


def _bounded(tile: Tile, box: Box) -> Tile:
    return replace(tile, bounds=(box.low, box.high)) if np.isfinite(box).all() else tile


class Exactly(NamedTuple):
    """How a file's grid and exact tiles are coded."""

    keep_order: bool
    overviews: bool
    networks: Networks

    def tile(self, tile: Tile, stored: np.ndarray, cloud: PointCloud) -> CodedTile:
        """`stored` is the coordinates that are coded, and `cloud` what they will decode to."""
        geometry, fields = encode_exact(stored, cloud.fields, self.keep_order, self.networks)
        cells, overview = 0, b""
        if self.overviews:
            cells, overview = encode_overview(cloud.xyz, len(geometry) + sum(map(len, fields)))
        with np.errstate(invalid="ignore"):
            box = Box.around(columns_of(cloud.xyz))
        return CodedTile(_bounded(replace(tile, prefix=cells), box), geometry, overview, tuple(fields))


def encode_exactly(cloud: PointCloud, exactly: Exactly) -> CodedTile:
    return exactly.tile(Tile("exact", len(cloud)), cloud.xyz, cloud)


@np.errstate(over="ignore")
def _off_grid(integers: np.ndarray, tile: Tile, dtype: np.dtype) -> np.ndarray:
    return stored_as(integers * np.array(tile.steps) + np.array(tile.frame.offset), dtype)


def stored_as(xyz: np.ndarray, dtype: np.dtype) -> np.ndarray:
    largest = float(np.finfo(dtype).max)
    return xyz.clip(-largest, largest, out=xyz).astype(dtype, order="C", copy=False)


def encode_on_grid(cloud: PointCloud, steps: Triple, offset: Triple, max_error: float, exactly: Exactly) -> CodedTile:
    """Each point at its nearest grid point; or all exactly, if their type cannot keep that within `max_error`."""
    tile, xyz = Tile("grid", len(cloud), Frame(offset=offset), steps), cloud.xyz.astype(np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        integers = np.rint((xyz - offset) / steps)
        decoded = _off_grid(integers, tile, cloud.xyz.dtype)
        error = (decoded - xyz) / max_error
        if not (np.abs(integers).max() < 2**53 and np.einsum("ij,ij->i", error, error).max() <= 1 - 1e-9):
            return encode_exactly(cloud, exactly)
    return exactly.tile(tile, integers.astype(np.int64), PointCloud(decoded, cloud.fields))


def encode_geometry(
    xyz: np.ndarray, setting: Setting, room: float, overviews: bool, networks: Networks
) -> UntruncatedTile:
    from pccodec.tiles.cells.codec import encode_cells

    columns = columns_of(xyz)
    box = Box.around(columns)
    if setting.mode == "grid" or box.extent / setting.side >= 2**DEEPEST - 2:
        exactly = Exactly(False, overviews, networks)
        return UntruncatedTile(encode_on_grid(PointCloud(xyz), (setting.side,) * 3, ZERO, 2 * setting.side, exactly))
    # A cell reaches a side beyond the box, and its points half a side beyond the cell.
    return encode_cells(columns, _bounded(setting.tile(box, len(xyz)), box.widened(2 * setting.side)), networks, room)


def decode_geometry(
    coded: CodedTile, dtype: np.dtype, networks: Networks, original: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray | None]:
    """The points and, where the mode has them, their exact integer positions."""
    tile = coded.tile
    if tile.mode == "cells":
        from pccodec.tiles.cells.codec import decode_cells
        from pccodec.tiles.cells.placing import in_frame

        positions = decode_cells(coded, networks, None if original is None else columns_of(original))
        return stored_as(in_frame(positions, tile.frame).T, dtype), positions.T
    if tile.mode == "shape":
        from pccodec.tiles.shape import read_shape, synthesise_shapes

        latents = read_shape(Decoder(coded.latents), tile, networks).latents
        return stored_as(synthesise_shapes([(tile, latents)], networks)[0].T, dtype), None
    return _decode_exactly(coded._replace(fields=()), dtype, {}, networks).xyz, None


def _decode_exactly(coded: CodedTile, dtype: np.dtype, fields: dict[str, np.ndarray], networks: Networks) -> PointCloud:
    tile = coded.tile
    stored = np.dtype(np.int64) if tile.mode == "grid" else dtype
    xyz, values = decode_exact(coded.geometry, list(coded.fields), tile.points, stored, fields, networks)
    return PointCloud(_off_grid(xyz, tile, dtype) if tile.mode == "grid" else xyz, values)


def _field_positions(xyz: np.ndarray, positions: np.ndarray | None) -> np.ndarray:
    """Integers from 0 to below 2**30 that are the same on every machine, for the fields' transform to run over."""
    if positions is None:
        columns = columns_of(xyz)
        if not np.abs(columns).max() < 2.0**1022:
            raise CorruptStreamError("a tile has lossy fields at points that are not finite")
        columns -= columns.min(1, keepdims=True)
        return np.ldexp(columns, 24 - np.frexp(columns.max())[1]).astype(np.int64).T
    columns = positions.T - positions.T.min(1, keepdims=True)
    common = int(np.bitwise_or.reduce(columns, None))  # voxel centres share their low bits
    return (columns >> max((common & -common).bit_length() - 1, common.bit_length() - 30, 0)).T


def add_fields(coded: CodedTile, cloud: PointCloud, budget: int, networks: Networks) -> CodedTile:
    xyz, positions = decode_geometry(coded, cloud.xyz.dtype, networks, cloud.xyz)
    with ThreadPoolExecutor(1) as pool:  # each of the two takes as long as the other, mostly outside Python
        tree = pool.submit(RahtTree, _field_positions(xyz, positions))
        values = recolour(cloud.xyz, cloud.fields, xyz)
    return coded._replace(fields=tuple(encode_fields(tree.result(), values, budget)))


def decode_tile(coded: CodedTile, header: Header, networks: Networks) -> PointCloud:
    """`header` needs no tiles."""
    dtype, fields = np.dtype(header.type), empty_fields(header)
    if header.promise != "rate":
        return _decode_exactly(coded, dtype, fields, networks)
    xyz, positions = decode_geometry(coded, dtype, networks)
    return PointCloud(xyz, fields and decode_fields(list(coded.fields), _field_positions(xyz, positions), fields))
