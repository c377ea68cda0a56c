"""Whole runs of `pccodec train`, a few steps long."""

import itertools
import subprocess
import sys
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch
from click.testing import CliRunner

import pccodec
from pccodec.cli.train import train as command
from pccodec.errors import InputError, UnsupportedError
from pccodec.models.storage import load_network, load_networks
from pccodec.training import checkpoint, loop
from pccodec.training.optimiser import Optimiser
from pccodec.training.settings import Limit, Settings


def hills(count, seed=0):
    xy = np.random.default_rng(seed).uniform(-1, 1, (count, 2))
    return np.column_stack([xy, 0.2 * np.sin(4 * xy[:, 0] + seed) * np.cos(3 * xy[:, 1])])


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    folder = tmp_path_factory.mktemp("objects")
    for seed in range(3):
        np.save(folder / f"{seed}.npy", hills(2048, seed))
    return folder


@pytest.fixture(autouse=True)
def short_validation(monkeypatch):
    monkeypatch.setattr(loop, "VALIDATION_BATCHES", 1)


def run(*arguments):
    return CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize("network", ["cells", "scaffold"])
def test_a_network_learns_from_scratch(objects, tmp_path, network):
    settings = Settings(network, scratch=True, batch=2, learning_rate=0.02)
    outcome = loop.train(objects, tmp_path / "w", settings, Limit(steps=10))
    assert outcome.after["loss"] < outcome.before["loss"] - 0.05


def test_a_named_gpu_is_the_current_device_throughout(objects, tmp_path, monkeypatch):
    monkeypatch.setattr(loop.Networks, "device", torch.device("cuda:1"))
    monkeypatch.setattr(torch.cuda, "device", current := MagicMock())
    monkeypatch.setattr(loop, "_starting_network", MagicMock(side_effect=InputError("far enough")))
    with pytest.raises(InputError, match="far enough"):
        loop.train(objects, tmp_path / "w", Settings("cells"), Limit(steps=1), device="cuda:1")
    current.assert_called_once_with(torch.device("cuda:1"))
    assert current.return_value.__exit__.call_args.args[0] is InputError


def test_scans_and_solids_reach_every_layer(tmp_path):
    np.save(tmp_path / "voxels.npy", np.unique(np.floor(hills(200_000) * 60), axis=0))
    settings = Settings("cells", batch=4, learning_rate=0.5, seed=2)  # this seed's first batch has both kinds
    loop.train(tmp_path, tmp_path / "w", settings, Limit(steps=1))
    before, after = load_network("cells").state_dict(), load_network("cells", tmp_path / "w").state_dict()
    assert [name for name in before if torch.equal(before[name], after[name])] == []


def test_the_prior_learns_alone_and_worker_processes_draw_the_same_examples(objects, tmp_path):
    settings = Settings("cells", scratch=True, prior_only=True, batch=1, learning_rate=0.02, reuse=2)
    for workers in (0, 1):
        outcome = loop.train(objects, tmp_path / f"{workers}", settings, Limit(steps=12), device="cpu", workers=workers)
    assert outcome.after["loss"] < outcome.before["loss"] - 0.1
    assert (tmp_path / "0").read_bytes() == (tmp_path / "1").read_bytes()
    before, after = load_network("cells").state_dict(), load_network("cells", tmp_path / "0").state_dict()
    assert {name.split(".")[0] for name in before if not torch.equal(before[name], after[name])} == {"prior"}


def test_the_analysis_learns_alone(objects, tmp_path):
    run("cells", objects, "-o", tmp_path / "w", "--analysis-only", "--steps", 3, "--batch", 1, "--learning-rate", 0.01)
    before, after = load_network("cells").state_dict(), load_network("cells", tmp_path / "w").state_dict()
    assert {name.split(".")[0] for name in before if not torch.equal(before[name], after[name])} == {"analysis"}


def test_the_paper_preset_learns_by_earth_movers_distance_and_its_weights_code(objects, tmp_path):
    settings = Settings("shape", preset="paper", loss="emd", batch=1)
    outcome = loop.train(objects, tmp_path / "w", settings, Limit(steps=4))
    assert outcome.after["emd x 100"] < outcome.before["emd x 100"]
    assert load_network("shape", tmp_path / "w").prior.shape[1] == 1024
    data = pccodec.encode(hills(2048), bpp=0.12, weights=tmp_path / "w")
    assert pccodec.decode(data, weights=tmp_path / "w").xyz.shape == (2048, 3)


def test_a_file_of_weights_keeps_earlier_networks_and_is_needed_to_decode(objects, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    assert run("shape", objects, "-o", first, "--steps", 1, "--batch", 1, "-q").output == ""
    summary = run("scaffold", objects, "-o", second, "--minutes", 1e-6, "--batch", 1, "--weights", first).stderr
    assert "validating on 1 held out" in summary
    assert f"{second}: 1 steps" in summary
    assert load_networks(second).keys() == {"shape", "scaffold"}
    assert torch.equal(load_network("shape", first).prior, load_network("shape", second).prior)
    data = pccodec.encode(hills(9000), bpp=1, weights=second)
    assert len(pccodec.decode(data, weights=second)) == 9000
    with pytest.raises(UnsupportedError, match="weights"):
        pccodec.decode(data)


def test_an_interrupted_run_resumes_to_the_same_weights(objects, tmp_path, monkeypatch):
    settings, limit = Settings("cells", batch=1, seed=3, learning_rate=0.05), Limit(steps=4)
    descend, calls = Optimiser.descend, itertools.count()

    def interrupted(self, loss):
        if next(calls) == 2:
            raise KeyboardInterrupt
        descend(self, loss)

    loop.train(objects, tmp_path / "whole", settings, limit, device="cpu", checkpoint_minutes=0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Optimiser, "descend", interrupted)
        loop.train(objects, tmp_path / "parts", settings, limit, device="cpu")
    assert not (tmp_path / "parts").exists()
    with pytest.raises(InputError, match=r"made with batch 1, learning_rate 0\.05, seed 3"):
        loop.train(objects, tmp_path / "parts", Settings("cells"), limit, resume=True)
    loop.train(objects, tmp_path / "parts", settings, limit, device="cpu", resume=True)
    assert (tmp_path / "parts").read_bytes() == (tmp_path / "whole").read_bytes()


def test_nothing_is_overwritten_without_force(objects, tmp_path):
    output = tmp_path / "w"
    arguments = "scaffold", objects, "-o", output, "--steps", 1, "--batch", 1
    for existing in (checkpoint.beside(output), output):
        existing.write_text("mine")
        with pytest.raises(InputError, match=f"{existing.name}: already exists; use -f"):
            run(*arguments)
    with pytest.raises(InputError, match="is damaged"):
        run(*arguments, "--resume")
    assert output.read_text() == "mine"
    run(*arguments, "-f")
    assert load_networks(output).keys() == {"scaffold"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--preset", "paper"], "shape network only"),
        (["--loss", "emd"], "shape network only"),
        (["--minutes", "nan"], "above 0"),
        (["-b", "-1"], "0 or more"),
        (["--validation", "1"], "below 1"),
        (["--resume"], "no checkpoint"),
        (["--weights", __file__], "cannot be read as weights"),
        (["--device", "abacus"], "unknown device"),
        (["-o", "no/such/folder/w"], "cannot write"),
    ],
)
def test_bad_options_are_refused_before_any_work(objects, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        run("cells", objects, "-o", tmp_path / "w", *options)
    assert list(tmp_path.iterdir()) == []


def test_the_command_loads_without_torch():
    subprocess.run(
        [sys.executable, "-c", "import sys, pccodec.cli.train; assert 'torch' not in sys.modules"], check=True
    )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("network", ["shape", "cells", "scaffold"])
def test_a_gpu_validates_as_the_cpu_does(objects, tmp_path, network):
    cpu, gpu = (
        loop.train(objects, tmp_path / device, Settings(network, batch=2), Limit(steps=2), device=device)
        for device in ("cpu", "cuda")
    )
    assert gpu.before == pytest.approx(cpu.before, rel=0.05)
    assert gpu.after == pytest.approx(cpu.after, rel=0.1)
