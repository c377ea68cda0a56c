"""One tile to its parts. These are the tasks that an executor's workers run."""

from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from pccodec.cloud.points import PointCloud
from pccodec.codecs.codec import DecodedTile
from pccodec.codecs.fields.tree import RahtTree
from pccodec.codecs.frame import Box, columns_of
from pccodec.codecs.latents import UntruncatedTile
from pccodec.codecs.registry import codec_of
from pccodec.decoder.tiles import field_positions
from pccodec.encoder.checks import filled_in
from pccodec.encoder.fields.encoding import encode_fields
from pccodec.encoder.fields.nearest import recolour
from pccodec.encoder.fields.truth import Tally
from pccodec.encoder.rate.setting import Setting
from pccodec.format.file import CodedTile
from pccodec.format.header import Field
from pccodec.format.modes import DEEPEST, CellsTile
from pccodec.models import Networks

if TYPE_CHECKING:
    from pccodec.codecs.scan.model import Options


def describe_fields(cloud: PointCloud) -> tuple[Field, ...]:
    return tuple(
        Field(name, values.dtype.str[1:], values.shape[1] if values.ndim > 1 else 0)
        for name, values in cloud.fields.items()
    )


def grid_options(step: float) -> "Options":
    from pccodec.codecs.scan.model import Options

    # A little over half a diagonal, for the rounding of the coordinates' type.
    return Options(keep_order=False, max_error=0.9 * step, steps=(step, step, step) if step else None)


def encode_any_order(cloud: PointCloud, step: float, overviews: bool, networks: Networks) -> CodedTile[Any]:
    """Every point, as near as a grid of this `step` would bring it, or exactly if that is 0."""
    from pccodec.encoder.exact_tile import ExactEncoder  # slow to import, and low rates do not need it

    return ExactEncoder(networks, grid_options(step), overviews).encode(cloud)


def encode_geometry(
    xyz: np.ndarray, setting: Setting, room: float, overviews: bool, networks: Networks, has_runs: bool = True
) -> UntruncatedTile[Any]:
    from pccodec.encoder.cells.tile import encode_cells

    columns = columns_of(xyz)
    box = Box.around(columns)
    if setting.on_grid or box.extent / setting.side >= 2**DEEPEST - 2:
        return UntruncatedTile(encode_any_order(PointCloud(xyz), setting.side, overviews, networks))
    # A cell reaches a side beyond the box, and its points half a side beyond the cell.
    tile = replace(setting.tile(box, len(xyz)), bounds=box.widened(2 * setting.side).bounds)
    return encode_cells(columns, tile, networks, room, has_runs)


def reconstruct(coded: CodedTile[Any], original: np.ndarray, networks: Networks) -> DecodedTile:
    """The geometry as it will decode. The `original` points spare a tile of cells the reading of its scaffold."""
    from pccodec.codecs.cells.codec import CellsCodec
    from pccodec.encoder.cells.binning import bin_points

    coded, template = coded._replace(fields=()), PointCloud(original[:0])
    if isinstance(tile := coded.tile, CellsTile) and tile.depth and not tile.mirrors:
        return CellsCodec().decode(coded, template, networks, bin_points(columns_of(original), tile.frame).leaves)
    return codec_of(coded.tile).decode(coded, template, networks)


def add_fields(
    coded: CodedTile[Any], cloud: PointCloud, budget: int, required: Collection[str], networks: Networks
) -> tuple[CodedTile[Any], dict[str, Tally]]:
    """Lossy fields, carried over to the points as they will decode."""
    decoded = reconstruct(coded, cloud.xyz, networks)
    values = recolour(cloud.xyz, cloud.fields, decoded.xyz)
    parts, tallies, values = encode_fields(RahtTree(field_positions(decoded)), values, budget, required)
    return filled_in(coded._replace(fields=parts), decoded.xyz, list(values.values())), tallies


def check_points(coded: CodedTile[Any], original: np.ndarray, networks: Networks) -> CodedTile[Any]:
    """A tile whose fields are constant, with its blank checksums filled in."""
    return coded if all(coded.tile.checksums) else filled_in(coded, reconstruct(coded, original, networks).xyz)
