"""Executors, and a real Dask cluster on this machine: the output is that of one process."""

import os
import signal
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
from support.clouds import ellipsoids

import pccodec
from pccodec.cli import run
from pccodec.models import Networks
from pccodec.work.tasks import Work


@pytest.fixture(scope="module")
def client():
    import torch

    distributed = pytest.importorskip("distributed")
    threads = str(2 if torch.get_num_threads() == 1 else 1)
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            memory_limit=0,
            env={"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads, "OMP_WAIT_POLICY": "PASSIVE"},
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        assert set(client.run(lambda: __import__("torch").get_num_threads()).values()) == {int(threads)}
        yield client


class Killing:
    """Passes tasks to a cluster. The worker that first runs the chosen one dies in it."""

    def __init__(self, client, fatal, marker):
        self._executor, self._fatal, self._marker, self.count = client.get_executor(pure=False), fatal, marker, 0

    def submit(self, function, *arguments):
        marker = self._marker

        def die_once(*arguments):
            if not marker.exists():
                marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*arguments)

        self.count += 1
        return self._executor.submit(die_once if self.count == self._fatal else function, *arguments)


def hills(points):
    xy = np.random.default_rng(0).uniform(0, 10, (points, 2))
    xyz = np.c_[xy, np.sin(xy[:, 0]) * np.cos(xy[:, 1])].astype("f4")
    return pccodec.PointCloud(xyz, {"intensity": (25 * xy[:, 0]).astype("u1")})


def test_files_and_archives_on_a_cluster(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    objects = ellipsoids(3)
    for index, xyz in enumerate(objects):
        np.save(f"in/{index}.npy", xyz)
    there, clouds = ["--scheduler", client.scheduler.address], ["--clouds", "*.npy"]
    assert run(["encode", "in", "-o", "set.vpc", "--bpp", "0.05", "--no-names", *clouds, *there]) == 0
    assert (tmp_path / "set.vpc").read_bytes() == pccodec.encode_archive(objects, 0.05)
    (tmp_path / "in/bad.ply").write_text("ply")
    assert run(["encode", "in", "-o", "coded/", "--bpp", "0.4", *clouds, *there]) == 1
    assert run(["decode", "coded", "-o", "out/", *there]) == 0
    for index, xyz in enumerate(objects):
        assert (tmp_path / f"coded/{index}.vpc").read_bytes() == pccodec.encode(xyz, 0.4)
        assert np.array_equal(pccodec.read(f"out/{index}.ply"), pccodec.decode(f"coded/{index}.vpc"))


def test_a_bags_groups_on_a_cluster(client, tmp_path, monkeypatch):
    bags = pytest.importorskip("support.bags")
    monkeypatch.chdir(tmp_path)
    there, path = ["--scheduler", client.scheduler.address], bags.write_mcap("a.mcap", bags.traffic())
    assert run(["encode", "a.mcap", "--fast", "--key-every", "2", *there]) == 0
    assert (tmp_path / "a.vpc").read_bytes() == pccodec.encode_archive(path, key_every=2, fast=True)
    assert run(["decode", "a.vpc", "-o", "b.mcap", *there]) == 0 and bags.messages_in("b.mcap") == bags.traffic()


def test_tiles_outlive_a_worker(client, tmp_path, tile_points):
    tile_points(1500)
    cloud = hills(5000)
    for options in {"max_error": 0.05, "any_order": True}, {"bpp": 2}:
        expected = pccodec.encode(cloud, **options)
        tiles = pccodec.info(expected)["tiles"]
        executor = Killing(client, tiles + 2, tmp_path / "died")  # only the rate's passes get that far
        assert pccodec.encode(cloud, **options, executor=executor) == expected and executor.count >= tiles > 3
    assert (tmp_path / "died").exists()
    there, here = pccodec.decode(expected, executor=client.get_executor(pure=False)), pccodec.decode(expected)
    assert np.array_equal(there.xyz, here.xyz) and np.array_equal(there.fields["intensity"], here.fields["intensity"])


def test_an_address_that_makes_no_sense_is_one_line(tmp_path, capsys):
    pytest.importorskip("distributed")
    assert run(["encode", str(tmp_path / "a.ply"), "--scheduler", "nonsense://127.0.0.1:0"]) == 1
    assert capsys.readouterr().err.startswith("pccodec: nonsense://127.0.0.1:0: cannot reach")


def test_tasks_are_taken_only_as_workers_need_them():
    taken = []
    tasks = ((taken.append(number) or number,) for number in range(100))
    with ThreadPoolExecutor(2) as pool:
        results = Work(Networks(), pool).map("testing", abs, tasks, 100)
        assert next(results) == 0 and len(taken) == 4
        assert list(results) == list(range(1, 100))


def test_a_dead_process_is_an_error_of_ours():
    with ProcessPoolExecutor(1, get_context("spawn")) as pool, pytest.raises(pccodec.PccodecError, match="died"):
        list(Work(Networks(), pool).map("testing", os._exit, [(1,)], 1))
