"""What `best` saves in the exact modes, and the time that it takes, against the default."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import geometric_mean, mean
from typing import Any

import report

import pccodec

FRAMES_IN_A_GROUP = 3


def compared(name: str, encode: Callable[..., bytes], source: Any, options: dict[str, Any]) -> tuple[float, float]:
    """The share of the bytes that is saved, and the ratio of CPU times."""
    encode(source, **options)  # compiles, or loads what was compiled
    sizes, seconds = [], []
    for best in (False, True):
        began, data = time.process_time(), encode(source, best=best, **options)
        seconds.append(time.process_time() - began)
        sizes.append(len(data))
    pccodec.verify(data, against=source)
    report.progress(name, options, *sizes, *(f"{each:.2f} s" for each in seconds))
    return 1 - sizes[1] / sizes[0], seconds[1] / seconds[0]


def row(title: str, sources: dict[str, Any], encode: Callable[..., bytes], **options: Any) -> Sequence[object]:
    results = {name: compared(name, encode, source, options) for name, source in sources.items()}
    saved, slower = zip(*results.values())
    most = f"{max(saved):.1%} ({max(results, key=results.__getitem__)})"
    return title, len(results), f"{mean(saved):.1%}", f"{min(saved):.1%}", most, f"{geometric_mean(slower):.0f}"


def main() -> None:
    parser = report.parser(__doc__)
    parser.add_argument("folder", type=Path, help="with surveys/, wild/, and lidar/ with a folder for each run")
    parser.add_argument("--most-points", type=int, default=160_000, help="larger clouds are passed over")
    options = parser.parse_args()

    def clouds(paths: dict[str, Path]) -> dict[str, pccodec.PointCloud]:
        read = ((name, pccodec.read(path)) for name, path in sorted(paths.items()))
        return {name: cloud for name, cloud in read if len(cloud) <= options.most_points}

    surveys, wild = (clouds({x.stem: x for x in (options.folder / kind).iterdir()}) for kind in ("surveys", "wild"))
    runs = {run.name: sorted(run.iterdir())[:FRAMES_IN_A_GROUP] for run in (options.folder / "lidar").iterdir()}
    frames = clouds({name: paths[0] for name, paths in runs.items()})
    groups = {name: {x.name: pccodec.read(x) for x in runs[name]} for name in frames if len(runs[name]) > 1}
    rows = [
        row("Surveys, lossless", surveys, pccodec.encode),
        row("Surveys, `--max-error 0.05 --any-order`", surveys, pccodec.encode, max_error=0.05, any_order=True),
        row("Files as data sets ship them, lossless", wild, pccodec.encode),
        row("LiDAR frames, lossless", frames, pccodec.encode),
        row("LiDAR frames, `--max-error 0.001`", frames, pccodec.encode, max_error=0.001),
        row("Groups of frames, lossless", groups, pccodec.encode_archive, key_every=FRAMES_IN_A_GROUP),
    ]
    header = ["", "Files", "Saved, mean", "Least", "Most", "CPU time, over the default's"]
    report.publish(options, "benchmarks.md", "best-exact", report.table(header, rows))


if __name__ == "__main__":
    main()
