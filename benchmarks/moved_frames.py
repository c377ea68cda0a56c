"""What ordinary handling adds to a LiDAR's or a depth camera's frame: bits a point, and CPU time."""

import time
from pathlib import Path

import numpy as np
import report
from scipy.spatial.transform import Rotation

import pccodec

BOUND = 0.001


def handlings(xyz, random):
    """Each one's points, and the error allowed."""
    turn = Rotation.random(random_state=random).as_matrix()
    shift, place = random.uniform(-2, 2, 3), np.append(random.uniform(2e5, 6e6, 2), 100)
    posed = (xyz @ turn.T + shift).astype("f4")
    return {
        "Other axes": (xyz[:, [2, 0, 1]] * np.float32([1, -1, -1]), None),
        "Half": (xyz[xyz[:, 0] > np.median(xyz[:, 0])], None),
        "Posed": (posed, None),
        "Posed, in doubles": (xyz @ turn.T + shift, None),
        "Two sensors": (np.concatenate([xyz, posed]), None),
        "On the map, within 1 mm": (xyz @ turn.T + place, BOUND),
    }


def cost(xyz, bound):
    """Bits and microseconds to encode, each a point."""
    began, data = time.process_time(), pccodec.encode(np.ascontiguousarray(xyz), max_error=bound)
    seconds = time.process_time() - began
    if np.linalg.norm(pccodec.decode(data).xyz.astype(float) - xyz, axis=1).max() > (bound or 0):
        raise SystemExit("a frame did not keep its promise")
    return np.array([8 * len(data), 1e6 * seconds]) / len(xyz)


def measure(path, random):
    xyz = pccodec.read(min(path.iterdir()) if path.is_dir() else path).xyz
    xyz = xyz[np.isfinite(xyz).all(1) & xyz.any(1)]
    plain = {bound: cost(xyz, bound) for bound in (None, BOUND)}
    report.progress(path.stem)
    changed = handlings(xyz, random).items()
    return {"As recorded": plain[None]} | {name: cost(*each) - [plain[each[1]][0], 0] for name, each in changed}


def main():
    parser = report.parser(__doc__)
    parser.add_argument("recorded", type=Path, help="a folder with lidar/ and depth/")
    options = parser.parse_args()
    paths = [path for kind in ("lidar", "depth") for path in sorted((options.recorded / kind).iterdir())]
    measure(paths[0], np.random.default_rng(0))  # loads the compiled code
    frames = {path.stem: measure(path, np.random.default_rng(seed)) for seed, path in enumerate(paths)}
    names, costs = list(frames[paths[0].stem]), np.array([list(each.values()) for each in frames.values()])
    bits = {"Bits a point, mean": costs[..., 0].mean(0), "Most": costs[..., 0].max(0)}
    rows = [[name, f"{row[0]:.1f}", *(f"{each:+.1f}" for each in row[1:])] for name, row in bits.items()]
    rows.append(["µs to encode, median", *(f"{each:.1f}" for each in np.median(costs[..., 1], 0))])
    runs = ([frame, name, f"{cost[0]:.2f}"] for frame, each in frames.items() for name, cost in each.items())
    link = report.each_run(options, "moved-frames", ["frame", "handling", "bits a point, or those added"], runs)
    report.publish(options, "benchmarks.md", "moved-frames", report.table(["", *names], rows), link)


if __name__ == "__main__":
    main()
