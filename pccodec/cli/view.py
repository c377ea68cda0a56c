"""`pccodec view`"""

from pathlib import Path

import click

from pccodec.cli import options
from pccodec.cli.console import printable
from pccodec.cli.streams import derived_name, output_from


@click.command()
@click.argument("source", metavar="FILE")
@click.argument("other", required=False)
@click.option("-o", "--output", "target", metavar="OUT", help="The page, or - for a pipe.  [default: FILE.html]")
@click.option(
    "--points", type=click.IntRange(1), default=200_000, metavar="N", help="Draw at most N.  [default: 200000]"
)
@options.columns
@options.device
@options.weights
@options.force
@options.quiet
def view(
    source: str,
    other: str | None,
    target: str | None,
    points: int,
    columns: list[str] | None,
    device: str,
    weights: str | None,
    force: bool,
    quiet: bool,
) -> None:
    """Write a web page to orbit a cloud or a .vpc file. It can flip between that and OTHER."""
    from pccodec.show.page import page
    from pccodec.verification.loading import load

    sources, target = [source] if other is None else [source, other], target or derived_name(source, ".html")
    # A page gets passed on, so it names folders only where it must to tell the two apart.
    names = [Path(name).name for name in sources]
    names = names if len(set(names)) == len(names) else sources
    with output_from(target, sources, force) as file:
        clouds = [load(name, device, weights, columns).cloud for name in sources]
        size = file.write(page(clouds, [printable(name) for name in names], points).encode())
    if not quiet:
        thinned = f"; thinned to at most {points:,} points (see --points)" if max(map(len, clouds)) > points else ""
        click.echo(printable(f"{' and '.join(sources)} -> {target}: {size:,} bytes{thinned}"), err=True)
