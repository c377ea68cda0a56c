import numpy as np
import pytest
from safetensors.numpy import load_file
from support.scanners import spinning

import pccodec
from pccodec.codecs.scan.memory import FrameMemory
from pccodec.codecs.scan.model import Options
from pccodec.encoder.scan.encoding import encode_scan
from pccodec.training import scan


def size(weights):
    cloud = spinning(seed=9, place=2.0, fields=False)
    return encode_scan(cloud.xyz, {}, Options(memory=FrameMemory(weights=weights))).size


def test_training_gives_a_better_start_on_another_frame(tmp_path):
    for seed in range(2):
        pccodec.write(tmp_path / f"{seed}.npy", spinning(seed=seed, place=seed / 50))
    scan.train(tmp_path, tmp_path / "start.safetensors", 8, 0, False, lambda line: None)
    weights = load_file(tmp_path / "start.safetensors")
    assert all(np.isfinite(each).all() for each in weights.values())
    assert size(weights) < size({})


def test_the_package_ships_trained_networks():
    assert size(None) < size({})


def test_an_empty_folder_is_refused(tmp_path):
    with pytest.raises(pccodec.InputError, match="nothing to train on"):
        scan.train(tmp_path, tmp_path / "start.safetensors", 1, 0, False, print)
