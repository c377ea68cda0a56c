"""Times on real scans and objects, beside G-PCC's recorded times and Draco."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import anchors
import draco
import numpy as np
import report
import timing
from anchors import Run, Scan
from round_trips import d1_psnr

import pccodec

LOSSY = ("longdress", 0.1), ("longdress", 0.35), ("scannet", 0.1)  # and their bpp
EXACT = ("longdress", 1), ("kitti", 0.025)  # and their cells' side
OBJECT_BPP, OBJECTS_TIMED = 0.35, 10
DRACO_BITS = 5  # an axis: the most at which Draco errs more than pccodec does at that rate
COLOUR_REQUESTS = {  # without colour and with it; the geometry has the same budget in both
    "lossy": ({"bpp": 0.35}, {"bpp": 0.7, "field_share": 0.5}),
    "lossless": ({"lossless": True, "any_order": True},) * 2,
}

Calls = list[Callable[[], object]]  # to encode and to decode


class Job(NamedTuple):
    name: str
    measure: Callable[[], Any]  # seconds, for each way
    gpcc: str = ""


def prepared(points: Any, **request: Any) -> tuple[bytes, Calls]:
    data = pccodec.encode(points, **request)
    return data, [partial(pccodec.encode, points, **request), partial(pccodec.decode, data)]


def timed(calls: Calls) -> np.ndarray:
    return np.array([timing.seconds_of(call) for call in calls])


def described(run: Run) -> str:
    quality = f", {run['d1']:.1f} dB" if "node" in run else ""
    return f"{timing.times([run['encode_s'], run['decode_s']])} ({run['bpp']:.2f} bpp{quality})"


def trisoup_around(scan: Scan, d1: float) -> list[Run]:
    """G-PCC's runs just below and just above this quality."""
    runs = sorted((run for run in scan.runs("trisoup") if run["d1"]), key=lambda run: run["d1"])
    return [run for run in runs if run["d1"] < d1][-1:] + [run for run in runs if run["d1"] >= d1][:1]


def lossy(scans: dict[str, Scan], _: Path) -> Iterator[Job]:
    for name, bpp in LOSSY:
        scan = scans[name]
        data, calls = prepared(scan.cloud.xyz, bpp=bpp)
        d1 = d1_psnr(scan.cloud, pccodec.decode(data), scan.peers["peak"])
        gpcc = "; ".join(map(described, trisoup_around(scan, d1)))
        yield Job(f"{name}, {bpp} bpp ({d1:.1f} dB)", partial(timed, calls), gpcc)


def exact(scans: dict[str, Scan], _: Path) -> Iterator[Job]:
    for name, side in EXACT:
        scan = scans[name]
        run = min(scan.runs("octree"), key=lambda run: abs(run["step"] - side))
        data, calls = prepared(scan.cells(run["step"])[0], lossless=True, any_order=True)
        job = f"{name}, exact cells of side {run['step']:.2g}, any order ({scan.bpp(len(data)):.2f} bpp)"
        yield Job(job, partial(timed, calls), described(run))


def small(_: dict[str, Scan], objects: Path) -> Iterator[Job]:
    clouds = np.load(objects)["points"]
    clouds = clouds[:: -(-len(clouds) // OBJECTS_TIMED)]

    def with_draco(xyz: np.ndarray) -> Calls:
        return [encode := partial(draco.encode, xyz, DRACO_BITS), partial(draco.decode, encode())]

    def mean(each: list[Calls]) -> np.ndarray:
        return np.mean([*map(timed, each)], 0)

    ours = [prepared(xyz, bpp=OBJECT_BPP)[1] for xyz in clouds]
    yield Job(f"A {clouds.shape[1]:,}-point object, {OBJECT_BPP} bpp", partial(mean, ours))
    yield Job(f"Draco on the same, {DRACO_BITS} bits an axis", partial(mean, [*map(with_draco, clouds)]))


def colour(scans: dict[str, Scan], _: Path) -> Iterator[Job]:
    cloud = scans["longdress"].cloud

    def added(without: Calls, with_colour: Calls) -> np.ndarray:
        return (timed(with_colour) - timed(without)) * 1e6 / len(cloud)

    for name, (plain, coloured) in COLOUR_REQUESTS.items():
        measure = partial(added, prepared(cloud.xyz, **plain)[1], prepared(cloud, **coloured)[1])
        yield Job(f"Added by {name} colour, a million points", measure)


def commands(scans: dict[str, Scan], _: Path) -> Iterator[Job]:
    (name, bpp), *_ = LOSSY
    data, calls = prepared(scans[name].cloud.xyz, bpp=bpp)

    def seconds(*lines: list[object]) -> np.ndarray:
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            Path("coded.vpc").write_bytes(data)
            return np.array([timing.of_command(*line).seconds for line in lines])

    lines = (
        ["encode", scans[name].path.absolute(), "-o", "new.vpc", "--bpp", bpp, "--geometry-only"],
        ["decode", "coded.vpc"],
    )
    yield Job(f"Added by the command line to {name}, {bpp} bpp", lambda: seconds(*lines) - timed(calls))
    yield Job("`pccodec info`", partial(seconds, ["info", "coded.vpc"]))
    yield Job("`pccodec --help`", partial(seconds, ["--help"]))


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
    jobs = [job for name in options.only for job in parts[name](scans, options.objects)]
    rounds = [[job.measure() for job in jobs] for _ in range(options.repeats)]  # so that a slow spell spoils no job
    rows = [[job.name, timing.times(np.median(seconds, 0)), job.gpcc] for job, seconds in zip(jobs, zip(*rounds))]
    header = [f"Job (median of {options.repeats})", "Encode / decode (s)", "G-PCC (s)"]
    report.publish(options, "benchmarks.md", "times", report.table(header, rows))


if __name__ == "__main__":
    main()
