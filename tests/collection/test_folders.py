"""An archive of a folder restores the folder."""

import os
from pathlib import Path

import numpy as np
import pytest
from support.clouds import blob, coloured, ellipsoids
from support.folders import contents, put
from support.recordings import drive
from support.scanners import mounted, swept

import pccodec
from pccodec import Archive, PointCloud
from pccodec.collection import targets

RANDOM = np.random.default_rng(0)
WALK = RANDOM.normal(size=(300, 3)).cumsum(0)
POSES = np.array([np.c_[np.linalg.qr(RANDOM.normal(size=(3, 3)))[0], place].ravel() for place in WALK])
SIDE_FILES = {
    "calib.txt": "P0: 718.856 0 607.19 0\n",
    "00.txt": POSES,
    "drive.npy": WALK,
    "drive.csv": "0,1,2\n" + "".join(f"{x:.3f},{y:.3f},{z:.3f}\n" for x, y, z in WALK),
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
    assert cli("encode in -f --max-error 0.05 --clouds *")[0] == 0
    assert cli("verify in.vpc --against in") == (0, "in.vpc: OK: 4 files within 0.05\n")


@pytest.mark.parametrize("target", ["set.vpc", "coded/"])
def test_a_table_moves_only_if_its_names_a_calibration_or_a_pattern_show_it_to_be_a_cloud(cli, target):
    frame = drive(1)[0].xyz.astype("f4")
    turn = np.arange(3000) / 50
    tables = {
        "named.csv": "x,y,z\n" + "".join(f"{x:.3f},{y:.3f},{z:.3f}\n" for x, y, z in WALK),
        "records.npy": np.rec.fromarrays(blob(300).T, names="x,y,z"),
        "frame.bin": np.c_[frame, np.zeros(len(frame), "f4")],
        "objects/a.npy": blob(300),
        "trajectory.csv": "x,y,z\n" + "".join(f"{x:.3f},{y:.3f},{z:.3f}\n" for x, y, z in WALK),
        "drive.csv": "x,y,z,qw\n" + "".join(f"{x:.3f},{y:.3f},{z:.3f},1\n" for x, y, z in WALK),
        "weights.bin": RANDOM.normal(size=8000).astype("f4") / 50,
        "spiral.npy": np.c_[np.sin(turn), np.cos(turn), 0 * turn + 0.3] * turn[:, None],
        "relu.npy": RANDOM.normal(size=(9000, 3)).clip(0).astype("f4"),
        "gps.csv": "lat,lon,alt\n" + "".join(f"{x:.3f},{y:.3f},{z:.3f}\n" for x, y, z in WALK),
    }
    for name, content in tables.items():
        put(f"in/{name}", content)
    back = {name: f"out/{Path(name).with_suffix('.ply') if target == 'coded/' else name}" for name in tables}
    for option, clouds in (("", list(tables)[:3]), ("--clouds objects/", ["objects/a.npy"])):
        status, said = cli(f"encode in -o {target} -f --max-error 0.05 {option}")
        assert status == 0 and "unless --clouds names them" in said and cli(f"verify {target} --against in")[0] == 0
        cli(f"decode {target} -f -o out/")
        moved = [x for x in tables if not np.array_equal(pccodec.read(f"in/{x}").xyz, pccodec.read(back[x]).xyz)]
        assert moved == clouds
    assert "'*.npz' names no file" in cli(f"encode in -o {target} -f --max-error 0.05 --clouds *.npz")[1]


def test_a_table_among_frames_is_not_taken_for_one(cli):
    tables = [np.c_[cloud.xyz, np.zeros(len(cloud))].astype("f4") for cloud in drive(5)]
    tables[2] = RANDOM.normal(size=tables[2].shape).astype("f4") / 50
    for at, table in enumerate(tables):
        put(f"in/{at}.bin", table)
    assert cli("encode in --max-error 0.05 --key-every 5")[1].endswith("to be clouds: 2.bin\n")
    assert cli("verify in.vpc --against in")[1] == "in.vpc: OK: 1 file byte for byte, 4 files within 0.05\n"


def test_small_tables_beside_frames_are_no_clouds_of_the_dataset(cli):
    put("in/0.bin", np.c_[blob(9000), np.zeros(9000)].astype("f4"))
    put("in/poses.txt", POSES[:3])
    archive = Archive(pccodec.encode_archive("in", fast=True))
    assert archive.names == ["0.bin"] and list(archive.files) == ["poses.txt"]
    assert {name: archive.read(name) for name in contents("in")} == contents("in")


def test_links_are_kept_unless_they_lead_to_data_outside(cli):
    put("in/a.ply", coloured(30))
    put("elsewhere/b.ply", coloured(40))
    put("in/old/c.txt", "excluded, but linked to")
    kept = {"loop": ".", "broken": "nowhere", "same.ply": "a.ply", "itself": "itself", "again": "more"}
    for name, target in {"more": "../elsewhere", "c.txt": "old/c.txt", **kept}.items():
        Path("in", name).symlink_to(target)
    os.mkfifo("in/pipe.ply")
    status, said = cli("encode in -o in/set.vpc --exclude old/")
    assert status == 0 and "pipe.ply (" in said and cli("decode in/set.vpc -o out/")[0] == 0
    assert {x.name: str(x.readlink()) for x in Path("out").iterdir() if x.is_symlink()} == kept
    archive = Archive("in/set.vpc")
    assert archive.names == ["a.ply", "more/b.ply"] and len(archive["loop/again/b.ply"]) == 40
    assert archive.read("same.ply") == archive.read(0) and archive.read("c.txt") == b"excluded, but linked to"
    assert "not in the archive: pipe.ply" in cli("verify in/set.vpc --against in --exclude old/")[1]
    assert cli("verify in/set.vpc --against in --exclude old/ --exclude pipe.ply")[0] == 0
    Path("in/broken").unlink()
    assert "original: broken -> nowhere" in cli("verify in/set.vpc --against in --exclude old/")[1]
    with pytest.warns(UserWarning, match="passed over pipe"):
        pccodec.encode_archive("in")


@pytest.mark.parametrize("options", ["", "--bpp 60"])
def test_permissions_and_times_come_back(cli, options):
    modes = {"private/a.ply": 0o755, "private/key": 0o600, "private": 0o700, "void": 0o555}
    put("in/private/a.ply", coloured(300))
    put("in/private/key", "secret")
    Path("in/void").mkdir()
    for at, (name, mode) in enumerate(modes.items()):
        Path("in", name).chmod(mode)
        os.utime(f"in/{name}", ns=(0, 10**18 + at))
    assert cli(f"encode in {options}")[0] == cli("decode in.vpc -o out/")[0] == cli("decode in.vpc -o out/ -f")[0] == 0
    found = [Path("out", name).stat() for name in modes]
    assert [(x.st_mode & 0o777, x.st_mtime_ns - 10**18) for x in found] == [*zip(modes.values(), range(4))]


@pytest.mark.parametrize(
    ("name", "target", "force", "cause"),
    [
        ("a.txt", "../precious", "", "already exists"),
        ("a.txt", "../absent", "", "already exists"),
        ("sub", "..", "-f", "a link is in the way"),
        ("sub", None, "-f", "a file is in the way"),
        ("a.txt", "../precious", "-f", None),
    ],
)
def test_nothing_is_restored_through_a_link_or_by_halves(cli, name, target, force, cause):
    for path in "in/a.txt", "in/0.txt", "in/sub/b.txt", "precious", "out/mine":
        put(path, path)
    cli("encode in")
    Path("out", name).symlink_to(target) if target else put(f"out/{name}", "")
    before, (status, said) = contents("."), cli(f"decode in.vpc -o out/ {force}")
    if cause:
        assert status == 1 and cause in said and contents(".") == before
    else:
        assert Path("out/a.txt").read_text() == "in/a.txt" and Path("precious").read_text() == "precious"


def test_names_that_differ_in_case_are_refused_only_where_they_would_be_one(cli, monkeypatch):
    data = pccodec.encode_archive({"Room/a.ply": blob(9), "room/b.ply": blob(9)})
    if not targets._folds_names(Path()):
        assert Archive(data).restore("out") == [] and len(contents("out")) == 2
    monkeypatch.setattr(targets, "_folds_names", lambda _: True)
    with pytest.raises(pccodec.InputError, match="cannot tell 'Room' from 'room'"):
        Archive(data).restore("other")
    assert not Path("other").exists()


def test_small_clouds_at_a_rate_are_pooled_beside_the_other_files(cli):
    for at, xyz in enumerate(ellipsoids(3)):
        put(f"in/{at}.npy", xyz)
    assert cli("encode in --bpp 0.1 --clouds *.npy")[0] == 0 and Path("in.vpc").stat().st_size <= 3 * 2048 * 0.1 / 8
    put("in/notes.md", "text")
    assert "come on top" in cli("encode in -f --bpp 0.1 --clouds *.npy")[1] and cli("decode in.vpc -o out/")[0] == 0
    assert contents("out").keys() == contents("in").keys() and cli("verify in.vpc --bpp 0.1")[0] == 0
    assert [pccodec.info("in.vpc")[key] for key in ("clouds", "other_files")] == [3, 1]


def test_exclude_takes_names_patterns_and_folders(cli):
    for name in ("a.ply", "b[1].ply", "old/a.ply", "deep/old/c.ply", "deep/run.log", "deep/d.ply"):
        put(f"in/{name}", coloured(20) if name.endswith("ply") else "text")
    patterns = "--exclude *.log --exclude old/ --exclude b[1].ply"
    assert "excluded b[1].ply, old/, deep/old/, deep/run.log" in cli(f"encode in {patterns}")[1]
    assert Archive("in.vpc").names == ["a.ply", "deep/d.ply"] and not Archive("in.vpc").files
    assert cli(f"verify in.vpc --against in {patterns}")[0] == 0
    assert "not in the archive: b[1].ply" in cli("verify in.vpc --against in")[1]


@pytest.mark.parametrize("target", ["set.vpc", "out/"])
def test_labels_in_a_file_of_their_own_keep_matching_their_points(cli, target):
    xyz = blob(500).astype("f4")
    put("in/velodyne/000.bin", np.c_[xyz, np.zeros(500, "f4")])
    put("in/labels/000.label", np.arange(500, dtype="u4"))
    assert cli(f"encode in -o {target} --clouds velodyne/ --max-error 0.01 --any-order")[0] == 0
    cloud = pccodec.decode("out/velodyne/000.vpc") if target == "out/" else Archive(target)[0]
    assert 0 < np.linalg.norm(cloud.xyz - xyz, axis=1).max() <= 0.01
    status, said = cli(f"encode in -o {target} --clouds velodyne/ -f --bpp 8")
    assert status == 1 and "labels/000.label refers to the points" in said


def test_labels_in_another_input_folder_keep_matching_too(cli):
    put("in/points/000.ply", PointCloud(blob(500).astype("f4")))
    put("in/labels/000.npy", np.arange(500, dtype="u4"))
    assert "in its place, for labels or faces: points/000.ply" in cli("encode in/points in/labels --any-order")[1]
    assert np.array_equal(pccodec.decode("in/points/000.vpc").xyz, blob(500).astype("f4"))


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
    assert cli("encode in --any-order --fast --clouds scan.npy")[0] == 0
    assert np.array_equal(Archive("in.vpc")["scan.npy"].xyz, blob(300))
    assert ("by place" in cli("encode in -f --bpp 8 --clouds scan.npy")[1]) == other.endswith(".npy")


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


def test_arrow_tables_are_moved_only_if_they_name_their_axes(cli):
    pa, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    Path("in").mkdir()
    for name, prefix in {"sweep": "", "boxes": "box.center."}.items():
        parquet.write_table(pa.table({prefix + axis: own for axis, own in zip("xyz", WALK.T)}), f"in/{name}.parquet")
    assert "do not give their bytes back" in cli("encode in")[1]
    assert "to be clouds: boxes.parquet" in cli("encode in -f --max-error 0.1")[1]
    assert cli("verify in.vpc --against in")[1] == "in.vpc: OK: 1 file byte for byte, 1 file within 0.1\n"


def test_arrow_tables_that_are_named_are_coded_and_come_back_equal(cli):
    pa, feather = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.feather")
    Path("in").mkdir()
    table = pa.table({**dict(zip("xyz", WALK.T.astype("f2"))), "laser": np.arange(300, dtype="u1")})
    feather.write_feather(table, "in/sweep.feather")
    feather.write_feather(pa.table({f"box.{axis}": own for axis, own in zip("xyz", WALK.T)}), "in/boxes.arrow")
    assert "not byte for byte: sweep.feather" in cli("encode in --clouds sweep.*")[1]
    assert cli("verify in.vpc --against in")[0] == 0
    assert feather.read_table(pa.BufferReader(Archive("in.vpc").read("sweep.feather"))).equals(table)
    assert "to be clouds: boxes.arrow" in cli("encode in -f --max-error 0.1")[1]


def test_names_may_be_paths(cli):
    put("in/a/b.ply", PointCloud(blob(50)))
    put("in/a/notes.md", "words")
    archive = Archive(pccodec.encode_archive("in", fast=True))
    assert Path("a/b.ply") in archive and np.array_equal(archive[Path("a", "b.ply")].xyz, blob(50))
    assert archive.read(Path("a/notes.md")) == archive.files[Path("a/notes.md")] == b"words"
    with pytest.raises(KeyError, match="no file is called 'a'"):
        archive.read(Path("a"))


def test_a_frame_in_its_vehicles_coordinates_is_a_cloud(cli):
    put("in/frame.npy", mounted(swept()).astype("f4"))
    assert cli("encode in --max-error 0.05 --fast")[0] == 0
    assert cli("verify in.vpc --against in")[1] == "in.vpc: OK: 1 file within 0.05\n"


def test_a_table_of_rays_is_no_cloud(cli):
    rays = np.stack([*np.meshgrid(np.linspace(-1, 1, 200), np.linspace(-1, 1, 150)), np.ones((150, 200))], -1)
    put("in/rays.npy", (rays / np.linalg.norm(rays, axis=-1, keepdims=True)).reshape(-1, 3).astype("f4"))
    assert "to be clouds: rays.npy" in cli("encode in --max-error 0.05 --fast")[1]


@pytest.mark.skipif(os.name != "posix", reason="permissions")
def test_a_file_taken_out_alone_keeps_its_permissions_and_time(cli):
    for name, content in {"a.ply": PointCloud(blob(50)), "token": "private"}.items():
        put(f"in/{name}", content)
        Path("in", name).chmod(0o600)
        os.utime(f"in/{name}", (5, 5))
        assert cli("encode in --fast -f")[0] == cli(f"decode in.vpc --cloud {name} -o out/")[0] == 0
        assert (Path("out", name).stat().st_mode & 0o777, Path("out", name).stat().st_mtime) == (0o600, 5)
