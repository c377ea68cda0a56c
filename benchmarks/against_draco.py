"""The paper's Figure 5: point-to-point and point-to-plane error on objects, against Draco."""

import draco
import numpy as np
import objects
import report
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator
from objects import Objects
from round_trips import matched

RATES, DRACO_BITS = (0.1, 0.35, 1.0, 1.69, 4.0), range(2, 8)
ERRORS = ("Point to point", "Point to plane")


def curve_point(originals: Objects, bpp: np.ndarray, decoded: np.ndarray) -> np.ndarray:
    """The mean over categories of bpp and of the two RMS errors, each in its worse direction."""
    matchings = [matched(*pair) for pair in zip(originals.points, decoded)]
    errors = np.sqrt([(max(each.point_to_point()), max(each.point_to_plane())) for each in matchings])
    return originals.by_category(np.column_stack([bpp, errors])).mean(0)


def through_draco(originals: Objects, bits: int) -> tuple[np.ndarray, list[np.ndarray]]:
    files = [draco.encode(xyz, bits) for xyz in originals.points]
    return np.array([8 * len(data) / originals.points.shape[1] for data in files]), [*map(draco.decode, files)]


def plot(curves: dict[str, np.ndarray]) -> Figure:
    figure = Figure((9, 3.6), layout="constrained")
    for column, (axis, title) in enumerate(zip(figure.subplots(1, 2), ERRORS), 1):
        for (name, curve), marker in zip(curves.items(), "os"):
            axis.loglog(curve[:, 0], curve[:, column], f"{marker}-", label=name, markersize=4)
        axis.set(title=title, xlabel="Bits a point", ylabel="RMS error")
        for scale in (axis.xaxis, axis.yaxis):
            scale.set_major_locator(LogLocator(subs=(1, 2, 5)))
            scale.set_major_formatter("{x:g}")
            scale.set_minor_formatter("")
        axis.grid(alpha=0.3)
        axis.legend(frameon=False)
    return figure


def main() -> None:
    parser = objects.parser(__doc__)
    parser.add_argument("--rates", nargs="+", type=float, default=RATES)
    options = parser.parse_args()
    mixed = Objects.load(options.data / "mixed.npz", options.per_category)
    curves = {
        "pccodec": np.array([curve_point(mixed, *mixed.through_files(bpp)) for bpp in options.rates]),
        "Draco": np.array([curve_point(mixed, *through_draco(mixed, bits)) for bits in DRACO_BITS]),
    }
    settings = [f"pccodec, {mixed.rate_name(bpp)}" for bpp in options.rates]
    settings += [f"Draco, {bits} bits an axis" for bits in DRACO_BITS]
    rows = [
        [setting, f"{bpp:.3f}", *(f"{error:.4f}" for error in errors)]
        for setting, (bpp, *errors) in zip(settings, np.vstack([*curves.values()]))
    ]
    table = report.table([f"{len(mixed.labels)} objects", "bpp", *ERRORS], rows)
    picture = report.image(options, plot(curves), "against-draco", "Error against rate, for pccodec and Draco")
    report.publish(options, "paper.md", "against-draco", picture, table)


if __name__ == "__main__":
    main()
