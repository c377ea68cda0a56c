import os
import subprocess
import sys
from pathlib import Path

from support import scan_fuzzer

ROUNDS = 1000


def test_forged_tiles_stay_in_bounds_and_decode_alike_on_any_processor():
    """One process checks both, because each setting means compiling everything again."""
    path = os.pathsep.join(filter(None, [str(Path(scan_fuzzer.__file__).parents[1]), os.environ.get("PYTHONPATH")]))
    settings = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "PYTHONPATH": path}
    command = [sys.executable, "-m", "support.scan_fuzzer", str(ROUNDS)]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == list(map(scan_fuzzer.outcome, range(ROUNDS)))
    assert 0.2 < done.stdout.count("refused") / ROUNDS < 0.8
