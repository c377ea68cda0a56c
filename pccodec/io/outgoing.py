"""The points on their way to a writer."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from pccodec.cloud.metadata import Metadata
from pccodec.cloud.points import PointCloud
from pccodec.cloud.scans import has_position
from pccodec.errors import InputError
from pccodec.io.spool import Spool

LAID_OUT_ANEW = "laid out anew, so not the original file byte for byte"


@dataclass(frozen=True)
class Outgoing:
    """Iterate once to write. Before that, `preview` shows as many chunks as it takes to choose a header."""

    template: PointCloud
    count: int
    notes: list[str]  # for the user, on what was left out, renamed or rounded
    _chunks: Callable[[bool], Iterator[PointCloud]]

    @classmethod
    def of(cls, template: PointCloud, count: int, chunks: Iterable[PointCloud]) -> "Outgoing":
        if isinstance(chunks, Sequence):
            return cls(template, count, [], lambda _: _as_promised(chunks, template, count))
        return cls(template, count, [], _PreviewedChunks(_as_promised(chunks, template, count)).chunks)

    @property
    def metadata(self) -> Metadata:
        return self.template.metadata

    def __iter__(self) -> Iterator[PointCloud]:
        return self._chunks(False)

    def preview(self) -> Iterator[PointCloud]:
        return self._chunks(True)

    def with_fields(self, change: Callable[[dict], dict]) -> "Outgoing":
        def changed(cloud: PointCloud) -> PointCloud:
            return PointCloud(cloud.xyz, change(cloud.fields), self.metadata)

        return self.mapped(changed)

    def with_positions(self) -> "Outgoing":
        """Without the places where a scanner had no return."""
        count = sum(int(has_position(chunk).sum()) for chunk in self.preview())
        if count == self.count:
            return self
        self.notes.append(f"{self.count - count:,} invalid points left out")
        valid = self.mapped(lambda cloud: cloud.rows(has_position(cloud), self.metadata))
        return replace(valid, count=count, _chunks=lambda again: filter(len, valid._chunks(again)))

    def mapped(self, change: Callable[[PointCloud], PointCloud]) -> "Outgoing":
        return replace(self, template=change(self.template), _chunks=lambda again: map(change, self._chunks(again)))


class _PreviewedChunks:
    """Remembers previewed chunks: the first in memory, and the others in a temporary file."""

    def __init__(self, chunks: Iterator[PointCloud]) -> None:
        self._unseen, self._spool = chunks, Spool(0)
        self._seen: list[Callable[[], PointCloud]] = []

    def chunks(self, remember: bool) -> Iterator[PointCloud]:
        yield from (load() for load in self._seen)
        for chunk in self._unseen:
            if remember:
                self._seen.append((self._spool if self._seen else Spool(math.inf)).keep_cloud(chunk))
            yield chunk


def _as_promised(chunks: Iterable[PointCloud], template: PointCloud, count: int) -> Iterator[PointCloud]:
    """Headers are written first, so chunks that differ from the template would make a corrupt file."""

    def layout(cloud: PointCloud) -> list[object]:
        columns = {"xyz coordinates": cloud.xyz, **cloud.fields}.items()
        return [(name, "text" if v.dtype.kind == "U" else v.dtype.name, v.shape[1:]) for name, v in columns]

    written = 0
    for chunk in chunks:
        if layout(chunk) != layout(template):
            raise InputError(f"a chunk has the columns {layout(chunk)}, but the template has {layout(template)}")
        written += len(chunk)
        if written > count:
            raise InputError(f"{count:,} points were promised, but more were given")
        if len(chunk):
            yield chunk.rows(slice(None), template.metadata)
    if written != count:
        raise InputError(f"{count:,} points were promised, but {written:,} were given")
