"""Clouds to encode, in a form that can be sent to a worker."""

import os
from typing import Any, NamedTuple

from pccodec.cloud import PointCloud, is_finite
from pccodec.container import header
from pccodec.errors import naming
from pccodec.io import Source, open_cloud
from pccodec.models import Networks
from pccodec.pipeline.encoding import Encoded, Request, encode_source
from pccodec.pipeline.work import Work


def source_of(points: Any) -> Source:
    if isinstance(points, str | os.PathLike):
        return open_cloud(points)
    return Source.of(points if isinstance(points, PointCloud) else PointCloud(points))


class Input(NamedTuple):
    cloud: PointCloud | str  # a file is read by whoever needs its points, so that a dataset need not fit in memory
    label: str  # for errors

    @classmethod
    def of(cls, points: Any, label: str) -> "Input":
        if isinstance(points, str | os.PathLike):
            return cls(os.fspath(points), os.fspath(points))
        with naming(label):
            return cls(points if isinstance(points, PointCloud) else PointCloud(points), label)

    def open(self) -> Source:
        return source_of(self.cloud)

    def finite_points(self) -> int:
        return sum(int(is_finite(chunk.xyz).sum()) for chunk in self.open().chunks(header.TILE_POINTS))

    def encode(self, request: Request, networks: Networks) -> Encoded:
        with naming(self.label):
            return encode_source(self.open(), request, Work(networks))
