"""How far one cloud is from another."""

import math
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pccodec.api import PathLike, decode, source_of
from pccodec.cloud import PointCloud, is_finite
from pccodec.container.file import reader_of
from pccodec.distances import nearest
from pccodec.errors import InputError
from pccodec.pipeline.encoding import positive
from pccodec.tiles.fields import field_errors

F_SCORE_RADII = 0.05  # the paper's threshold, for objects in the unit sphere
_NORMAL_NEIGHBOURS, _BLOCK = 12, 1 << 16


@dataclass(frozen=True)
class Matching:
    """Each point's nearest in the other cloud. The clouds are finite float64 [n, 3]."""

    original: np.ndarray
    decoded: np.ndarray

    @cached_property
    def there(self) -> tuple[np.ndarray, np.ndarray]:
        return nearest(self.original, self.decoded)

    @cached_property
    def back(self) -> tuple[np.ndarray, np.ndarray]:
        return nearest(self.decoded, self.original)

    def point_to_point(self) -> tuple[float, float]:
        """Mean squared distances, from the original and from the decoded cloud."""
        return float(np.mean(self.there[0] ** 2)), float(np.mean(self.back[0] ** 2))

    def point_to_plane(self) -> tuple[float, float]:
        """The same along the original's normals."""
        normals = estimate_normals(self.original)
        there = np.einsum("ij,ij->i", self.decoded[self.there[1]] - self.original, normals)
        back = np.einsum("ij,ij->i", self.original[self.back[1]] - self.decoded, normals[self.back[1]])
        return float(np.mean(there**2)), float(np.mean(back**2))

    def f_score(self, threshold: float) -> float:
        recall, precision = (float(np.mean(distances <= threshold)) for distances, _ in (self.there, self.back))
        return 2 * recall * precision / (recall + precision) if recall else 0.0

    def hausdorff(self) -> float:
        return float(max(self.there[0].max(), self.back[0].max()))


def estimate_normals(xyz: np.ndarray) -> np.ndarray:
    """The direction of least variance among each point's nearest neighbours."""
    neighbours, normals = nearest(xyz, xyz, _NORMAL_NEIGHBOURS)[1].reshape(len(xyz), -1), np.empty_like(xyz)
    for start in range(0, len(xyz), _BLOCK):
        around = xyz.take(neighbours[start : start + _BLOCK], 0)
        around -= around.mean(1, keepdims=True)
        normals[start : start + _BLOCK] = np.linalg.eigh(around.mT @ around)[1][..., 0]
    return normals


def psnr(mean_squared_error: float, peak: float) -> float | None:
    """None where it would not be finite: with no error, or no peak."""
    return 10 * math.log10(3 * peak**2 / mean_squared_error) if mean_squared_error and peak else None


def finite_cloud(
    points: Any, device: object = "auto", weights: PathLike | None = None
) -> tuple[PointCloud, int | None]:
    """The finite points of anything that `encode` or `decode` takes, and the size in bytes if it was a .vpc file."""
    is_path = isinstance(points, str | os.PathLike)
    coded = Path(points).suffix.lower() == ".vpc" if is_path else isinstance(points, bytes | bytearray | memoryview)
    cloud = decode(points, device=device, weights=weights) if coded else source_of(points).read()
    cloud = cloud[is_finite(cloud.xyz)]
    if not len(cloud):
        raise InputError(f"{points if is_path else 'the cloud'}: there are no finite points to compare")
    return cloud, reader_of(points)[1] if coded else None


def compare(
    original: Any, other: Any, *, peak: float | None = None, device: object = "auto", weights: PathLike | None = None
) -> dict[str, Any]:
    """Rate and errors, ready for JSON. Either cloud is anything that `encode` or `decode` takes.

    PSNRs are relative to `peak`, by default the longest side of the original's bounding box.
    """
    (first, _), (second, size) = finite_cloud(original, device, weights), finite_cloud(other, device, weights)
    matching = Matching(first.xyz.astype(np.float64), second.xyz.astype(np.float64))
    peak = float(np.ptp(matching.original, axis=0).max()) if peak is None else positive("peak", peak)
    threshold = F_SCORE_RADII * float(np.linalg.norm(matching.original - matching.original.mean(0), axis=1).max())
    squared = matching.point_to_point()
    return {
        "points": len(first),
        "decoded_points": len(second),
        "bytes": size,
        "bpp": size and 8 * size / len(first),
        "chamfer": sum(squared),
        "f_score": matching.f_score(threshold),
        "f_score_threshold": threshold,
        "d1_psnr": psnr(max(squared), peak),
        "d2_psnr": psnr(max(matching.point_to_plane()), peak) if any(squared) else None,
        "peak": peak,
        "hausdorff": matching.hausdorff(),
        **field_errors(first.xyz, first.fields, second.xyz, second.fields, (matching.there[1], matching.back[1])),
    }
