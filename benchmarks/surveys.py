"""Laser surveys with every field, against LAZ: lossless, shuffled, and within an error."""

import io
import time
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import laspy
import numpy as np
import report
from round_trips import exactly

import pccodec

ONE_THREAD = laspy.LazBackend.Lazrs
SUMMARY = {"lossless": "Lossless", "shuffled": "Shuffled", "bounded": "`--max-error`"}


def timed(call: Callable[[], Any], points: int) -> tuple[Any, float]:
    """The result, and CPU microseconds a point, at the best of three."""
    seconds = []
    for _ in range(3):
        began, result = time.process_time(), call()
        seconds.append(time.process_time() - began)
    return result, 1e6 * min(seconds) / points


def as_laz(las: laspy.LasData) -> bytes:
    las.write(file := io.BytesIO(), do_compress=True, laz_backend=ONE_THREAD)
    return file.getvalue()


def round_trip(name: str, cloud: pccodec.PointCloud, **options: Any) -> tuple[int, float, float]:
    data, encoding = timed(lambda: pccodec.encode(cloud, **options), len(cloud))
    decoded, decoding = timed(lambda: pccodec.decode(data), len(cloud))
    same_fields = all(decoded.fields[field].tobytes() == values.tobytes() for field, values in cloud.fields.items())
    if not same_fields or np.linalg.norm(decoded.xyz - cloud.xyz, axis=1).max() > options.get("max_error", 0):
        raise SystemExit(f"{name}: coding with {options} broke its promise")
    return len(data), encoding, decoding


def writable_las(path: Path) -> laspy.LasData:
    las = laspy.read(path)
    las = laspy.convert(las, file_version="1.2") if las.header.version.minor < 1 else las  # laspy cannot write 1.0
    las.header.vlrs = [record for record in las.header.vlrs if record.user_id != "copc"]
    las.evlrs = laspy.vlrs.vlrlist.VLRList()
    return las


def measure(path: Path, bound: float) -> dict[str, float]:
    cloud, las = pccodec.read(path), writable_las(path)
    count, size = len(cloud), path.stat().st_size
    written, encoding = timed(lambda: as_laz(las), count)
    decoding = timed(lambda: laspy.read(io.BytesIO(written), laz_backend=ONE_THREAD), count)[1]
    row = {"points": count, "LAZ bpp": 8 * size / count, "LAZ encode": encoding, "LAZ decode": decoding}

    def add(mode: str, peer: int, ours: int, *times: float) -> None:
        row.update(zip((mode, f"{mode} encode", f"{mode} decode"), (ours / peer, *times)))

    add("lossless", size, *round_trip(path.name, cloud))
    order = np.random.default_rng(0).permutation(count)
    add("shuffled", len(as_laz(las[order])), len(exactly(path.name, cloud[order], any_order=False)))
    las.change_scaling(np.maximum(las.header.scales, 2 * bound / np.sqrt(3)))
    add("bounded", len(as_laz(las)), *round_trip(path.name, cloud, max_error=bound))
    report.progress(path.name, *(f"{name} {value:.2f}" for name, value in row.items()))
    return row


def main() -> None:
    parser = report.parser(__doc__)
    parser.add_argument("folder", type=Path, help="of .laz files")
    parser.add_argument("--max-error", type=float, default=0.05, help="in the files' units")
    options = parser.parse_args()
    paths = sorted(options.folder.glob("*.laz"))
    pccodec.decode(pccodec.encode(pccodec.read(paths[0])[:20_000]))  # compiles, or loads what was compiled
    rows = {path.stem: measure(path, options.max_error) for path in paths}

    def mean(column: str) -> float:
        return geometric_mean(row[column] for row in rows.values())

    def times(mode: str) -> str:
        return f"{mean(f'{mode} encode'):.2f} / {mean(f'{mode} decode'):.2f}" if mode != "shuffled" else ""

    summary = [["LAZ", "1", "", "", times("LAZ")]]
    for mode, title in SUMMARY.items():
        best, *_, worst = [f"{rows[name][mode]:.2f} ({name})" for name in sorted(rows, key=lambda n: rows[n][mode])]
        summary.append([title, f"{mean(mode):.3f}", best, worst, times(mode)])
    header = ["", "Size against LAZ, mean", "Best", "Worst", "CPU µs a point, encode / decode"]
    each = [[name, *(f"{value:.6g}" for value in row.values())] for name, row in rows.items()]
    link = report.each_run(options, "surveys", ["survey", *next(iter(rows.values()))], each)
    report.publish(options, "benchmarks.md", "surveys", report.table(header, summary), link)


if __name__ == "__main__":
    main()
