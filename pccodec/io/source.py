"""A cloud that can be read piece by piece."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pccodec.cloud.points import PointCloud


@dataclass(frozen=True)
class Source:
    """`template` has no points, but the types, fields and metadata of all of them.

    Each call of `chunks(size)` starts again and yields clouds of exactly `size` points, but for the last.
    """

    count: int
    template: PointCloud
    chunks: Callable[[int], Iterator[PointCloud]]

    @classmethod
    def of(cls, cloud: PointCloud) -> Source:
        if cloud.stored is not None:
            from pccodec.cloud.scans import stored_xyz  # loads numpy

            cloud = copy(cloud)
            cloud.stored = stored_xyz(cloud)

        def chunks(size: int) -> Iterator[PointCloud]:
            return (cloud.rows(slice(start, start + size), cloud.metadata) for start in range(0, len(cloud), size))

        return cls(len(cloud), cloud[:0], chunks)

    def mapped(self, change: Callable[[PointCloud], PointCloud]) -> Source:
        return Source(self.count, change(self.template), lambda size: map(change, self.chunks(size)))

    def read(self) -> PointCloud:
        """All the points at once."""
        if not self.count:
            return self.template
        (cloud,) = self.chunks(self.count)
        return cloud
