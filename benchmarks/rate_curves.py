"""Whether quality rises steadily with `--bpp`, and whether high rates beat the same bits spent on a plain grid."""

import anchors
import numpy as np
import report
from anchors import Scan
from round_trips import at_rate, d1_psnr

import pccodec

RATES = 8 * 2 ** (np.arange(-15, 1) / 2)  # half an octave apart, from 0.044 to 8
PLAIN_RATES = 3, 4, 6, 9
NEARLY_EXACT = 130  # dB: beyond this, only the rounding of floats is left
BOUNDS = 6  # tried at most, to find the plain grid that takes the same bits


def lossy(scan: Scan, bpp: float) -> tuple[float, float]:
    data, decoded = at_rate(scan.name, scan.cloud.xyz, bpp)
    return scan.bpp(len(data)), d1_psnr(scan.cloud, decoded, scan.peers["peak"])


def deepest_dip(scan: Scan) -> tuple[float, float]:
    """The rate that lies furthest under the chord between its neighbours, and by how many dB."""
    d1 = np.array([lossy(scan, rate)[1] for rate in RATES])
    report.progress(scan.name, d1.round(2))
    share = (RATES[1] - RATES[0]) / (RATES[2] - RATES[0])
    d1 = d1[d1 < NEARLY_EXACT]
    dips = d1[:-2] + share * (d1[2:] - d1[:-2]) - d1[1:-1]
    return RATES[1 + dips.argmax()], dips.max()


def lead_over_grid(scan: Scan, bpp: float) -> float | None:
    """In dB, over `max_error` with `any_order`, which is interpolated to the same size. None if either is exact."""
    (bpp, d1), peak, runs = lossy(scan, bpp), scan.peers["peak"], []
    if d1 > NEARLY_EXACT:
        return None
    bound = 3 * peak * 10 ** (-d1 / 20)  # at which a grid has about the same error
    for _ in range(BOUNDS):
        data = pccodec.encode(scan.cloud.xyz, max_error=bound, any_order=True)
        runs.append((scan.bpp(len(data)), d1_psnr(scan.cloud, pccodec.decode(data), peak)))
        rates, qualities = np.array(sorted(runs)).T
        if rates[0] <= bpp <= rates[-1]:
            break
        bound *= 2 ** np.clip(runs[-1][0] - bpp, -0.5, 0.5) * (1.03 if runs[-1][0] > bpp else 0.97)
    return None if qualities.max() > NEARLY_EXACT else d1 - np.interp(bpp, rates, qualities)


def row(scan: Scan) -> list[str]:
    (rate, dip), leads = deepest_dip(scan), [lead_over_grid(scan, bpp) for bpp in PLAIN_RATES]
    dipped = f"{dip:.2f} dB at {rate:.2g} bpp" if dip > 0 else "none"
    return [scan.name, dipped, *("exact" if lead is None else f"{lead:+.2f} dB" for lead in leads)]


def main() -> None:
    options = anchors.parser(__doc__).parse_args()
    header = ["Cloud", "Deepest dip", *(f"Lead at {bpp} bpp" for bpp in PLAIN_RATES)]
    report.publish(options, "benchmarks.md", "rate-curves", report.table(header, map(row, anchors.chosen(options))))


if __name__ == "__main__":
    main()
