"""Encoding an octree tile, for as long as it may beat the scan."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from pccodec.cloud.points import PointCloud
from pccodec.codecs.octree.codec import code_points
from pccodec.codecs.octree.stream import Octree, ScaffoldWriter, code_octree
from pccodec.codecs.scaffold.stream import finish_scaffold
from pccodec.codecs.scan.columns.column import Column
from pccodec.codecs.scan.memory import FrameMemory
from pccodec.codecs.scan.model import Options
from pccodec.codecs.scan.neighbours import spatial_geometry
from pccodec.encoder.scan.fields.encoding import encode_fields
from pccodec.encoder.scan.gridded.coordinates import describe_axes
from pccodec.encoder.scan.order_search import find_row_order
from pccodec.entropy.bulk.coder import BulkEncoder
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.format.file import CodedTile
from pccodec.format.modes import OctreeTile
from pccodec.models import Networks

# Given each coded row's row in the cloud, and their [3, n] cells: the fields' streams, if they have been made already.
KnownFields = Callable[[np.ndarray, np.ndarray], list[bytes] | None]


class CodedOctree(NamedTuple):
    coded: CodedTile[OctreeTile]
    xyz: np.ndarray  # as they will decode
    order: np.ndarray | None  # each decoded row's row in the input, if the order is not kept

    @property
    def size(self) -> int:
        return sum(map(len, self.coded.parts))


class Limits(NamedTuple):
    """The bytes beyond which an octree has lost."""

    total: float
    geometry: float
    is_foreseeable: bool  # an estimate from its node counts may decide that


class _BeatenError(Exception):
    """The octree can no longer be expected to be the smaller."""


def encode_octree(
    cloud: PointCloud,
    options: Options,
    networks: Networks,
    limits: Limits,
    known_fields: KnownFields,
) -> CodedOctree | None:
    """None if it would pass the limits.

    The network is slow, so the octree comes last and goes on only while it may win.
    """
    axes, best = describe_axes(cloud.xyz, options), None
    choices = [(axes, limits.is_foreseeable)]
    if not options.keep_order and (spaced := _at_true_spacing(cloud.xyz, axes, options)):
        choices.append((spaced, False))
    for axes, is_foreseeable in choices:
        with suppress(_BeatenError):
            own = limits._replace(total=best.size if best else limits.total, is_foreseeable=is_foreseeable)
            best = _encode(cloud, axes, options.keep_order, networks, own, known_fields)
    return best


def _at_true_spacing(xyz: np.ndarray, axes: list[Column], options: Options) -> list[Column] | None:
    """The axes without tables of their values, if those squeeze some far more than others, as with a depth camera's.

    Ranks then distort the shape, and hide the gaps that the octree's learned context features make cheap.
    """
    if not any(axis.mapping.table for axis in axes):
        return None
    plain = describe_axes(xyz, options, tables=False)
    squeeze = [(spaced.mapping.top + 1) / (ranked.mapping.top + 1) for spaced, ranked in zip(plain, axes)]
    return plain if max(squeeze) > 2 * min(squeeze) and not any(x.mapping.has_low_bits for x in plain) else None


def _encode(
    cloud: PointCloud,
    axes: list[Column],
    keep_order: bool,
    networks: Networks,
    limits: Limits,
    known_fields: KnownFields,
) -> CodedOctree:
    count, tree = len(cloud), Octree(np.stack([axis.indices for axis in axes]))
    hope = tree.fewest_bits / 8 * limits.is_foreseeable
    if hope[0] > limits.geometry:
        raise _BeatenError
    axes, coder, encoder = [axis.take(tree.order) for axis in axes], SerialCoder.encoder(0, False), BulkEncoder()
    cells = np.stack([axis.indices for axis in axes])
    xyz, rows = code_points(
        coder, cells, cloud.xyz.dtype, axes, find_row_order(cells, tree.order) if keep_order else None
    )
    values, fields = coder.finish(), known_fields(tree.order, cells) or []
    if hope[0] + len(values) > limits.geometry:
        raise _BeatenError
    if cloud.fields and not fields:
        ordered = {name: field.take(tree.order, 0) for name, field in cloud.fields.items()}
        fields = encode_fields(spatial_geometry(xyz, cells), ordered, FrameMemory())
    room = limits.total - len(values) - sum(map(len, fields))

    def watch(level: int, spent: float) -> None:
        if spent + hope[level] > room:
            raise _BeatenError

    watch(0, 0)
    writer = ScaffoldWriter(tree, networks, watch)
    code_octree(encoder, count, writer.levels, writer)
    scaffold, rest = finish_scaffold(writer.encoder), encoder.finish()
    if len(scaffold) + len(rest) > room:
        raise _BeatenError
    tile = OctreeTile(count, len(scaffold), len(rest))
    coded = CodedTile(tile, scaffold + rest + values, fields=tuple(fields))
    return CodedOctree(coded, xyz, tree.order) if rows is None else CodedOctree(coded, xyz.take(rows, 0), None)
