"""The promise of --bpp."""

import re
from itertools import pairwise

import numpy as np
import pytest
import torch
from scipy.spatial import cKDTree
from support.clouds import blob, chamfer, coloured, voxels

import pccodec
from pccodec import PointCloud
from pccodec.encoder.rate.shapes import Shape
from pccodec.format.file import EncodedFile, open_vpc
from pccodec.format.header import Header
from pccodec.models import Networks


def through(points, bpp, **options):
    return pccodec.decode(pccodec.encode(points, bpp=bpp, **options))


def test_files_fill_their_budget_and_improve_with_it():
    xyz, errors = blob(8000), []
    for bpp in (0.05, 0.35, 2, 6, 20):
        data = pccodec.encode(xyz, bpp=bpp)
        assert min(0.97 * bpp * 1000, bpp * 1000 - 2) <= len(data) <= bpp * 1000
        decoded = pccodec.decode(data)
        assert decoded.xyz.shape == xyz.shape
        errors.append(chamfer(xyz, decoded))
    assert errors == sorted(errors, reverse=True)
    assert errors[1] < 1.3 * chamfer(xyz, blob(8000, seed=1))  # about as close as another scan of the same surface


@pytest.mark.parametrize(("given", "returned"), [("f4", "f4"), ("f8", "f8"), ("f2", "f4"), ("i2", "f4"), ("i4", "f8")])
def test_coordinates_come_back_as_floats_that_hold_them(given, returned):
    assert through((blob(500) * 900).astype(given), 1).xyz.dtype == returned


def test_arrays_tensors_clouds_and_paths_give_the_same_file(tmp_path):
    xyz = blob(600).astype(np.float32)
    pccodec.write(tmp_path / "a.ply", PointCloud(xyz))
    forms = xyz, torch.tensor(xyz, requires_grad=True), PointCloud(xyz), tmp_path / "a.ply", str(tmp_path / "a.ply")
    assert len({pccodec.encode(form, bpp=4) for form in forms}) == 1


def test_a_tiny_budget_for_an_object_is_spent_on_a_shape():
    xyz = np.random.default_rng(0).uniform(-1, 1, (2048, 3))
    xyz = xyz / np.abs(xyz).max(1, keepdims=True) * [0.8, 0.3, 0.5]
    data = pccodec.encode(xyz, bpp=0.06)
    assert pccodec.info(data)["mode"] == "shape" and len(data) <= 0.06 * 2048 / 8
    assert chamfer(xyz, pccodec.decode(data)) < 0.02


@pytest.mark.parametrize("count", [300, 2048, 5000])
def test_a_shape_has_as_many_points_as_its_cloud(count):
    networks, xyz = Networks(), blob(count) * 3 + 10
    uncut = Shape.of_each([xyz.T], networks)[0].at(5, networks)
    decoded = pccodec.decode(EncodedFile(Header(), tiles=[uncut.truncated(256)]).to_bytes())
    assert len(decoded) == count and len(np.unique(decoded.xyz, axis=0)) > 0.8 * count
    assert chamfer(xyz, decoded) < 0.3


@pytest.mark.parametrize(("step", "offset"), [(1, 0), (0.002, 40.0007)])
def test_solid_voxels_come_back_on_their_grid(step, offset):
    grid = voxels(36).astype(float)
    decoded = (through(grid * step + offset, 0.3).xyz - offset) / step
    assert np.abs(decoded - decoded.round()).max() < 1e-3
    assert len(np.unique(decoded.round(), axis=0)) == len(grid)
    assert chamfer(grid, decoded) < 0.4


def test_more_bits_never_harm_a_voxelised_cloud_or_lose_its_small_parts():
    specks = np.array([[90, 0, 0], [0, -80, 30]])
    grid = np.vstack([voxels(60), specks])
    decoded = [through(grid, bpp) for bpp in (0.07, 0.1, 0.14, 0.2, 0.3)]
    errors = [chamfer(grid, each) for each in decoded]
    assert all(better < 1.1 * worse for worse, better in pairwise(errors))
    assert all(cKDTree(each.xyz).query(specks)[0].max() < 8 for each in decoded)


@pytest.mark.parametrize("bpp", [4, 7])
def test_a_high_rate_is_no_worse_than_exact_cells_decoded_to_their_centres(bpp):
    xyz = blob(12_000)
    data = pccodec.encode(xyz, bpp=bpp)
    side = open_vpc(data).header.tiles[0].frame.side
    cells = np.unique(np.floor(xyz / side), axis=0).astype(np.int32)
    extra_bits = 8 * (len(data) - len(pccodec.encode(cells, any_order=True))) / len(xyz)
    plain = chamfer(xyz, (cells + 0.5) * side) * 2 ** (-2 * extra_bits / 3)  # three bits halve a cell
    assert len(data) > 0.985 * bpp * 1500 and chamfer(xyz, pccodec.decode(data)) < 1.02 * plain


def test_a_budget_that_holds_everything_loses_nothing():
    cloud = coloured(300)
    decoded = through(cloud, 1000)
    assert np.array_equal(np.unique(decoded.xyz, axis=0), np.unique(cloud.xyz, axis=0))


def test_units_and_offset_do_not_matter():
    xyz = blob(6000)
    metres, millimetres = through(xyz, 0.5).xyz, through(xyz * 1000 + 7e9, 0.5).xyz
    assert chamfer(xyz, (millimetres - 7e9) / 1000) == pytest.approx(chamfer(xyz, metres), rel=0.1)


@pytest.mark.parametrize("far", [1e9, -3e38])
def test_an_outlier_costs_the_rest_nothing(far):
    xyz = blob(6000).astype(np.float32)
    decoded = through(np.vstack([xyz, np.float32([[far, 0, 0]])]), 0.5).xyz
    outlier = np.abs(decoded[:, 0]).argmax()
    assert decoded[outlier, 0] == pytest.approx(far, rel=1e-6)
    assert chamfer(xyz, np.delete(decoded, outlier, 0)) < 1.15 * chamfer(xyz, through(xyz, 0.5))


@pytest.mark.parametrize(
    ("xyz", "error"),
    [
        (np.linspace(0, 1, 1000)[:, None] * [1, 2, 3], 1e-4),
        (np.random.default_rng(0).random((1000, 3)) * [1, 1, 0], 1e-3),
        (np.full((1000, 3), 12.3), 0),
        (np.zeros((1000, 3)), 0),
        ((blob(1000) * 2.8e38).astype(np.float32), 1e75),
    ],
    ids=["line", "plane", "equal", "zero", "huge"],
)
def test_degenerate_clouds(xyz, error):
    assert chamfer(xyz, through(xyz, 1)) <= error


def test_non_finite_points_are_left_out_and_not_paid_for():
    xyz = blob(1000)
    holes = np.vstack([xyz, np.full((500, 3), np.nan), [[np.inf, 0, 0]]])
    assert pccodec.encode(holes, bpp=2) == pccodec.encode(xyz, bpp=2)


@pytest.mark.parametrize("xyz", [np.zeros((0, 3)), np.full((3, 3), np.nan)])
def test_no_points_make_an_empty_file(xyz):
    assert through(xyz, 1).xyz.shape == (0, 3)


@pytest.mark.parametrize("cloud", [blob(1), blob(77) + 5e6, coloured(20_000)], ids=["one", "few", "fields"])
def test_the_lowest_rate_in_the_error_works_and_no_lower_one_does(cloud):
    with pytest.raises(pccodec.BudgetError) as refusal:
        pccodec.encode(cloud, bpp=1e-4)
    lowest = float(re.search(r"lowest rate that works is (\S+) bpp", str(refusal.value))[1])
    assert ("`geometry_only`" in str(refusal.value)) == isinstance(cloud, PointCloud)
    assert len(pccodec.encode(cloud, bpp=lowest)) <= lowest * len(cloud) / 8
    with pytest.raises(pccodec.BudgetError):
        pccodec.encode(cloud, bpp=lowest * 0.98)


@pytest.mark.parametrize(
    "options",
    [
        *({"bpp": bad} for bad in (0, -1, np.nan, np.inf, "1", True)),
        {"max_error": 0},
        {"bpp": 1, "lossless": True},
        {"bpp": 1, "field_share": 1},
        {"keep": ["absent"]},
        {"device": "abacus"},
    ],
    ids=str,
)
def test_bad_options_are_refused(options):
    with pytest.raises(pccodec.InputError):
        pccodec.encode(blob(100), **options)


@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_coordinates_beyond_the_limits_are_refused(scale):
    with pytest.raises(pccodec.InputError, match="`lossless`"):
        pccodec.encode(blob(100) * scale, bpp=8)


def test_fields_share_the_budget_and_follow_their_points():
    cloud = coloured(8000)
    data = pccodec.encode(cloud, bpp=1.5)
    decoded = pccodec.decode(data)
    assert 0.97 * 1500 <= len(data) <= 1500
    assert {name: x.dtype for name, x in decoded.fields.items()} == {name: x.dtype for name, x in cloud.fields.items()}
    nearest = cloud[cKDTree(cloud.xyz).query(decoded.xyz)[1]]
    assert np.abs(decoded.fields["red"] - nearest.fields["red"].astype(int)).mean() < 4
    assert set(decoded.fields["label"]) == {2, 9}
    assert np.mean(decoded.fields["label"] == nearest.fields["label"]) > 0.97


def test_the_fields_share_can_be_moved():
    low, high = (pccodec.info(pccodec.encode(coloured(4000), bpp=1.5, field_share=s))["parts"] for s in (0.2, 0.8))
    assert high["fields"] > 2.5 * low["fields"]


def test_fields_that_need_few_bytes_leave_the_rest_to_the_geometry():
    cloud = PointCloud(blob(4000), {"alpha": np.full(4000, 255, np.uint8)})
    parts = pccodec.info(pccodec.encode(cloud, bpp=2))["parts"]
    assert parts["geometry"] + parts["latents"] > 920


def test_fields_can_be_chosen():
    assert list(through(coloured(500), 4, keep=["label"]).fields) == ["label"]
    assert not through(coloured(500), 4, geometry_only=True).fields
