"""`pccodec compare`"""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pccodec.cli import options
from pccodec.cli.console import printable, show_table
from pccodec.cli.streams import output_from

if TYPE_CHECKING:
    from matplotlib.figure import Figure

peak_option = click.option("--peak", type=float, help="The PSNRs' peak.  [default: the original's longest side]")

_MEASURES = {
    "rmse": "RMSE {:.4g}",
    "wrong": "{:.2%} wrong",
    "degrees": "{:.3g} degrees",
    "wrong_finite": "{:.2%} wrongly finite or not",
}


def decibels(value: float | None) -> str:
    return "exact" if value is None else f"{value:.2f} dB"


def _rows(facts: dict[str, Any]) -> dict[str, object]:
    rows: dict[str, object] = {"points": f"{facts['points']:,} and {facts['decoded_points']:,}"}
    if facts["bytes"]:
        rows["size"] = f"{facts['bytes']:,} bytes, {facts['bpp']:.4g} bpp"
    rows |= {
        "Chamfer (CD)": f"{facts['chamfer']:.4g}",
        "F-score": f"{facts['f_score']:.4f} within {facts['f_score_threshold']:.4g}",
        "Hausdorff": f"{facts['hausdorff']:.4g}",
    }
    if facts["paired"]:
        rows["one for one"] = f"no point moved more than {facts['greatest_move']:.4g}"
    if facts["peak"]:
        rows |= {
            "D1 PSNR": f"{decibels(facts['d1_psnr'])}, peak {facts['peak']:.6g}",
            "D2 PSNR": decibels(facts["d2_psnr"]),
        }
    if "y_psnr" in facts:
        rows["Y PSNR"] = decibels(facts["y_psnr"])
    for name, errors in facts["fields"].items():
        rows[f"  {name}"] = ", ".join(
            _MEASURES[key].format(value) for key, value in errors.items() if value is not None
        )
    return rows


def _titles(original: str, other: str, facts: dict[str, Any]) -> list[str]:
    rate = f"{facts['bpp']:.3g} bpp" if facts["bpp"] else f"{facts['decoded_points']:,} points"
    quality = f", D1 {decibels(facts['d1_psnr'])}" if facts["peak"] else ""
    first, second = (printable(Path(name).name) for name in (original, other))
    return [f"{first}\n{facts['points']:,} points", f"{second}\n{rate}{quality}"]


@contextmanager
def plotting(name: str | None, sources: Sequence[str], force: bool) -> Iterator[Callable[["Figure"], None] | None]:
    """A function that saves a figure, if one is wanted. What could stop it is refused now, before the work."""
    if name is None:
        yield None
        return
    from pccodec.show import plots

    format = plots.format_of(name)
    with output_from(name, sources, force) as file:
        yield lambda figure: plots.save(figure, file, format)


@click.command()
@click.argument("original")
@click.argument("other")
@peak_option
@click.option("--plot", metavar="OUT.png", help="Draw both clouds and an error map side by side.")
@options.columns
@options.as_json
@options.device
@options.weights
@options.force
def compare(
    original: str,
    other: str,
    peak: float | None,
    plot: str | None,
    columns: list[str] | None,
    as_json: bool,
    device: str,
    weights: str | None,
    force: bool,
) -> None:
    """Measure OTHER, a .vpc file or a cloud, against ORIGINAL."""
    from pccodec.verification import metrics

    with plotting(plot, [original, other], force) as save:
        first, second = metrics.in_metres(*(metrics.load(name, device, weights, columns) for name in (original, other)))
        facts = metrics.measure(first, second, peak)
        if save:
            from pccodec.show.plots import side_by_side

            save(side_by_side(first.cloud, second.cloud, _titles(original, other, facts)))
    if as_json:
        click.echo(json.dumps(facts, indent=2))
    else:
        show_table(_rows(facts))
