"""A point cloud and its metadata. `PointCloud` is imported late, so that `pccodec info` needs no numpy."""

from typing import Any


def __getattr__(name: str) -> Any:
    if name != "PointCloud":
        raise AttributeError(f"module 'pccodec.cloud' has no attribute {name!r}")
    from pccodec.cloud.points import PointCloud

    return PointCloud
