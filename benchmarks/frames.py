"""Single LiDAR and depth frames against general compressors and G-PCC: sizes, and CPU times on one core."""

import json
import time
from pathlib import Path

import numpy as np
import report
from pcodec import ChunkConfig, standalone
from scipy.stats import gmean

import pccodec

LOSSLESS_PEERS = ("zstd", "pcodec", "cloudini", "file")
BOUNDS = {"gpcc_1mm": 0.00087, "gpcc_2cm": 0.02}  # the worst errors of G-PCC's grids, in metres
PASSES = 3


def round_trip(encode, decode, points):
    """What they give, and the least microseconds a point that each takes."""
    seconds = []
    for _ in range(PASSES):
        began, data = time.process_time(), encode()
        middle, back = time.process_time(), decode(data)
        seconds.append((middle - began, time.process_time() - middle))
    return data, back, 1e6 * np.min(seconds, 0) / points


def lossless(cloud, **options):
    """Bits a point, and times."""
    data, back, times = round_trip(lambda: pccodec.encode(cloud, **options), pccodec.decode, len(cloud))
    columns = [(back.xyz, cloud.xyz), *((back.fields[name], values) for name, values in cloud.fields.items())]
    if any(got.tobytes() != wanted.tobytes() for got, wanted in columns):
        raise SystemExit("a frame was not lossless")
    return 8 * len(data) / len(cloud), times


def within(xyz, bound):
    data, back, times = round_trip(lambda: pccodec.encode(xyz, max_error=bound), pccodec.decode, len(xyz))
    if np.linalg.norm(back.xyz.astype(float) - xyz, axis=1).max() > bound:
        raise SystemExit("a frame exceeded its bound")
    return 8 * len(data) / len(xyz), times


def pcodec_times(cloud):
    columns = [
        np.ascontiguousarray(x, "u2" if x.itemsize == 1 else None) for x in (*cloud.xyz.T, *cloud.fields.values())
    ]
    return round_trip(
        lambda: [standalone.simple_compress(column, ChunkConfig()) for column in columns],
        lambda files: [*map(standalone.simple_decompress, files)],
        len(cloud),
    )[2]


def measure(path, peers):
    """Pairs of numbers for a row: bits and their ratio to the peer's, or the two times. Then the times to compare."""
    cloud = pccodec.read(min(path.iterdir()) if path.is_dir() else path)
    best = min(peers[name] for name in LOSSLESS_PEERS if name in peers)
    bits, times = lossless(cloud)
    pairs, compared = [(bits, bits / best), times], {"Lossless": (times, pcodec_times(cloud))}
    for name in (name for name in BOUNDS if name in peers):
        bits, times = within(cloud.xyz, BOUNDS[name])
        pairs.append((bits, bits / peers[name]))
        compared[f"xyz within {1000 * BOUNDS[name]:g} mm"] = times, 1e6 * np.array(peers[f"{name}_s"]) / len(cloud)
    report.progress(path.stem)
    return pairs, compared


def beside_peers(frames):
    rows = [[job, *("{:.2f} / {:.2f}".format(*x) for x in gmean([each[job] for each in frames]))] for job in frames[0]]
    return report.table(["LiDAR, mean µs", "pccodec", "pcodec if lossless, else G-PCC"], rows)


def row(name, pairs):
    forms = ["{:.1f} ({:.2f})", "{:.1f} / {:.1f}"] + ["{:.1f} ({:.2f})"] * 2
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
    frames, compared = zip(*lidar.values())
    rows = {**dict(zip(lidar, frames)), "**LiDAR, geometric mean**": gmean(frames)}
    rows |= {name: pairs for name, (pairs, _) in depth.items()}
    header = ["Frame", "Lossless", "µs", "xyz within 0.87 mm", "xyz within 2 cm"]
    table = report.table(header, (row(*each) for each in rows.items()))
    report.publish(options, "benchmarks.md", "frames", table, beside_peers(compared))


if __name__ == "__main__":
    main()
