"""The points of many clouds that lie in a box."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from pccodec.cloud.points import PointCloud, concatenate
from pccodec.collection.reading import Reader
from pccodec.decoder.decoding import Selection, decode_source, gathered
from pccodec.encoder.tiles import describe_fields
from pccodec.errors import InputError, naming
from pccodec.format.bounds import Bounds
from pccodec.format.file import open_vpc

_MARGIN = 1e-3  # of a cloud's size and place: more than the rounding that a box forgives


def near(reader: Reader, selection: Selection) -> Sequence[int]:
    """The clouds that may have points in the box, by their bounds."""
    may_touch = cache(partial(_may_touch, selection=selection))  # many may share their bounds
    return [index for index in range(len(reader)) if selection.box is None or may_touch(reader.bounds(index))]


def clouds_within(reader: Reader, selection: Selection) -> Iterator[tuple[int, PointCloud]]:
    """The index and the points of each cloud that has some there."""
    return ((index, cloud) for index, cloud in _selected(reader, near(reader, selection), selection) if len(cloud))


def _selected(reader: Reader, indices: Sequence[int], selection: Selection) -> Iterator[tuple[int, PointCloud]]:
    """Of a cloud that is coded alone, only the tiles there are decoded."""
    whole = dict.fromkeys(at for at in indices if at in reader.catalogue.clouds or reader.is_frame(at))
    sources = reader.sources(whole)
    for index in indices:
        with naming(reader.label(index)):
            if index in whole:
                cloud = gathered(next(sources))
                cloud.metadata = cloud.metadata.for_moved_points()
                yield index, selection.forgiving(cloud).inside(cloud)
            else:
                yield index, gathered(decode_source(open_vpc(reader.own_file(index)), reader.work, selection).source)


def _may_touch(bounds: Bounds, selection: Selection) -> bool:
    low, high = corners = np.array(bounds)
    finite = np.where(np.isfinite(corners), corners, 0)
    margin = _MARGIN * (np.ptp(finite, axis=0) + _MARGIN * np.abs(finite).max(0))
    return not ((low - margin > selection.corners[1]) | (high + margin < selection.corners[0])).any()


def joined_within(reader: Reader, selection: Selection) -> PointCloud:
    """As one cloud, with the metadata of the one whose LAS grid is finest, so that writing it rounds least."""
    found = dict(clouds_within(reader, selection))
    if not found:
        return next(_selected(reader, [0], selection))[1] if len(reader) else PointCloud(np.zeros((0, 3)))
    first, *others = found
    for index in others:
        for what, of in ("fields", _fields), ("coordinate systems", lambda cloud: cloud.metadata.crs):
            if of(found[index]) != of(found[first]):
                raise InputError(
                    f"{reader.label(first)} and {reader.label(index)} have different {what}, so their points cannot be"
                    " joined; take them apart, into a folder"
                )
    clouds = list(found.values())
    metadata = min((cloud.metadata for cloud in clouds), key=lambda each: abs(each.grid[0]).max() if each.grid else 0)
    if any(cloud.metadata.values != metadata.values for cloud in clouds):
        metadata = replace(metadata, values={})  # type: ignore[arg-type]
    joined = concatenate(clouds)
    return PointCloud(joined.xyz, joined.fields, metadata)


def _fields(cloud: PointCloud) -> set[tuple[str, str, int]]:
    return {(x.name, "U" if x.type[0] == "U" else x.type, x.columns) for x in describe_fields(cloud)}
