import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pccodec

CALLEE = """
from pccodec.jit.compiling import inner

@inner
def factor():
    return {}
"""
PROGRAM = """
from pccodec.jit.compiling import compiled
from pccodec.callee import factor

@compiled
def times(x):
    return factor() * x

print(times(21), times(0.25), sum(times.stats.cache_hits.values()))
"""


@pytest.fixture
def start(tmp_path):
    """Runs a program on a copy of the package. It prints two results, and how many loops came from the cache."""
    ignored = shutil.ignore_patterns("__pycache__", "*.safetensors")
    shutil.copytree(Path(pccodec.__file__).parent, tmp_path / "pccodec", ignore=ignored)
    (tmp_path / "pccodec/callee.py").write_text(CALLEE.format(2))
    (tmp_path / "loop.py").write_text(PROGRAM)
    (tmp_path / "not_a_folder").touch()
    env = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    env |= dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(tmp_path / "not_a_folder"))
    env |= {"PYTHONPATH": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
    return lambda prefix=(), stderr=subprocess.PIPE, **options: subprocess.Popen(
        [*prefix, sys.executable, tmp_path / "loop.py"],
        env=env,
        stdout=subprocess.PIPE,
        stderr=stderr,
        text=True,
        **options,
    )


def test_workers_that_start_together_leave_a_sound_cache(start):
    for worker in [start() for _ in range(3)]:
        output, errors = worker.communicate()
        assert (output[:6], errors) == ("42 0.5", "")
    assert start().communicate() == ("42 0.5 2\n", "")


def test_damaged_files_are_compiled_again_and_replaced(start, tmp_path):
    start().communicate()
    empty, flipped = (tmp_path / "pccodec/__pycache__").iterdir()
    empty.write_bytes(b"")
    code = bytearray(flipped.read_bytes())
    code[len(code) // 2] ^= 1
    flipped.write_bytes(code)
    assert start().communicate() == ("42 0.5 0\n", "")
    assert start().communicate() == ("42 0.5 2\n", "")


def test_an_upgrade_of_a_callee_is_noticed_though_the_first_write_fails(start, tmp_path):
    resource = pytest.importorskip("resource")
    start().communicate()
    (tmp_path / "pccodec/callee.py").write_text(CALLEE.format(4))
    full_disk = start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000)))
    assert full_disk.communicate() == ("84 1.0 0\n", "")
    assert start().communicate() == ("84 1.0 0\n", "")
    assert len(list((tmp_path / "pccodec/__pycache__").iterdir())) == 2


@pytest.mark.skipif(not shutil.which("setpriv"), reason="needs setpriv, to make root obey a folder's mode")
def test_a_read_only_cache_is_used(start, tmp_path):
    start().communicate()
    (tmp_path / "pccodec/__pycache__").chmod(0o555)
    obedient = ["setpriv", "--bounding-set=-dac_override"] * (os.getuid() == 0)
    assert start(obedient).communicate() == ("42 0.5 2\n", "")


def test_with_nowhere_to_write_it_compiles_in_memory_and_says_so_on_a_terminal(start, tmp_path):
    pty = pytest.importorskip("pty")
    (tmp_path / "pccodec/__pycache__").touch()
    screen, terminal = pty.openpty()
    with os.fdopen(screen, "rb", 0) as shown, os.fdopen(terminal, "wb", 0):
        assert start(stderr=terminal).communicate()[0] == "42 0.5 0\n"
        os.write(terminal, b".")  # so that the read returns even if nothing was said
        assert shown.read(1000).count(b"as every run will") == 1
