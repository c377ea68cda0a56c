"""CUDA beside the CPU: times, and that each decodes the other's files to the same points."""

import argparse
from functools import partial

import generated
import numpy as np
import report
import timing
import torch

import pccodec

DEVICES = ("cpu", "cuda")


def costs(cloud: pccodec.PointCloud, bpp: float, device: str) -> str:
    files = []
    encoding = timing.seconds_of(lambda: files.append(pccodec.encode(cloud, bpp, geometry_only=True, device=device)))
    decoding = timing.seconds_of(partial(pccodec.decode, files[0], device=device))
    if not np.array_equal(*(pccodec.decode(files[0], device=each).xyz for each in DEVICES)):
        raise SystemExit(f"a file coded on {device} decodes differently on the two devices")
    return timing.times([encoding, decoding])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", default=("20k", "100k", "1M"))
    parser.add_argument("--rates", nargs="+", type=float, default=(0.35, 2))
    options, rows = parser.parse_args(), []
    for device in DEVICES:
        for bpp in options.rates:
            costs(generated.cloud("knot", 20_000, seed=1), bpp, device)  # loads the networks and the kernels
    for size in options.sizes:
        cloud = generated.cloud("knot", generated.size(size))
        for bpp in options.rates:
            rows.append([size, f"{bpp:g}", *(costs(cloud, bpp, device) for device in DEVICES)])
            report.progress(*rows[-1])
    header = ["Points", "bpp", f"CPU, {torch.get_num_threads()} threads, s", f"{torch.cuda.get_device_name()}, s"]
    print(report.table(header, rows))


if __name__ == "__main__":
    main()
