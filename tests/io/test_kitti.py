import numpy as np
import pytest
from support.files import rewritten

from pccodec import PointCloud, io
from pccodec.errors import InputError


def sweep(width, count=1680):
    rng = np.random.default_rng(0)
    columns = [*rng.normal(size=(3, count)) * [[20], [20], [1]], rng.integers(0, 255, count), np.arange(count) % 32]
    return np.float32([*columns, *rng.random((3, count)) / 10][:width]).T.copy()


@pytest.mark.parametrize(("name", "width"), [("a.bin", 4), ("a.pcd.bin", 5)])
def test_kitti_and_nuscenes_frames_come_back(tmp_path, name, width):
    assert rewritten(tmp_path / name, sweep(width).tobytes()) == sweep(width).tobytes()
    assert list(io.read(tmp_path / name).fields) == ["intensity", "ring"][: width - 3]


@pytest.mark.parametrize("width", [3, 5, 6, 7, 8])
def test_other_widths_need_their_columns_named(tmp_path, width):
    sweep(width).tofile(tmp_path / "a.bin")
    with pytest.raises(InputError, match=f"rows of {width}, not 4.*`columns`"):
        io.read(tmp_path / "a.bin")
    cloud = io.read(tmp_path / "a.bin", columns=[*"xyzabcde"[:width]])
    io.write(tmp_path / "b.bin", cloud)
    assert np.array_equal(cloud.xyz, sweep(width)[:, :3])
    assert (tmp_path / "b.bin").read_bytes() == sweep(width).tobytes()


def test_a_nuscenes_name_gets_five_columns(tmp_path):
    io.write(tmp_path / "a.pcd.bin", PointCloud(sweep(3), {"intensity": sweep(4)[:, 3]}))
    assert np.array_equal(io.read(tmp_path / "a.pcd.bin").xyz, sweep(3))


def test_nothing_is_rounded_or_dropped(tmp_path):
    with pytest.raises(InputError, match="float32 cannot hold"):
        io.write(tmp_path / "a.bin", PointCloud([[7027198.37, 0, 0]]))
    with pytest.raises(InputError, match="only intensity"):
        io.write(tmp_path / "a.bin", PointCloud([[1, 2, 3]], {"a": [1], "b": [2]}))


@pytest.mark.parametrize("width", [3, 4])
def test_doubles_are_not_taken_for_twice_as_many_floats(tmp_path, width):
    sweep(width).astype(np.float64).tofile(tmp_path / "a.bin")
    with pytest.raises(InputError, match="float64"):
        io.read(tmp_path / "a.bin")
