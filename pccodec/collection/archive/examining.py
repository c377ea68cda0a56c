"""Read a file of a folder before it is archived: is it a cloud, and will it come back?"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from tempfile import TemporaryFile
from typing import NamedTuple

import numpy as np

from pccodec.cloud.metadata_bytes import pack_metadata, unpack_metadata
from pccodec.cloud.points import PointCloud
from pccodec.cloud.scans import has_position
from pccodec.collection.archive.lookalikes import open_if_cloud
from pccodec.collection.same_bytes import checksum_of, is_ascii, rebuilds, write_cloud
from pccodec.encoder.encoding import Request, choose
from pccodec.errors import InputError, is_out_of_memory
from pccodec.format.bounds import NOWHERE, Bounds, enclosing
from pccodec.format.header import TILE_POINTS
from pccodec.io import Source
from pccodec.models import Networks


class Examined(NamedTuple):
    why_no_cloud: str = ""
    points: int = 0
    fields: tuple[str, ...] = ()
    finite_points: int = 0
    bounds: Bounds = NOWHERE
    indexes_points: bool = False
    is_image: bool = False
    must_be_stored: bool = False
    checksum: int = 0
    is_ascii: bool = False


def examine(name: str, path: str, columns: Sequence[str] | None, exactly: bool) -> Examined:
    """If `exactly`, the file must come back byte for byte."""
    try:
        original = open_if_cloud(name, path, columns)
        choose(original, Request(), Networks())  # refuses a cloud beyond the format's limits
        tally = _Measured(original)
        if exactly:
            found = _exact_way(path, tally.source)
        else:
            found = Examined(must_be_stored=_cannot_be_written(path, original))
        return tally.added_to(found)
    except Exception as error:  # whatever a reader makes of a stranger's file, its bytes can still be kept
        if is_out_of_memory(error):
            raise
        return Examined(str(error).removeprefix(f"{path}: ") or type(error).__name__)


def _cannot_be_written(path: str, source: Source) -> bool:
    first = next(iter(source.chunks(16)), source.template)
    sample = PointCloud(first.xyz, first.fields, source.template.metadata.for_moved_points())
    with suppress(InputError), TemporaryFile() as file:
        write_cloud(file, path, Source.of(sample))
        return False
    return True


def _exact_way(path: str, source: Source) -> Examined:
    found = Examined(checksum=checksum_of(path))
    with suppress(InputError):  # if it is the reader's, it comes again when the points are counted
        if rebuilds(path, source):
            return found._replace(is_ascii=is_ascii(path))
    return found._replace(must_be_stored=True)


class _Measured:
    """The cloud as decoding will give it. It is measured in passing, so that the file is seldom read twice."""

    def __init__(self, original: Source) -> None:
        self._original, self._metadata = original, unpack_metadata(pack_metadata(original.template.metadata))
        self._measures: tuple[int, Bounds] | None = None
        self.source = replace(original, template=self._as_decoded(original.template), chunks=self._chunks)

    def _as_decoded(self, cloud: PointCloud) -> PointCloud:
        return cloud.rows(slice(None), self._metadata)

    def _chunks(self, size: int) -> Iterator[PointCloud]:
        finite, bounds = 0, NOWHERE
        for chunk in self._original.chunks(size):
            kept = has_position(chunk)
            if len(xyz := chunk.xyz if kept.all() else chunk.xyz[kept]):
                low, high = (tuple(float(end(axis)) for axis in xyz.T) for end in (np.min, np.max))
                finite, bounds = finite + len(xyz), enclosing([bounds, (low, high)])
            yield self._as_decoded(chunk)
        self._measures = finite, bounds

    def added_to(self, found: Examined) -> Examined:
        for _ in self._chunks(TILE_POINTS) if self._measures is None else ():
            pass
        finite, bounds = self._measures or (0, NOWHERE)
        return found._replace(
            points=self.source.count,
            fields=tuple(self.source.template.fields),
            finite_points=finite,
            bounds=bounds,
            indexes_points=self._metadata.indexes_points,
            is_image=bool(self._metadata.image_size),
        )
