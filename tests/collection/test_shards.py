"""A folder as shards, which read as one archive and are written only once."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from support.clouds import blob
from support.folders import contents, put
from support.recordings import drive, same_cloud

import pccodec
from pccodec import Archive, InputError, PointCloud
from pccodec.collection.archive import runs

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
