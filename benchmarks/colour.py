"""Colour on exact voxels: bits against G-PCC's at equal Y PSNR, and lossless."""

from statistics import geometric_mean

import anchors
import numpy as np
import report
from anchors import Scan
from round_trips import at_rate, exactly
from scipy.interpolate import make_interp_spline

import pccodec

CHANNELS = ("red", "green", "blue")
BT709 = np.array([[0.2126, 0.7152, 0.0722], [-0.114572, -0.385428, 0.5], [0.5, -0.454153, -0.045847]])
SPARE_BYTES = 32  # the header grows with the fields' names


def voxelised(scan: Scan, step: float) -> pccodec.PointCloud:
    cells, homes = scan.cells(step)
    means = {name: np.bincount(homes, scan.cloud.fields[name]) / np.bincount(homes) for name in CHANNELS}
    return pccodec.PointCloud(
        cells.astype(np.float32), {name: np.rint(v).astype(np.uint8) for name, v in means.items()}
    )


def colour_bytes(data: bytes) -> int:
    return pccodec.info(data)["parts"]["fields"]


def ycbcr_psnr(name: str, voxels: pccodec.PointCloud, decoded: pccodec.PointCloud) -> np.ndarray:
    before, after = (cloud[np.lexsort(cloud.xyz.T)] for cloud in (voxels, decoded))
    if not np.array_equal(before.xyz, after.xyz):
        raise SystemExit(f"{name}: the geometry is not exact, though its share of the budget would hold it")
    errors = BT709 @ [before.fields[channel].astype(float) - after.fields[channel] for channel in CHANNELS]
    return 10 * np.log10(255**2 / np.mean(errors**2, 1))


def gpcc_at(scan: Scan, y_psnr: float) -> tuple[float, float, float]:
    """G-PCC's bpp, Cb PSNR and Cr PSNR at this Y PSNR. Past its runs, the last two set the slope."""
    runs = sorted(scan.runs("gpcc_colour"), key=lambda run: run["y_psnr"])
    values = [(np.log(run["bpp"]), run["cb_psnr"], run["cr_psnr"]) for run in runs]
    log_bpp, cb, cr = make_interp_spline([run["y_psnr"] for run in runs], values, k=1)(y_psnr)
    return np.exp(log_bpp), cb, cr


def measure(scan: Scan, qps: list[int] | None) -> tuple[list[list[str]], list[str]]:
    """A row for each lossy rate, and one that sums them up beside the lossless rate."""
    (lossless,) = scan.runs("gpcc_colour_lossless")
    voxels, rows, ratios = voxelised(scan, lossless["step"]), [], []
    whole = exactly(scan.name, voxels, any_order=True)
    geometry_bytes = len(whole) - colour_bytes(whole) + SPARE_BYTES
    for run in scan.runs("gpcc_colour"):
        if qps and run["qp"] not in qps:
            continue
        budget = geometry_bytes + run["attribute_bytes"]
        data, decoded = at_rate(scan.name, voxels, 8 * budget / len(voxels), field_share=1 - geometry_bytes / budget)
        bpp, (y, cb, cr) = scan.bpp(colour_bytes(data)), ycbcr_psnr(scan.name, voxels, decoded)
        gpcc_bpp, gpcc_cb, gpcc_cr = gpcc_at(scan, y)
        ratios.append(bpp / gpcc_bpp)
        decibels = f"{cb - gpcc_cb:.1f}", f"{cr - gpcc_cr:.1f}"
        rows.append([scan.name, f"{y:.2f}", f"{bpp:.3f}", f"{gpcc_bpp:.3f}", *decibels])
        report.progress(*rows[-1])
    ours, theirs = scan.bpp(colour_bytes(whole)), lossless["bpp"]
    lossy = f"{geometric_mean(ratios) - 1:+.1%}", f"{max(ratios) - 1:+.1%}"
    return rows, [scan.name, *lossy, f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs - 1:+.1%}"]


def main() -> None:
    parser = anchors.parser(__doc__)
    parser.add_argument("--qps", nargs="+", type=int, metavar="QP", help="only the rates of these G-PCC settings")
    options = parser.parse_args()
    results = [measure(scan, options.qps) for scan in anchors.chosen(options) if scan.runs("gpcc_colour")]
    summary = report.table(
        ["Cloud", "Lossy bits against G-PCC, mean", "Worst", "Lossless, bpp", "G-PCC, bpp", "Against G-PCC"],
        [row for _, row in results],
    )
    header = "cloud", "y_psnr", "bpp", "gpcc_bpp", "cb_db_over_gpcc", "cr_db_over_gpcc"
    each_rate = report.each_run(options, "colour", header, (row for rows, _ in results for row in rows))
    report.publish(options, "benchmarks.md", "colour", summary, each_rate)


if __name__ == "__main__":
    main()
