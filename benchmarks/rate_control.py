"""The time, error and fill of `bpp` on objects, and its time on a large survey. It runs under any release."""

import argparse
import time
from pathlib import Path

import generated
import numpy as np
from scipy.spatial import cKDTree

import pccodec


def chamfer(first: np.ndarray, second: np.ndarray) -> float:
    return sum(np.mean(cKDTree(b).query(a)[0] ** 2) for a, b in ((first, second), (second, first)))


def objects(path: Path, bpp: float, step: int) -> None:
    clouds = np.load(path)["points"][::step]
    for xyz in clouds[:3]:
        pccodec.encode(xyz, bpp=bpp)  # loads the networks
    began = time.process_time()
    files = [pccodec.encode(xyz, bpp=bpp) for xyz in clouds]
    seconds = (time.process_time() - began) / len(clouds)
    error = np.mean([chamfer(xyz, pccodec.decode(file).xyz) for xyz, file in zip(clouds, files)])
    sizes = f"{min(map(len, files))} to {max(map(len, files))} of {bpp * clouds.shape[1] / 8:.1f} bytes"
    print(f"{len(clouds)} at {bpp:g} bpp: {1000 * seconds:.0f} CPU ms each, CD x 100 {100 * error:.4f}, {sizes}")


def survey(count: int, bpp: float) -> None:
    pccodec.decode(pccodec.encode(generated.cloud("survey", 10_000).xyz, bpp=bpp))
    xyz = generated.cloud("survey", count).xyz
    clocks = [(time.process_time(), time.perf_counter())]
    data = pccodec.encode(xyz, bpp=bpp)
    clocks.append((time.process_time(), time.perf_counter()))
    pccodec.decode(data)
    cpu, wall = np.diff([*clocks, (time.process_time(), time.perf_counter())], axis=0).T
    times = "{:.1f} / {:.1f} CPU s, {:.1f} / {:.1f} s".format(*cpu, *wall)
    print(f"{count:,} points at {8 * len(data) / count:.3f} bpp: {times}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("objects", type=Path, help="an .npz file with `points`")
    parser.add_argument("--rates", nargs="*", type=float, default=(0.1, 0.35, 1))
    parser.add_argument("--every", type=int, default=1, help="use only every nth object")
    parser.add_argument("--sizes", nargs="*", type=generated.size, default=(10**6, 10**7), help="of the survey")
    options = parser.parse_args()
    for bpp in options.rates:
        objects(options.objects, bpp, options.every)
    for count in options.sizes:
        survey(count, 2)


if __name__ == "__main__":
    main()
