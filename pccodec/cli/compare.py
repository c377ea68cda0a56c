"""`pccodec compare`"""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from pccodec.cli import options
from pccodec.cli.console import Report, printable, show_table
from pccodec.cli.streams import PIPE, output, output_from
from pccodec.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from pccodec.verification.named_clouds import Pair

peak_option = click.option("--peak", type=float, help="The PSNRs' peak.  [default: the original's longest side]")
csv_option = click.option("--csv", metavar="OUT.csv", help="Write a row for each cloud, and the means. - is a pipe.")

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


@contextmanager
def tabulating(name: str | None, sources: Sequence[str], force: bool, as_json: bool) -> Iterator[BinaryIO | None]:
    """The file for --csv, if one is wanted."""
    if name is None:
        yield None
        return
    from pccodec.verification.table import refuse_replacing_any

    if name == PIPE and as_json:
        raise InputError("--json and --csv - cannot share standard output")
    refuse_replacing_any(name, sources)
    with output(name, PIPE, force, binary=False) as file:
        yield file


def cells(facts: dict[str, Any]) -> dict[str, str]:
    """The main measures of a cloud, or their means."""
    size = {"bpp": f"{facts['bpp']:.4g}", "bytes": f"{facts['bytes']:,.0f}"} if facts.get("bpp") else {}
    errors = {"RMS error": f"{(facts['chamfer'] / 2) ** 0.5:.4g}", "worst": f"{facts['hausdorff']:.4g}"}
    keys = [*(["d1", "d2"] if facts["peak"] else []), *(["y"] if "y_psnr" in facts else [])]
    return size | errors | {f"{key.upper()} PSNR": decibels(facts[f"{key}_psnr"]) for key in keys}


def show_line(texts: Iterable[str], name: str = "") -> None:
    click.echo(printable(f"{' '.join(f'{text:>11}' for text in texts)}  {name}".rstrip()))


def show_rows(rows: Sequence[dict[str, str]], names: Sequence[str]) -> None:
    titles = list(dict.fromkeys(title for row in sorted(rows, key=len, reverse=True) for title in row))
    show_line(titles)
    for row, name in zip(rows, names):
        show_line((row.get(title, "") for title in titles), name)


def name_mean(mean: dict[str, Any]) -> str:
    fewer = "".join(f"; {key} of {count:,}" for key, count in mean["fewer"].items() if key.endswith(("psnr", "bpp")))
    return f"mean of {mean['clouds']:,}{fewer}"


def complain_of(row: dict[str, Any], report: Report) -> None:
    name, problem = row["name"], row["problem"]
    report.complain(problem if f"{name}: " in problem else f"{name}: {problem}")


def _compare_many(pairs: Sequence["Pair"], peak: float | None) -> list[dict[str, Any]]:
    from pccodec.verification.metrics import measure_each

    rows = []
    with Report(quiet=False) as report:
        report.progress("comparing", 0, len(pairs))
        for row in measure_each(pairs, peak):
            rows.append(row)
            report.progress("comparing", len(rows), len(pairs))
            if "problem" in row:
                complain_of(row, report)
    return rows


@click.command()
@click.argument("original")
@click.argument("other")
@peak_option
@click.option("--plot", metavar="OUT.png", help="Draw both clouds and an error map side by side.")
@csv_option
@options.columns
@options.exclude
@options.as_json
@options.device
@options.weights
@options.force
def compare(
    original: str,
    other: str,
    peak: float | None,
    plot: str | None,
    csv: str | None,
    as_json: bool,
    force: bool,
    **how: Any,
) -> int:
    """Measure OTHER, a .vpc file or a cloud, against ORIGINAL. Or each may be a folder or an archive."""
    from pccodec.verification.metrics import measure
    from pccodec.verification.named_clouds import ReadOptions, name_of, pairs_in
    from pccodec.verification.table import as_csv, mean_of

    reading, sources = ReadOptions(**how), [original, other]
    with plotting(plot, sources, force) as save, tabulating(csv, sources, force, as_json) as table:
        if (pairs := pairs_in(original, other, reading)) is None:
            first, second = map(reading.load, sources)
            facts = measure(first, second, peak)
            rows = [{"name": name_of(original), **facts}]
            if save:
                from pccodec.show.plots import side_by_side

                save(side_by_side(first.cloud, second.cloud, _titles(original, other, facts)))
        elif save:
            raise InputError("--plot draws two single clouds, not folders or archives")
        else:
            rows = _compare_many(pairs, peak)
        mean = mean_of(rows)
        if table:
            table.write(as_csv(rows, [mean]))
    measured = [row for row in rows if "problem" not in row]
    if as_json:
        click.echo(json.dumps(facts if pairs is None else {"clouds": rows, "mean": mean}, indent=2))
    elif pairs is None and csv != PIPE:
        show_table(_rows(facts))
    elif measured and csv != PIPE:
        listed = [] if csv else measured
        show_rows([*map(cells, listed), cells(mean)], [*(row["name"] for row in listed), name_mean(mean)])
    return int(len(measured) < len(rows))
