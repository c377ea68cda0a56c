"""The promises of --lossless and --max-error, through whole files."""

import laspy
import numpy as np
import pytest
from support.clouds import blob, coloured, depth_camera, fused_volume, rows
from support.scanners import driving
from support.surveys import as_las

import pccodec
from pccodec import PointCloud
from pccodec.codecs.scaffold.stream import encode_scaffold
from pccodec.models import Networks
from pccodec.models.octree import depth_of
from pccodec.spatial import morton

MESH = """ply
format ascii 1.0
comment größe
element vertex 4
property float x
property float y
property float z
element face 1
property list uchar int vertex_indices
end_header
0 0 0
1 0 0
0 1 0
0.5 0.25 1
3 0 2 3
"""


@pytest.fixture
def mesh(tmp_path):
    (tmp_path / "mesh.ply").write_text(MESH, encoding="utf-8")
    return tmp_path / "mesh.ply"


def awkward():
    cloud = coloured(400)[np.arange(450) % 400]
    cloud.xyz[:4] = [[np.nan] * 3, [np.inf, -0.0, 1e-45], [3e38, 0, 0], [1e9, 0, 0]]
    return PointCloud(cloud.xyz, {**cloud.fields, "time": 4e8 + np.arange(450) / 7, "pair": cloud.xyz[:, :2]})


def test_the_default_keeps_every_bit_in_order():
    assert rows(pccodec.decode(pccodec.encode(awkward()))) == rows(awkward())


def test_any_order_keeps_every_row_and_is_smaller():
    assert sorted(rows(pccodec.decode(pccodec.encode(awkward(), any_order=True)))) == sorted(rows(awkward()))
    grid = (blob(3000) * 50).astype(np.int16)
    assert len(pccodec.encode(grid, any_order=True)) < 0.6 * len(pccodec.encode(grid))


@pytest.mark.parametrize("scan", [depth_camera, fused_volume])
def test_a_scanners_grid_is_as_cheap_as_the_scaffold_can_make_it(scan):
    cells = np.unique((scan() * [1, 1, 1.013]).astype(np.int32), axis=0)
    leaves = np.unique(morton.interleave(cells - cells.min(0)))
    scaffold = encode_scaffold(leaves, depth_of(leaves), len(leaves), Networks())
    data = pccodec.encode(cells, any_order=True)
    assert len(data) < 1.05 * len(scaffold.data) + 40
    assert np.array_equal(np.unique(pccodec.decode(data).xyz, axis=0), cells)


def test_every_count_up_to_300():
    xyz = blob(300).astype(np.float32)
    for count in range(301):
        assert np.array_equal(pccodec.decode(pccodec.encode(xyz[:count])).xyz, xyz[:count])


@pytest.mark.parametrize("options", [{}, {"max_error": 0.01}])
def test_faces_and_comments_survive_with_the_order(mesh, options):
    decoded, original = pccodec.decode(pccodec.encode(mesh, **options)).metadata, pccodec.read(mesh).metadata
    assert original.elements and (decoded.comments, decoded.elements) == (original.comments, original.elements)


def test_any_order_is_refused_for_a_mesh(mesh):
    with pytest.raises(pccodec.InputError, match=r"mesh\.ply: `any_order`.*face"):
        pccodec.encode(mesh, any_order=True)


@pytest.mark.parametrize(("dtype", "offset"), [("f4", 0), ("f4", 3000), ("f4", 1e6), ("f8", 7e6), ("f4", 3e38)])
@pytest.mark.parametrize("limit", [0.3, 0.001])
def test_every_point_is_within_the_error_and_its_fields_are_exact(dtype, offset, limit):
    cloud = PointCloud((blob(500) + offset).astype(dtype), {"number": np.arange(500)})
    decoded = pccodec.decode(pccodec.encode(cloud, max_error=limit, any_order=True))
    assert decoded.xyz.dtype == dtype
    assert sorted(decoded.fields["number"]) == list(range(500))
    assert np.linalg.norm(decoded.xyz - cloud.xyz[decoded.fields["number"]].astype(float), axis=1).max() <= limit


def test_halves_coded_apart_land_on_the_grid_of_the_whole():
    xyz = blob(600) + 1234.5
    whole, first, second = (pccodec.decode(pccodec.encode(x, max_error=0.02)).xyz for x in (xyz, xyz[:70], xyz[70:]))
    assert np.array_equal(whole, np.vstack([first, second]))
    assert not np.array_equal(whole, xyz)


def test_the_error_holds_after_writing_las(tmp_path):
    header = laspy.LasHeader(point_format=0)
    header.scales, header.offsets = [0.01, 0.01, 0.001], [500_000.003, 7e6, 0]
    survey = laspy.LasData(header)
    survey.x, survey.y, survey.z = (blob(2000) * 30 + [500_000, 7e6, 0]).T
    survey.write(tmp_path / "in.las")
    pccodec.write(tmp_path / "out.laz", pccodec.decode(pccodec.encode(tmp_path / "in.las", max_error=0.03)))
    back = laspy.read(tmp_path / "out.laz")
    assert 0.01 < np.linalg.norm(back.xyz - survey.xyz, axis=1).max() <= 0.03
    assert (back.header.scales == header.scales).all() and (back.header.offsets == header.offsets).all()


@pytest.mark.parametrize("limit", [0.001, 0.01])
def test_so_it_does_for_a_sensors_frame(tmp_path, limit):
    path = as_las(tmp_path / "in.las", PointCloud(driving(0)), scale=0.001)
    pccodec.write(tmp_path / "out.las", pccodec.decode(pccodec.encode(path, max_error=limit)))
    assert np.linalg.norm(laspy.read(tmp_path / "out.las").xyz - laspy.read(path).xyz, axis=1).max() <= limit


@pytest.mark.parametrize("fast", [False, True])
def test_rows_that_are_not_finite_keep_their_places_and_fields(fast):
    cloud = coloured(300)
    cloud.xyz[[0, 7, 299]] = [[np.nan] * 3, [1, np.inf, 2], [np.nan, 0, 0]]
    decoded = pccodec.decode(pccodec.encode(cloud, max_error=0.01, fast=fast))
    assert rows(decoded[[0, 7, 299]]) == rows(cloud[[0, 7, 299]])
    assert 0 < np.abs(decoded.xyz - cloud.xyz.clip(-9, 9))[8:299].max() <= 0.01


@pytest.mark.parametrize(("dtype", "decimals"), [("f8", 2), ("f4", 2), ("i4", 0)])
def test_a_bound_finer_than_the_points_own_decimals_costs_no_more_than_none(dtype, decimals):
    xyz = (np.cumsum(np.random.default_rng(0).normal(size=(2000, 3)), 0)).round(decimals).astype(dtype)
    data = pccodec.encode(xyz, max_error=0.001, fast=True)
    assert len(data) < len(pccodec.encode(xyz, fast=True)) + 40
    assert np.array_equal(pccodec.decode(data).xyz, xyz)
