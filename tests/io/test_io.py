import io as memory
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from pccodec import io
from pccodec.cloud.metadata import Element, Metadata, Property
from pccodec.cloud.points import PointCloud, concatenate
from pccodec.errors import InputError, UnsupportedError
from pccodec.io.atomic import replacing

SUFFIXES = [".ply", ".las", ".laz", ".pcd", ".npy", ".npz", ".e57", ".bin", ".xyz", ".csv", ".tsv", ".pts", ".ptx"]
SUFFIXES += [".parquet", ".feather"]


def scan(count):
    rng = np.random.default_rng(0)
    xyz = rng.integers(-4000, 4000, (count, 3)).astype(np.float32) / 4
    return PointCloud(xyz, {"intensity": rng.integers(0, 255, count).astype(np.float32)})


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("count", [0, 1, 25])
@pytest.mark.parametrize("ascii", [False, True])
def test_every_format_gives_back_its_values_in_chunks(tmp_path, suffix, count, ascii):
    cloud, path = scan(count), tmp_path / f"scan{suffix.upper()}"
    with path.open("wb") as file:
        assert io.write_chunks(file, path.suffix, cloud[:0], count, io.Source.of(cloud).chunks(7), ascii=ascii) == []
    source = io.open_cloud(path)
    assert (source.count, len(source.template)) == (count, 0)
    assert [len(chunk) for chunk in source.chunks(10)] == {0: [], 1: [1], 25: [10, 10, 5]}[count]
    for back in (concatenate([source.template, *source.chunks(4)]), io.read(path)):
        np.testing.assert_allclose(back.xyz, cloud.xyz, rtol=0, atol=1e-12)
        assert np.array_equal(back.fields["intensity"], cloud.fields["intensity"])


@pytest.mark.parametrize("suffix", [".ply", ".las", ".laz", ".pcd", ".npy", ".bin"])
def test_binary_formats_stream(tmp_path, suffix, monkeypatch):
    monkeypatch.setattr("pccodec.io.las.laz._POINTS_A_BATCH", 50_000)
    cloud, path = scan(600_000), tmp_path / f"scan{suffix}"
    io.write(path, cloud)
    tracemalloc.start()
    try:
        assert sum(map(len, io.open_cloud(path).chunks(1000))) == len(cloud)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < cloud.xyz.nbytes * 0.6


@pytest.mark.parametrize("suffix", [".ply", ".las", ".laz", ".pcd", ".npy", ".npz", ".e57", ".parquet", ".feather"])
def test_a_file_cut_anywhere_is_refused_in_one_line(tmp_path, suffix):
    path = tmp_path / f"scan{suffix}"
    io.write(path, scan(5))
    whole = path.read_bytes()
    for size in range(0, len(whole) - 8, 3 + len(whole) // 200):
        path.write_bytes(whole[:size])
        with pytest.raises(InputError, match=rf"\A.*scan\{suffix}: .*\Z"):
            io.read(path)


def test_missing_files_and_folders_are_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.ply: No such file"):
        io.read(tmp_path / "absent.ply")
    with pytest.raises(InputError, match="Is a directory"):
        io.read(tmp_path)
    with pytest.raises(InputError, match="download this one first"):
        io.read("memory://bucket/scan.laz")


def test_an_unknown_suffix_is_read_as_ply_but_not_written(tmp_path):
    with pytest.raises(InputError, match=r"\.obj files cannot be written"):
        io.write(tmp_path / "scan.obj", scan(3))
    io.write(tmp_path / "scan", scan(3))
    assert len(io.read((tmp_path / "scan").rename(tmp_path / "scan.out"))) == 3


def test_a_missing_extra_names_the_install_command(tmp_path, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("pccodec.io.la")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "laspy", None)
    with pytest.raises(UnsupportedError, match=r"scan\.laz: .*pip install 'pccodec\[las\]'"):
        io.write(tmp_path / "scan.laz", scan(3))


def test_importing_loads_no_heavy_library():
    code = "import sys, pccodec.io.atomic; print(sorted({'numpy', 'laspy', 'pypcd4', 'torch'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_only_ply_files_load_plyfile(tmp_path):
    code = (
        "import sys, pccodec\n"
        "for name in sys.argv[1:]:\n"
        "    pccodec.write(name, pccodec.PointCloud([[1, 2, 3]])), pccodec.read(name), print('plyfile' in sys.modules)"
    )
    paths = [tmp_path / f"a{suffix}" for suffix in (".pcd", ".laz", ".npy", ".csv", ".ply")]
    assert subprocess.check_output([sys.executable, "-c", code, *paths], text=True).split() == ["False"] * 4 + ["True"]


def test_chunks_must_match_what_was_promised():
    cloud = scan(3)
    with pytest.raises(InputError, match="4 points were promised"):
        io.write_chunks(memory.BytesIO(), ".ply", cloud[:0], 4, [cloud])
    with pytest.raises(InputError, match="template"):
        io.write_chunks(memory.BytesIO(), ".ply", cloud[:0], 3, [PointCloud(cloud.xyz)])


def test_what_a_format_leaves_out_is_reported(tmp_path):
    edges = Element("edge", 1, (Property("vertex1", np.int32([0])), Property("vertex2", np.int32([1]))))
    cloud = PointCloud(scan(2).xyz, metadata=Metadata(elements=(edges,)))
    assert io.write(tmp_path / "a.xyz", cloud) == ["element edge left out (kept in .ply)"]
    assert io.write(tmp_path / "a.ply", cloud) == []


@pytest.mark.parametrize("suffix", [".ply", ".las", ".pcd", ".bin"])
def test_text_fields_are_refused_where_they_cannot_be_held(tmp_path, suffix):
    with pytest.raises(InputError, match=r"'kind'.*\.csv"):
        io.write(tmp_path / f"a{suffix}", PointCloud([[1, 2, 3]], {"kind": ["tree"]}))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("failure", "raised"), [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(28, "No space left"), InputError)]
)
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, failure, raised):
    path = tmp_path / "out"
    path.write_bytes(b"old")
    with pytest.raises(raised), replacing(path, overwrite=True) as file:
        file.write(b"new")
        raise failure
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")


def test_overwriting_must_be_asked_for(tmp_path):
    path = tmp_path / "out"
    with pytest.raises(InputError, match="already exists"), replacing(path, overwrite=False):
        path.write_bytes(b"made meanwhile")
    with pytest.raises(InputError, match="already exists"), replacing(path, overwrite=False):
        pytest.fail("the block must not run")
    assert path.read_bytes() == b"made meanwhile"


def test_output_has_the_permissions_and_place_that_open_would_give(tmp_path):
    plain, new, link = tmp_path / "plain", tmp_path / "new", tmp_path / "link"
    plain.touch()
    with replacing(new, overwrite=False):
        pass
    assert new.stat().st_mode == plain.stat().st_mode
    new.chmod(0o600)
    link.symlink_to(new)
    with replacing(link, overwrite=True) as file:
        file.write(b"through")
    assert (link.is_symlink(), new.read_bytes(), new.stat().st_mode & 0o777) == (True, b"through", 0o600)


def test_the_null_device_is_written_in_place():
    with replacing(os.devnull, overwrite=False) as file:
        file.write(b"gone")
    assert Path(os.devnull).is_char_device()
