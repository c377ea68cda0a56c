"""Finding, reading and sampling training data. The two public sets are imitated by small files in their layouts."""

import json

import h5py
import numpy as np
import pytest

from pccodec import PointCloud, io
from pccodec.errors import InputError
from pccodec.models.shape import POINTS
from pccodec.spatial import morton
from pccodec.training import datasets
from pccodec.training.meshes import Mesh, parse_obj, parse_off
from pccodec.training.samples import Item, Samples, TrainingScan, in_cells

SQUARE = "0 0 0\n1 0 0\n1 1 0\n0 1 0\n4 0 1 2 3\n"


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def rows(count, columns=3, separator=" "):
    values = np.random.default_rng(count).normal(size=(count, columns))
    return "".join(separator.join(f"{value:.5f}" for value in row) + "\n" for row in values)


def sizes(dataset):
    return sorted(len(item.shape) for item in dataset.items)


@pytest.mark.parametrize(("name", "columns"), [("points/{}.pts", 3), ("{}.txt", 7)])
def test_shapenet_part_is_read_without_its_test_split(tmp_path, name, columns):
    for shape, count in (("1a04e", 30), ("2b15f", 40), ("3c26a", 50)):
        put(tmp_path / "02691156" / name.format(shape), rows(count, columns))
        put(tmp_path / "02691156" / "points_label" / f"{shape}.seg", "1\n" * count)
    put(tmp_path / "synsetoffset2category.txt", "Airplane\t02691156\n")
    put(tmp_path / "train_test_split" / "shuffled_test_file_list.json", json.dumps(["shape_data/02691156/3c26a"]))
    dataset = datasets.load(tmp_path)
    assert (sizes(dataset), dataset.skipped, dataset.test_files) == ([30, 40], [], 1)


def test_modelnet_meshes_are_read_with_either_header(tmp_path):
    put(tmp_path / "chair/train/chair_0001.off", "OFF\n4 1 0\n" + SQUARE)
    put(tmp_path / "desk/train/desk_0001.off", "OFF4 1 0\n" + SQUARE)
    put(tmp_path / "chair/test/chair_0890.off", "OFF\n4 1 0\n" + SQUARE)
    dataset = datasets.load(tmp_path)
    assert [len(item.shape.triangles) for item in dataset.items] == [2, 2]
    assert dataset.test_files == 1
    assert len(datasets.load(tmp_path / "chair/test").items) == 1


def test_resampled_modelnet_is_read_without_its_test_split(tmp_path):
    put(tmp_path / "chair/chair_0001.txt", rows(30, 6, ","))
    put(tmp_path / "chair/chair_0890.txt", rows(40, 6, ","))
    for name in ("modelnet40_test", "modelnet40_shape_names", "modelnet10_train", "filelist"):
        put(tmp_path / f"{name}.txt", "chair_0890\n")
    dataset = datasets.load(tmp_path)
    assert (sizes(dataset), dataset.skipped) == ([30], [])


def test_hdf5_packs_give_one_item_a_cloud(tmp_path):
    for name, count in (("ply_data_train0.h5", 3), ("ply_data_test0.h5", 2)):
        with h5py.File(tmp_path / name, "w") as file:
            file["data"], file["label"] = np.random.default_rng(0).normal(size=(count, 64, 3)), np.zeros((count, 1))
    put(tmp_path / "train_files.txt", "data/modelnet40_ply_hdf5_2048/ply_data_train0.h5\n")
    dataset = datasets.load(tmp_path)
    assert (sizes(dataset), dataset.skipped) == ([64] * 3, [])


def test_ply_faces_make_a_mesh(tmp_path):
    properties = "".join(f"property float {axis}\n" for axis in "xyz")
    faces = "element face 1\nproperty list uchar int vertex_indices\n"
    put(tmp_path / "a.ply", f"ply\nformat ascii 1.0\nelement vertex 4\n{properties}{faces}end_header\n{SQUARE}")
    assert datasets.load(tmp_path).items[0].shape.triangles.tolist() == [[0, 1, 2], [0, 2, 3]]


def test_obj_corners_may_count_back_and_carry_textures():
    mesh = parse_obj("# a comment\nv 0 0 0\nv 1 0 0\nv 1 1 0\nvt 0 0\nf 1/1 2/1 3/1\nv 0 1 0\nf -4//1 -2//1 -1//1\n")
    assert mesh.triangles.tolist() == [[0, 1, 2], [0, 2, 3]]


def test_surfaces_are_sampled_by_area():
    mesh = parse_off("OFF\n6 2 0\n0 0 0\n1 0 0\n0 1 0\n0 0 1\n3 0 1\n0 1 1\n3 0 1 2\n3 3 4 5\n")
    xyz = mesh.sample(8000, np.random.default_rng(0))
    assert xyz[:4000, 2].mean() == pytest.approx(0.75, abs=0.03)
    assert xyz[xyz[:, 2] < 0.5].mean(0) == pytest.approx([1 / 3, 1 / 3, 0], abs=0.02)


def test_surveys_keep_their_millimetres_and_lose_non_finite_points(tmp_path):
    xyz = 7e6 + np.arange(60).reshape(20, 3) * 1e-3
    io.write(tmp_path / "survey.ply", PointCloud(np.vstack([xyz, [[np.nan, 0, 0]]])))
    assert np.diff(datasets.load(tmp_path).items[0].shape, axis=0) == pytest.approx(3e-3, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("cut.off", "OFF\n4 2 0\n" + SQUARE),
        ("empty.off", ""),
        ("beyond.obj", "v 0 0 0\nf 1 2 3\n"),
        ("notes.txt", "some words\n"),
        ("equal.xyz", "1 2 3\n" * 100),
        ("broken.h5", "not HDF5"),
    ],
)
def test_an_unusable_file_is_named_and_stops_nothing_else(tmp_path, name, text):
    put(tmp_path / name, text)
    with pytest.raises(InputError, match=f"nothing to train on: .*{name}"):
        datasets.load(tmp_path)
    put(tmp_path / "good.xyz", rows(20))
    dataset = datasets.load(tmp_path)
    assert sizes(dataset) == [20]
    assert name in dataset.skipped[0]


@pytest.mark.parametrize(("count", "share", "held"), [(20, 0.1, 2), (2, 0.1, 1), (1, 0.5, 0), (5, 0, 0)])
def test_the_split_is_a_partition_that_leaves_something_to_train_on(count, share, held):
    training, validation = datasets.Dataset(list(range(count)), [], 0).split(share, seed=1)
    assert len(validation) == held
    assert sorted(training + validation) == list(range(count))


@pytest.mark.parametrize("wanted", [1.5, 10, 80])
def test_cells_hold_about_the_points_asked_for(wanted):
    rng = np.random.default_rng(0)
    sphere = rng.normal(size=(8000, 3))
    xyz = in_cells(sphere / np.linalg.norm(sphere, axis=1, keepdims=True), wanted, rng)
    assert len(xyz) / len(np.unique(morton.interleave(xyz))) == pytest.approx(wanted, rel=0.3)


def test_only_voxels_without_holes_are_solid():
    sheet = np.mgrid[:40, :40, :1].reshape(3, -1).T
    assert [TrainingScan(xyz).solid for xyz in (sheet, sheet * 3, sheet * 0.9, sheet // 2)] == [
        True,
        False,
        False,
        False,
    ]


@pytest.mark.parametrize("points", [16, 3000, 20_000, None])
def test_any_item_gives_objects_in_the_unit_sphere(points):
    rng = np.random.default_rng(0)
    shape = rng.normal(size=(points, 3)) if points else Mesh(np.eye(3), np.array([[0, 1, 2]]))
    xyz = Samples([Item("", shape)]).object(rng, tumble=0.5)
    assert xyz.shape == (POINTS, 3)
    assert np.linalg.norm(xyz, axis=1).max() == pytest.approx(1)
