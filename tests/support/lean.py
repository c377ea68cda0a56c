"""Run as a script where torch and constriction are not installed: exact jobs work, and the rest say what they lack."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
from support import conformance, scanners
from support.clouds import coloured, voxels
from support.patching import small_tiles

import pccodec
from pccodec.cli import run
from pccodec.errors import is_installed


def refusal(job, *arguments, **options):
    try:
        job(*arguments, **options)
    except pccodec.UnsupportedError as error:
        return str(error)
    raise AssertionError(f"{job} was not refused")


def exact_jobs(folder):
    frames = [scanners.spinning(seed=seed) for seed in range(2)]
    for cloud in frames[0], coloured(2000), voxels(20):
        for options in {}, {"fast": True}, {"any_order": True}, {"max_error": 0.01, "any_order": True}:
            pccodec.verify(pccodec.encode(cloud, **options), against=cloud)
    with small_tiles(1024):
        assert len(pccodec.decode(pccodec.encode(coloured(3000)))) == 3000
    sender, receiver = pccodec.StreamEncoder(), pccodec.StreamDecoder()
    assert all(np.array_equal(receiver.decode(sender.encode(x)).xyz, x.xyz) for x in frames)
    assert np.array_equal(pccodec.Archive(pccodec.encode_archive(frames))[1].xyz, frames[1].xyz)
    if is_installed("rosbags"):
        from support.bags import traffic, write_mcap

        write_mcap(bag := str(folder / "a.mcap"), traffic(frames=3))
        assert run(["encode", bag]) == run(["verify", str(folder / "a.vpc"), "--against", bag]) == 0


def refused_jobs():
    valid = conformance.VERSION_2 / "valid"
    assert "pip install torch constriction" in refusal(pccodec.encode, coloured(100), bpp=8)
    assert "pip install torch" in refusal(pccodec.encode, coloured(100), device="cuda")
    assert "pip install torch" in refusal(pccodec.decode, valid / "cells-runs.vpc")
    assert "pip install torch" in refusal(list, pccodec.Archive(valid / "archive-usual-shapes.vpc"))
    assert "pip install constriction" in refusal(pccodec.decode, valid / "octree-any-order.vpc")


if __name__ == "__main__":
    assert not is_installed("torch") and not is_installed("constriction")
    with TemporaryDirectory() as scratch:
        exact_jobs(Path(scratch))
    refused_jobs()
