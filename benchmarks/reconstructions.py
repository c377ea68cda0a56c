"""The paper's Figure 3: objects, and their reconstructions by networks trained with each of the two losses.

Both networks continue from the bundled one, on the same examples.
"""

import tempfile
from pathlib import Path

import numpy as np
import report
from matplotlib.figure import Figure
from object_quality import earth_movers
from objects import Objects
from round_trips import matched
from scipy.spatial.transform import Rotation

import pccodec
from pccodec.training.loop import train
from pccodec.training.settings import Limit, Settings

BPP = 0.12  # low enough for the encoder to choose the shape network for most objects
LOSSES = {"chamfer": "CD-trained", "emd": "EMD-trained"}
SHOWN = 6
VIEW = Rotation.from_euler("yx", [-40, 25], degrees=True).as_matrix().T


def through_files(objects: np.ndarray, weights: Path) -> dict[int, np.ndarray]:
    """The decoded objects by number. Those coded as cells owe nothing to the loss, and are left out."""
    files = enumerate(pccodec.encode(xyz, bpp=BPP, weights=weights) for xyz in objects)
    return {i: pccodec.decode(data, weights=weights).xyz for i, data in files if pccodec.info(data)["mode"] == "shape"}


def plot(rows: dict[str, list[np.ndarray]]) -> Figure:
    figure = Figure((2 * SHOWN, 2 * len(rows)), layout="constrained")
    for line, (name, clouds) in zip(figure.subplots(len(rows), SHOWN), rows.items()):
        for axis, xyz in zip(line, clouds):
            seen = xyz @ VIEW
            x, y, depth = seen[seen[:, 2].argsort()].T
            axis.scatter(x, y, 2.5, depth, linewidths=0, vmin=-0.7, vmax=0.9)
            axis.set(xlim=(-1, 1), ylim=(-1, 1), xticks=[], yticks=[], aspect="equal", frame_on=False)
        line[0].set_ylabel(name)
    return figure


def main() -> None:
    parser = report.parser(__doc__)
    parser.add_argument("data", type=Path, help="a folder of objects to train on")
    parser.add_argument("objects", type=Path, help="an .npz file with `points` and `label` to measure on")
    parser.add_argument("--steps", type=int, default=100)
    options = parser.parse_args()
    originals = Objects.load(options.objects, per_category=2).points
    decoded = {}
    for loss, name in LOSSES.items():
        with tempfile.TemporaryDirectory() as scratch:
            weights, settings = Path(scratch, "weights"), Settings("shape", loss=loss, batch=8, learning_rate=2e-4)
            train(options.data, weights, settings, Limit(steps=options.steps), report=report.progress)
            decoded[name] = through_files(originals, weights)
    common = [i for i in range(len(originals)) if all(i in clouds for clouds in decoded.values())]
    shown = [common[i * len(common) // SHOWN] for i in range(SHOWN)]
    pictures, rows = {"Original": list(originals[shown])}, []
    for name, clouds in decoded.items():
        pictures[name] = [clouds[i] for i in shown]
        chamfer = np.mean([sum(matched(originals[i], clouds[i]).point_to_point()) for i in common])
        emd = np.mean([earth_movers(originals[i], clouds[i]) for i in common])
        rows.append([name, f"{100 * chamfer:.3f}", f"{100 * emd:.2f}"])
    table = report.table([f"{len(common)} of {len(originals)} objects", "CD x 100", "EMD x 100"], rows)
    image = report.image(options, plot(pictures), "reconstructions", "Originals and their reconstructions")
    report.publish(options, "paper-training.md", "reconstructions", image, table)


if __name__ == "__main__":
    main()
