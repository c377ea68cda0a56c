"""A folder as shards, which read as one archive and are written only once."""

import os
import pickle
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from support.clouds import blob
from support.folders import contents, put
from support.recordings import drive, same_cloud
from support.servers import http_server

import pccodec
from pccodec import Archive, InputError, PointCloud
from pccodec.collection.archive import budget, runs, writing

ENCODE = "encode in -o shards/ --shard-size 9k --fast"


@pytest.fixture(autouse=True)
def folder(cli):
    for at in range(8):
        put(f"in/clouds/{at}.ply", PointCloud(blob(200, at).astype("f4")))
    put("in/notes.txt", "some words")
    Path("in/void").mkdir()


@pytest.fixture
def coded(monkeypatch):
    """The names of the files that are coded. Setting `stop` to a count interrupts the job there."""

    class Names(list):
        stop = None

    def examine(candidate, has_names, real=runs.examine):
        if len(names) == names.stop:
            raise KeyboardInterrupt
        names.append(candidate.name)
        return real(candidate, has_names)

    names = Names()
    monkeypatch.setattr(runs, "examine", examine)
    return names


def test_shards_read_restore_and_verify_as_one_archive(cli):
    assert cli(ENCODE)[0] == 0
    shards = sorted(Path("shards").iterdir())
    assert len(shards) > 2 and all(4000 < path.stat().st_size <= 9 * 1024 for path in shards[:-1])
    for archive in pickle.loads(pickle.dumps(Archive("shards"))), Archive([path.read_bytes() for path in shards]):
        assert {name: archive.read(name) for name in [*archive.names, *archive.files]} == contents("in")
        assert np.array_equal(archive[-1].xyz, blob(200, 7).astype("f4"))
    assert cli("decode shards -o out/")[0] == 0 and contents("out") == contents("in") and Path("out/void").is_dir()
    assert cli("verify shards --against in") == (0, "shards: OK: 9 files byte for byte\n")
    assert cli(f"verify {' '.join(map(str, shards))} --against in")[0] == 0
    shards[1].unlink()
    assert "not in the archive: clouds/" in cli("verify shards --against in")[1]
    with pytest.raises(InputError, match="both hold 'clouds/0"):
        Archive([shards[0], shards[0]])


def test_a_rerun_codes_only_what_is_new_or_changed(cli, coded):
    cli(ENCODE)
    before = contents("shards")
    os.utime("in/clouds/1.ply", (0, 0))
    assert "0 new shards; 9 files skipped" in cli(ENCODE)[1] and contents("shards") == before
    coded.clear()
    put("in/clouds/2.ply", PointCloud(blob(50)))
    put("in/more/a.ply", PointCloud(blob(60)))
    put("in/notes.txt", "other words")
    assert cli(ENCODE)[0] == 0 and coded == ["clouds/2.ply", "more/a.ply", "notes.txt"]
    assert before.items() < contents("shards").items() and len(Archive("shards")) == 9
    assert cli("verify shards --against in")[0] == 0
    assert "other options" in cli(f"{ENCODE} --max-error 0.1")[1] and cli(f"{ENCODE} --max-error 0.1 -f")[0] == 0
    assert "9 files within 0.1" in cli("verify shards --against in")[1]


@pytest.mark.parametrize("size", ["9k", "1G"])
def test_an_interrupted_job_goes_on_from_its_last_whole_file(cli, coded, size):
    coded.stop = 6
    with pytest.raises(KeyboardInterrupt):
        pccodec.encode_archive("in", output="shards", shard_size=size, fast=True)
    (unfinished,) = Path("shards").glob("*.part")
    os.truncate(unfinished, unfinished.stat().st_size - 5)  # as a killed process may leave it
    coded.stop, coded[:] = None, []
    assert cli(ENCODE)[0] == 0 and coded[:-1] == [f"clouds/{at}.ply" for at in range(4, 8)]
    assert cli("verify shards --against in") == (0, "shards: OK: 9 files byte for byte\n")


def test_labels_that_come_later_get_their_clouds_order_back(cli):
    cli(f"{ENCODE} --any-order")
    put("in/labels/3.label", np.arange(200, dtype="u4"))
    assert cli(f"{ENCODE} --any-order")[0] == 0
    assert np.array_equal(Archive("shards")["clouds/3.ply"].xyz, blob(200, 3).astype("f4"))


def test_a_group_of_frames_stays_in_one_shard():
    for at, cloud in enumerate(clouds := drive(5)):
        put(f"drive/{at}.pcd", cloud)
    pccodec.encode_archive("drive", output="shards", shard_size=1, key_every=3, fast=True)
    assert [len(Archive(path)) for path in sorted(Path("shards").iterdir())] == [3, 2]
    assert all(map(same_cloud, Archive("shards").batch([4, 2]), [clouds[4], clouds[2]]))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("-o shards/ --shard-size big", "a number of bytes"),
        ("-o a.vpc --shard-size 1G", "needs a folder"),
        ("-o in --shard-size 1G", "a folder of their own"),
        ("-o shards/ --shard-size 1G --no-names", "need their clouds' names"),
    ],
)
def test_refusals_write_nothing(cli, words, cause):
    before, (status, said) = contents("."), cli(f"encode in {words}")
    assert status == 1 and cause in said and contents(".") == before


def test_info_describes_shards_as_one_archive(cli):
    cli(ENCODE)
    put("in/clouds/2.ply", PointCloud(blob(50)))
    cli(ENCODE)
    facts, shards = pccodec.info("shards", names=True), sorted(Path("shards").iterdir())
    assert (facts["clouds"], facts["points"], facts["files"], facts["shards"]) == (8, 1450, ["notes.txt"], len(shards))
    assert sorted(facts["names"]) == sorted(Archive("shards").names) and pccodec.info(shards, names=True) == facts
    assert facts["bytes"] == sum(facts["parts"].values()) == sum(path.stat().st_size for path in shards)
    assert "8 clouds, named" in cli("info shards/")[1]


def test_a_lost_shard_is_named_until_a_rerun_makes_it_good(cli):
    cli(ENCODE)
    Path("shards/shard-00001.vpc").unlink()
    assert cli("verify shards") == (1, "pccodec: shards: it lacks shard-00001.vpc\n")
    assert cli("decode shards -o out/")[0] == 3 and "lacks shard-00001" in cli("info shards")[1]
    with pytest.warns(UserWarning, match="lacks shard-00001"):
        assert len(Archive("shards")) < 8
    assert cli(ENCODE)[0] == cli("verify shards")[0] == cli("verify shards --against in")[0] == 0


def test_a_changed_file_that_keeps_its_time_is_coded_again(cli):
    cli(ENCODE)
    before = Path("in/notes.txt").stat().st_mtime_ns
    put("in/notes.txt", "more words")
    os.utime("in/notes.txt", ns=(before, before))
    assert cli(ENCODE)[0] == 0 and Archive("shards").read("notes.txt") == b"more words"


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_so_is_a_cloud_under_a_lossy_option(cli, coded, is_interrupted):
    options, before = {"output": "shards", "shard_size": "1G", "max_error": 0.01}, Path("in/clouds/0.ply").stat()
    coded.stop = 6 if is_interrupted else None
    with suppress(KeyboardInterrupt):
        pccodec.encode_archive("in", **options)
    put("in/clouds/0.ply", PointCloud(blob(200, 99).astype("f4")))
    os.utime("in/clouds/0.ply", ns=(before.st_atime_ns, before.st_mtime_ns))
    coded.stop = None
    pccodec.encode_archive("in", **options)
    assert coded.count("clouds/0.ply") == 2 and coded.count("clouds/1.ply") == 1
    assert cli("verify shards --against in")[0] == 0


def test_an_interrupted_job_at_a_rate_keeps_what_it_had_coded(cli, monkeypatch):
    def share_budget(inputs, *more, real=budget.share_budget):
        counts.append(len(inputs))
        if len(counts) == 2:
            raise KeyboardInterrupt
        return real(inputs, *more)

    counts = []
    monkeypatch.setattr(budget, "share_budget", share_budget)
    monkeypatch.setattr(writing, "_SHARING_IN_SHARDS", 6)
    with pytest.raises(KeyboardInterrupt):
        pccodec.encode_archive("in", 20, output="shards", shard_size="1G")
    pccodec.encode_archive("in", 20, output="shards", shard_size="1G")
    assert counts == [6, 2, 3] and cli("verify shards --against in --bpp 20")[0] == 0


def test_a_folder_of_shards_is_read_at_a_url_but_not_written_there(cli):
    cli(ENCODE)
    files = {f"shards/{name}": data for name, data in contents("shards").items()}
    page = "".join(f'<a href="{name}">{name}</a>' for name in contents("shards"))
    with http_server(files | {"shards/": page.encode()}) as server:
        for url in f"{server.url}/shards/", Path("shards").absolute().as_uri():
            assert Archive(url).names == Archive("shards").names and pccodec.info(url) == pccodec.info("shards")
            assert cli(f"verify {url} --against in")[0] == cli(f"decode {url} -f -o out/")[0] == 0
        before = contents(".")
        for line in f"encode in --shard-size 1G -o {server.url}/new/", f"decode shards -o {server.url}/new/":
            assert "a URL can be read, but not written" in cli(line)[1]
    assert contents(".") == before and contents("out") == contents("in")
