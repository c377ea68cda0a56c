"""A folder of consecutive frames, archived."""

from pathlib import Path

import pytest
from support.clouds import blob
from support.recordings import drive, same_cloud

import pccodec
from pccodec import Archive, MismatchError
from pccodec.cli import run
from pccodec.collection.archive import runs
from pccodec.format.opening import open_either

CLOUDS = drive(5)


@pytest.fixture
def dataset(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("drive/labels").mkdir(parents=True)
    for number, cloud in enumerate(CLOUDS):
        pccodec.write(f"drive/{number}.pcd", cloud)
        Path(f"drive/labels/{number}.label").write_bytes(bytes(len(cloud)))
    return Path("drive")


def test_a_run_is_smaller_than_its_frames_alone_and_comes_back_byte_for_byte(dataset):
    assert run(["encode", "drive", "--key-every", "3"]) == run(["decode", "drive.vpc", "-o", "back/"]) == 0
    assert open_either("drive.vpc").catalogue.groups == (range(3), range(3, 5))
    assert Path("drive.vpc").stat().st_size < 0.96 * len(pccodec.encode_archive(dataset, key_every=1))
    assert all(Path("back", x.relative_to(dataset)).read_bytes() == x.read_bytes() for x in dataset.rglob("*.*"))
    assert pccodec.verify("drive.vpc", against=dataset) == "10 files byte for byte"
    pccodec.write("drive/2.pcd", CLOUDS[1])
    with pytest.raises(MismatchError, match=r"2\.pcd"):
        pccodec.verify("drive.vpc", against=dataset)


@pytest.mark.parametrize("options", [{}, {"max_error": 0.01}])
def test_any_frame_opens_alone_in_a_batch_in_a_box_or_as_a_file(options):
    data = pccodec.encode_archive(CLOUDS, key_every=3, fast=True, **options)
    archive = Archive(data)
    frames = list(archive)
    assert open_either(data).catalogue.groups and pccodec.verify(data, against=CLOUDS)
    assert all(same_cloud(archive[at], frames[at]) for at in (4, 2, 0, 1))
    assert all(map(same_cloud, archive.batch([4, 1, 1]), [frames[4], frames[1], frames[1]]))
    assert all(same_cloud(pccodec.decode(archive.extract(at)), frames[at]) for at in (3, 4))
    assert [len(x) for x in archive.within([0, -99, 99, 99]).values()] == [(x.xyz[:, 0] >= 0).sum() for x in frames]


@pytest.mark.parametrize(("needed", "groups"), [(0.9, ()), (0.01, (range(5),))])
def test_frames_are_independent_unless_groups_save_enough(monkeypatch, needed, groups):
    monkeypatch.setattr(runs, "_WORTH_GROUPS", needed)
    data = pccodec.encode_archive(CLOUDS)
    assert open_either(data).catalogue.groups == groups and all(map(same_cloud, Archive(data), CLOUDS))


def test_clouds_that_no_scanner_ordered_stay_apart():
    clouds = [blob(1200, seed) for seed in range(3)]
    assert pccodec.encode_archive(clouds, fast=True) == pccodec.encode_archive(clouds, fast=True, key_every=1)
