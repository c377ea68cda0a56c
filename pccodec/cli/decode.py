"""`pccodec decode`"""

from decimal import Decimal

import click

from pccodec.cli import options
from pccodec.cli.console import Report


@click.command()
@click.argument("sources", metavar="IN.vpc...", nargs=-1, required=True)
@click.option(
    "-o",
    "--output",
    "target",
    metavar="OUT",
    help="A file, whose suffix picks the format; a folder/; or - for a pipe.  [default: IN.ply]",
)
@click.option("--format", metavar="SUFFIX", help="The format of outputs that -o does not name.  [default: ply]")
@click.option("--ascii", is_flag=True, help="Write text PLY or PCD.")
@click.option(
    "--box", callback=options.numbers, metavar="X0,Y0,[Z0,]X1,Y1[,Z1]", help="Only the points in this box or rectangle."
)
@click.option("--fields", callback=options.names, metavar="NAME,...", help="Only these fields. Wildcards work.")
@click.option(
    "--resolution", type=float, metavar="D", help="Only real points about this far apart, in the units of --max-error."
)
@click.option(
    "--bpp", type=float, metavar="B", help="A quick, coarse preview of the geometry, from about B bits a point."
)
@click.option("--salvage", is_flag=True, help="Write what is intact of a damaged file; exit with 3 if any is not.")
@click.option("--cloud", metavar="NAME|INDEX", help="Only this cloud, or other file, of an archive.")
@click.option(
    "--topic",
    multiple=True,
    metavar="NAME",
    help="Only these topics of a bag. With -o folder/, one topic's clouds as files.",
)
@click.option("--start", callback=options.seconds, metavar="SECONDS", help="From this time since a recording began.")
@click.option("--end", callback=options.seconds, metavar="SECONDS", help="Until just before this one.")
@options.max_bytes
@options.jobs
@options.scheduler
@options.device
@options.weights
@options.force
@options.quiet
def decode(
    sources: tuple[str, ...],
    target: str | None,
    format: str | None,
    ascii: bool,
    box: list[float] | None,
    fields: list[str] | None,
    resolution: float | None,
    bpp: float | None,
    salvage: bool,
    cloud: str | None,
    topic: tuple[str, ...],
    start: Decimal | None,
    end: Decimal | None,
    max_bytes: int | None,
    jobs: int | None,
    scheduler: str | None,
    device: str,
    weights: str | None,
    force: bool,
    quiet: bool,
) -> int:
    """Decompress .vpc files.

    An archive is restored to a folder, and a recording to its bag. IN may be - for a pipe.
    """
    with Report(quiet) as report:
        from pccodec.cli.decoding import DecodeOptions, decode_all
        from pccodec.cli.workers import working
        from pccodec.decoder.decoding import Selection

        suffix = format and f".{format.lower().lstrip('.')}"
        selection = Selection(box, bpp, salvage, max_bytes, fields, resolution)
        wanted = DecodeOptions(selection, ascii, cloud, suffix, topic, start, end)
        with working(device, weights, jobs, scheduler, report) as work:
            return decode_all(sources, target, wanted, force, work, report)
