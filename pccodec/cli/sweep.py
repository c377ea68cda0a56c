"""`pccodec sweep`"""

import json
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pccodec.cli import options
from pccodec.cli.compare import (
    cells,
    complain_of,
    csv_option,
    name_mean,
    peak_option,
    plotting,
    show_line,
    show_rows,
    tabulating,
)
from pccodec.cli.console import Report, complain, printable
from pccodec.cli.streams import PIPE
from pccodec.errors import BudgetError, FieldsLeftOutWarning, InputError

if TYPE_CHECKING:
    from pccodec.sweep import Trial


def _cells(bpp: float, facts: dict[str, Any]) -> dict[str, str]:
    return {"--bpp": f"{bpp:g}", **cells(facts)}


def _with_notes(trials: Iterable["Trial"], report: Report) -> Iterator["Trial"]:
    """The library's warnings become lines that name their cloud and rate."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", FieldsLeftOutWarning)
        for trial in trials:
            yield trial
            while caught:
                report.complain(
                    f"{f'{trial.name} at ' if trial.name else ''}{trial.bpp:g} bpp: {caught.pop(0).message}"
                )


def _watched(trials: Iterable["Trial"], shows_rows: bool) -> list["Trial"]:
    """Each is shown as it ends, since a sweep can be long."""
    done, said = [], set()
    titles: dict[str, str] = {}
    with Report(quiet=False) as report:
        report.progress("measuring", 0, 0)
        for trial in _with_notes(trials, report):
            done.append(trial)
            report.progress("measuring", len(done), 0)
            if trial.problem and (trial.name, trial.problem) not in said:
                said.add((trial.name, trial.problem))
                complain_of({"name": trial.name, "problem": trial.problem}, report)
            elif trial.facts and shows_rows:
                row = _cells(trial.bpp, trial.facts)
                with report.cleared():
                    if not row.keys() <= titles.keys():
                        show_line(titles := row)
                    show_line((row.get(title, "") for title in titles), trial.name or "")
    return done


def _note_skipped(source: str, trials: Sequence["Trial"]) -> None:
    """Raises if no rate was high enough."""
    from pccodec.format.wording import some_of

    if not (skipped := [trial for trial in trials if trial.lowest_bpp]):
        return
    rates = ", ".join(f"{bpp:g}" for bpp in sorted({trial.bpp for trial in skipped}))
    names = some_of(list(dict.fromkeys(trial.name for trial in skipped if trial.name)))
    lowest = max(trial.lowest_bpp or 0 for trial in skipped)
    message = f"{source}: skipped {rates} bpp{names and f' for {names}'}: the lowest rate that works is {lowest:g}"
    if not any(trial.facts for trial in trials):
        raise BudgetError(message, lowest)
    complain(message)


@click.command()
@click.argument("source", metavar="IN")
@click.option("--bpp", "rates", callback=options.numbers, metavar="A,B", help="The rates to try.  [default: 0.05 to 8]")
@options.geometry_only
@options.keep
@options.drop
@options.field_share
@options.best
@options.columns
@options.exclude
@peak_option
@click.option("--plot", metavar="OUT.png", help="Draw PSNR against rate.")
@csv_option
@options.as_json
@options.device
@options.weights
@options.force
def sweep(source: str, plot: str | None, csv: str | None, as_json: bool, force: bool, **asked: Any) -> int:
    """Show size and error over a range of rates, to help choose one. IN may be a folder or an archive."""
    from pccodec.sweep import sweep, tabulated
    from pccodec.verification.table import as_csv

    is_shown = not as_json and csv != PIPE
    with plotting(plot, [source], force) as save, tabulating(csv, [source], force, as_json) as file:
        trials = _watched(sweep(source, **asked), is_shown)
        _note_skipped(source, trials)
        table, is_many = tabulated(trials, source), any(trial.name for trial in trials)
        if not (means := table["means"]):
            raise InputError(f"{source}: none of its clouds could be measured")
        if file:
            file.write(as_csv(table["clouds"], means))
        if save:
            from pccodec.show.plots import rate_distortion

            about = f"mean of {means[-1]['clouds']:,} clouds" if is_many else f"{means[0]['points']:,.0f} points"
            save(rate_distortion(means, f"{printable(Path(source).name)}, {about}"))
    if is_many and is_shown:
        click.echo()
        show_rows([_cells(mean["asked_bpp"], mean) for mean in means], [name_mean(mean) for mean in means])
    elif as_json:
        results = [{"asked_bpp": trial.bpp, **trial.facts} for trial in trials if trial.facts]
        skipped = [{"asked_bpp": trial.bpp, "lowest_bpp": trial.lowest_bpp} for trial in trials if not trial.facts]
        click.echo(json.dumps(table if is_many else {"results": results, "skipped": skipped}, indent=2))
    return int(any(trial.problem for trial in trials))
