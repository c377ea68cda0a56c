"""Fine-tune on one sensor's frames for ten CPU minutes, and measure the saving on other frames of that sensor."""

import tempfile
import time
from pathlib import Path

import numpy as np
import report
from round_trips import d1_psnr

import pccodec
from pccodec.training.loop import train
from pccodec.training.settings import Limit, Settings

RATES = (0.05, 0.1, 0.35, 1.0, 2.0)
SHARES = {"cells": 0.5, "scaffold": 0.5}  # of the time


def fine_tune(frames: Path, minutes: float, weights: Path) -> str:
    """Returns what was done, in words."""
    done = []
    for network, share in SHARES.items():
        settings, limit = Settings(network, validation=0), Limit(minutes * share, clock=time.process_time)
        start = weights if done else None
        outcome = train(
            frames, weights, settings, limit, weights=start, device="cpu", overwrite=True, report=report.progress
        )
        done.append(f"`{network}` took {outcome.progress.steps:,} steps in {outcome.progress.seconds:.0f} CPU seconds")
    return ", and ".join(done) + "."


def curve(xyz: np.ndarray, rates: tuple[float, ...], weights: Path | None) -> np.ndarray:
    """Rows of whole files' bpp and D1 PSNR."""
    files, peak = [pccodec.encode(xyz, bpp=rate, weights=weights) for rate in rates], float(np.ptp(xyz, axis=0).max())
    return np.array([(8 * len(x) / len(xyz), d1_psnr(xyz, pccodec.decode(x, weights=weights), peak)) for x in files])


def tabulate(frame: Path, weights: Path, max_error: float) -> str:
    xyz = pccodec.read(frame).xyz
    # The two outer rates let the bundled curve be interpolated at any quality that the tuned one reaches.
    bundled, tuned = curve(xyz, (RATES[0] / 1.5, *RATES, RATES[-1] * 1.5), None), curve(xyz, RATES, weights)
    ratios = tuned[:, 0] / np.exp(np.interp(tuned[:, 1], bundled[:, 1], np.log(bundled[:, 0])))
    rows = [
        [f"{rate:g} bpp", f"{before:.2f} dB", f"{after:.2f} dB", f"{1 - ratio:.1%}"]
        for rate, before, after, ratio in zip(RATES, bundled[1:, 1], tuned[:, 1], ratios)
    ]
    rows.append(["Geometric mean", "", "", f"{1 - np.exp(np.log(ratios).mean()):.1%}"])
    before, after = (
        8 * len(pccodec.encode(xyz, max_error=max_error, any_order=True, weights=w)) / len(xyz) for w in (None, weights)
    )
    rows.append(
        [f"Within {max_error:g}, any order", f"{before:.3f} bpp", f"{after:.3f} bpp", f"{1 - after / before:.1%}"]
    )
    return report.table([f"`{frame.stem}`", "Bundled", "Fine-tuned", "Bits saved at equal quality"], rows)


def main() -> None:
    parser = report.parser(__doc__)
    parser.add_argument("frames", type=Path, help="a folder of frames to train on")
    parser.add_argument("others", type=Path, nargs="+", help="frames to measure on")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--max-error", type=float, default=0.02)
    parser.add_argument("-o", "--output", type=Path, help="where to keep the weights")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        weights = options.output or Path(scratch, "weights")
        done = fine_tune(options.frames, options.minutes, weights)
        tables = [tabulate(frame, weights, options.max_error) for frame in options.others]
    report.publish(options, "paper-training.md", "fine-tuning", done, *tables)


if __name__ == "__main__":
    main()
