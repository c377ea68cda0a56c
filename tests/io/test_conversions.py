import laspy
import numpy as np
import plyfile
import pypcd4
import pytest
from support.files import rewritten

from pccodec import PointCloud, io

XYZ = np.float64([[1.5, 2, 3], [4, 5, 6], [7, 8, 9]])


def write(path, fields, xyz=XYZ):
    """Point by point, so that the writer must look ahead."""
    source = io.Source.of(PointCloud(xyz, fields))
    with path.open("wb") as file:
        return io.write_chunks(file, path.suffix, source.template, source.count, source.chunks(1))


def colour(values):
    return dict.fromkeys(("red", "green", "blue"), values)


def test_16_bit_colour_shows_in_ply_and_returns_to_las_exactly(tmp_path):
    write(tmp_path / "a.ply", colour(np.uint16([0, 200, 65279])))
    red = plyfile.PlyData.read(tmp_path / "a.ply")["vertex"]["red"]
    assert (red.dtype, red.tolist()) == (np.uint8, [0, 0, 254])
    io.write(tmp_path / "a.las", io.read(tmp_path / "a.ply"))
    las = laspy.read(tmp_path / "a.las")
    assert (las.red.tolist(), las.point_format.num_extra_bytes) == ([0, 200, 65279], 0)


def test_8_bit_values_in_16_bits_are_not_darkened(tmp_path):
    assert write(tmp_path / "a.ply", colour(np.uint16([0, 200, 255]))) == []
    np.testing.assert_equal(io.read(tmp_path / "a.ply").fields, colour([0, 200, 255]))


def test_las_gets_16_bit_colour_and_its_own_names(tmp_path):
    fields = {name: np.uint8([0, 1, 255]) for name in ("Red", "Green", "Blue", "scalar_Classification", "GpsTime")}
    write(tmp_path / "a.las", fields)
    las = laspy.read(tmp_path / "a.las")
    assert (las.blue.tolist(), las.point_format.num_extra_bytes) == ([0, 256, 65280], 0)
    assert las.gps_time.tolist() == las.classification.tolist() == [0, 1, 255]


def test_normals_and_colour_take_each_formats_names(tmp_path):
    write(tmp_path / "a.pcd", {"nx": [0.0, 1, 0], "R": np.uint16([1, 2, 3])} | dict.fromkeys("GB", np.uint16([0] * 3)))
    assert pypcd4.PointCloud.from_path(tmp_path / "a.pcd").fields == ("x", "y", "z", "normal_x", "rgb")
    io.write(tmp_path / "a.ply", io.read(tmp_path / "a.pcd"))
    assert list(io.read(tmp_path / "a.ply").fields) == ["nx", "red", "green", "blue"]
    write(tmp_path / "a.pts", colour(np.uint8([1, 2, 3])) | {"Intensity": [9, 9, 9]})
    assert (tmp_path / "a.pts").read_text().startswith("3\n1.5 2.0 3.0 9 1 1 1\n")


def test_ply_gets_standard_types_where_they_lose_nothing(tmp_path):
    fields = {"a": np.uint64([0, 1, 2]), "b": np.int64([0, 1, -(2**40)]), "c": [True, False, True]}
    assert write(tmp_path / "a.ply", fields) == []
    vertices = plyfile.PlyData.read(tmp_path / "a.ply")["vertex"]
    np.testing.assert_equal({name: vertices[name] for name in fields}, fields)
    assert "64-bit" in write(tmp_path / "a.ply", {"t": [0, 1, 2**60 + 1]})[0]
    assert io.read(tmp_path / "a.ply").fields["t"][2] == 2**60 + 1


@pytest.mark.parametrize(
    ("last", "size", "data"), [(9, b"4 4 4", b"binary"), (1.234, b"4 4 4", b"ascii"), (4320978.61, b"8 8 8", b"ascii")]
)
def test_pcd_gets_doubles_only_as_text(tmp_path, last, size, data):
    xyz = np.vstack([XYZ, [0, last, 0]])
    write(tmp_path / "a.pcd", {}, xyz)
    assert {b"SIZE " + size, b"DATA " + data} <= set((tmp_path / "a.pcd").read_bytes().split(b"\n"))
    assert np.array_equal(io.read(tmp_path / "a.pcd").xyz, xyz)
    assert rewritten(tmp_path / "a.pcd") == (tmp_path / "a.pcd").read_bytes()


@pytest.mark.parametrize("suffix", [".ply", ".pcd"])
def test_a_spreadsheets_axes_and_colour_become_what_viewers_seek(tmp_path, suffix):
    (tmp_path / "a.csv").write_text("X,Y,Z,Red,Green,Blue\n1.5,2,3,255.0,0.0,9.0\n")
    io.write(tmp_path / f"a{suffix}", io.read(tmp_path / "a.csv"))
    back = io.read(tmp_path / f"a{suffix}")
    assert ([axis.name for axis in back.metadata.axes], back.fields["red"].dtype) == (["x", "y", "z"], np.uint8)


def test_colour_as_a_share_of_full_brightness_is_left_alone(tmp_path):
    write(tmp_path / "a.ply", colour(np.float32([0, 1, 1])))
    assert io.read(tmp_path / "a.ply").fields["red"].dtype == np.float32


def test_colour_as_a_share_shows_in_las_and_is_kept(tmp_path):
    shares = {name: np.float32([0, 0.2, 1]) for name in ("red", "green", "blue")}
    io.write(tmp_path / "a.las", PointCloud(np.eye(3), shares))
    las = laspy.read(tmp_path / "a.las")
    assert las.red.tolist() == [0, 13107, 65535] and np.array_equal(las.red_extra, shares["red"])
