import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from support import scan_fuzzer

from pccodec.codecs.scan.fields.coding import ColumnCoder, Method

ROUNDS = 1500


@pytest.fixture(scope="module")
def samples():
    return scan_fuzzer.samples()


def test_the_samples_have_every_method_and_the_main_models(samples, monkeypatch):
    seen, code_as = set(), ColumnCoder._code_as

    def noting(self, coder, method, *rest):
        seen.add(method)
        return code_as(self, coder, method, *rest)

    monkeypatch.setattr(ColumnCoder, "_code_as", noting)
    for sample in samples:
        sample.decoded()
    assert seen == set(Method)
    assert {sample.model for sample in samples} >= {"survey", "lines", "scattered", "spinning", "depth", "polar"}


def test_any_processor_decodes_alike_and_damage_stays_in_bounds(samples, tmp_path):
    """One process checks both, because each setting means compiling everything again."""
    (tmp_path / "samples").write_bytes(pickle.dumps(samples))
    path = os.pathsep.join(filter(None, [str(Path(scan_fuzzer.__file__).parents[1]), os.environ.get("PYTHONPATH")]))
    settings = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "PYTHONPATH": path}
    command = [sys.executable, "-m", "support.scan_fuzzer", tmp_path / "samples", str(ROUNDS)]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert ROUNDS / 2 < int(done.stdout) < ROUNDS
