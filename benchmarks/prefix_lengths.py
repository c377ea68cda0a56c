"""The paper's Figure 6: error against the number of latents kept, with and without the weighted entropy.

The bundled network has its order already, so the four variants are small networks trained from the same random start.
"""

from pathlib import Path

import numpy as np
import report
import torch
from matplotlib.figure import Figure
from objects import Objects

from pccodec.models import Networks
from pccodec.models.shape import PAPER, Layout, ShapeModel, farthest_first
from pccodec.training import datasets, stepping
from pccodec.training.distances import chamfer
from pccodec.training.optimiser import Optimiser
from pccodec.training.samples import Samples
from pccodec.training.settings import PAPER_B, Limit, Progress, Settings
from pccodec.training.shape import ShapeObjective, logistic_bits

SMALL = Layout(
    latents=64,
    neighbours=(4, 8),
    fine=(16, 16),
    coarse=(32, 32),
    whole=(64, 128),
    every=(32, 64),
    compress=128,
    expand=(128, 64),
    width=16,
    blocks=0,
)
B = PAPER_B * PAPER.latents / SMALL.latents  # the weights fall as far along this vector as along the paper's
VARIANTS = {
    "Flat entropy": (0, False),
    "Weighted entropy (the paper)": (B, False),
    "Flat entropy, random prefixes": (0, True),
    "Weighted entropy, random prefixes": (B, True),
}
STEP = 0.5
SHARES = 2.0 ** np.arange(-5, 0.1, 0.5)  # of the vector


def trained(samples: Samples, b: float, random_prefixes: bool, steps: int) -> ShapeModel:
    settings = Settings(
        "shape", scratch=True, entropy_b=b, random_prefixes=random_prefixes, batch=8, learning_rate=4e-3
    )
    torch.manual_seed(settings.seed)
    model = ShapeModel(SMALL)
    for _ in stepping.steps(
        ShapeObjective(model, settings), Optimiser(model, settings), samples, Limit(steps=steps), Progress()
    ):
        pass
    return model.eval()


@torch.no_grad()
def curve(model: ShapeModel, xyz: torch.Tensor, as_trained_whole: bool) -> np.ndarray:
    """Rows of latents kept, their mean ideal bits and the mean Chamfer distance x 100."""
    step, latents, rows = torch.full([len(xyz)], STEP), model.prior.shape[1], []
    latent = (torch.cat([model.encoder(some) for some in xyz.split(16)]) / STEP).round() * STEP
    bits = logistic_bits(model.prior, latent, step).mean(0).cumsum(0)
    for prefix in np.rint(SHARES * latents).astype(int):
        # A decoder that was never told another length would only be confused by one.
        told = torch.full_like(step, latents if as_trained_whole else prefix)
        decoded = model.decoder(latent * (torch.arange(latents) < prefix), step, told)[0]
        rows.append((prefix, bits[prefix - 1], 100 * np.mean([*map(chamfer, decoded, xyz)])))
    return np.array(rows)


def plot(small: dict[str, np.ndarray], bundled: np.ndarray) -> Figure:
    figure = Figure((12, 3.8), layout="constrained")
    axes = figure.subplots(1, 3)
    for name, rows in small.items():
        for axis, column in zip(axes, (0, 1)):
            axis.plot(rows[:, column], rows[:, 2], ".-", label=name)
    axes[2].plot(bundled[:, 0], bundled[:, 2], "k.-")
    titles = "Small networks", "The same, by rate", "The bundled network"
    for axis, title, label in zip(axes, titles, ("Latents kept", "Bits", "Latents kept")):
        axis.set(title=title, xlabel=label, ylabel="Chamfer distance x 100", ylim=0)
        axis.grid(alpha=0.3)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    return figure


def main() -> None:
    parser = report.parser(__doc__)
    parser.add_argument("data", type=Path, help="a folder of objects to train on")
    parser.add_argument("objects", type=Path, help="an .npz file with `points` and `label` to measure on")
    parser.add_argument("--steps", type=int, default=500)
    options = parser.parse_args()
    samples = Samples(datasets.load(options.data).items)
    xyz = farthest_first(torch.from_numpy(Objects.load(options.objects, per_category=5).points))
    small = {
        name: curve(trained(samples, b, random_prefixes, options.steps), xyz, not random_prefixes)
        for name, (b, random_prefixes) in VARIANTS.items()
    }
    bundled = curve(Networks().shape, xyz, False)
    table = report.table(
        ["CD x 100 (bits)", "1/16 kept", "1/8", "1/4", "1/2", "All"],
        [
            [name, *(f"{error:.3f} ({bits:.0f})" for _, bits, error in rows[2::2])]
            for name, rows in (small | {"The bundled network": bundled}).items()
        ],
    )
    image = report.image(options, plot(small, bundled), "prefix-lengths", "Error against the number of latents kept")
    report.publish(options, "paper-training.md", "prefix-lengths", image, table)


if __name__ == "__main__":
    main()
