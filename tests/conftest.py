import io
import os
import sys
from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite("support")
# Otherwise a test's `python -c` would import the checkout from the working folder, not the installed package.
os.environ["PYTHONSAFEPATH"] = "1"


@pytest.fixture
def tile_points():
    """Call it with a number to make tiles that small until the test ends."""
    from support.patching import small_tiles

    with ExitStack() as stack:
        yield lambda points: stack.enter_context(small_tiles(points))


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Call it with a command line, which runs in an empty folder. It gives the exit status and all that was said."""
    from pccodec.cli import run

    def call(line):
        status, (out, err) = run(line.split()), capsys.readouterr()
        return status, out + err

    monkeypatch.chdir(tmp_path)
    return call


@pytest.fixture
def terminal(cli, monkeypatch):
    """Call it to make standard error a terminal, which it returns."""
    from pccodec.cli import console

    class Terminal(io.StringIO):
        def isatty(self):
            return True

    def attached():
        monkeypatch.setattr(sys, "stderr", screen := Terminal())
        return screen

    monkeypatch.setattr(console, "_TICK_SECONDS", 0.001)
    return attached
