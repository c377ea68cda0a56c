"""The points of many clouds that lie in a box."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import groupby, starmap
from operator import itemgetter

import numpy as np

from pccodec.cloud.points import PointCloud, concatenate
from pccodec.collection.reading import Reader
from pccodec.decoder.decoding import Selection, counted, decode_lazily
from pccodec.encoder.tiles import describe_fields
from pccodec.errors import InputError, naming
from pccodec.format.bounds import Bounds
from pccodec.format.header import TILE_POINTS
from pccodec.io import Source

_MARGIN = 1e-3  # of a cloud's size and place: more than the rounding that a box forgives


def near(reader: Reader, selection: Selection) -> Sequence[int]:
    """The clouds that may have points in the box, by their bounds."""
    may_touch = cache(partial(_may_touch, selection=selection))  # many may share their bounds
    return [index for index in range(len(reader)) if selection.box is None or may_touch(reader.bounds(index))]


def clouds_within(reader: Reader, selection: Selection) -> Iterator[tuple[int, PointCloud]]:
    """The index and the points of each cloud that has some there."""
    for index, pieces in groupby(pieces_within(reader, selection), itemgetter(0)):
        yield index, concatenate(cloud for _, cloud in pieces)


def pieces_within(reader: Reader, selection: Selection) -> Iterator[tuple[int, PointCloud]]:
    """The same in bounded memory: a large cloud comes in several pieces."""
    for index, source in _selected(reader, near(reader, selection), selection):
        with naming(reader.label(index)):
            yield from ((index, cloud) for cloud in source.chunks(TILE_POINTS) if len(cloud))


def _selected(reader: Reader, indices: Sequence[int], selection: Selection) -> Iterator[tuple[int, Source]]:
    """Of a cloud that is coded alone, only the tiles there are decoded."""
    whole = dict.fromkeys(at for at in indices if at in reader.catalogue.clouds or reader.is_frame(at))
    sources = reader.sources(whole)
    for index in indices:
        with naming(reader.label(index)):
            if index in whole:
                yield index, selection.applied_to(next(sources))
            else:
                yield index, decode_lazily(reader.opened(index), reader.work, selection).source


def _may_touch(bounds: Bounds, selection: Selection) -> bool:
    low, high = corners = np.array(bounds)
    finite = np.where(np.isfinite(corners), corners, 0)
    margin = _MARGIN * (np.ptp(finite, axis=0) + _MARGIN * np.abs(finite).max(0))
    return not ((low - margin > selection.corners[1]) | (high + margin < selection.corners[0])).any()


def joined_within(reader: Reader, selection: Selection) -> Source:
    """As one cloud, with the metadata of the one whose LAS grid is finest, so that writing it rounds least."""
    found: dict[int, PointCloud] = {}  # templates

    def checked(index: int, cloud: PointCloud) -> PointCloud:
        found[index] = cloud.rows(np.zeros(0, int), cloud.metadata)
        first = next(iter(found))
        for what, of in ("fields", _fields), ("coordinate systems", lambda cloud: cloud.metadata.crs):
            if of(cloud) != of(found[first]):
                raise InputError(
                    f"{reader.label(first)} and {reader.label(index)} have different {what}, so their points cannot be"
                    " joined; take them apart, into a folder"
                )
        return cloud

    pieces = counted(PointCloud(np.zeros((0, 3))), starmap(checked, pieces_within(reader, selection)))
    if not found:
        return Source.of(next(_selected(reader, [0], selection))[1].template) if len(reader) else pieces
    each = [cloud.metadata for cloud in found.values()]
    metadata = min(each, key=lambda own: abs(own.grid[0]).max() if own.grid else 0).for_moved_points()
    if any(own.values != metadata.values for own in each):
        metadata = replace(metadata, values={})  # type: ignore[arg-type]
    template = concatenate(found.values()).rows(slice(0), metadata)  # whose types hold every cloud's values

    def like_template(cloud: PointCloud) -> PointCloud:
        fields = {name: cloud.fields[name].astype(like.dtype, copy=False) for name, like in template.fields.items()}
        return PointCloud(cloud.xyz.astype(template.xyz.dtype, copy=False), fields, metadata)

    return Source(pieces.count, template, lambda size: map(like_template, pieces.chunks(size)))


def _fields(cloud: PointCloud) -> set[tuple[str, str, int]]:
    return {(x.name, "U" if x.type[0] == "U" else x.type, x.columns) for x in describe_fields(cloud)}
