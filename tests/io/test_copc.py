"""COPC as laspy's own reader finds it."""

import struct
from io import BytesIO

import laspy
import lazrs
import numpy as np
import pytest
from support.clouds import rows
from support.files import restored, rewritten
from support.surveys import as_las, survey

import pccodec
from pccodec import PointCloud, io
from pccodec.io.las import copc


@pytest.fixture(autouse=True)
def small_nodes(monkeypatch):
    for name, value in {"LEAF_POINTS": 300, "_CELLS": 8, "_BLOCK_POINTS": 1000, "_SPOOL_BYTES": 20_000}.items():
        monkeypatch.setattr(copc, name, value)


def check_queries(path, xyz):
    """Returns the points of the root."""
    low, high = np.quantile(xyz, [0.3, 0.6], axis=0).round(2) + np.array([[-0.001], [0.001]])
    with laspy.CopcReader.open(path) as reader:
        found, root = reader.query(laspy.Bounds(low[:2], high[:2])), len(reader.query(level=0))
        assert len(reader.query()) == len(xyz)
    assert len(found) == ((low <= xyz) & (xyz <= high))[:, :2].all(1).sum() > 0
    return root


@pytest.mark.parametrize(("version", "point_format"), [("1.2", 3), ("1.3", 4), ("1.4", 6), ("1.5", 7)])
def test_any_las_file_becomes_copc(tmp_path, version, point_format):
    keys = struct.pack("<12H", 1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 32631)
    records = [laspy.VLR("LASF_Projection", 34735, "", keys)] * (point_format < 6) + [laspy.VLR("vendor", 9, "", b"1")]
    cloud = io.read(as_las(tmp_path / "a.las", survey(), version, point_format, records))
    io.write(path := tmp_path / "a.copc.laz", cloud)
    assert 8 < check_queries(path, cloud.xyz) < 300
    las, ours = laspy.read(path), io.read(path)
    assert las.header.vlrs.get_by_id("vendor")
    if point_format < 6:
        assert las.header.global_encoding.wkt and las.header.parse_crs().to_epsg() == 32631
        ours.fields["scan_angle_rank"] = np.rint(ours.fields["scan_angle"] * 0.006).astype(np.int8)
    assert sorted(rows(PointCloud(ours.xyz, {name: ours.fields[name] for name in cloud.fields}))) == sorted(rows(cloud))
    assert rewritten(path) == path.read_bytes()


@pytest.mark.parametrize("xyz", [np.zeros((0, 3)), [[1, 2, 3]], np.ones((400, 3))], ids=["none", "one", "equal"])
def test_so_does_any_cloud(tmp_path, xyz):
    io.write(path := tmp_path / "a.copc.laz", PointCloud(xyz))
    with laspy.CopcReader.open(path) as reader:
        assert len(reader.query()) == len(xyz)
    assert np.array_equal(io.read(path).xyz, xyz)


def padding_each_chunk(compress):
    def padded(settings, records, parallel):
        packed, table = compress(settings, records, parallel), BytesIO()
        ((points, size),) = lazrs.read_chunk_table(BytesIO(packed), settings)
        lazrs.write_chunk_table(table, [(points, size + 1)], settings)
        return struct.pack("<q", size + 9) + packed[8 : 8 + size] + b"\0" + table.getvalue()

    return padded


def test_it_keeps_its_octree_and_order_if_lazrs_compresses_otherwise(tmp_path, monkeypatch):
    io.write(path := tmp_path / "a.copc.laz", survey())
    monkeypatch.setattr(lazrs, "compress_points", padding_each_chunk(lazrs.compress_points))
    again, cloud = tmp_path / "b.laz", restored(path)
    assert "not the original's" in io.write(again, cloud)[0]
    assert check_queries(again, cloud.xyz) == check_queries(path, cloud.xyz)
    assert rows(io.read(again)) == rows(cloud)


def test_a_point_that_left_its_node_gets_a_new_octree_or_none(tmp_path):
    io.write(path := tmp_path / "a.copc.laz", survey())
    cloud = restored(path)
    cloud.xyz[-1] = np.round(np.quantile(cloud.xyz, 0.4, axis=0), 2)
    assert "no longer COPC: its index was left out" in io.write(tmp_path / "b.laz", cloud)
    assert io.write(path, cloud) == []
    check_queries(path, cloud.xyz)


def test_in_any_order_it_costs_what_the_flight_does(tmp_path, monkeypatch):
    monkeypatch.setattr(copc, "LEAF_POINTS", 15_000)
    monkeypatch.setattr(copc, "_CELLS", 128)
    io.write(path := tmp_path / "a.copc.laz", survey(20_000))
    cloud = io.read(path)
    flight = cloud[np.lexsort([cloud.fields["return_number"], cloud.fields["gps_time"]])]
    assert len(pccodec.encode(cloud, any_order=True)) < 1.01 * len(pccodec.encode(flight))


def test_within_an_error_it_verifies_and_keeps_matching_its_labels(cli, tmp_path):
    (tmp_path / "in").mkdir()
    io.write(path := tmp_path / "in/a.copc.laz", cloud := survey(2000))
    assert "within 0.1" in pccodec.verify(pccodec.encode(path, max_error=0.1), against=path)
    np.arange(len(cloud), dtype="u4").tofile("in/a.label")
    assert cli("encode in -o set.vpc --max-error 0.1")[0] == cli("decode set.vpc -o out/")[0] == 0
    assert np.array_equal(io.read("out/a.copc.laz").fields["gps_time"], io.read(path).fields["gps_time"])


def test_an_archive_restores_plain_laz_that_was_only_called_copc(tmp_path):
    (tmp_path / "in").mkdir()
    path = as_las(tmp_path / "a.laz", survey(200)).rename(tmp_path / "in/a.copc.laz")
    archive = pccodec.Archive(pccodec.encode_archive(tmp_path / "in"))
    assert archive.read("a.copc.laz") == path.read_bytes() and pccodec.info(archive.extract(0))["points"] > 200
