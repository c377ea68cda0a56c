"""A lean install, and compiling ahead."""

import site
import subprocess
import sys
from configparser import ConfigParser
from pathlib import Path

from support import ROOT

HEAVY = ("torch", "constriction")
NEVER_COMPILED = """
import importlib, pathlib, numba, pccodec.cli

assert pccodec.cli.run(["compile", "-q"]) == 0
package = pathlib.Path(pccodec.__file__).parent
for path in (path for path in package.rglob("*.py") if b"@compiled" in path.read_bytes()):
    module = importlib.import_module(".".join(path.relative_to(package.parent).with_suffix("").parts))
    for name, value in vars(module).items():
        if isinstance(value, numba.core.dispatcher.Dispatcher) and not value.signatures:
            print(module.__name__, name)
"""


def test_the_lean_requirements_are_the_rest():
    (setup := ConfigParser()).read(ROOT / "setup.cfg")
    lean = [line for line in setup["options"]["install_requires"].split() if not line.startswith(HEAVY)]
    assert (ROOT / "requirements-lean.txt").read_text().splitlines()[1:] == lean


def test_exact_jobs_need_neither_torch_nor_constriction(tmp_path):
    """In a folder of links to every other library."""
    found = {path.name: path for folder in site.getsitepackages() for path in Path(folder).glob("*")}
    for name, path in found.items():
        if not name.startswith(HEAVY):
            (tmp_path / name).symlink_to(path)
    # The package itself keeps its own path, since its compiled code is filed under that.
    script = f"""if True:
        import runpy, site, sys, pccodec
        sys.path[:] = [{str(tmp_path)!r}, *(path for path in sys.path if path not in site.getsitepackages())]
        runpy.run_path({str(ROOT / "tests/support/lean.py")!r}, run_name="__main__")
    """
    subprocess.run([sys.executable, "-c", script], check=True)


def test_compiling_ahead_leaves_no_loop_out():
    """If one is named here, give tests/make_samples.py a cloud that reaches it."""
    assert subprocess.run([sys.executable, "-c", NEVER_COMPILED], check=True, stdout=subprocess.PIPE).stdout == b""
