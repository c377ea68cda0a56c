"""`compare` and `sweep` on folders and archives."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from support.pictures import ball

import pccodec
from pccodec import InputError, PointCloud
from pccodec.sweep import sweep_table


@pytest.fixture(autouse=True)
def folders(cli):
    for folder in ("a/deep", "b/deep"):
        Path(folder).mkdir(parents=True)
    for seed, (ours, theirs) in enumerate(
        [("1.5.ply", "1.5.npy"), ("1.6.pcd.ply", "1.6.pcd"), ("deep/x.npy", "deep/x.ply")]
    ):
        pccodec.write(f"a/{ours}", PointCloud(xyz := ball(300 * (seed + 1), seed).astype("f4")))
        pccodec.write(f"b/{theirs}", PointCloud(xyz + np.float32(0.001 * (seed + 1))))


def table(path="t.csv"):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_folders_pair_by_name_and_give_rows_and_means(cli):
    status, said = cli("compare a b --csv t.csv --json")
    assert status == 0 and json.loads(said) == pccodec.compare("a", "b", csv="u.csv")
    *rows, mean = table()
    assert [row["name"] for row in rows] == ["1.5.ply", "1.6.pcd.ply", "deep/x.npy"] and table("u.csv") == table()
    assert float(rows[2]["d1_psnr"]) == pccodec.compare("a/deep/x.npy", "b/deep/x.ply")["d1_psnr"]
    assert float(mean["d1_psnr"]) == pytest.approx(np.mean([float(row["d1_psnr"]) for row in rows]))
    assert (mean["name"], mean["note"]) == ("mean", "of 3 clouds") and "mean of 3" in cli("compare a b")[1]


def test_a_bad_or_lone_cloud_is_named_and_stops_no_other(cli):
    Path("b/1.5.npy").write_bytes(b"not an array")
    for name in ("a/lone.ply", "b/extra.ply", "a/twin.ply", "b/twin.npy", "b/twin.pcd"):
        pccodec.write(name, PointCloud(ball(9)))
    status, said = cli("compare a b --csv t.csv")
    assert status == 1 and all(name in said for name in ("1.5.npy", "lone.ply", "extra.ply", "twin.npy, twin.pcd"))
    assert [row["name"] for row in table() if row["d1_psnr"]] == ["1.6.pcd.ply", "deep/x.npy", "mean"]
    assert all(row["note"] for row in table() if not row["d1_psnr"])
    assert cli("compare a b --exclude 1.5.* --exclude lone* --exclude extra* --exclude twin.pcd")[0] == 0


def test_a_mean_says_when_it_leaves_out_exact_clouds():
    pccodec.write("b/1.5.npy", pccodec.read("a/1.5.ply"))
    result = pccodec.compare("a", "b", csv="t.csv")
    assert result["mean"]["d1_psnr"] == pytest.approx(np.mean([row["d1_psnr"] for row in result["clouds"][1:]]))
    assert table()[0]["d1_psnr"] == "inf" and "d1_psnr of 2" in table()[-1]["note"]


@pytest.mark.parametrize("options", [{}, {"names": False}, {"shard_size": "1G"}])
def test_an_archives_bytes_are_shared_among_its_clouds(options):
    Path("a/README.txt").write_text("No cloud.")
    pccodec.encode_archive(
        "a", max_error=0.01, clouds="*.npy", output="out", **options, **({"exclude": "*.txt"} if options else {})
    )
    rows = pccodec.compare("a", "out", exclude="*.txt" if options else ())["clouds"]
    assert [row["points"] for row in rows] == [300, 600, 900] and all(0 < x["greatest_move"] <= 0.01 for x in rows)
    assert rows[0]["bytes"] < rows[1]["bytes"] < rows[2]["bytes"]
    if options:
        size = sum(file.stat().st_size for file in Path().glob("out/*.vpc")) or Path("out").stat().st_size
        assert sum(row["bytes"] for row in rows) == pytest.approx(size)


def test_damage_to_an_archive_costs_only_the_clouds_in_it():
    pccodec.write("a/large.ply", PointCloud(ball(20_000)))
    data = bytearray(pccodec.encode_archive("a", fast=True))
    whole = pccodec.compare("a", data)["clouds"]
    data[len(data) // 2] ^= 1
    rows = pccodec.compare("a", data)["clouds"]
    assert [row["name"] for row in rows if "problem" in row] == ["large.ply"]
    assert rows[0]["bytes"] == pytest.approx(whole[0]["bytes"], rel=0.1)


def test_names_stay_text_in_a_spreadsheet():
    risky = ["=cmd", "007", "-1.ply", "+a", "@a", "1.e57", "2024-01-02", "MAR1", "TRUE", " =1", "'a"]
    plain = ["007.ply", "chair_1", 'a,"b";=c', "点"]
    clouds = {name: PointCloud(ball(9), {"=x": np.ones(9)}) for name in risky + plain}
    assert [row["name"] for row in pccodec.compare(clouds, clouds, csv="t.csv")["clouds"]] == risky + plain
    assert [row["name"] for row in table()] == [*(f"'{name}" for name in risky), *plain, "mean"]
    assert all(title[0].isalpha() for title in table()[0]) and Path("t.csv").read_bytes().startswith(b"\xef\xbb\xbf")


def test_a_table_replaces_no_input_and_one_cloud_is_no_folder(cli):
    np.savetxt("a/points.csv", ball(9), delimiter=",")
    assert "would replace an input" in cli("compare a b --csv a/points.csv -f")[1]
    with pytest.raises(InputError, match="would replace an input"):
        sweep_table("a", csv="a/points.csv")
    assert "holds many clouds" in cli("compare a b/1.5.npy")[1] and "no such" in cli("compare a c")[1]


def test_a_sweep_gives_each_cloud_and_the_mean_at_each_rate(cli):
    Path("a/bad.ply").write_bytes(b"not a cloud")
    status, said = cli("sweep a --bpp 0.001,2,4 --csv t.csv --exclude deep")
    assert status == 1 and said.count("bad.ply") == 1 and "skipped 0.001 bpp for 1.5.ply, 1.6" in said
    rows = {(row["name"], float(row["asked_bpp"])): row for row in table()}
    facts = pccodec.compare("a/1.5.ply", pccodec.encode("a/1.5.ply", 4))
    assert float(rows["1.5.ply", 4]["d1_psnr"]) == facts["d1_psnr"] and "lowest" in rows["1.5.ply", 0.001]["note"]
    assert [bpp for name, bpp in rows if name == "mean"] == [2, 4]

    means = sweep_table(pccodec.encode_archive("a", exclude=["deep", "bad.ply"]), [4])["means"]
    assert [(mean["clouds"], mean["d1_psnr"]) for mean in means] == [(2, float(rows["mean", 4]["d1_psnr"]))]
