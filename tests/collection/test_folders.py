"""An archive of a folder restores the folder."""

import os
from pathlib import Path

import numpy as np
import pytest
from support.clouds import blob, coloured
from support.folders import contents, put

import pccodec
from pccodec import Archive, PointCloud

RANDOM = np.random.default_rng(0)
WALK = RANDOM.normal(size=(300, 3)).cumsum(0)
POSES = np.array([np.c_[np.linalg.qr(RANDOM.normal(size=(3, 3)))[0], place].ravel() for place in WALK])
SIDE_FILES = {
    "calib.txt": "P0: 718.856 0 607.19 0\n",
    "00.txt": POSES,
    "drive.npy": WALK,
    "drive.csv": "x,y,z\n" + "".join(f"{x:.3f},{y:.3f},{z:.3f}\n" for x, y, z in WALK),
    "K.npy": np.eye(3) * 0.123,
    "lidar_to_camera.xyz": np.eye(4) * 0.1234,
    "dem.asc": "NCOLS 3\nNROWS 100\n" + "1.53 2.54 3.55\n" * 100,
    "heights.txt": RANDOM.random((600, 10)),
    "objects/0001.npy": RANDOM.random((90, 7)) * [50, 50, 2, 4, 2, 1, 3],
    "gt_boxes/0001.npy": RANDOM.random((2000, 7)),
    "scan_normals.npy": blob(700),
    "camera.npy": RANDOM.random((24, 32, 3)).astype("f4"),
    "faces.npy": RANDOM.permutation(900).reshape(-1, 3),
    "points3D.bin": RANDOM.bytes(4000),
    "scan.prj": 'PROJCS["UTM"]',
    "broken.ply": "ply\nformat",
    "empty.las": "",
    ".git/config": "[core]",
    "odd \\ name\n": b"\xff",
}


@pytest.mark.parametrize("options", ["", "--max-error 0.05", "--any-order", "--geometry-only"])
def test_no_option_changes_a_file_that_is_not_a_cloud(cli, options):
    for name, content in {"scan.ply": coloured(1000), **SIDE_FILES}.items():
        put(f"in/{name}", content)
    Path("in/void").mkdir()
    Path("in/calib.txt").chmod(0o755)
    assert cli(f"encode in {options}")[0] == cli("decode in.vpc -o out/")[0] == 0
    before, after = contents("in"), contents("out")
    assert after.keys() == before.keys() and Path("out/void").is_dir() and os.access("out/calib.txt", os.X_OK)
    assert {name for name in before if before[name] != after[name]} <= ({"scan.ply"} if options else set())
    assert cli("verify in.vpc --against in")[0] == 0
    assert Archive("in.vpc").files["scan.prj"] == before["scan.prj"]


def test_clouds_in_plain_tables_are_coded_and_restored(cli):
    put("in/a.pcd.bin", np.c_[blob(300), np.arange(300) % 7, np.arange(300) % 32].astype("f4"))
    put("in/b.xyz", "".join(f"{x:.2f} {y:.2f} {z:.2f} tree\n" for x, y, z in blob(300)))
    put("in/c.txt", np.c_[blob(300), blob(300)])
    put("in/d.npy", blob(300))
    assert "4 clouds, all byte for byte" in cli("encode in")[1] and cli("decode in.vpc -o out/")[0] == 0
    assert contents("out") == contents("in")
    assert cli("encode in -f --max-error 0.05")[0] == 0
    assert cli("verify in.vpc --against in") == (0, "in.vpc: OK: 4 files within 0.05\n")


def test_links_are_followed_and_what_is_passed_over_is_named(cli):
    put("in/a.ply", coloured(30))
    put("elsewhere/b.ply", coloured(40))
    for name, target in {"more": "../elsewhere", "loop": ".", "broken": "nowhere"}.items():
        Path("in", name).symlink_to(target)
    os.mkfifo("in/pipe.ply")
    status, said = cli("encode in -o in/set.vpc")
    assert status == 0 and all(f"{name} (" in said for name in ("loop", "broken", "pipe.ply"))
    assert Archive("in/set.vpc").names == ["a.ply", "more/b.ply"]
    with pytest.warns(UserWarning, match="passed over broken"):
        pccodec.encode_archive("in")


def test_exclude_takes_names_patterns_and_folders(cli):
    for name in ("a.ply", "b[1].ply", "old/a.ply", "deep/old/c.ply", "deep/run.log", "deep/d.ply"):
        put(f"in/{name}", coloured(20) if name.endswith("ply") else "text")
    patterns = "--exclude *.log --exclude old/ --exclude b[1].ply"
    assert "excluded b[1].ply, old/, deep/old/, deep/run.log" in cli(f"encode in {patterns}")[1]
    assert Archive("in.vpc").names == ["a.ply", "deep/d.ply"] and not Archive("in.vpc").files
    assert cli(f"verify in.vpc --against in {patterns}")[0] == 0
    assert "not in the archive: b[1].ply" in cli("verify in.vpc --against in")[1]


def test_labels_in_a_file_of_their_own_keep_matching_their_points(cli):
    xyz = blob(500).astype("f4")
    put("in/velodyne/000.bin", np.c_[xyz, np.zeros(500, "f4")])
    put("in/labels/000.label", np.arange(500, dtype="u4"))
    assert cli("encode in --max-error 0.01 --any-order")[0] == 0
    assert np.linalg.norm(Archive("in.vpc")[0].xyz - xyz, axis=1).max() <= 0.01
    status, said = cli("encode in -f --bpp 8")
    assert status == 1 and "labels/000.label refers to the points" in said


def test_columns_name_those_of_every_table(cli):
    put("in/a.bin", np.c_[blob(200), np.arange(200) % 9, np.arange(200) % 32, np.arange(200) / 8].astype("f4"))
    put("in/b.ply", coloured(200))
    assert "--columns" in cli("encode in/a.bin")[1]
    assert cli("encode in --columns x,y,z,intensity,ring,time")[0] == cli("decode in.vpc -o out/")[0] == 0
    assert list(Archive("in.vpc")["a.bin"].fields) == ["intensity", "ring", "time"]
    assert contents("out") == contents("in") and cli("verify in.vpc --against in")[0] == 0


@pytest.mark.parametrize("options", [{}, {"max_error": 0.001}, {"tolerance": {"height": 0.1}}])
def test_a_box_reaches_across_the_tiles_of_an_archive(cli, options):
    x, y = np.mgrid[:20, :20].reshape(2, -1).astype(float)
    tiles = {f"{at}.ply": PointCloud(np.c_[x + 20 * at, y, x * y], {"height": x * y}) for at in range(3)}
    Path("map.vpc").write_bytes(pccodec.encode_archive(tiles, **options))
    assert cli("decode map.vpc --box 17.5,-1,22.5,9.5 -o part.ply")[0] == 0
    assert len(pccodec.read("part.ply")) == len(pccodec.decode("map.vpc", box=[17.5, -1, 22.5, 9.5])) == 50
    assert cli("decode map.vpc --box 17.5,-1,22.5,9.5 -o parts/")[0] == 0
    assert {name: len(pccodec.read(f"parts/{name}")) for name in contents("parts")} == {"0.ply": 20, "1.ply": 30}
    assert Archive("map.vpc").within([100, 0, 101, 1]) == {}


def test_a_data_loader_collates_each_clouds_values():
    from torch.utils.data import DataLoader

    clouds = [
        PointCloud(blob(50, at), metadata={"label": at, "pose": np.eye(4) * at, "scene": f"room {at}"})
        for at in range(4)
    ]
    (batch,) = DataLoader(Archive(pccodec.encode_archive(clouds, max_error=0.1)), batch_size=4)
    assert batch["xyz"].shape == (4, 50, 3) and batch["label"].tolist() == [0, 1, 2, 3]
    assert batch["pose"][:, 0, 0].tolist() == [0, 1, 2, 3] and batch["scene"][3] == "room 3"


@pytest.mark.parametrize("options", ["", "--bpp 60"])
def test_fields_are_chosen_across_clouds_that_differ(cli, options):
    put("in/a.ply", coloured(100))
    put("in/b.ply", PointCloud(blob(100), {"nx": blob(100)[:, 0], "label": np.arange(100, dtype="u1")}))
    assert cli(f"encode in --keep *e*,n? --drop green {options}")[0] == 0
    assert [list(cloud.fields) for cloud in Archive("in.vpc")] == [["red", "blue", "label"], ["nx", "label"]]
    assert "there is no field 'rde'" in cli("encode in -f --drop rde")[1]


@pytest.mark.parametrize(
    ("other", "array"),
    [
        ("faces.npy", np.arange(1800).reshape(600, 3) % 300),
        ("scan_idx.npy", np.arange(20)),
        ("scan.pkl", np.arange(300)),
        ("moved.npy", blob(300) + 1),
    ],
)
def test_any_order_spoils_no_file_that_goes_by_the_points_places(cli, other, array):
    put("in/scan.npy", blob(300))
    with Path("in", other).open("wb") as file:
        np.save(file, array)
    assert cli("encode in --any-order --fast")[0] == 0
    assert np.array_equal(Archive("in.vpc")["scan.npy"].xyz, blob(300))
    assert ("by place" in cli("encode in -f --bpp 8")[1]) == (array.dtype.kind == "i" and other.endswith(".npy"))


def test_a_tolerance_need_match_only_in_some_clouds(cli):
    put("in/a.ply", coloured(100))
    put("in/b.ply", PointCloud(blob(100)))
    assert cli("encode in --tolerance red=8")[0] == cli("verify in.vpc --against in")[0] == 0
    assert 0 < np.abs(Archive("in.vpc")[0].fields["red"] - coloured(100).fields["red"].astype(int)).max() <= 8
    assert "there is no field 'rde'" in cli("encode in -f --tolerance rde=8")[1]


def test_patterns_need_match_only_in_some_clouds_in_memory():
    clouds = {"plain": blob(100), "coloured": coloured(100)}
    archive = Archive(pccodec.encode_archive(clouds, tolerance={"red": 8}, drop=["blue"]))
    assert not archive["plain"].fields and "blue" not in archive["coloured"].fields
    assert 0 < np.abs(archive["coloured"].fields["red"] - coloured(100).fields["red"].astype(int)).max() <= 8
    with pytest.raises(pccodec.InputError, match="there is no field 'rde'"):
        pccodec.encode_archive(clouds, tolerance={"rde": 8})


def test_info_shows_the_bounds_of_an_archive(cli):
    for at in range(2):
        put(f"in/{at}.npy", blob(9000, at).clip(-0.5, 0.5).round(3) + at)
    assert cli("encode in --fast")[0] == 0 and "x -0.5 to 1.5, y -0.5 to 1.5, z -0.5 to 1.5" in cli("info in.vpc")[1]
