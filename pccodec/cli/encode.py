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
@options.best
@click.option("--fast", is_flag=True, help="Leave the networks out of --lossless and --max-error: quicker, but larger.")
@options.geometry_only
@options.keep
@options.drop
@options.field_share
@options.columns
@options.exclude
@click.option(
    "--clouds", multiple=True, metavar="PATTERN", help="A folder's tables that are clouds. No other table is moved."
)
@click.option("--no-names", is_flag=True, help="Leave the clouds' names out of an archive.")
@click.option(
    "--key-every",
    type=click.IntRange(1),
    metavar="N",
    help="Of consecutive frames in a bag or an archive, one in N decodes alone."
    f"  [default: {KEY_EVERY}; in an archive 1, unless {KEY_EVERY} saves over 10%]",
)
@click.option("--shard-size", metavar="SIZE", help="Write archives of up to SIZE, such as 1G, in a folder. It resumes.")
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
    clouds: tuple[str, ...],
    no_names: bool,
    key_every: int | None,
    shard_size: str | None,
    jobs: int | None,
    scheduler: str | None,
    device: str,
    weights: str | None,
    force: bool,
    quiet: bool,
    **asked: Any,
) -> int:
    """Compress clouds, folders or ROS bags.

    A cloud is PLY, LAS/LAZ, PCD, E57, PTX, Parquet, Feather, .npy, .npz, KITTI .bin or text.
    IN may be - for PLY, LAS or LAZ on a pipe.

    A ROS bag (.mcap, .bag, .db3 or a ROS 2 bag's folder) becomes a recording, which keeps all its messages.

    A folder or several files make one archive if OUT ends in .vpc, with the files that are not clouds stored exactly.
    If OUT ends in /, each cloud gets a file of its own.
    """
    with Report(quiet) as report:
        from pccodec.cli.encoding import encode_all
        from pccodec.cli.workers import working
        from pccodec.collection.archive.planning import ArchiveOptions
        from pccodec.collection.archive.shards import bytes_in
        from pccodec.encoder.encoding import Request

        size = None if shard_size is None else bytes_in(shard_size)
        wanted = ArchiveOptions(Request(**asked), columns, exclude, clouds, not no_names, key_every, size)
        with working(device, weights, jobs, scheduler, report) as work:
            return encode_all(sources, target, wanted, force, work, report)
