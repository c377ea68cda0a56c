import struct

import laspy
import numpy as np
import pytest
from laspy.vlrs.vlrlist import VLRList

from pccodec import io
from pccodec.cloud import PointCloud
from pccodec.errors import InputError
from pccodec.metadata_bytes import pack_metadata, unpack_metadata

SCALES, OFFSETS = [0.01, 0.01, 0.00025], [500_000.5, 7_000_000, -3]


def survey(path, version="1.4", point_format=7):
    """A file in which every bit of every point is random."""
    header = laspy.LasHeader(version=version, point_format=point_format)
    header.scales, header.offsets, header.file_source_id = SCALES, OFFSETS, 17
    header.add_extra_dims(
        [
            laspy.ExtraBytesParams("Pulse width", "i2", scales=np.array([0.1]), offsets=np.array([5.0])),
            laspy.ExtraBytesParams("normal", "3f4"),
        ]
    )
    header.vlrs += [laspy.VLR("LASF_Projection", 2112, "WKT", b"PROJCS[]\0"), laspy.VLR("vendor", 9, "", b"\1")]
    points = laspy.PackedPointRecord.zeros(40, header.point_format)
    points.array.view(np.uint8)[:] = np.random.default_rng(0).integers(0, 256, points.array.nbytes)
    for name in "XYZ":
        points.array[name] >>= 8
    las = laspy.LasData(header, points)
    if version == "1.4":
        las.evlrs = VLRList([laspy.VLR("vendor", 10, "large", bytes(70_000))])
    with np.errstate(invalid="ignore"):
        las.write(path)
    return laspy.read(path)


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize(("version", "point_format"), [("1.1", 0), ("1.2", 3), ("1.3", 5), ("1.4", 1), ("1.4", 8)])
def test_points_header_and_records_survive(tmp_path, suffix, version, point_format):
    original = survey(tmp_path / "in.las", version, point_format)
    cloud = io.read(tmp_path / "in.las")
    assert np.array_equal(cloud.xyz, np.stack([original.X, original.Y, original.Z], 1) * SCALES + OFFSETS)
    assert np.array_equal(cloud.metadata.grid, [SCALES, OFFSETS])
    assert np.array_equal(cloud.fields["Pulse width"], original["Pulse width"])
    out = tmp_path / f"out{suffix}"
    assert io.write(out, PointCloud(cloud.xyz, cloud.fields, unpack_metadata(pack_metadata(cloud.metadata)))) == []
    assert laspy.read(out).points.array.tobytes() == original.points.array.tobytes()
    assert io.read(out).metadata == cloud.metadata
    if suffix == ".las":
        assert out.read_bytes() == (tmp_path / "in.las").read_bytes()


def test_moved_points_keep_the_grid_and_crs_where_they_fit(tmp_path):
    survey(tmp_path / "in.laz")
    cloud = io.read(tmp_path / "in.laz")
    fields, metadata = {"red": cloud.fields["red"]}, cloud.metadata.essential()
    notes = io.write(tmp_path / "near.las", PointCloud(cloud.xyz + 0.003, fields, metadata))
    assert notes == ["coordinates rounded to the LAS grid, by up to 0.003"]
    near = laspy.read(tmp_path / "near.las")
    assert (near.header.scales.tolist(), near.header.offsets.tolist()) == (SCALES, OFFSETS)
    assert [record.user_id for record in near.vlrs] == ["LASF_Projection"]
    assert np.array_equal(near.red, fields["red"])
    io.write(tmp_path / "far.las", PointCloud(cloud.xyz + 1e9, fields, metadata))
    np.testing.assert_allclose(io.read(tmp_path / "far.las").xyz, cloud.xyz + 1e9, rtol=0, atol=1e-4)
    assert io.write(tmp_path / "out.ply", cloud[:1])[-1] == "coordinate system left out (kept in .las)"


def test_a_new_file_is_laid_out_for_all_its_chunks(tmp_path):
    fields = {
        "classification": [2, 6],
        "intensity": [1.0, 0.25],
        "return_number": [1, 99],
        "seen": [True, False],
        "sh": np.arange(8.0).reshape(2, 4),
    }
    cloud = PointCloud([[512345, 7027198, 1], [513345.678, 7027198.37, -2]], fields)
    with (tmp_path / "out.laz").open("wb") as file:
        notes = io.write_chunks(file, ".laz", cloud[:0], 2, io.Source.of(cloud).chunks(1))
    assert notes == ["'intensity' written as intensity_extra", "'return_number' written as return_number_extra"]
    las = laspy.read(tmp_path / "out.laz")
    assert las.header.scales.tolist() == [0.001] * 3
    np.testing.assert_allclose(las.xyz, cloud.xyz, rtol=0, atol=1e-8)
    names = ["classification", "intensity_extra", "return_number_extra", "seen", "sh_3"]
    assert [list(las[name]) for name in names] == [[2, 6], [1, 0.25], [1, 99], [1, 0], [3, 7]]


@pytest.mark.parametrize(
    ("cloud", "message"),
    [(PointCloud([[np.nan, 0, 0]]), "not finite"), (PointCloud([[0, 0, 0]], {"n" * 33: [1]}), "32 bytes")],
)
def test_what_las_cannot_hold_is_refused(tmp_path, cloud, message):
    with pytest.raises(InputError, match=message):
        io.write(tmp_path / "out.las", cloud)


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize("place", [96, 100, 243, 247], ids=["start", "records", "extended records", "points"])
def test_counts_larger_than_the_file_are_refused(tmp_path, suffix, place):
    path = tmp_path / f"in{suffix}"
    survey(path)
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, place, 4_000_000_000)
    path.write_bytes(data)
    with pytest.raises(InputError, match="header"):
        io.read(path)


@pytest.mark.parametrize("point_format", [6, 7, 8, 9, 10])
def test_a_laz_layer_larger_than_its_chunk_is_refused(tmp_path, point_format):
    path = tmp_path / "in.laz"
    header = survey(path, point_format=point_format).header
    assert len(io.read(path)) == 40
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, header.offset_to_point_data + 8 + header.point_format.size + 4, 4_000_000_000)
    path.write_bytes(data)
    with pytest.raises(InputError, match="a chunk of points"):
        io.read(path)
