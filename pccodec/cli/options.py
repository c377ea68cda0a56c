"""Options that several commands share."""

from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import TYPE_CHECKING

import click

from pccodec.cli.console import Report

if TYPE_CHECKING:
    from pccodec.work.tasks import Work


def numbers(context: click.Context, option: click.Parameter, text: str | None) -> list[float] | None:
    return None if text is None else [click.FLOAT(value, option, context) for value in text.split(",")]


def seconds(context: click.Context, option: click.Parameter, text: str | None) -> Decimal | None:
    """Exactly, since a float cannot hold a time since 1970 in nanoseconds."""
    with suppress(InvalidOperation):
        if text is None or 0 <= Decimal(text) < 2**34:
            return None if text is None else Decimal(text)
    raise click.BadParameter(f"{text!r} is not a number of seconds from 0 up")


def names(context: click.Context, option: click.Parameter, text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",")]


def _tolerances(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, float] | None:
    bounds: dict[str, float] = {}
    for text in texts:
        names, _, bound = text.rpartition("=")
        if not names:
            raise click.BadParameter(f"{text!r} is not NAME=BOUND, as in nx=0.01")
        bounds |= dict.fromkeys(map(str.strip, names.split(",")), click.FLOAT(bound, option, context))
    return bounds or None


tolerance = click.option(
    "--tolerance",
    multiple=True,
    callback=_tolerances,
    metavar="A,B=T",
    help="Bring these fields' values back within T. It takes wildcards, and may be repeated.",
)
keep = click.option("--keep", callback=names, metavar="A,B", help="Keep only these fields. * and ? are wildcards.")
drop = click.option("--drop", callback=names, metavar="A,B", help="Leave out these fields.")
columns = click.option(
    "--columns",
    callback=names,
    metavar="x,y,z,...",
    help="The columns of .bin and text files that do not name theirs.",
)
exclude = click.option(
    "--exclude", multiple=True, metavar="PATTERN", help="Pass over a folder's files or subfolders. May be repeated."
)
field_share = click.option(
    "--field-share", default=0.5, metavar="S", show_default=True, help="The fields' share of --bpp."
)
best = click.option(
    "--best", is_flag=True, help="Encode far more slowly, for a smaller file or, with --bpp, less error."
)
force = click.option("-f", "--force", is_flag=True, help="Overwrite the output if it exists.")
quiet = click.option("-q", "--quiet", is_flag=True, help="Print nothing but errors.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
geometry_only = click.option("--geometry-only", is_flag=True, help="Leave out colour and every other field.")
device = click.option(
    "--device", default="auto", metavar="auto|cpu|cuda", help="Where the networks run.  [default: auto]"
)
weights = click.option("--weights", metavar="FILE", help="Weights from `pccodec train`, in place of the bundled ones.")
max_bytes = click.option("--max-bytes", type=int, metavar="N", help="Set the limit on what a file may decode to.")
jobs = click.option(
    "-j",
    "--jobs",
    type=click.IntRange(1),
    metavar="N",
    help="Share files or tiles among N processes.",
)
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Share them among the workers of this Dask scheduler.")


def work_for(device: str, weights: str | None, report: Report) -> "Work":
    from dataclasses import replace

    from pccodec.work.tasks import work_on

    return replace(work_on(device, weights), progress=report.progress)
