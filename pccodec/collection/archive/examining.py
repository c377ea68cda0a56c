"""What becomes of a folder's file that may be a cloud: may it be moved, and will it come back?"""

from contextlib import suppress
from dataclasses import replace
from io import BytesIO
from typing import NamedTuple

import numpy as np

from pccodec.cloud.metadata_bytes import pack_metadata, unpack_metadata
from pccodec.cloud.points import PointCloud
from pccodec.cloud.scans import has_position
from pccodec.collection.archive.tables import (
    ARROW_SUFFIXES,
    TABLE_SUFFIXES,
    names_its_axes,
    open_table,
    says_it_is_no_cloud,
    scanner_fits,
)
from pccodec.collection.batch.inputs import Input
from pccodec.collection.folders import has_suffix
from pccodec.collection.same_bytes import is_ascii, rebuilt_checksum, write_cloud
from pccodec.encoder.encoding import Request, choose
from pccodec.errors import InputError, is_out_of_memory
from pccodec.format.bounds import NOWHERE, Bounds, enclosing
from pccodec.format.header import TILE_POINTS
from pccodec.io import Source
from pccodec.models import Networks

_HELD_BYTES = 1 << 28  # of points. A larger cloud is read again for each step, and not held.


class Candidate(NamedTuple):
    name: str
    input: Input
    request: Request
    is_file: bool = False  # of a folder, and so to be examined. A caller's own cloud is taken as it is.
    is_vouched: bool = True  # for a cloud. A table is not, until its names or a scanner's calibration show it.
    may_show_itself: bool = True  # to be a cloud. It may not where the user has named the tables that are.
    may_be_exact: bool = True  # a table that nothing vouches for is then coded exactly, and otherwise stored


class Examined(NamedTuple):
    request: Request | None = None  # None for a file that must be stored
    why_no_cloud: str = ""
    is_doubtful: bool = False  # a table that a lossy option had to leave as it is
    points: int | None = None  # None if it is not among the clouds
    bounds: Bounds = NOWHERE  # of a cloud that must be stored
    checksum: int | None = None  # of one that comes back byte for byte
    is_ascii: bool = False


def opened(input: Input) -> Source:
    path = str(input.cloud)
    return open_table(path, input.columns) if has_suffix(path, TABLE_SUFFIXES) else input.open()


def is_cloud(candidate: Candidate, source: Source) -> bool:
    if candidate.is_vouched or not candidate.may_show_itself:
        return candidate.is_vouched
    path = str(candidate.input.cloud)
    return (names_its_axes(path, source) and not says_it_is_no_cloud(path, source)) or scanner_fits(source)


def suited(request: Request, source: Source) -> Request:
    """Less the patterns that mean only other clouds' fields, and less `any_order` if faces refer to its points."""
    if request.keep or request.drop or request.tolerance:
        request = request.for_fields(list(source.template.fields))
    return (
        replace(request, any_order=False) if request.any_order and source.template.metadata.indexes_points else request
    )


def held(source: Source) -> Source:
    row = source.template.xyz.itemsize * 3 + sum(
        x.itemsize * int(np.prod(x.shape[1:])) for x in source.template.fields.values()
    )
    return Source.of(source.read()) if row * source.count <= _HELD_BYTES else source


def examine(candidate: Candidate, has_names: bool) -> tuple[Examined, Source | None]:
    """With the points to code, if they are to be. Without names, no file need come back byte for byte."""
    if not candidate.is_file:
        source = candidate.input.open()
        return Examined(candidate.request, points=source.count), source
    try:
        return _examine_file(candidate, has_names)
    except Exception as error:  # whatever a reader makes of a stranger's file, its bytes can still be kept
        if is_out_of_memory(error):
            raise
        return Examined(None, str(error).removeprefix(f"{candidate.input.cloud}: ") or type(error).__name__), None


def _examine_file(candidate: Candidate, has_names: bool) -> tuple[Examined, Source | None]:
    path, request = str(candidate.input.cloud), candidate.request
    source = held(original := opened(candidate.input))
    choose(source, Request(), Networks())  # refuses a cloud beyond the format's limits
    is_lossy = not request.keeps_everything
    is_doubtful = (is_lossy or not candidate.may_be_exact) and not is_cloud(candidate, source)
    if is_doubtful and not candidate.may_be_exact:
        return Examined(is_doubtful=is_lossy), None
    found = Examined(None, "", is_doubtful, source.count, is_ascii=is_ascii(path))
    # No Arrow file is rebuilt byte for byte, so only a user who names one gets its table coded in place of its bytes.
    may_change = (is_lossy and not is_doubtful) or (candidate.is_vouched and has_suffix(path, ARROW_SUFFIXES))
    if has_names and not may_change:
        with suppress(InputError):  # if it is the reader's, it comes again when the points are measured
            if (checksum := rebuilt_checksum(path, _as_decoded(source), found.is_ascii)) is not None:
                return found._replace(request=request.for_everything(), checksum=checksum), source
    elif _can_be_written(path, source):
        if source is original:
            _bounds_of(source)  # so that a fault near its end stores it, and does not stop the archive
        return found._replace(request=request), source
    return found._replace(bounds=_bounds_of(source), is_ascii=False), None


def _can_be_written(path: str, source: Source) -> bool:
    first = next(iter(source.chunks(16)), source.template)
    sample = PointCloud(first.xyz, first.fields, source.template.metadata.for_moved_points())
    with suppress(InputError):
        write_cloud(BytesIO(), path, Source.of(sample))
        return True
    return False


def _as_decoded(source: Source) -> Source:
    metadata = unpack_metadata(pack_metadata(source.template.metadata))

    def with_metadata(cloud: PointCloud) -> PointCloud:
        return cloud.rows(slice(None), metadata)

    return Source(source.count, with_metadata(source.template), lambda size: map(with_metadata, source.chunks(size)))


def _bounds_of(source: Source) -> Bounds:
    finite = (chunk.xyz[has_position(chunk)] for chunk in source.chunks(TILE_POINTS))
    return enclosing((tuple(map(float, xyz.min(0))), tuple(map(float, xyz.max(0)))) for xyz in finite if len(xyz))
