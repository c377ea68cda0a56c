"""Forked workers, no memory, and a GPU that fails."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
from support.clouds import blob

import pccodec
from pccodec.cli import run
from pccodec.models import Networks, fallback
from pccodec.work.tasks import Work


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_pool_works_after_torch_has_used_its_threads():
    script = """if True:
        import multiprocessing, signal, torch
        from concurrent.futures import ProcessPoolExecutor
        from pccodec.models import Networks
        from pccodec.work.tasks import Work

        def add_up():
            signal.alarm(60)  # so that a worker that hangs does not outlive the test
            torch.set_num_threads(2)
            return int(torch.ones(1 << 20).exp2().sum())

        add_up()
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            print(*Work(Networks(), pool).map("testing", add_up, [()], 1))
    """
    assert subprocess.check_output([sys.executable, "-c", script], timeout=120) == b"2097152\n"


@pytest.mark.parametrize("allocate", [torch.empty, np.empty])
def test_running_out_of_memory_is_one_line(allocate, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", blob(100))
    monkeypatch.setattr("pccodec.encoder.encoding.choose", lambda *_: allocate(1 << 58))
    assert run(["encode", "a.npy"]) == 1
    assert capsys.readouterr().err == "pccodec: out of memory\n" and len([*tmp_path.iterdir()]) == 1
    with pytest.raises(MemoryError):
        pccodec.encode("a.npy")


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
@pytest.mark.parametrize("mebibytes", [60, 250, 420, 750])
def test_a_limit_on_address_space_is_one_line_wherever_it_bites(mebibytes, tmp_path):
    np.save(tmp_path / "a.npy", blob(20_000))
    command = f'ulimit -v {mebibytes << 10}; exec "$0" -m pccodec encode a.npy --bpp 1'
    done = subprocess.run(["sh", "-c", command, sys.executable], cwd=tmp_path, capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (1, b"pccodec: out of memory\n") and len([*tmp_path.iterdir()]) == 1


@pytest.fixture
def listed_gpu(monkeypatch):
    """torch lists a GPU that cannot be used."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(fallback, "_gpu_failed", threading.Event())
    monkeypatch.setattr(fallback, "_gpu_answers", fallback._gpu_answers.__wrapped__)


@pytest.mark.skipif(torch.cuda.is_available(), reason="this GPU works")
def test_auto_passes_over_a_gpu_that_does_not_answer(listed_gpu):
    assert Networks("auto").device.type == "cpu"


def test_auto_goes_on_with_the_cpu_when_the_gpu_fails_midway(listed_gpu, monkeypatch):
    def step(networks):
        if networks.device_name == "cuda" or networks.device.type == "cuda":
            raise torch.OutOfMemoryError("CUDA out of memory.\nAnd much advice.")
        return "done"

    monkeypatch.setattr(fallback, "_gpu_answers", lambda: True)
    with pytest.raises(pccodec.UnsupportedError, match=r"the GPU failed.*CUDA out of memory\.$"):
        Work(Networks("cuda")).run(step, Networks("cuda"))
    assert Networks("auto").device.type == "cuda"
    assert list(Work(Networks("auto")).map("testing", step, [(Networks("auto"),)], 1)) == ["done"]
