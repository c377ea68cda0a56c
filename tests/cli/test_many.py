"""The command line on folders: archives, and a file for each input."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support.folders import contents, put

import pccodec
from pccodec.work import tasks as work

NAMES = ["a.ply", "b.npy", "sub/c.ply"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in/sub").mkdir(parents=True)
    for count, name in enumerate(NAMES, 30):
        pccodec.write(f"in/{name}", pccodec.PointCloud(np.random.default_rng(count).random((count, 3), "f4")))
    Path("in/README.md").write_text("not a cloud")
    Path("in/.hidden.ply").write_text("not a cloud")


def test_an_output_that_lacks_its_flag_is_refused_before_anything_is_written(cli):
    cli("encode in/a.ply --max-error 0.1")
    before = contents("in")
    for line in ("decode in/a.vpc out.ply", "decode in/a.vpc out/", "encode in/a.ply out.vpc", "encode in/a.ply out"):
        status, said = cli(f"{line} -f")
        assert status == 1 and f"use -o {line.split()[-1]}" in said and contents("in") == before


def test_a_folder_goes_to_an_archive_and_back(cli):
    status, said = cli("encode in/")
    assert status == 0 and "an archive of 3 clouds and 2 other files, all byte for byte" in said
    assert cli("verify in.vpc") == (0, "in.vpc: OK\n")
    assert "2  sub/c.ply" in cli("info in.vpc --names")[1]
    assert cli("decode in.vpc -o out/ -q") == (0, "")
    assert contents("out") == contents("in")


def test_an_archive_without_names_is_restored_by_number(cli):
    assert cli("encode in/a.ply in/sub/c.ply -o set.vpc --no-names --max-error 0.01")[0] == 0
    assert cli("decode set.vpc")[0] == 0
    assert {name: len(pccodec.read(f"set/{name}")) for name in contents("set")} == {"0.ply": 30, "1.ply": 32}


def test_one_cloud_is_taken_by_name_or_index(cli):
    cli("encode in -o set.vpc")
    assert cli("decode set.vpc --cloud sub/c.ply")[0] == cli("decode set.vpc --cloud 2 -o two.ply")[0] == 0
    assert Path("c.ply").read_bytes() == Path("two.ply").read_bytes() == Path("in/sub/c.ply").read_bytes()
    assert cli("decode set.vpc --cloud d") == (1, "pccodec: set.vpc: no cloud is called 'd'\n")


def test_restoring_overwrites_nothing_without_force(cli):
    cli("encode in -o set.vpc")
    assert "already exists" in cli("encode in -o set.vpc")[1]
    Path("out/sub").mkdir(parents=True)
    Path("out/sub/c.ply").write_text("mine")
    assert cli("decode set.vpc -o out")[0] == 1 and contents("out") == {"sub/c.ply": b"mine"}
    assert cli("decode set.vpc -o out -f")[0] == 0 and contents("out") == contents("in")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("decode set.vpc -o one.ply", "it is an archive"),
        ("decode set.vpc -o -", "it is an archive"),
        ("decode set.vpc --bpp 1", "it is an archive"),
        ("truncate set.vpc --bpp 1", "it is an archive"),
        ("compare in/a.ply set.vpc", "it holds many clouds"),
        ("encode in/a.ply in/b.npy -o in/sub/c.ply -f", "end it with .vpc"),
        ("encode in/sub in/sub/../sub/c.ply -o twice.vpc", "two files are called 'c.ply'"),
        ("encode in/a.ply in/absent.ply -o bad.vpc", "in/absent.ply: No such file"),
        ("encode in/a.ply -o b.laz", "this writes a .vpc file"),
        ("decode set.vpc --cloud 0 -o a.obj", "a.obj: .obj files cannot be written"),
        ("decode in/a.vpc in/b.vpc --format obj", ".obj files cannot be written"),
        ("encode in/a.ply --no-names", "for archives"),
        ("encode in/a.ply - -o out/", "- cannot be"),
        ("encode in/a.ply -j 2 --scheduler x", "choose one"),
        ("decode in", "no file in it ends in .vpc"),
    ],
)
def test_refusals_are_one_line_and_write_nothing(cli, line, cause):
    cli("encode in -o set.vpc")
    before = contents(".")
    status, said = cli(line)
    assert status == 1 and cause in said and said.count("\n") == 1 and contents(".") == before


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_bad_file_stops_no_other(cli, jobs):
    Path("in/aa.ply").write_text("ply, but not really")
    status, said = cli(f"encode in -o coded/ --jobs {jobs} -q")
    assert status == 1 and said.startswith("pccodec: in/aa.ply: ") and said.count("\n") == 1
    assert contents("coded") == {f"{name[:-4]}.vpc": pccodec.encode(f"in/{name}") for name in NAMES}
    Path("coded/aa.vpc").write_bytes(b"junk")
    status, said = cli(f"decode coded -o out/ --jobs {jobs}")
    assert status == 1 and "coded/aa.vpc: not a .vpc file" in said and "3 written, 0 skipped, 1 failed" in said
    assert contents("out")["sub/c.ply"] == contents("in")["sub/c.ply"]


def test_a_rerun_skips_only_what_is_finished(cli):
    cli("encode in -o coded/")
    Path("coded/b.vpc").unlink()
    status, said = cli("encode in -o coded/")
    assert status == 0 and "1 written, 2 skipped, 0 failed" in said
    assert "0 skipped, 3 failed" in cli("encode in -o coded/ --max-error 0.1")[1]
    Path("coded/b.vpc").write_bytes(Path("coded/b.vpc").read_bytes()[:-1])
    Path("in/a.ply").write_bytes(Path("in/sub/c.ply").read_bytes())
    status, said = cli("encode in -o coded/")
    assert status == 1 and said.count("already exists") == 2 and "1 skipped" in said
    assert "3 written" in cli("encode in -o coded/ -f")[1]


def test_decoding_beside_the_originals_leaves_them_alone(cli):
    assert cli("encode in/a.ply in/sub/c.ply --max-error 0.1")[0] == 0
    before = contents("in")
    assert cli("decode in/a.vpc in/sub/c.vpc")[0] == 1 and contents("in") == before


def test_two_inputs_never_share_an_output(cli):
    Path("in/a.npy").write_bytes(Path("in/b.npy").read_bytes())
    status, said = cli("encode in/a.ply in/a.npy in/b.npy in/b.npy -o coded/ -f")
    assert status == 1 and said.count("would also be that of") == 2 and list(contents("coded")) == ["b.vpc"]


@pytest.mark.parametrize(("options", "pools"), [("", 2), ("--jobs 1", 0)])
def test_exact_tiles_go_side_by_side_unless_told_not_to(cli, monkeypatch, tile_points, options, pools):
    tile_points(8)
    expected, started = pccodec.encode("in/a.ply"), []
    monkeypatch.setattr(work, "_WORTH_THREADS", 12)
    monkeypatch.setattr(work, "cores", lambda: 64)
    monkeypatch.setattr(work, "ThreadPoolExecutor", lambda count: started.append(count) or ThreadPoolExecutor(count))
    assert cli(f"encode in/a.ply -o a.vpc {options}")[0] == cli(f"decode a.vpc {options}")[0] == 0
    assert started == [2] * pools
    assert Path("a.vpc").read_bytes() == expected
    assert Path("a.ply").read_bytes() == Path("in/a.ply").read_bytes()


@pytest.mark.parametrize("has_stamps", [True, False])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("encode in/a.ply -o out/ --max-error 0.1", "encode in/a.ply -o out/ --max-error 0.01"),
        ("encode in/a.ply -o out/ --any-order", "encode in/a.ply -o out/"),
        ("encode in/a.ply -o out/", "encode other/a.ply -o out/"),
        ("decode a.vpc -o out/ --box 0,0,0.5,0.5", "decode a.vpc -o out/"),
        ("decode a.vpc -o out/ --ascii", "decode a.vpc -o out/"),
    ],
)
def test_an_output_of_another_input_or_other_options_is_not_done(cli, monkeypatch, has_stamps, first, second):
    if not has_stamps:
        monkeypatch.delattr("os.setxattr", raising=False)
    put("other/a.ply", Path("in/sub/c.ply").read_bytes())
    cli("encode in/a.ply -o a.vpc")
    assert "1 written" in cli(first)[1] and "1 skipped" in cli(first)[1]
    before, (status, said) = contents("out"), cli(second)
    assert status == 1 and "another input or other options" in said and contents("out") == before
