"""Through a real file and back. A broken promise stops the benchmark, so that it cannot become a result."""

from typing import Any

import numpy as np
from report import progress

import pccodec
from pccodec.verification.metrics import Matching, psnr

LEAST_FILL, FILL_SLACK_BYTES = 0.97, 2


def check_budget(name: str, size: int, points: int, bpp: float) -> None:
    budget = bpp * points / 8
    if size > budget:
        raise SystemExit(f"{name}: {size} bytes exceed the {budget:.1f} of {bpp} bpp")
    if size < min(LEAST_FILL * budget, int(budget) - FILL_SLACK_BYTES):  # allowed where more bytes would look worse
        progress(f"{name}: {size} bytes fill only {size / budget:.1%} of {bpp:g} bpp")


def at_rate(name: str, points: Any, bpp: float, **options: Any) -> tuple[bytes, pccodec.PointCloud]:
    data = pccodec.encode(points, bpp=bpp, **options)
    decoded = pccodec.decode(data)
    check_budget(name, len(data), len(points), bpp)
    if len(decoded) != len(points):
        raise SystemExit(f"{name} at {bpp} bpp: {len(decoded)} points came back of {len(points)}")
    return data, decoded


def exactly(name: str, cloud: pccodec.PointCloud, *, any_order: bool, check: bool = True) -> bytes:
    data = pccodec.encode(cloud, lossless=True, any_order=any_order)
    if check:
        before, after = (_rows(each, sort=any_order) for each in (cloud, pccodec.decode(data)))
        if not np.array_equal(before, after):
            raise SystemExit(f"{name}: lossless coding changed the cloud")
    return data


def _rows(cloud: pccodec.PointCloud, sort: bool) -> np.ndarray:
    """Each point's bytes as one string."""
    columns = (np.ascontiguousarray(values) for values in (cloud.xyz, *cloud.fields.values()))
    packed = np.hstack([values.reshape(len(cloud), -1).view(np.uint8) for values in columns])
    rows = packed.view(f"S{packed.shape[1]}").ravel()
    return np.sort(rows) if sort else rows


def matched(original: Any, decoded: Any) -> Matching:
    """`pccodec.compare` would also estimate normals, which takes longer than coding does."""
    return Matching(np.asarray(original, np.float64), np.asarray(decoded, np.float64))


def d1_psnr(original: Any, decoded: Any, peak: float) -> float:
    return psnr(max(matched(original, decoded).point_to_point()), peak) or np.inf
