"""Write the small clouds that `pccodec compile` codes. Run it with release 2, whose files always decode.

They are its fast tiles, so that reading them reaches the loops that later releases only decode with.
"""

from pathlib import Path

import numpy as np
from support import polar_scanners, scanners
from support.clouds import coloured, ellipsoids
from support.splats import scene
from support.surveys import survey

import pccodec
from pccodec import PointCloud

FOLDER = Path(__file__).parents[1] / "pccodec/cli/samples"


def samples():
    random = np.random.default_rng(0)
    kitti = scanners.spinning("exact", step=0.002, fields=False, dtype=np.float64).xyz
    yield "corrected", scanners.corrected_for_motion(kitti)
    yield "two-sensors", np.r_[scanners.mounted(scanners.depth_image()), scanners.spinning(beams=8).xyz]
    yield "posed", scanners.mounted(scanners.spinning("summed", blanks="zeros").xyz.astype(np.float64))
    yield "swept", scanners.swept(12, 400)
    spread = random.normal(0, 1, (1000, 3)) * 10 ** random.uniform(-2, 2, (1000, 1))
    digits, halves = np.vectorize(lambda x: float(f"{x:.6g}"))(spread), spread[:, 0].astype(np.float16)
    yield (
        "rounded",
        PointCloud(digits, {"offset": (spread[:, 1] + 64).astype(np.float32) - 64, "half": halves.astype("f4")}),
    )
    yield "object", ellipsoids(1)[0]
    yield "shuffled", random.permutation(kitti[::2]).astype(np.float32)
    ball, nearly_sorted = coloured(1000), random.integers(0, 256, (1000, 3))
    yield "coloured", PointCloud(ball.xyz, ball.fields | {"normals": ball.xyz.astype(np.float64).round(1)})
    yield (
        "nearly-sorted",
        nearly_sorted[np.argsort(nearly_sorted @ [1 << 16, 1 << 8, 1] * random.normal(1, 1e-3, 1000))],
    )
    yield "splats", scene(64)
    yield "survey", survey(3000)
    yield "tripod", polar_scanners.tripod(40, 60, missing=0.1, jitter=0.05)[:, [2, 0, 1]].astype(np.float32)
    yield "solid-state", scanners.solid_state(3000)
    for number in range(2):
        yield f"driving.{number}", scanners.driving(0.5 * number, 16)
        yield f"by-firing.{number}", scanners.spinning("polar", by_ring=False, dual=True, beams=8, seed=number)
        yield f"organised.{number}", scanners.spinning(blanks="nan", beams=8, strays=20, seed=number)
        yield f"depth.{number}", scanners.depth_image(seed=number)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, cloud in samples():
        (FOLDER / f"{name}.vpc").write_bytes(pccodec.encode(cloud, fast=True))
