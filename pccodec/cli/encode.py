"""`pccodec encode`"""

import sys
from typing import Any

import click

from pccodec.cli import options
from pccodec.cli.console import Report
from pccodec.cli.streams import PIPE, derived_name, output, shown
from pccodec.errors import naming


@click.command()
@click.argument("source", metavar="IN")
@click.option("-o", "--output", "target", metavar="OUT", help="The .vpc file, or - for a pipe.  [default: IN.vpc]")
@click.option("--bpp", type=float, metavar="B", help="Fit the whole file in B bits a point.")
@click.option("--max-error", type=float, metavar="E", help="Bring every point back within distance E.")
@click.option("--lossless", is_flag=True, help="Bring everything back bit for bit.  [default]")
@click.option("--any-order", is_flag=True, help="Let --lossless and --max-error reorder points, which is smaller.")
@options.geometry_only
@click.option("--keep", metavar="A,B", help="Keep only these fields.")
@click.option("--field-share", default=0.5, metavar="S", show_default=True, help="The fields' share of --bpp.")
@options.device
@options.weights
@options.force
@options.quiet
def encode(
    source: str,
    target: str | None,
    keep: str | None,
    device: str,
    weights: str | None,
    force: bool,
    quiet: bool,
    **asked: Any,
) -> None:
    """Compress a cloud: PLY, LAS/LAZ, PCD, .npy, KITTI .bin or text. IN may be - for PLY on a pipe."""
    with Report(quiet) as report:
        from pccodec.codec.encoding import Request, encode_source
        from pccodec.io import Source, open_cloud, read_ply_stream

        request = Request(keep=None if keep is None else [name.strip() for name in keep.split(",")], **asked)
        target, work = target or derived_name(source, ".vpc"), options.work_for(device, weights, report)
        with output(target, source, force) as file, naming(shown(source, "standard input")):
            points = Source.of(read_ply_stream(sys.stdin.buffer)) if source == PIPE else open_cloud(source)
            draft, notes = encode_source(points, request, work)
            file.writelines(draft.pieces())
        report.summarise(source, target, draft.points, draft.size, notes)
