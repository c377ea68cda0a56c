"""One tile to its parts and back. These are the tasks that an executor's workers run."""

from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from pccodec.cloud.points import PointCloud
from pccodec.codecs.codec import DecodedTile
from pccodec.codecs.fields.decoding import are_constant, decode_fields
from pccodec.codecs.fields.tree import RahtTree
from pccodec.codecs.frame import Box, columns_of
from pccodec.codecs.latents import UntruncatedTile
from pccodec.codecs.registry import codec_of
from pccodec.encoder.fields.encoding import encode_fields
from pccodec.encoder.fields.nearest import recolour
from pccodec.encoder.fields.truth import Tally
from pccodec.encoder.rate.setting import Setting
from pccodec.errors import CorruptStreamError
from pccodec.format.file import CodedTile
from pccodec.format.header import Field, Header, Tile
from pccodec.format.modes import DEEPEST, ShapeTile
from pccodec.models import Networks

if TYPE_CHECKING:
    from pccodec.codecs.scan.memory import FrameMemory


def describe_fields(cloud: PointCloud) -> tuple[Field, ...]:
    return tuple(
        Field(name, values.dtype.str[1:], values.shape[1] if values.ndim > 1 else 0)
        for name, values in cloud.fields.items()
    )


def template_of(header: Header) -> PointCloud:
    """A cloud with no points, and the header's types."""
    fields = {name: np.zeros((0, columns) if columns else 0, code) for name, code, columns, _ in header.fields}
    return PointCloud(np.zeros((0, 3), header.type), fields)


def encode_any_order(cloud: PointCloud, step: float, overviews: bool, networks: Networks) -> CodedTile[Any]:
    """Every point, as near as a grid of this `step` would bring it, or exactly if that is 0."""
    from pccodec.codecs.scan.model import Options
    from pccodec.encoder.exact_tile import ExactEncoder  # slow to import, and low rates do not need it

    # A little over half a diagonal, for the rounding of the coordinates' type.
    options = Options(keep_order=False, max_error=0.9 * step, steps=(step, step, step) if step else None)
    return ExactEncoder(networks, options, overviews).encode(cloud)


def encode_geometry(
    xyz: np.ndarray, setting: Setting, room: float, overviews: bool, networks: Networks, has_runs: bool = True
) -> UntruncatedTile[Any]:
    from pccodec.codecs.cells.codec import encode_cells

    columns = columns_of(xyz)
    box = Box.around(columns)
    if setting.on_grid or box.extent / setting.side >= 2**DEEPEST - 2:
        return UntruncatedTile(encode_any_order(PointCloud(xyz), setting.side, overviews, networks))
    # A cell reaches a side beyond the box, and its points half a side beyond the cell.
    tile = replace(setting.tile(box, len(xyz)), bounds=box.widened(2 * setting.side).bounds)
    return encode_cells(columns, tile, networks, room, has_runs)


def field_positions(decoded: DecodedTile) -> np.ndarray:
    """Integers from 0 to below 2**30 that are the same on every machine, for the fields' transform to run over."""
    if (positions := decoded.positions) is None:
        columns = columns_of(decoded.xyz)
        if not np.abs(columns).max() < 2.0**1022:
            raise CorruptStreamError("a tile has lossy fields at points that are not finite")
        columns = columns - columns.min(1, keepdims=True)  # not in place: it may be the decoded points themselves
        return np.ldexp(columns, 24 - np.frexp(columns.max())[1]).astype(np.int64).T
    columns = positions.T - positions.T.min(1, keepdims=True)
    common = int(np.bitwise_or.reduce(columns, None))  # voxel centres share their low bits
    return (columns >> max((common & -common).bit_length() - 1, common.bit_length() - 30, 0)).T


def add_fields(
    coded: CodedTile[Any], cloud: PointCloud, budget: int, required: Collection[str], networks: Networks
) -> tuple[CodedTile[Any], dict[str, Tally]]:
    """Lossy fields, carried over to the points as they will decode."""
    decoded = codec_of(coded.tile).reconstruct(coded, cloud.xyz, networks)
    values = recolour(cloud.xyz, cloud.fields, decoded.xyz)
    parts, tallies = encode_fields(RahtTree(field_positions(decoded)), values, budget, required)
    return coded._replace(fields=parts), tallies


def decode_tile(
    coded: CodedTile[Tile], header: Header, networks: Networks, memory: "FrameMemory | None" = None
) -> PointCloud:
    """`header` needs no tiles."""
    codec, template = codec_of(coded.tile), template_of(header)
    codec = codec.remembering(memory) if memory else codec
    if header.exact_fields or not header.fields:
        return PointCloud(*codec.decode(coded, template, networks)[:2])
    if isinstance(coded.tile, ShapeTile) and header.version > 1 and not are_constant(coded.fields):
        raise CorruptStreamError("a shape has a field that varies")  # its points differ a little between machines
    parts, lossy = dict(zip(template.fields, coded.fields)), dict(template.fields)
    own = PointCloud(template.xyz, {name: lossy.pop(name) for name in codec.own_fields(template.fields)})
    decoded = codec.decode(coded._replace(fields=tuple(parts.pop(name) for name in own.fields)), own, networks)
    fields = decoded.fields | decode_fields(list(parts.values()), field_positions(decoded), lossy, header.version)
    return PointCloud(decoded.xyz, {name: fields[name] for name in template.fields})
