"""Surveys in degrees, and boxes whose faces pass through points."""

import laspy
import numpy as np
import pytest
from support.clouds import blob, chamfer

import pccodec

METRES = np.array([68_200, 111_270, 1.0])  # in a degree near 52.3 north
WKT = b'GEOGCS["WGS 84",UNIT["degree",0.0174532925199433],AUTHORITY["EPSG","4326"]]\0'


def las_file(path, xyz, scales, offsets, wkt=None):
    header = laspy.LasHeader(point_format=6, version="1.4")
    header.scales, header.offsets = scales, offsets
    las = laspy.LasData(header)
    las.x, las.y, las.z = xyz.T
    if wkt:
        las.vlrs.append(laspy.VLR("LASF_Projection", 2112, "", wkt))
    las.write(path)
    return path


@pytest.fixture(params=[WKT, None], ids=["declared", "undeclared"])
def degrees(tmp_path, request):
    xyz = blob(4000) * 25 / METRES + [4.9, 52.3, 0]
    return las_file(tmp_path / "a.las", xyz, [1e-8, 1e-8, 0.001], [4, 52, 0], request.param)


def test_an_error_is_in_metres_on_the_ground(degrees, tmp_path):
    data = pccodec.encode(degrees, max_error=0.05)
    pccodec.write(tmp_path / "b.las", pccodec.decode(data))
    moved = np.linalg.norm((pccodec.read(tmp_path / "b.las").xyz - pccodec.read(degrees).xyz) * METRES, axis=1)
    assert 0.02 < moved.max() <= 0.05
    assert pccodec.compare(degrees, data)["greatest_move"] == pytest.approx(moved.max(), rel=0.03)
    with pytest.raises(pccodec.InputError, match="in metres"):
        pccodec.encode(degrees, max_error=1e-9)


def test_a_rate_does_as_well_as_in_metres(degrees):
    ground = pccodec.read(degrees).xyz * METRES
    decoded = pccodec.decode(pccodec.encode(degrees, 2, geometry_only=True)).xyz * METRES
    assert chamfer(ground, decoded) < 1.3 * chamfer(ground, pccodec.decode(pccodec.encode(ground, 1.5)))


def test_a_box_in_degrees_finds_its_tiles(degrees, tile_points):
    tile_points(1500)
    data = pccodec.encode(degrees, max_error=0.05, any_order=True)
    whole = pccodec.decode(data).xyz
    assert len(pccodec.decode(data, box=[4.90001, 52, 5, 53])) == (whole[:, 0] >= 4.90001).sum() > 1000


def test_points_on_the_face_of_a_box_are_inside_it(tmp_path):
    counts = np.arange(55359400, 55359500)
    data = pccodec.encode(las_file(tmp_path / "a.las", np.c_[counts, counts, counts] / 100, [0.01] * 3, [0] * 3))
    for kept, count in enumerate(counts, 1):
        assert len(pccodec.decode(data, box=[0, 0, count / 100, 1e7])) == kept
    singles = pccodec.encode(np.float32([[0.1, 0.3, 0.7], [0.7, 0.3, 0.1], [0.71, 0.3, 0.1]]))
    assert len(pccodec.decode(singles, box=[0.1, 0.3, 0.1, 0.7, 0.3, 0.7])) == 2


def test_a_denormal_coordinate_can_bound_a_tile():
    xyz = np.abs(np.random.default_rng(0).normal(size=(6000, 3)))
    xyz[0, 0], xyz[1] = 5e-324, np.nan
    decoded = pccodec.decode(pccodec.encode(xyz, any_order=True), box=[0, 0, 1e-300, 9])
    assert decoded.xyz.tobytes() == xyz[0].tobytes()


def test_a_table_of_longitudes_and_latitudes_is_in_degrees_too(tmp_path):
    xyz, path = blob(500) * 25 / METRES + [4.9, 52.3, 0], tmp_path / "a.csv"
    np.savetxt(path, xyz[:, [1, 0, 2]], "%.9f", ",", header="Latitude,Longitude,Altitude", comments="")
    data = pccodec.encode(path, max_error=0.05)
    assert 0.02 < np.linalg.norm((pccodec.decode(data).xyz - xyz) * METRES, axis=1).max() <= 0.05
    assert "within 0.05" in pccodec.verify(data, against=path)


@pytest.mark.parametrize("scales", [[1e-7] * 3, [1e-5, 1e-5, 0.01]])
def test_undeclared_degrees_show_in_their_span_at_any_scale(tmp_path, scales):
    path = las_file(tmp_path / "a.las", blob(500) * 25 / METRES + [4.9, 52.3, 0], scales, [4, 52, 0])
    moved = pccodec.decode(pccodec.encode(path, max_error=0.05)).xyz - pccodec.read(path).xyz
    assert np.linalg.norm(moved * METRES, axis=1).max() <= 0.05
    path = las_file(tmp_path / "b.las", blob(500), scales[:1] * 3, [0, 0, 0])
    assert np.abs(pccodec.decode(pccodec.encode(path, max_error=0.05)).xyz - pccodec.read(path).xyz)[:, 0].max() > 0.01
