"""The paper's Figure 3: objects, and their reconstructions by networks trained with each of the two losses.

python benchmarks/reconstructions.py TRAINING_DATA OBJECTS.npz [--steps 80] [-o reconstructions.png]

Both networks continue from the bundled one, on the same examples.
"""

import argparse
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import torch
from scipy.spatial.transform import Rotation

import pccodec
from pccodec.training.distances import chamfer, earth_movers
from pccodec.training.loop import train
from pccodec.training.settings import Limit, Settings

BPP = 0.12  # low enough for the encoder to choose the shape network
LOSSES = {"chamfer": "CD-trained", "emd": "EMD-trained"}
SHOWN = 6
VIEW = Rotation.from_euler("yx", [-40, 25], degrees=True).as_matrix().T


def through_files(objects: np.ndarray, weights: Path) -> tuple[list[np.ndarray], int]:
    """The decoded objects, and how many of the files hold a shape rather than cells."""
    files = [pccodec.encode(xyz, bpp=BPP, weights=weights) for xyz in objects]
    return [pccodec.decode(data, weights=weights).xyz for data in files], sum(map(is_shape, files))


def is_shape(data: bytes) -> bool:
    return "shape" in str(pccodec.info(data))


def plot(rows: dict[str, list[np.ndarray]], output: Path) -> None:
    figure, axes = plt.subplots(len(rows), SHOWN, figsize=(2 * SHOWN, 2 * len(rows)), layout="constrained")
    for line, (name, clouds) in zip(axes, rows.items()):
        for axis, xyz in zip(line, clouds):
            seen = xyz @ VIEW
            x, y, depth = seen[seen[:, 2].argsort()].T
            axis.scatter(x, y, 2.5, depth, linewidths=0, vmin=-0.7, vmax=0.9)
            axis.set(xlim=(-1, 1), ylim=(-1, 1), xticks=[], yticks=[], aspect="equal", frame_on=False)
        line[0].set_ylabel(name)
    figure.savefig(output, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="a folder of objects to train on")
    parser.add_argument("objects", type=Path, help="`points` [n, 2048, 3] and `label`, to measure on")
    parser.add_argument("--steps", type=int, default=80)
    parser.add_argument("-o", "--output", type=Path, default=Path("reconstructions.png"))
    options = parser.parse_args()
    pack = np.load(options.objects)
    objects = pack["points"].astype(np.float32)
    _, firsts, counts = np.unique(pack["label"], return_index=True, return_counts=True)
    shown = firsts[np.argsort(-counts, kind="stable")[:SHOWN]]  # the first of each of the largest categories
    rows = {"Original": list(objects[shown])}
    print("| Network | CD x 100 | EMD x 100 | Files in shape mode |\n|---|---|---|---|")
    for loss, name in LOSSES.items():
        with tempfile.TemporaryDirectory() as scratch:
            weights, settings = Path(scratch, "weights"), Settings("shape", loss=loss, learning_rate=2e-4)
            train(options.data, weights, settings, Limit(steps=options.steps), quiet=False)
            decoded, shapes = through_files(objects, weights)
        rows[name] = [decoded[i] for i in shown]
        pairs = [(torch.from_numpy(a), torch.from_numpy(b)) for a, b in zip(objects, decoded)]
        cd, emd = (100 * np.mean([distance(*pair) for pair in pairs]) for distance in (chamfer, earth_movers))
        print(f"| {name} | {cd:.3f} | {emd:.2f} | {shapes} of {len(objects)} |", flush=True)
    plot(rows, options.output)


if __name__ == "__main__":
    main()
