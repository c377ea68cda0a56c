"""One tile's parts to its points and fields: the task that an executor's workers run."""

from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from pccodec.cloud.points import PointCloud
from pccodec.codecs.checksums import check_values
from pccodec.codecs.codec import DecodedTile
from pccodec.codecs.fields.decoding import are_constant, decode_fields
from pccodec.codecs.frame import columns_of
from pccodec.codecs.registry import codec_of
from pccodec.errors import CorruptStreamError
from pccodec.format.file import CodedTile
from pccodec.format.header import Header, Tile
from pccodec.format.modes import ShapeTile
from pccodec.models import Networks

if TYPE_CHECKING:
    from pccodec.codecs.scan.memory import FrameMemory


def template_of(header: Header) -> PointCloud:
    """A cloud with no points, and the header's types."""
    fields = {name: np.zeros((0, columns) if columns else 0, code) for name, code, columns, _ in header.fields}
    return PointCloud(np.zeros((0, 3), header.type), fields)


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


def needed(tile: Tile, header: Header, fields: Collection[int] | None) -> Collection[int] | None:
    """The places of the fields whose parts it takes to decode these. None stands for all."""
    if not fields:
        return fields
    return codec_of(tile).fields_needed(tile, fields) if header.exact_fields else None  # lossy ones come in groups


def decode_tile(
    coded: CodedTile[Tile],
    header: Header,
    networks: Networks,
    memory: "FrameMemory | None" = None,
    fields: Collection[int] | None = None,
) -> PointCloud:
    """`header` needs no tiles. With the places of some `fields`, `coded` needs only the parts that `needed` names."""
    coded = coded._replace(geometry=coded.geometry[coded.tile.placement.run_bytes :])
    if fields is None:
        cloud = _decoded(coded, header, networks, memory)
    else:
        cloud = _decoded(coded, replace(header, fields=header.fields[: len(coded.fields)]), networks, memory)
        cloud.fields = {name: x for place, (name, x) in enumerate(cloud.fields.items()) if place in fields}
    check_values(coded.tile, cloud, [field.name for field in header.fields])
    return cloud


def _decoded(coded: CodedTile[Tile], header: Header, networks: Networks, memory: "FrameMemory | None") -> PointCloud:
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
