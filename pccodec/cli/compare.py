"""`pccodec compare`"""

import json
from typing import Any

import click

from pccodec.cli import options
from pccodec.cli.console import show_table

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


@click.command()
@click.argument("original")
@click.argument("other")
@click.option("--peak", type=float, help="The PSNRs' peak.  [default: the original's longest side]")
@options.as_json
@options.device
@options.weights
def compare(original: str, other: str, peak: float | None, as_json: bool, device: str, weights: str | None) -> None:
    """Measure OTHER, a .vpc file or a cloud, against ORIGINAL."""
    from pccodec import metrics

    facts = metrics.compare(original, other, peak=peak, device=device, weights=weights)
    if as_json:
        click.echo(json.dumps(facts, indent=2))
    else:
        show_table(_rows(facts))
