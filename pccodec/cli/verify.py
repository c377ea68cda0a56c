"""`pccodec verify`"""

import click

from pccodec.cli import options
from pccodec.cli.console import complain, printable
from pccodec.cli.streams import shown, vpc_input
from pccodec.errors import PccodecError, naming


@click.command()
@click.argument("sources", metavar="FILES", nargs=-1, required=True)
@click.option("--quick", is_flag=True, help="Check only lengths and checksums, without decoding.")
@options.max_bytes
@options.device
@options.weights
@options.quiet
def verify(
    sources: tuple[str, ...], quick: bool, max_bytes: int | None, device: str, weights: str | None, quiet: bool
) -> int:
    """Check that .vpc files and archives are whole and decode. Nothing is written."""
    from pccodec import api

    status = 0
    for source in sources:
        try:
            with naming(shown(source, "standard input")):
                api.verify(vpc_input(source), quick=quick, max_bytes=max_bytes, device=device, weights=weights)
        except PccodecError as error:
            complain(str(error))
            status = 1
        else:
            if not quiet:
                click.echo(printable(f"{source}: OK"))
    return status
