import os
import subprocess
import sys

import pytest

MODULE = """
from pccodec.entropy.compiling import compiled

@compiled
def twice(x):
    return 2 * x

print(twice(21), twice(0.25), sum(twice.stats.cache_hits.values()))
"""


@pytest.fixture
def start(tmp_path):
    """Runs a program that prints two results, and how many of their loops came from the cache."""
    (tmp_path / "loop.py").write_text(MODULE)
    (tmp_path / "not_a_folder").touch()
    env = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    env |= dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(tmp_path / "not_a_folder"))
    return lambda stderr=subprocess.PIPE: subprocess.Popen(
        [sys.executable, tmp_path / "loop.py"], env=env, stdout=subprocess.PIPE, stderr=stderr, text=True
    )


def test_workers_that_start_together_leave_a_sound_cache(start, tmp_path):
    for worker in [start() for _ in range(3)]:
        output, errors = worker.communicate()
        assert (output[:6], errors) == ("42 0.5", "")
    assert start().communicate() == ("42 0.5 2\n", "")
    for file in (tmp_path / "__pycache__").glob("*.nbc"):
        file.write_bytes(file.read_bytes()[:100])
    assert start().communicate() == ("42 0.5 0\n", "")


def test_with_nowhere_to_write_it_compiles_in_memory_and_says_so_on_a_terminal(start, tmp_path):
    pty = pytest.importorskip("pty")
    (tmp_path / "__pycache__").touch()
    screen, terminal = pty.openpty()
    with os.fdopen(screen, "rb", 0) as shown, os.fdopen(terminal, "wb", 0):
        assert start(terminal).communicate()[0] == "42 0.5 0\n"
        os.write(terminal, b".")  # so that the read returns even if nothing was said
        assert shown.read(1000).count(b"compiling") == 1
