"""Clouds as data sets and tools ship them, against the best general compressor: sizes, and CPU times on one core."""

import json
from pathlib import Path

import numpy as np
import report
from frames import LOSSLESS_PEERS, lossless, pcodec_times
from scipy.stats import gmean

import pccodec


def measure(path, peers):
    cloud = pccodec.read(path)
    best = min(peers[name] for name in (*LOSSLESS_PEERS, "laz") if name in peers)
    (bits, times), (fast_bits, _) = lossless(cloud), lossless(cloud, fast=True)
    report.progress(path.name)
    return np.array([bits, bits / best, fast_bits / best, *times, *pcodec_times(cloud)])


def row(name, numbers):
    bits, ratio, fast, *times = numbers
    return [name, f"{bits:.1f} ({ratio:.2f})", f"{fast:.2f}", "{:.1f} / {:.1f}".format(*times)]


def main():
    parser = report.parser(__doc__)
    parser.add_argument("recorded", type=Path, help="a folder with anchors.json and wild/")
    options = parser.parse_args()
    anchors = json.loads((options.recorded / "anchors.json").read_text("utf-8"))
    rows = {Path(name).name: measure(options.recorded / name, x) for name, x in anchors.items() if "wild/" in name}
    rows["**Geometric mean**"] = mean = gmean(list(rows.values()))
    table = report.table(["File", "Lossless", "`--fast`", "µs"], (row(*each) for each in rows.items()))
    report.publish(options, "benchmarks.md", "held", table, "pcodec takes {:.2f} / {:.2f} µs.".format(*mean[-2:]))


if __name__ == "__main__":
    main()
