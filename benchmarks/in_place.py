"""Reading a large survey in place, against laspy on COPC; and converting it, against PDAL, which it needs."""

import io
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Any

import laspy
import numpy as np
import report

import pccodec
from pccodec.cloud.points import concatenate

BOX_SIDE, BOXES = 20, 8
HOURS_BETWEEN_COPIES = 4


class CountedFile(io.BytesIO):
    fetched = 0

    def read(self, size: int | None = -1) -> bytes:
        CountedFile.fetched += len(data := super().read(size))
        return data

    def readinto(self, buffer: Any) -> int:
        CountedFile.fetched += (size := super().readinto(buffer))
        return size


def side_by_side(path: Path, copies: int) -> pccodec.PointCloud:
    cloud = pccodec.read(path)
    metadata, steps = cloud.metadata.for_moved_points(), np.ceil(np.ptp(cloud.xyz, axis=0)) * [1, 1, 0]
    parts = []
    for index, (north, east) in enumerate(np.ndindex(copies, copies)):
        later = {"gps_time": cloud.fields["gps_time"] + 3600 * HOURS_BETWEEN_COPIES * index}
        parts.append(pccodec.PointCloud(cloud.xyz + steps * [east, north, 0], cloud.fields | later, metadata))
    return concatenate(parts)


def queried(path: Path, queries: list[Callable[[Any], Any]]) -> str:
    """The means of the CPU time, the share of the file that is read, and the points."""
    data = path.read_bytes()
    queries[0](CountedFile(data))  # loads compiled code
    CountedFile.fetched, began = 0, time.process_time()
    counts = [len(query(CountedFile(data))) for query in queries]
    seconds, share = (time.process_time() - began) / len(queries), CountedFile.fetched / path.stat().st_size
    return f"{seconds:.2f} s, {share / len(queries):.1%}, {mean(counts):,.0f}"


def on_copc(file: Any, box: np.ndarray | None = None, resolution: float | None = None) -> Any:
    bounds = None if box is None else laspy.Bounds(box[:2], box[2:])
    return laspy.CopcReader(file).query(bounds, resolution)


def command(*words: object) -> str:
    def used() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = used()
    subprocess.run(list(map(str, words)), check=True, capture_output=True)
    return f"{used() - before:.1f} s"


def main() -> None:
    parser = report.parser(__doc__)
    parser.add_argument("survey", type=Path, help="a LAS or LAZ file with GPS times")
    parser.add_argument("--copies", type=int, default=3, help="along each side of the large survey")
    parser.add_argument("--resolution", type=float, default=3, help="in the file's units")
    options, ours = parser.parse_args(), [sys.executable, "-m", "pccodec"]
    cloud = side_by_side(options.survey, options.copies)
    centres = cloud.xyz[np.random.default_rng(0).integers(len(cloud), size=BOXES), :2]
    requests: dict[str, list[dict[str, Any]]] = {
        f"A {BOX_SIDE} m box": [{"box": np.r_[x - BOX_SIDE / 2, x + BOX_SIDE / 2]} for x in centres],
        f"A resolution of {options.resolution:g} m": [{"resolution": options.resolution}],
    }
    with TemporaryDirectory() as scratch:
        laz, copc, out = (Path(scratch, name) for name in ("a.laz", "a.copc.laz", "b.laz"))
        pccodec.write(laz, cloud)
        del cloud
        command("pdal", "translate", laz, copc, "--writers.copc.forward=scale,offset")
        pdal = command("pdal", "translate", laz, out)
        queries = [queried(copc, [partial(on_copc, **x) for x in each]) for each in requests.values()]
        rows = [["laspy on COPC; PDAL", f"{copc.stat().st_size / laz.stat().st_size:.3f}", *queries, pdal, pdal]]
        for name, flags in {"Lossless": [], "`--fast`": ["--fast"]}.items():
            vpc = Path(scratch, "a.vpc")
            times = [command(*ours, "encode", laz, "-f", *flags), command(*ours, "decode", vpc, "-f", "-o", out)]
            queries = [queried(vpc, [partial(pccodec.decode, **x) for x in each]) for each in requests.values()]
            rows.append([name, f"{vpc.stat().st_size / laz.stat().st_size:.3f}", *queries, *times])
    header = ["", "Size against LAZ", *requests, "From LAZ", "To LAZ"]
    report.publish(options, "benchmarks.md", "in-place", report.table(header, rows))


if __name__ == "__main__":
    main()
