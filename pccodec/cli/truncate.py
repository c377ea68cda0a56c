"""`pccodec truncate`"""

import click

from pccodec.cli import options
from pccodec.cli.console import Report
from pccodec.cli.streams import derived_name, output, refuse_cloud_suffix, shown, vpc_input
from pccodec.errors import naming
from pccodec.format.file import open_vpc


@click.command()
@click.argument("source", metavar="IN.vpc")
@click.option(
    "-o", "--output", "target", metavar="OUT", help="The smaller file, or - for a pipe.  [default: IN.Bbpp.vpc]"
)
@click.option("--bpp", type=float, metavar="B", required=True, help="Fit the whole file in B bits a point.")
@options.geometry_only
@options.device
@options.weights
@options.force
@options.quiet
def truncate(
    source: str,
    target: str | None,
    bpp: float,
    geometry_only: bool,
    device: str,
    weights: str | None,
    force: bool,
    quiet: bool,
) -> None:
    """Make a smaller, coarser .vpc file from a larger one."""
    with Report(quiet) as report:
        from pccodec.encoder.encoding import Request
        from pccodec.encoder.truncation import truncate_file

        request, work = Request(bpp, geometry_only=geometry_only), options.work_for(device, weights, report)
        target = target or derived_name(source, f".{bpp:g}bpp.vpc")
        refuse_cloud_suffix(target, source)
        with output(target, source, force) as file, naming(shown(source, "standard input")):
            encoded, notes = work.run(truncate_file, open_vpc(vpc_input(source)), request, work)
            file.writelines(encoded.pieces())
        report.summarise(source, target, encoded.points, encoded.size, notes)
