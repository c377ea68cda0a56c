"""The paper's Figure 4: the accuracy on decoded ModelNet10 clouds of a PointNet that was trained on original ones."""

from pathlib import Path

import numpy as np
import objects
import report
import torch
from matplotlib.figure import Figure
from objects import Objects
from pointnet import PointNet
from safetensors.torch import load_file, save_file

RATES = (0.06, 0.35, 1.0)


def classifier(cache: Path, training: Path | None, categories: np.ndarray) -> PointNet:
    torch.manual_seed(0)
    network = PointNet(len(categories))
    if cache.exists():
        network.load_state_dict(load_file(cache))
    elif training:
        examples = Objects.load(training)
        network.fit(examples.points, np.searchsorted(categories, examples.labels))
        save_file(network.state_dict(), cache)
    else:
        raise SystemExit(f"{cache} does not exist; give --train to make it")
    return network


def plot(rates: list[float], accuracies: list[float], original: float) -> Figure:
    figure = Figure((5.5, 3.4), layout="constrained")
    axis = figure.add_subplot(xscale="log", xlabel="Bits a point", ylabel="Accuracy (%)")
    axis.plot(rates, accuracies, "o-", label="Decoded")
    axis.axhline(original, color="k", linestyle="--", label="Original")
    axis.set_xticks(rates, [f"{rate:g}" for rate in rates])
    axis.set_ylim(min(*accuracies, original) - 3, max(*accuracies, original) + 2)
    axis.minorticks_off()
    axis.grid(alpha=0.3)
    axis.legend(frameon=False, loc="lower right")
    return figure


def main() -> None:
    parser = objects.parser(__doc__)
    parser.add_argument("classifier", type=Path, help="a file of weights, which is written if it does not exist")
    parser.add_argument("--train", type=Path, metavar="NPZ", help="ModelNet10's training clouds, to make that file")
    parser.add_argument("--rates", nargs="+", type=float, default=RATES)
    options = parser.parse_args()
    test = Objects.load(options.data / "modelnet10.npz", options.per_category)
    network = classifier(options.classifier, options.train, test.categories)
    clouds = [test.points, *(test.through_files(bpp)[1] for bpp in options.rates)]
    answers = [test.categories[network.classify(each)] for each in clouds]
    original, *decoded = (100 * np.mean(each == test.labels) for each in answers)
    rows = [["Original", f"{original:.1f}%"]] + [
        [test.rate_name(bpp), f"{accuracy:.1f}%", f"{accuracy - original:+.1f}", f"{np.mean(each == answers[0]):.1%}"]
        for bpp, accuracy, each in zip(options.rates, decoded, answers[1:])
    ]
    table = report.table([f"{len(test.labels)} objects", "Accuracy", "Change, points", "Same answer"], rows)
    picture = report.image(options, plot(options.rates, decoded, original), "classification", "Accuracy against rate")
    report.publish(options, "paper.md", "classification", picture, table)


if __name__ == "__main__":
    main()
