import numpy as np
import pytest
from support.files import restored, rewritten

import pccodec
from pccodec import PointCloud, io
from pccodec.cloud.metadata_bytes import pack_metadata
from pccodec.errors import InputError

XYZ = [("x", "f4"), ("y", "f4"), ("z", "f4")]
ALIGNED = np.dtype([("ring", "u1"), *XYZ, ("t", ">f8"), ("n", "i2", 3)], align=True)


def test_times_bytes_and_one_field_for_the_coordinates_come_back(tmp_path):
    array = noise(5, [("time", ">M8[ns]"), ("xyz", "f4", 3), ("tag", "S3"), ("_", "V1")])
    np.save(tmp_path / "a.npy", array)
    assert rewritten(tmp_path / "a.npy") == (tmp_path / "a.npy").read_bytes()
    cloud = io.read(tmp_path / "a.npy")
    np.testing.assert_equal((cloud.xyz, cloud.fields["time"]), (array["xyz"], array["time"].astype(np.int64)))


def noise(shape, dtype):
    size = np.prod(shape) * np.dtype(dtype).itemsize
    return np.frombuffer(bytearray(np.random.default_rng(0).bytes(size)), dtype).reshape(shape)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((5, 3), "f4"), ((5, 6), ">f8"), ((2, 5, 3), "i2"), ((0, 3), "f4"), (5, XYZ), ((2, 5), XYZ), ((2, 5), ALIGNED)],
)
def test_any_array_of_points_comes_back_byte_for_byte(tmp_path, order, shape, dtype):
    array = np.asarray(noise(shape, dtype), order=order)
    np.save(tmp_path / "a.npy", array)
    assert rewritten(tmp_path / "a.npy") == (tmp_path / "a.npy").read_bytes()
    y = array["y"] if array.dtype.names else array[..., 1]
    np.testing.assert_equal(io.read(tmp_path / "a.npy").xyz[:, 1], y.ravel())


@pytest.mark.parametrize("array", [np.zeros((5, 6), "f4"), np.zeros(5, [*XYZ, ("ring", "u1")])])
def test_what_numpy_saves_needs_no_metadata(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    assert pack_metadata(io.read(tmp_path / "a.npy").metadata) == b""


def test_npy_holds_any_field(tmp_path):
    fields = {"强度": np.float16([1, 2]), "kind": np.array(["a", "tree"]), "n": np.eye(2), "ok": np.arange(2) > 0}
    io.write(tmp_path / "a.npy", PointCloud(np.zeros((2, 3)), fields))
    assert np.load(tmp_path / "a.npy")["kind"].tolist() == ["a", "tree"]
    np.testing.assert_equal(io.read(tmp_path / "a.npy").fields, fields)


@pytest.mark.parametrize("array", [np.zeros((3, 100)), np.zeros((8, 3, 99)), np.zeros((5, 2)), np.full((2, 3), None)])
def test_npy_that_is_no_cloud_is_refused(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=r"a\.npy"):
        io.read(tmp_path / "a.npy")


def test_rows_beyond_the_shape_are_refused(tmp_path):
    np.save(tmp_path / "a.npy", noise((5, 3), "f4"))
    (tmp_path / "a.npy").write_bytes((tmp_path / "a.npy").read_bytes().replace(b"(5, 3)", b"(2, 3)"))
    with pytest.raises(InputError, match="36 bytes follow"):
        io.read(tmp_path / "a.npy")


@pytest.mark.parametrize(
    ("arrays", "fields"),
    [
        ({"points": np.ones((5, 3)), "colours": noise((5, 3), "u1"), "pose": np.eye(4), "label": 3}, ["colours"]),
        ({"arr_0": noise((5, 4), "i2")}, ["column_4"]),
        ({name: noise((2, 5), "i4") + ord(name) for name in "xyzt"}, ["t"]),
        ({"frame": np.ones(5, [*XYZ, ("ring", "u1")]), "time": np.arange(5)}, ["ring"]),
    ],
)
def test_npz_comes_back_with_the_same_arrays(tmp_path, arrays, fields):
    np.savez_compressed(tmp_path / "a.npz", **arrays)
    cloud = restored(tmp_path / "a.npz")
    assert list(cloud.fields) == fields
    assert io.write(tmp_path / "b.npz", cloud) == ["laid out anew, so not the original file byte for byte"]
    with np.load(tmp_path / "b.npz") as back:
        assert set(back) == set(arrays)
        for name, array in arrays.items():
            np.testing.assert_array_equal(back[name], array, strict=True)


def test_npz_with_no_clear_points_is_refused(tmp_path):
    np.savez(tmp_path / "a.npz", a=np.ones((5, 3)), b=np.ones((5, 3)))
    with pytest.raises(InputError, match="call it xyz"):
        io.read(tmp_path / "a.npz")


@pytest.mark.parametrize("array", [np.arange(90).reshape(30, 3), np.ones((3, 100)), np.ones((100, 2, 2))])
def test_arrays_that_refer_to_points_by_place_are_never_scrambled(cli, array):
    np.savez("a.npz", points=np.random.default_rng(0).random((100, 3)), extra=array, pose=np.eye(4, dtype=int))
    assert "by their order: extra" in cli("encode a.npz --any-order")[1]
    assert "extra left out" in cli("encode a.npz --bpp 40")[1]
    assert "arrays that index points left out" in cli("verify a.vpc --against a.npz")[1]
    assert list(pccodec.decode("a.vpc").metadata.values) == list(io.read("a.npz")[1:].metadata.values) == ["pose"]
    assert np.array_equal(pccodec.decode(pccodec.encode("a.npz", max_error=0.1)).metadata["extra"], array)
