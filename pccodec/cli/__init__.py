"""The command line. Commands import what they need when they run, so that `--help` and `info` start at once."""

import gc
import signal
import sys
from collections.abc import Sequence

import click

from pccodec import __version__
from pccodec.cli.compare import compare
from pccodec.cli.console import complain
from pccodec.cli.decode import decode
from pccodec.cli.encode import encode
from pccodec.cli.info import info
from pccodec.cli.sweep import sweep
from pccodec.cli.train import train
from pccodec.cli.truncate import truncate
from pccodec.cli.verify import verify
from pccodec.cli.view import view
from pccodec.errors import PccodecError


@click.group(
    commands=[encode, decode, info, truncate, compare, sweep, view, verify, train],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="pccodec")
def pccodec() -> None:
    """Compress point clouds to .vpc files and back."""


def run(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status. Errors are one line."""
    try:
        return pccodec.main(arguments, "pccodec", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.ClickException as error:
        complain(error.format_message())
        return error.exit_code
    except click.Abort:
        complain("interrupted")
        return 130
    except PccodecError as error:
        complain(str(error))
    except MemoryError:
        complain("out of memory")
    return 1


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # unwind, so that no half-written file stays
    # Collections while torch is imported, and one more at exit, would take half a second and free nothing.
    gc.set_threshold(100_000)
    status = run()
    gc.freeze()
    sys.exit(status)
