"""`pccodec sweep`"""

import json
from pathlib import Path
from typing import Any

import click

from pccodec.cli import options
from pccodec.cli.compare import decibels, peak_option, plotting
from pccodec.cli.console import complain, printable
from pccodec.errors import BudgetError


def _cells(facts: dict[str, Any]) -> dict[str, str]:
    cells = {
        "--bpp": f"{facts['asked_bpp']:g}",
        "bpp": f"{facts['bpp']:.4g}",
        "bytes": f"{facts['bytes']:,}",
        "RMS error": f"{(facts['chamfer'] / 2) ** 0.5:.4g}",
        "worst": f"{facts['hausdorff']:.4g}",
    }
    keys = [*(["d1", "d2"] if facts["peak"] else []), *(["y"] if "y_psnr" in facts else [])]
    return cells | {f"{key.upper()} PSNR": decibels(facts[f"{key}_psnr"]) for key in keys}


def _show_row(facts: dict[str, Any], first: bool) -> None:
    cells = _cells(facts)
    for line in [cells, cells.values()] if first else [cells.values()]:
        click.echo(" ".join(f"{cell:>11}" for cell in line))


@click.command()
@click.argument("source", metavar="IN")
@click.option("--bpp", "rates", callback=options.numbers, metavar="A,B", help="The rates to try.  [default: 0.05 to 8]")
@options.geometry_only
@options.keep
@options.drop
@options.field_share
@options.columns
@peak_option
@click.option("--plot", metavar="OUT.png", help="Draw PSNR against rate.")
@options.as_json
@options.device
@options.weights
@options.force
def sweep(source: str, plot: str | None, as_json: bool, force: bool, **asked: Any) -> None:
    """Show size and error over a range of rates, to help choose one."""
    from pccodec.sweep import sweep

    results: list[dict[str, Any]] = []
    skipped: list[dict[str, Any]] = []
    with plotting(plot, [source], force) as save:
        for trial in sweep(source, **asked):
            if trial.facts is None:
                skipped.append({"asked_bpp": trial.bpp, "lowest_bpp": trial.lowest_bpp})
                continue
            results.append({"asked_bpp": trial.bpp, **trial.facts})
            if not as_json:
                _show_row(results[-1], first=len(results) == 1)
        if skipped:
            rates, lowest = ", ".join(f"{each['asked_bpp']:g}" for each in skipped), skipped[-1]["lowest_bpp"]
            message = f"{source}: skipped {rates} bpp: the lowest rate that works is {lowest:g}"
            if not results:
                raise BudgetError(message, lowest)
            complain(message)
        if save:
            from pccodec.show.plots import rate_distortion

            save(rate_distortion(results, f"{printable(Path(source).name)}, {results[0]['points']:,} points"))
    if as_json:
        click.echo(json.dumps({"results": results, "skipped": skipped}, indent=2))
