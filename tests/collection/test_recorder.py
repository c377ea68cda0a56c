import pickle
import signal
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from support.recordings import drive, same_cloud

import pccodec
from pccodec import Archive, CorruptStreamError, InputError, MismatchError, Recorder
from pccodec.cli import run

CLOUDS = drive(5, columns=64)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def states(tmp_path_factory):
    """The file's bytes before the first frame, after each, and once it is closed."""
    path = tmp_path_factory.mktemp("recorder") / "a.vpc"
    with Recorder(path, key_every=3, fast=True) as recorder:
        found = [path.read_bytes()]
        for number, cloud in enumerate(CLOUDS):
            recorder.add(cloud, time=100 + number / 10, pose=np.eye(4) * number)
            found.append(path.read_bytes())
    return [*found, path.read_bytes()]


def test_an_archive_gives_each_frame_with_its_time_and_pose(states):
    archive = pickle.loads(pickle.dumps(Archive(states[-1])))
    for number in 4, 0, 2, 1, 3:
        assert same_cloud(archive[number], CLOUDS[number])
        assert archive[number].metadata.values == {"time": 100 + number / 10, "pose": np.eye(4) * number}
    assert all(same_cloud(pccodec.decode(archive.extract(number)), CLOUDS[number]) for number in (3, 4))
    assert archive.names[1] == "000001_100.100000000" and archive.names[1] in archive
    assert [len(x) for x in archive.within([0, -99, 99, 99]).values()] == [(x.xyz[:, 0] >= 0).sum() for x in CLOUDS]


def test_a_file_that_stops_anywhere_opens_with_all_its_whole_frames(states):
    for count, (before, after) in enumerate(pairwise(states[:-1])):
        for size in len(before), len(before) + 1, len(before) + 27, len(after) - 1:
            assert len(Archive(after[:size])) == count
    assert all(map(same_cloud, Archive(states[4] + bytes(5000)), CLOUDS))  # zeros, as after a power cut
    assert pccodec.verify(states[4]) == "4 frames; its recorder did not close it"
    assert len(Archive(states[-2] + states[-1][len(states[-2]) :])) == 5  # killed before it could mark the head


def test_a_killed_recorder_keeps_every_frame_that_was_added():
    script = """
import os, signal, numpy, pccodec
recorder = pccodec.Recorder("a.vpc", fast=True)
for number in range(3):
    recorder.add(numpy.eye(3) * number, time=number)
os.kill(os.getpid(), signal.SIGKILL)"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == -signal.SIGKILL
    assert [(cloud.metadata["time"], cloud.xyz[0, 0]) for cloud in Archive("a.vpc")] == [(0, 0), (1, 1), (2, 2)]


def test_a_closed_file_that_is_cut_short_is_refused(states):
    for size in len(states[3]), len(states[-1]) - 1:
        with pytest.raises(CorruptStreamError, match="cut short"):
            Archive(states[-1][:size])


def test_damage_costs_only_the_rest_of_its_group(states):
    damaged = bytearray(states[-1])
    damaged[len(states[1]) + 99] ^= 1
    archive = Archive(damaged)
    assert all(same_cloud(archive[number], CLOUDS[number]) for number in (0, 3, 4))
    with pytest.raises(CorruptStreamError, match=r"frame 1: .* checksum"):
        archive[2]


@pytest.mark.parametrize("state", [-1, -2])
def test_verify_finds_any_changed_byte(states, state):
    data = states[state]
    for at in [*range(2, 80), *range(80, len(data), 211), *range(len(data) - 120, len(data))]:
        with pytest.raises(CorruptStreamError):
            pccodec.verify(data[:at] + bytes([data[at] ^ 16]) + data[at + 1 :], quick=True)


def test_it_decodes_to_a_folder_and_is_checked_against_its_frames(states, capsys):
    Path("a.vpc").write_bytes(states[-1])
    assert run(["decode", "a.vpc"]) == run(["verify", "a.vpc", "--against", "a"]) == 0
    assert run(["decode", "a.vpc", "--format", "npz", "-o", "b/"]) == 0
    assert pccodec.read("b/000002_100.200000000.npz").metadata["pose"][0, 0] == 2
    assert run(["info", "a.vpc"]) == 0 and "100.000000000 to 100.400000000" in capsys.readouterr().out
    assert pccodec.verify("a.vpc", against=CLOUDS) == "5 clouds with exact points"
    with pytest.raises(MismatchError, match="frame 1"):
        pccodec.verify("a.vpc", against=[CLOUDS[0], *CLOUDS[:4]])


def test_an_old_file_is_kept_and_a_bad_cloud_stops_nothing():
    with Recorder("a.vpc", fast=True) as recorder:
        recorder.add(CLOUDS[0])
        with pytest.raises(InputError, match="shape"):
            recorder.add(np.zeros((4, 5)))
        recorder.add(CLOUDS[1])
    with pytest.raises(InputError, match="closed"):
        recorder.add(CLOUDS[2])
    with pytest.raises(InputError, match="already exists"):
        Recorder("a.vpc")
    assert [same_cloud(*pair) for pair in zip(Archive("a.vpc"), CLOUDS)] == [True, True]
    Recorder("a.vpc", overwrite=True).close()
    assert list(Archive("a.vpc")) == [] and pccodec.info("a.vpc")["frames"] == 0


def test_a_full_disk_loses_only_that_frame():
    resource = pytest.importorskip("resource")
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    with Recorder("a.vpc", fast=True) as recorder:
        recorder.add(CLOUDS[0])
        recorder.add(CLOUDS[1])  # so that all is compiled, and numba writes nothing below
        resource.setrlimit(resource.RLIMIT_FSIZE, (Path("a.vpc").stat().st_size + 100, limits[1]))
        try:
            with pytest.raises(InputError, match="cannot write"):
                recorder.add(CLOUDS[2])
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            signal.signal(signal.SIGXFSZ, handler)
        recorder.add(CLOUDS[3])
    assert len(Archive("a.vpc")) == 3 and same_cloud(Archive("a.vpc")[2], CLOUDS[3])
