"""Clouds to encode, in a form that can be sent to a worker."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pccodec.cloud.points import PointCloud
from pccodec.cloud.scans import has_position
from pccodec.encoder.encoding import Encoded, Request, encode_source
from pccodec.errors import naming
from pccodec.format import header
from pccodec.io import Source, open_cloud
from pccodec.models import Networks
from pccodec.work.tasks import Work

_BYTES_A_POINT = 16  # in a usual file


def source_of(points: Any, columns: Sequence[str] | None = None) -> Source:
    if isinstance(points, str | os.PathLike):
        return open_cloud(points, columns=columns)
    return Source.of(points if isinstance(points, PointCloud) else PointCloud(points))


def usual_points(inputs: "Sequence[Input]") -> float:
    return sum(input.likely_points for input in inputs) / max(len(inputs), 1)


class Input(NamedTuple):
    cloud: PointCloud | str  # a file is read by whoever needs its points, so that a dataset need not fit in memory
    label: str  # for errors
    columns: Sequence[str] | None = None  # of a file that does not name them
    fields: Sequence[str] | None = None  # its own, if it is one of an archive's clouds, whose fields may differ

    @classmethod
    def of(cls, points: Any, label: str, columns: Sequence[str] | None = None) -> "Input":
        if isinstance(points, str | os.PathLike):
            return cls(os.fspath(points), os.fspath(points), columns)
        with naming(label):
            return cls(points if isinstance(points, PointCloud) else PointCloud(points), label)

    def open(self) -> Source:
        return source_of(self.cloud, self.columns)

    @property
    def likely_points(self) -> int:
        """Without opening a file."""
        if isinstance(self.cloud, PointCloud):
            return len(self.cloud)
        return Path(self.cloud).stat().st_size // _BYTES_A_POINT if Path(self.cloud).is_file() else 0

    def finite_points(self) -> int:
        return sum(int(has_position(chunk).sum()) for chunk in self.open().chunks(header.TILE_POINTS))

    def suited(self, request: Request) -> Request:
        """Less the patterns that mean only other clouds' fields."""
        return request if self.fields is None else request.for_fields(self.fields)

    def encode(self, request: Request, networks: Networks) -> Encoded:
        source, work = self.open(), Work(networks)  # a file's own errors name it already
        with naming(self.label):
            return work.run(encode_source, source, self.suited(request), work)
