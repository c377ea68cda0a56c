"""Lossy geometry on real scans: D1 PSNR, the share of G-PCC's bits saved, and rate-distortion plots."""

import math
from statistics import geometric_mean
from typing import NamedTuple

import anchors
import numpy as np
import report
from anchors import Scan
from matplotlib.figure import Figure
from round_trips import at_rate, d1_psnr

RATES, HIGH_RATES = (0.05, 0.1, 0.35, 1.0, 2.0), (4.0, 8.0)  # the high ones are left out of the means over rates
GPCC = ("octree", "octree_fine", "trisoup")
PEERS = {"G-PCC": GPCC, "Draco": ("draco",), "RENO": ("reno",), "Pointsoup": ("pointsoup",)}
WIDEST_INTERPOLATION = 5  # the ratio of two rates
PLOT_COLUMNS, PLOTTED_RATES = 3, (0.03, 10)
PLOTTED_D1 = 90  # dB, at most: nearly exact runs would flatten the rest


class Result(NamedTuple):
    bpp: float
    d1: float
    ratio: float  # of our bits to G-PCC's


def gpcc_bpp(scan: Scan, d1: float) -> float:
    """The least that G-PCC could pay for this quality. Past its best lossy run it pays no more."""
    rates, qualities = scan.lossy_curve(*GPCC).T
    d1 = min(d1, qualities.max())
    between = [
        math.exp(np.interp(d1, qualities[[low, high]], np.log(rates[[low, high]])))
        for low in np.flatnonzero(qualities < d1)
        for high in np.flatnonzero(qualities > d1)
        if 1 < rates[high] / rates[low] < WIDEST_INTERPOLATION
    ]
    return min([*rates[qualities >= d1], *between])


def measure(scan: Scan, rates: list[float], best: bool) -> dict[float, Result]:
    exact, results = scan.exact_run("octree"), {}
    for rate in rates:
        if exact and rate >= exact["bpp"] / 2:  # anyone with that many bits would code the voxels exactly
            continue
        data, decoded = at_rate(scan.name, scan.cloud.xyz, rate, best=best)
        bpp, d1 = scan.bpp(len(data)), d1_psnr(scan.cloud, decoded, scan.peers["peak"])
        results[rate] = Result(bpp, d1, bpp / gpcc_bpp(scan, d1))
        report.progress(scan.name, f"{bpp:.4f} bpp", f"{d1:.2f} dB")
    return results


def mean_saving(results: list[Result]) -> str:
    return f"{1 - geometric_mean(result.ratio for result in results):.1%}" if results else ""


def tabulate(results: dict[str, dict[float, Result]], rates: list[float]) -> str:
    def cell(result: Result | None) -> str:
        quality = result and (f"{result.d1:.2f} dB" if result.d1 < math.inf else "exact")
        return f"{quality}, {1 - result.ratio:.0%}" if result else ""

    def counted(each: dict[float, Result]) -> list[Result]:
        return [result for rate, result in each.items() if rate not in HIGH_RATES]

    def line(name: str, by_rate: list[str], mean: str) -> list[str]:
        low = sum(rate not in HIGH_RATES for rate in rates)
        return [name, *by_rate[:low], mean, *by_rate[low:]]

    rows = [
        line(name, [cell(each.get(x)) for x in rates], mean_saving(counted(each))) for name, each in results.items()
    ]
    by_rate = [[each[rate] for each in results.values() if rate in each] for rate in rates]
    overall = mean_saving([result for each in results.values() for result in counted(each)])
    rows.append(line("**Mean saving**", [*map(mean_saving, by_rate)], f"**{overall}**"))
    return report.table(line("Cloud", [f"{rate:g} bpp" for rate in rates], "Mean saving"), rows)


def unbeaten(curve: np.ndarray) -> np.ndarray:
    """The runs that no cheaper one surpasses."""
    return curve[curve[:, 1] >= np.maximum.accumulate(curve[:, 1])]


def plot(scans: list[Scan], results: dict[str, dict[float, Result]]) -> Figure:
    rows = math.ceil(len(scans) / PLOT_COLUMNS)
    figure, lines = Figure((11, 2.9 * rows + 0.6), layout="constrained"), {}
    for index, scan in enumerate(scans):
        axis = figure.add_subplot(rows, PLOT_COLUMNS, index + 1, title=scan.name, xscale="log", xlim=PLOTTED_RATES)
        ours = np.array([result[:2] for result in results[scan.name].values() if result.d1 < math.inf]).reshape(-1, 2)
        curves = {"pccodec": ours} | {name: unbeaten(scan.lossy_curve(*keys)) for name, keys in PEERS.items()}
        for colour, (name, curve) in enumerate(curves.items()):
            (lines[name],) = axis.plot(*curve.T, f"{'osv^D'[colour]}-", color=f"C{colour}", markersize=3.5)
        shown = [d1 for curve in curves.values() for bpp, d1 in curve if PLOTTED_RATES[0] <= bpp <= PLOTTED_RATES[1]]
        axis.set(xlabel="Bits a point", ylabel="D1 PSNR (dB)", ylim=(min(shown) - 2, min(max(shown) + 2, PLOTTED_D1)))
        axis.xaxis.set_major_formatter("{x:g}")
        axis.grid(alpha=0.3)
    figure.legend(lines.values(), lines, loc="outside upper center", ncols=len(lines), frameon=False)
    return figure


def main() -> None:
    parser = anchors.parser(__doc__)
    parser.add_argument("--rates", nargs="+", type=float)
    parser.add_argument("--best", action="store_true", help="encode with it, which takes most of an hour")
    options = parser.parse_args()
    scans, rates = anchors.chosen(options), sorted(options.rates or (RATES if options.best else RATES + HIGH_RATES))
    results = {scan.name: measure(scan, rates, options.best) for scan in scans}
    table = tabulate(results, rates)
    if options.best:
        report.publish(options, "benchmarks.md", "scans-best", table)
        return
    picture = report.image(options, plot(scans, results), "scans", "D1 PSNR against rate, for each scan and codec")
    report.publish(options, "benchmarks.md", "scans", table, picture)


if __name__ == "__main__":
    main()
