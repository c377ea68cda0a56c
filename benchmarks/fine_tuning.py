"""Fine-tune on one sensor's frames for ten CPU minutes, and measure the saving on other frames of that sensor.

python benchmarks/fine_tuning.py FRAMES OTHER_FRAME... [--minutes 10] [--max-error 0.02]
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

import pccodec
from pccodec.training.loop import train
from pccodec.training.settings import Limit, Settings

RATES = (0.05, 0.1, 0.35, 1.0, 2.0)
SHARES = {"cells": 0.5, "scaffold": 0.5}  # of the time


def fine_tune(frames: Path, minutes: float, folder: Path) -> Path:
    weights = None
    for network, share in SHARES.items():
        output, limit = folder / f"{network}.safetensors", Limit(minutes * share, clock=time.process_time)
        settings = Settings(network, validation=0)
        outcome = train(frames, output, settings, limit, weights=weights, device="cpu", overwrite=True, quiet=False)
        print(f"{network}: {outcome.progress.steps} steps in {outcome.progress.seconds:.0f} CPU seconds", flush=True)
        weights = output
    return output


def curve(xyz: np.ndarray, rates: tuple[float, ...], weights: Path | None) -> np.ndarray:
    """Rows of whole files' bpp and D1 PSNR."""
    files = [pccodec.encode(xyz, bpp=rate, weights=weights) for rate in rates]
    qualities = [pccodec.compare(xyz, pccodec.decode(data, weights=weights)).d1_psnr for data in files]
    return np.column_stack([[8 * len(data) / len(xyz) for data in files], qualities])


def report(frame: Path, weights: Path, max_error: float) -> None:
    xyz = pccodec.read(frame).xyz
    bundled, tuned = curve(xyz, (*RATES, 1.5 * RATES[-1]), None), curve(xyz, RATES, weights)
    ratios = tuned[:, 0] / np.exp(np.interp(tuned[:, 1], bundled[:, 1], np.log(bundled[:, 0])))
    print(f"\n| {frame.name} | Bundled | Fine-tuned | Bits saved at equal quality |\n|---|---|---|---|")
    for rate, before, after, ratio in zip(RATES, bundled[:, 1], tuned[:, 1], ratios):
        print(f"| {rate} bpp | {before:.2f} dB | {after:.2f} dB | {1 - ratio:.1%} |")
    print(f"| Geometric mean | | | {1 - np.exp(np.log(ratios).mean()):.1%} |")
    before, after = (
        8 * len(pccodec.encode(xyz, max_error=max_error, any_order=True, weights=w)) / len(xyz) for w in (None, weights)
    )
    print(f"| Within {max_error}, any order | {before:.3f} bpp | {after:.3f} bpp | {1 - after / before:.1%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("frames", type=Path, help="a folder of frames to train on")
    parser.add_argument("others", type=Path, nargs="+", help="frames to measure on")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--max-error", type=float, default=0.02)
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the weights")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        weights = fine_tune(options.frames, options.minutes, options.keep or Path(scratch))
        for frame in options.others:
            report(frame, weights, options.max_error)


if __name__ == "__main__":
    main()
