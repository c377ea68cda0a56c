"""Exact geometry in any order, on the same cells as G-PCC's octree and RENO."""

from statistics import geometric_mean
from typing import NamedTuple

import anchors
import report
from anchors import Scan
from round_trips import exactly

from pccodec import PointCloud


class Result(NamedTuple):
    step: float
    bpp: float
    gpcc_bpp: float

    @property
    def ratio(self) -> float:
        return self.bpp / self.gpcc_bpp


def measure(scan: Scan, lowest: float, highest: float, check: bool) -> list[Result]:
    results = []
    for run in scan.runs("octree"):
        if lowest <= run["bpp"] <= highest:
            name, (cells, _) = f"{scan.name} at step {run['step']:.3g}", scan.cells(run["step"])
            if len(cells) != run["cells"]:
                raise SystemExit(f"{name}: {len(cells)} cells, but G-PCC coded {run['cells']}")
            data = exactly(name, PointCloud(cells), any_order=True, check=check)
            results.append(Result(run["step"], scan.bpp(len(data)), run["bpp"]))
            report.progress(name, f"{results[-1].bpp:.3f} bpp", f"{results[-1].ratio - 1:+.1%}")
    return results


def summary(ratios: list[float]) -> list[str]:
    return [f"{geometric_mean(ratios) - 1:+.1%}", f"{max(ratios) - 1:+.1%}"]


def against_gpcc(results: dict[str, list[Result]]) -> str:
    ratios = {name: [result.ratio for result in each] for name, each in results.items() if each}
    rows = [[name, *summary(each)] for name, each in ratios.items()]
    rows.append(["**All**", *(f"**{cell}**" for cell in summary([one for each in ratios.values() for one in each]))])
    return report.table(["Against G-PCC", "Mean", "Worst"], rows)


def whole_clouds(scans: list[Scan], results: dict[str, list[Result]]) -> str:
    rows = [
        [scan.name, *(f"{bpp:.3f}" for bpp in (result.bpp, exact["bpp"], scan.exact_run("draco")["bpp"]))]
        for scan in scans
        for result in results[scan.name]
        if (exact := scan.exact_run("octree")) and exact["step"] == result.step
    ]
    return report.table(["Every voxel, bpp", "pccodec", "G-PCC", "Draco"], rows) if rows else ""


def against_reno(scans: list[Scan], results: dict[str, list[Result]]) -> str:
    rows = []
    for scan in scans:
        reno = {run["step"]: run["bpp"] for run in scan.runs("reno")}
        if ratios := [result.bpp / reno[result.step] for result in results[scan.name] if result.step in reno]:
            rows.append([scan.name, *summary(ratios)])
    return report.table(["Against RENO", "Mean", "Worst"], rows) if rows else ""


def main() -> None:
    parser = anchors.parser(__doc__)
    parser.add_argument("--between", nargs=2, type=float, default=(0.1, 12), metavar="BPP", help="G-PCC's rates")
    parser.add_argument("--no-check", action="store_true", help="do not decode the files")
    options = parser.parse_args()
    scans = anchors.chosen(options)
    results = {scan.name: measure(scan, *options.between, check=not options.no_check) for scan in scans}
    tables = against_gpcc(results), whole_clouds(scans, results), against_reno(scans, results)
    rows = ([name, *(f"{value:.4g}" for value in result)] for name, each in results.items() for result in each)
    link = report.each_run(options, "exact-geometry", ["cloud", *Result._fields], rows)
    report.publish(options, "benchmarks.md", "exact-geometry", *tables, link)


if __name__ == "__main__":
    main()
