"""Single LiDAR and depth frames against general compressors and G-PCC: sizes, and CPU times on one core."""

import json
import time
from pathlib import Path

import numpy as np
import report
from scipy.stats import gmean

import pccodec

LOSSLESS_PEERS = ("zstd", "pcodec", "cloudini", "file")
BOUNDS = {"gpcc_1mm": 0.00087, "gpcc_2cm": 0.02}  # the worst errors of G-PCC's grids, in metres
PASSES = 3


def lossless(cloud, fast):
    """Bits a point, and the least microseconds a point to encode and to decode."""
    seconds = []
    for _ in range(PASSES):
        began, data = time.process_time(), pccodec.encode(cloud, fast=fast)
        middle, back = time.process_time(), pccodec.decode(data)
        seconds.append((middle - began, time.process_time() - middle))
    columns = [(back.xyz, cloud.xyz), *((back.fields[name], values) for name, values in cloud.fields.items())]
    if any(got.tobytes() != wanted.tobytes() for got, wanted in columns):
        raise SystemExit("a frame was not lossless")
    return 8 * len(data) / len(cloud), *(1e6 * np.min(seconds, 0) / len(cloud))


def within(xyz, bound):
    data = pccodec.encode(xyz, max_error=bound)
    if np.linalg.norm(pccodec.decode(data).xyz.astype(float) - xyz, axis=1).max() > bound:
        raise SystemExit("a frame exceeded its bound")
    return 8 * len(data) / len(xyz)


def measure(path, peers):
    """Pairs of numbers: bits and their ratio to the peer's, or the two times."""
    cloud = pccodec.read(min(path.iterdir()) if path.is_dir() else path)
    best = min(peers[name] for name in LOSSLESS_PEERS if name in peers)
    pairs = []
    for fast in (False, True):
        bits, *times = lossless(cloud, fast)
        pairs += [(bits, bits / best), times]
    bounded = [(within(cloud.xyz, bound), peers[name]) for name, bound in BOUNDS.items() if name in peers]
    report.progress(path.stem)
    return [*pairs, *((bits, bits / peer) for bits, peer in bounded)]


def row(name, pairs):
    forms = ["{:.1f} ({:.2f})", "{:.1f} / {:.1f}"] * 2 + ["{:.1f} ({:.2f})"] * 2
    return [name, *(form.format(*pair) for form, pair in zip(forms, pairs))]


def main():
    parser = report.parser(__doc__)
    parser.add_argument("recorded", type=Path, help="a folder with anchors.json, lidar/ and depth/")
    options = parser.parse_args()
    anchors = json.loads((options.recorded / "anchors.json").read_text("utf-8"))
    lidar, depth = (
        {Path(name).stem: measure(options.recorded / name, peers) for name, peers in anchors.items() if kind in name}
        for kind in ("lidar/", "depth/")
    )
    rows = {**lidar, "**LiDAR, geometric mean**": gmean([*lidar.values()]), **depth}
    header = ["Frame", "Lossless", "µs", "Fast", "Fast: µs", "xyz within 0.87 mm", "xyz within 2 cm"]
    report.publish(options, "benchmarks.md", "frames", report.table(header, (row(*each) for each in rows.items())))


if __name__ == "__main__":
    main()
