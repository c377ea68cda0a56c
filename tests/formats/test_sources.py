"""A file gives the same from a file object or a URL as from its bytes, or else a clear error."""

import io
import os
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from support.patching import small_tiles
from support.servers import http_server

import pccodec

XYZ = np.random.default_rng(0).random((80_000, 3)).astype("f4")
XYZ = XYZ[XYZ[:, 0].argsort()]


@pytest.fixture(scope="module")
def files():
    with small_tiles(2000):
        cloud = pccodec.encode(XYZ, fast=True)
    return {"a.vpc": cloud, "many.vpc": pccodec.encode_archive(np.split(XYZ[:18_000], 6), fast=True)}


@pytest.fixture
def server(files):
    with http_server(dict(files)) as running:
        yield running


@pytest.fixture
def bucket(files, monkeypatch):
    import s3fs
    from moto.server import ThreadedMotoServer

    moto = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    moto.start()
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "test")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{moto.get_host_and_port()[1]}")
    s3fs.S3FileSystem.clear_instance_cache()
    writer = s3fs.S3FileSystem(skip_instance_cache=True)
    writer.mkdirs("clouds", exist_ok=True)
    writer.pipe({f"clouds/{name}": data for name, data in files.items()})
    yield writer
    moto.stop()


class Trickle(io.BytesIO):
    def read(self, size=-1):
        return super().read(min(size, 1000))


def test_file_objects(files, tmp_path):
    (tmp_path / "a.vpc").write_bytes(data := files["a.vpc"])
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as zipped:
        zipped.writestr("a.vpc", data)
    with (tmp_path / "a.vpc").open("rb") as plain, zipfile.ZipFile(tmp_path / "a.zip") as zipped:
        for file in (plain, Trickle(data), zipped.open("a.vpc")):
            assert np.array_equal(pccodec.decode(file).xyz, XYZ)
            assert pccodec.info(file) == pccodec.info(data)
            pccodec.verify(file, against=XYZ)
    with pytest.raises(pccodec.InputError, match="must be open"):
        pccodec.decode(plain)


def test_only_what_is_needed_is_fetched_and_in_few_requests(server, files):
    assert pccodec.info(f"{server.url}/a.vpc") == pccodec.info(files["a.vpc"])
    assert len(server.sent) == 1
    cloud = pccodec.decode(f"{server.url}/a.vpc", box=(0.5, 0, 0.51, 1))
    assert np.array_equal(cloud.xyz, XYZ[(XYZ[:, 0] >= 0.5) & (XYZ[:, 0] <= 0.51)])
    assert len(server.sent) <= 4 and sum(server.sent) < len(files["a.vpc"]) / 5
    server.sent.clear()
    assert np.array_equal(pccodec.decode(f"{server.url}/a.vpc").xyz, XYZ)
    assert len(server.sent) < 20 and sum(server.sent) == len(files["a.vpc"])


@pytest.mark.parametrize("habit", [{"ignores_ranges": True}, {"longest": 9000}], ids=str)
def test_a_server_may_send_more_or_less_than_was_asked(server, files, habit):
    vars(server).update(habit)
    assert np.array_equal(pccodec.decode(f"{server.url}/a.vpc").xyz, XYZ)
    assert sum(server.sent) == len(files["a.vpc"])


def test_a_broken_transfer_is_not_taken_for_damage(server):
    server.hangs_up = True
    with pytest.raises(pccodec.InputError, match="cannot be fetched"):
        pccodec.decode(f"{server.url}/a.vpc", salvage=True)


def test_a_file_that_changes_is_refused(server, bucket, files, tmp_path):
    (path := tmp_path / "many.vpc").write_bytes(files["many.vpc"])
    archives = list(map(pccodec.Archive, [path, f"{server.url}/many.vpc", "s3://clouds/many.vpc"]))
    server.files["many.vpc"] = other = files["many.vpc"][:-1] + b"?"
    path.write_bytes(other)
    os.utime(path, (1, 1))
    bucket.pipe("clouds/many.vpc", other)
    for archive in archives:
        with pytest.raises(pccodec.InputError, match=r"changed while|no longer exists"):
            archive[5]


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_data_loaders_workers_read_them(start, server, bucket, files, tmp_path):
    (path := tmp_path / "many.vpc").write_bytes(files["many.vpc"])
    with path.open("rb") as file:
        sources = [file, io.BytesIO(files["many.vpc"]), f"{server.url}/many.vpc", "s3://clouds/many.vpc"]
        dataset = torch.utils.data.ConcatDataset([pccodec.Archive(source, np.array) for source in sources])
        loader = torch.utils.data.DataLoader(dataset, num_workers=2, multiprocessing_context=start, timeout=200)
        assert np.array_equal(torch.cat(list(loader)).reshape(-1, 3), np.tile(XYZ[:18_000], (4, 1)))


def test_the_commands_take_urls(cli, server):
    assert cli(f"decode {server.url}/a.vpc?signature=x.y/z")[0] == 0
    assert np.array_equal(pccodec.read("a.ply").xyz, XYZ)
    assert cli(f"verify {server.url}/a.vpc --against a.ply")[0] == cli(f"info {server.url}/many.vpc")[0] == 0
    assert cli(f"decode {server.url}/many.vpc")[0] == 0 and len(list(Path("many").iterdir())) == 6
    for url, cause in ((f"{server.url}/b.vpc", "no such file"), ("nonsense://a/b.vpc", "Protocol not known")):
        status, said = cli(f"info {url}")
        assert status == 1 and said.count("\n") == 1 and url in said and cause in said
