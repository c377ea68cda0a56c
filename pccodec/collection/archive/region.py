"""The points of an archive's clouds that lie in a box."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pccodec.cloud.points import PointCloud, concatenate
from pccodec.collection.archive.reading import Reader
from pccodec.decoder.decoding import Selection
from pccodec.encoder.tiles import describe_fields
from pccodec.errors import InputError, naming
from pccodec.format.bounds import Bounds

_MARGIN = 1e-3  # of a block's size and place: more than the rounding that a box forgives


def clouds_within(reader: Reader, selection: Selection) -> Iterator[tuple[int, PointCloud]]:
    """The index and the points of each cloud that has some there. Blocks that lie elsewhere are not read."""
    boxes = reader.file.bounds
    for block in range(len(reader.file.head.counts)):
        for index in reader.file.clouds_of(block) if not boxes or _may_touch(boxes[block], selection) else ():
            with naming(reader.label(index)):
                cloud = reader.selected(index, selection)
            if len(cloud):
                yield index, cloud


def _may_touch(bounds: Bounds, selection: Selection) -> bool:
    low, high = corners = np.array(bounds)
    finite = np.where(np.isfinite(corners), corners, 0)
    margin = _MARGIN * (np.ptp(finite, axis=0) + _MARGIN * np.abs(finite).max(0))
    return not ((low - margin > selection.corners[1]) | (high + margin < selection.corners[0])).any()


def joined_within(reader: Reader, selection: Selection) -> PointCloud:
    """As one cloud, with the metadata of the one whose LAS grid is finest, so that writing it rounds least."""
    found = dict(clouds_within(reader, selection))
    if not found:
        return reader.selected(0, selection) if len(reader.file) else PointCloud(np.zeros((0, 3)))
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
