"""`pccodec decode`"""

from pathlib import Path

import click

from pccodec.cli import options
from pccodec.cli.console import Report, complain
from pccodec.cli.streams import derived_name, output, shown, vpc_input
from pccodec.container.file import open_vpc
from pccodec.errors import naming


def _numbers(context: click.Context, option: click.Parameter, text: str | None) -> list[float] | None:
    return None if text is None else [click.FLOAT(value, option, context) for value in text.split(",")]


@click.command()
@click.argument("source", metavar="IN.vpc")
@click.option(
    "-o", "--output", "target", metavar="OUT", help="Its suffix picks the format; - is a pipe.  [default: IN.ply]"
)
@click.option("--ascii", is_flag=True, help="Write text PLY or PCD.")
@click.option("--box", callback=_numbers, metavar="X0,Y0,Z0,X1,Y1,Z1", help="Only the points inside this box.")
@click.option(
    "--bpp", type=float, metavar="B", help="A quick, coarse preview of the geometry, from about B bits a point."
)
@click.option(
    "--salvage", is_flag=True, help="Write what is intact of a damaged large file; exit with 3 if any is not."
)
@options.max_bytes
@options.device
@options.weights
@options.force
@options.quiet
def decode(
    source: str,
    target: str | None,
    ascii: bool,
    box: list[float] | None,
    bpp: float | None,
    salvage: bool,
    max_bytes: int | None,
    device: str,
    weights: str | None,
    force: bool,
    quiet: bool,
) -> int:
    """Decompress a .vpc file. IN may be - for a pipe."""
    with Report(quiet) as report:
        from pccodec.codec.decoding import Selection, decode_source
        from pccodec.io import write_chunks

        selection, target = Selection(box, bpp, salvage, max_bytes), target or derived_name(source, ".ply")
        work = options.work_for(device, weights, report)
        with output(target, source, force, binary=not ascii) as file, naming(shown(source, "standard input")):
            coded = open_vpc(vpc_input(source))
            points, missing = decode_source(coded, work, selection)
            notes = write_chunks(
                file, Path(target).suffix, points.template, points.count, points.chunks(1 << 20), ascii=ascii
            )
        report.summarise(source, target, points.count, coded.opened.size, notes)
    if missing:
        complain(f"{source}: the file is damaged: {'; '.join(missing)}")
    return 3 if missing else 0
