"""Time and peak memory of every feature, through the library and the command line, with Draco beside them."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import draco
import generated
import numpy as np
import report
import timing
from round_trips import check_budget

import pccodec

LOW_BPP, HIGH_BPP, DRACO_BITS = 0.2, 4, 14
OBJECT_POINTS, MOST_OBJECTS, ARCHIVE_BPP = 2048, 50, 0.15
FORMATS = {"binary PLY": "ply", "ASCII PLY": "ply", "LAS": "las", "LAZ": "laz", "PCD": "pcd", "NumPy": "npy"}
FORMATS |= {"text": "csv", "KITTI": "bin"}


class Job(NamedTuple):
    """Calls and commands run in order: one alone, or the way in and then the way out."""

    name: str
    calls: list[Callable[[], object]]
    commands: list[list[object]]
    bpp: Callable[[], float] | None = None


@dataclass(frozen=True)
class Subject:
    kind: str
    cloud: pccodec.PointCloud
    folder: Path

    @property
    def source(self) -> Path:
        return self.folder / "source.ply"

    def bpp(self, path: Path) -> float:
        return 8 * path.stat().st_size / len(self.cloud)


def flags(request: dict[str, Any]) -> list[str]:
    words = [(f"--{name.replace('_', '-')}", value) for name, value in request.items()]
    return [flag if value is True else f"{flag}={value}" for flag, value in words]


def coding(subject: Subject, **request: Any) -> Job:
    coded = subject.folder / "coded.vpc"

    def bpp() -> float:
        if "bpp" in request:
            check_budget(subject.kind, coded.stat().st_size, len(subject.cloud), request["bpp"])
        return subject.bpp(coded)

    return Job(
        f"`{' '.join(flags(request | {'max_error': 'E'} if 'max_error' in request else request))}`",
        [lambda: coded.write_bytes(pccodec.encode(subject.cloud, **request)), partial(pccodec.decode, coded)],
        [["encode", subject.source, "-fo", coded, *flags(request)], ["decode", coded, "-f"]],
        bpp,
    )


def max_error(subject: Subject) -> float:
    """About a tenth of the distance between neighbours."""
    return float(f"{np.ptp(subject.cloud.xyz, axis=0).max() / len(subject.cloud) ** 0.5 / 10:.1g}")


def main_rows(subject: Subject) -> Iterator[Job]:
    coded = subject.folder / "coded.drc"
    xyz = (subject.cloud.xyz - subject.cloud.xyz.min(0)).astype(np.float32)  # Draco has no doubles
    calls = [lambda: coded.write_bytes(draco.encode(xyz, DRACO_BITS)), lambda: draco.decode(coded.read_bytes())]
    yield Job(f"DracoPy, geometry, {DRACO_BITS} bits an axis", calls, [], partial(subject.bpp, coded))
    yield coding(subject, bpp=LOW_BPP, geometry_only=True)
    yield coding(subject, max_error=max_error(subject), geometry_only=True)
    yield coding(subject, lossless=True)


def rates(subject: Subject) -> Iterator[Job]:
    yield coding(subject, bpp=HIGH_BPP / 2, geometry_only=True)
    yield coding(subject, bpp=HIGH_BPP)
    yield coding(subject, max_error=max_error(subject), any_order=True, geometry_only=True)
    yield coding(subject, max_error=max_error(subject))
    yield coding(subject, lossless=True, any_order=True)


def tools(subject: Subject) -> Iterator[Job]:
    coded, half = subject.folder / "coded.vpc", HIGH_BPP / 2
    coded.write_bytes(pccodec.encode(subject.cloud, bpp=HIGH_BPP))
    yield Job("`truncate`", [partial(pccodec.truncate, coded, half)], [["truncate", coded, "-f", "--bpp", half]])
    yield Job("`compare`", [partial(pccodec.compare, subject.cloud, coded)], [["compare", subject.source, coded]])
    yield Job("`verify`", [partial(pccodec.verify, coded)], [["verify", coded]])
    yield Job("`info`", [partial(pccodec.info, coded)], [["info", coded]])


def formats(subject: Subject) -> Iterator[Job]:
    coded = subject.folder / "coded.vpc"
    for name, suffix in FORMATS.items():
        path, ascii = subject.folder / f"format.{suffix}", name == "ASCII PLY"
        write = partial(pccodec.write, path, subject.cloud, ascii=ascii)
        calls = [lambda path=path: np.array(pccodec.read(path)), write]  # a mapped file is read only when touched
        commands = [["encode", path, "-fo", coded], ["decode", coded, "-fo", path, *["--ascii"] * ascii]]
        if name == "KITTI":  # which is read but not written
            np.column_stack([subject.cloud.xyz, subject.cloud.fields["intensity"]]).astype("<f4").tofile(path)
            del calls[1], commands[1]
        else:
            write()
        yield Job(f"File: {name}", calls, commands, partial(subject.bpp, path))


def archives(subject: Subject) -> Iterator[Job]:
    count = min(max(len(subject.cloud) // OBJECT_POINTS, 1), MOST_OBJECTS)
    points = max(len(subject.cloud) // MOST_OBJECTS, OBJECT_POINTS)
    clouds = [generated.cloud(subject.kind, points, seed).xyz for seed in range(count)]
    members, coded = subject.folder / "members", subject.folder / "archive.vpc"
    members.mkdir()
    for index, xyz in enumerate(clouds):
        pccodec.write(members / f"{index}.ply", pccodec.PointCloud(xyz))
    yield Job(
        f"Archive of up to {MOST_OBJECTS} clouds, `--bpp={ARCHIVE_BPP}`",
        [lambda: coded.write_bytes(pccodec.encode_archive(clouds, bpp=ARCHIVE_BPP)), lambda: [*pccodec.Archive(coded)]],
        [["encode", members, "-fo", coded, "--bpp", ARCHIVE_BPP], ["decode", coded, "-o", f"{members}-decoded/"]],
        lambda: 8 * coded.stat().st_size / (count * points),
    )


GROUPS = {"main": main_rows, "rates": rates, "tools": tools, "formats": formats, "archives": archives}


class Result(NamedTuple):
    kind: str
    points: int
    job: str
    bpp: str
    library: list[timing.Cost]
    command_line: list[timing.Cost]


def measure(kind: str, count: int, groups: list[str], with_commands: bool) -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as scratch:
        subject = Subject(kind, generated.cloud(kind, count), Path(scratch))
        pccodec.write(subject.source, subject.cloud)
        for job in (job for group in groups for job in GROUPS[group](subject)):
            library, bpp = [timing.of_call(call) for call in job.calls], f"{job.bpp():.2f}" if job.bpp else ""
            commands = [timing.of_command(*arguments) for arguments in job.commands if with_commands]
            report.progress(count, job.name, bpp, *timing.cells(library), *timing.cells(commands))
            yield Result(kind, count, job.name, bpp, library, commands)


def summary(results: list[Result]) -> str:
    """At the largest size. Formats have no rows here."""
    largest = max(result.points for result in results)
    rows = [
        [result.job, timing.cells(result.library)[0], *timing.cells(result.command_line)]
        for result in results
        if result.points == largest and not result.job.startswith("File:")
    ]
    header = [f"`{results[0].kind}`, {largest:,} points", "Library (s)", "Command line (s)", "Its peak (MB)"]
    return report.table(header, rows)


def csv_rows(result: Result) -> Iterator[list[object]]:
    for through, costs in (("library", result.library), ("command line", result.command_line)):
        for way, cost in zip(("in", "out"), costs):
            job = result.job.replace("`", "")
            yield [*result[:2], job, result.bpp, through, way, f"{cost.seconds:.4g}", round(cost.megabytes)]


def main() -> None:
    parser = report.parser(__doc__)
    parser.add_argument(
        "--sizes", nargs="+", type=generated.size, default=(2000, 10**5, 10**6, 10**7), help="such as 2k"
    )
    parser.add_argument("--kinds", nargs="+", choices=generated.KINDS, default=["survey"])
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=list(GROUPS), help="only these rows")
    parser.add_argument("--library-only", action="store_true", help="skip the command line")
    options = parser.parse_args()
    timing.warm_up()
    kinds = [
        [
            each
            for count in sorted(options.sizes)
            for each in measure(kind, count, options.only, not options.library_only)
        ]
        for kind in options.kinds
    ]
    header = "kind", "points", "job", "bpp", "through", "way", "seconds", "megabytes"
    rows = (row for results in kinds for result in results for row in csv_rows(result))
    tables = *map(summary, kinds), report.each_run(options, "features", header, rows)
    report.publish(options, "benchmarks.md", "features", *tables)


if __name__ == "__main__":
    main()
