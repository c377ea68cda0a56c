"""The jobs that have a target time, beside G-PCC's recorded times."""

import statistics
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import anchors
import numpy as np
import report
import timing
from anchors import Run, Scan
from round_trips import d1_psnr

import pccodec

# Seconds on two cores, to encode and to decode.
LOSSY = {("longdress", 0.1): (0.65, 0.5), ("longdress", 0.35): (1.5, 1.5), ("scannet", 0.1): (0.25, 0.2)}
EXACT = {("longdress", 1): (1.0, 1.0), ("kitti", 0.025): (0.45, 0.55)}  # by cell side
OBJECT_BPP, OBJECT, OBJECTS_TIMED = 0.35, (0.015, 0.008), 10
COLOUR_A_MILLION_POINTS, WITHOUT_TORCH, COMMAND_OVERHEAD = (1.0, 1.0), (0.2,), (1.2, 1.2)
COLOUR_REQUESTS = {  # without colour and with it; the geometry has the same budget in both
    "lossy": ({"bpp": 0.35}, {"bpp": 0.7, "field_share": 0.5}),
    "lossless": ({"lossless": True, "any_order": True},) * 2,
}

Row = list[str]


def row(job: str, seconds: Any, targets: tuple[float, ...], gpcc: str = "") -> Row:
    met = " / ".join("yes" if taken <= target else "**no**" for taken, target in zip(seconds, targets))
    cells = [job, timing.times(seconds), timing.times(targets), met, gpcc]
    report.progress(*cells)
    return cells


def calls(points: Any, **request: Any) -> list[Callable[[], object]]:
    encode = partial(pccodec.encode, points, **request)
    return [encode, partial(pccodec.decode, encode())]


def both_ways(points: Any, repeats: int, **request: Any) -> tuple[bytes, np.ndarray]:
    files = []
    encoding = timing.median_seconds(lambda: files.append(pccodec.encode(points, **request)), repeats)
    return files[0], np.array([encoding, timing.median_seconds(lambda: pccodec.decode(files[0]), repeats)])


def described(run: Run) -> str:
    quality = f", {run['d1']:.1f} dB" if "node" in run else ""
    return f"{timing.times([run['encode_s'], run['decode_s']])} ({run['bpp']:.2f} bpp{quality})"


def trisoup_around(scan: Scan, d1: float) -> list[Run]:
    """G-PCC's runs just below and just above this quality."""
    runs = sorted((run for run in scan.runs("trisoup") if run["d1"]), key=lambda run: run["d1"])
    return [run for run in runs if run["d1"] < d1][-1:] + [run for run in runs if run["d1"] >= d1][:1]


def lossy(scans: dict[str, Scan], _: Path, repeats: int) -> Iterator[Row]:
    for (name, bpp), targets in LOSSY.items():
        scan = scans[name]
        data, seconds = both_ways(scan.cloud.xyz, repeats, bpp=bpp)
        d1 = d1_psnr(scan.cloud, pccodec.decode(data), scan.peers["peak"])
        yield row(
            f"{name}, {bpp} bpp ({d1:.1f} dB)", seconds, targets, "; ".join(map(described, trisoup_around(scan, d1)))
        )


def exact(scans: dict[str, Scan], _: Path, repeats: int) -> Iterator[Row]:
    for (name, side), targets in EXACT.items():
        scan = scans[name]
        run = min(scan.runs("octree"), key=lambda run: abs(run["step"] - side))
        data, seconds = both_ways(scan.cells(run["step"])[0], repeats, lossless=True, any_order=True)
        job = f"{name}, exact cells of side {run['step']:.2g}, any order ({scan.bpp(len(data)):.2f} bpp)"
        yield row(job, seconds, targets, described(run))


def small(_: dict[str, Scan], objects: Path, repeats: int) -> Iterator[Row]:
    clouds = np.load(objects)["points"]
    seconds = [both_ways(xyz, repeats, bpp=OBJECT_BPP)[1] for xyz in clouds[:: -(-len(clouds) // OBJECTS_TIMED)]]
    yield row(f"A {clouds.shape[1]:,}-point object, {OBJECT_BPP} bpp", np.mean(seconds, 0), OBJECT)


def colour(scans: dict[str, Scan], _: Path, repeats: int) -> Iterator[Row]:
    cloud = scans["longdress"].cloud
    for name, (plain, coloured) in COLOUR_REQUESTS.items():
        pairs = zip(calls(cloud, **coloured), calls(cloud.xyz, **plain))
        added = np.array([timing.median_added(*pair, repeats) for pair in pairs])
        yield row(f"Added by {name} colour, a million points", added * 1e6 / len(cloud), COLOUR_A_MILLION_POINTS)


def commands(scans: dict[str, Scan], _: Path, repeats: int) -> Iterator[Row]:
    def seconds(*arguments: object) -> float:
        return statistics.median(timing.of_command(*arguments).seconds for _ in range(repeats))

    (name, bpp), *_ = LOSSY
    with tempfile.TemporaryDirectory() as scratch:
        coded = Path(scratch, "coded.vpc")
        lines = [("encode", scans[name].path, "-fo", coded, "--bpp", bpp, "--geometry-only"), ("decode", coded, "-f")]
        added = [
            statistics.median(timing.of_command(*line).seconds - timing.seconds_of(call) for _ in range(repeats))
            for line, call in zip(lines, calls(scans[name].cloud.xyz, bpp=bpp))
        ]
        yield row(f"Added by the command line to {name}, {bpp} bpp", added, COMMAND_OVERHEAD)
        yield row("`pccodec info`", [seconds("info", coded)], WITHOUT_TORCH)
    yield row("`pccodec --help`", [seconds("--help")], WITHOUT_TORCH)


def main() -> None:
    parts = {part.__name__: part for part in (lossy, exact, small, colour, commands)}
    parser = report.parser(__doc__)
    parser.add_argument("data", type=Path, help="a folder with anchors.json, longdress, scannet and kitti")
    parser.add_argument("objects", type=Path, help="an .npz file of 2,048-point objects")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    scans = anchors.load(options.data)
    timing.warm_up()
    rows = [row for name in options.only for row in parts[name](scans, options.objects, options.repeats)]
    header = [f"Job (median of {options.repeats})", "Encode / decode (s)", "Target (s)", "Met", "G-PCC (s)"]
    report.publish(options, "benchmarks.md", "targets", report.table(header, rows))


if __name__ == "__main__":
    main()
