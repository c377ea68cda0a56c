"""`pccodec encode`"""

from typing import Any

import click

from pccodec.cli import options
from pccodec.cli.console import Report
from pccodec.collection.recording import KEY_EVERY


@click.command()
@click.argument("sources", metavar="IN...", nargs=-1, required=True)
@click.option(
    "-o", "--output", "target", metavar="OUT", help="A .vpc file, a folder/, or - for a pipe.  [default: IN.vpc]"
)
@click.option("--bpp", type=float, metavar="B", help="Fit the whole file in B bits a point.")
@click.option("--max-error", type=float, metavar="E", help="Bring every point back within distance E.")
@click.option("--lossless", is_flag=True, help="Bring everything back bit for bit.  [default]")
@options.tolerance
@click.option("--any-order", is_flag=True, help="Let --lossless and --max-error reorder points, which is smaller.")
@click.option("--fast", is_flag=True, help="Leave the networks out of --lossless and --max-error: quicker, but larger.")
@options.geometry_only
@options.keep
@options.drop
@options.field_share
@options.columns
@options.exclude
@click.option("--no-names", is_flag=True, help="Leave the clouds' names out of an archive.")
@click.option(
    "--key-every",
    type=click.IntRange(1),
    default=KEY_EVERY,
    show_default=True,
    metavar="N",
    help="Of consecutive frames in a bag or an archive, one in N decodes alone.",
)
@options.jobs
@options.scheduler
@options.device
@options.weights
@options.force
@options.quiet
def encode(
    sources: tuple[str, ...],
    target: str | None,
    columns: list[str] | None,
    exclude: tuple[str, ...],
    no_names: bool,
    key_every: int,
    jobs: int | None,
    scheduler: str | None,
    device: str,
    weights: str | None,
    force: bool,
    quiet: bool,
    **asked: Any,
) -> int:
    """Compress clouds: PLY, LAS/LAZ, PCD, .npy, KITTI .bin or text. IN may be - for PLY on a pipe.

    A ROS bag (.mcap, .bag, .db3 or a ROS 2 bag's folder) becomes a recording, which keeps all its messages.

    A folder or several files make one archive if OUT ends in .vpc, with the files that are not clouds stored exactly.
    If OUT ends in /, each cloud gets a file of its own.
    """
    with Report(quiet) as report:
        from pccodec.cli.encoding import EncodeOptions, encode_all
        from pccodec.cli.workers import working
        from pccodec.encoder.encoding import Request

        wanted = EncodeOptions(Request(**asked), columns, exclude, not no_names, key_every)
        with working(device, weights, jobs, scheduler, report) as work:
            return encode_all(sources, target, wanted, force, work, report)
