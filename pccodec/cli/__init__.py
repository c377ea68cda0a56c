"""The command line. Commands import what they need when they run, so that `--help` and `info` start at once."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence

import click

from pccodec import __version__
from pccodec.cli.address_space import guard_imports
from pccodec.cli.compare import compare
from pccodec.cli.compile import compile_ahead
from pccodec.cli.console import complain
from pccodec.cli.decode import decode
from pccodec.cli.encode import encode
from pccodec.cli.info import info
from pccodec.cli.signals import end_tidily_on_signals
from pccodec.cli.sweep import sweep
from pccodec.cli.train import train
from pccodec.cli.truncate import truncate
from pccodec.cli.verify import verify
from pccodec.cli.view import view
from pccodec.errors import PccodecError, is_out_of_memory


@click.group(
    commands=[encode, decode, info, truncate, compare, sweep, view, verify, train, compile_ahead],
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
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        complain("out of memory")
    return 1


def main() -> None:
    end_tidily_on_signals()
    guard_imports()
    gc.set_threshold(1_000_000)  # collections while torch is imported would take a while and free nothing
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # or its idle threads spin while the rest is imported
    finished: list[int] = []
    atexit.register(_leave, finished)  # before any other handler, so that it runs after them all
    finished.append(run())
    sys.exit(finished[0])


def _leave(finished: list[int]) -> None:
    """Skip taking the interpreter and torch apart, which takes as long as coding a small cloud."""
    if finished:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(finished[0])
