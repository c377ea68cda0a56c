import json
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pye57
import pytest
from pye57 import libe57

import pccodec
from pccodec import PointCloud, cli, io
from pccodec.cloud import scans
from pccodec.cloud.metadata import Scan
from pccodec.io.e57 import tree as e57_tree

POSES = [([1.0, 0, 0, 0], [0.0, 0, 0]), ([0.8, 0, 0.36, 0.48], [512345.6, 7027198.3, 12.0])]


@pytest.fixture
def survey(tmp_path):
    """Two scans, of which only the second has colour, and a photograph."""
    rng = np.random.default_rng(0)
    with pye57.E57(str(tmp_path / "in.e57"), "w") as file:
        for number, (rotation, translation) in enumerate(POSES):
            data = {f"cartesian{axis}": rng.normal(size=60) * np.logspace(-4, 1, 60) for axis in "XYZ"}
            data |= {"rowIndex": np.arange(60) % 6, "columnIndex": np.arange(60) // 6, "intensity": rng.random(60)}
            data |= {f"color{name}": rng.integers(0, 256, 60) for name in ("Red", "Green", "Blue") * number}
            file.write_scan_raw(
                data, name=f"station {number}", rotation=np.array(rotation), translation=np.array(translation)
            )
        image = libe57.BlobNode(file.image_file, 4)
        file.root.set("photograph", image)
        image.write(np.frombuffer(bytearray(b"JFIF"), np.uint8), 0, 4)
    return tmp_path / "in.e57"


def registered(path):
    with pye57.E57(str(path)) as file:
        scans = [file.read_scan(number, ignore_missing_fields=True) for number in range(file.scan_count)]
    return np.vstack([np.column_stack([scan[f"cartesian{axis}"] for axis in "XYZ"]) for scan in scans])


def contents(path):
    with pye57.E57(str(path)) as file:
        blobs, scans = [], [file.read_scan_raw(number) for number in range(file.scan_count)]
        return e57_tree.described(file.image_file, file.root, blobs), blobs, scans


def test_scans_are_placed_by_their_poses(survey):
    cloud = io.read(survey)
    np.testing.assert_allclose(cloud.xyz, registered(survey), rtol=0, atol=1e-8)
    assert cloud.fields["scan"].tolist() == [0] * 60 + [1] * 60
    assert list(cloud.fields) == ["intensity", "rowIndex", "columnIndex", "red", "green", "blue", "scan"]


def test_lossless_coding_gives_back_the_tree_and_every_stored_value(survey, tmp_path):
    coded, out = tmp_path / "in.vpc", tmp_path / "out.e57"
    coded.write_bytes(pccodec.encode(survey))
    assert np.array_equal(pccodec.decode(coded).xyz, io.read(survey).xyz)
    assert len(pccodec.decode(coded, box=[5e5, 7e6, -99, 6e5, 8e6, 99])) == 60
    subprocess.run([sys.executable, "-m", "pccodec", "decode", coded, "-o", out], check=True)
    np.testing.assert_equal(contents(out), contents(survey))


def test_other_points_keep_their_scans_and_places(survey, tmp_path):
    cloud = pccodec.decode(pccodec.encode(survey, max_error=0.001))[::-2]
    io.write(tmp_path / "out.e57", cloud)
    order = np.argsort(cloud.fields["scan"], kind="stable")
    np.testing.assert_allclose(registered(tmp_path / "out.e57"), cloud.xyz[order], rtol=0, atol=1e-7)
    np.testing.assert_allclose(cloud.xyz, registered(survey)[::-2], rtol=0, atol=0.001)
    assert io.read(tmp_path / "out.e57").metadata.scans == cloud.metadata.scans


def test_spherical_scaled_integers_come_back(tmp_path):
    prototype = {
        name: ["scaled", 0, -9999, 9999, 0.001, 0.0]
        for name in ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
    }
    columns = dict(zip(prototype, np.array([[2000, 3000], [0, 1571], [0, -500]])))
    with pye57.E57(str(tmp_path / "in.e57"), "w") as file:
        e57_tree.fill(file.image_file, file.data3d, [["structure", {"points": ["table", prototype, 2, None]}]], ())
        e57_tree.write_rows(file.image_file, file.data3d[0]["points"], prototype, iter([columns]))
    cloud = io.read(tmp_path / "in.e57")
    np.testing.assert_allclose(cloud.xyz, [[2, 0, 0], [0, 2.633, -1.438]], atol=0.001)
    io.write(tmp_path / "out.e57", cloud)
    np.testing.assert_equal(contents(tmp_path / "out.e57"), contents(tmp_path / "in.e57"))


def test_any_cloud_becomes_one_scan(tmp_path):
    fields = dict.fromkeys(("red", "green", "blue"), np.uint8([1, 2])) | {"nx": np.float32([0, 1]), "id": [2**60, -1]}
    assert io.write(tmp_path / "out.e57", PointCloud([[7027198.37, 0, 1], [2, 3, 4]], fields)) == []
    assert registered(tmp_path / "out.e57").tolist() == [[7027198.37, 0, 1], [2, 3, 4]]
    np.testing.assert_equal(io.read(tmp_path / "out.e57").fields, fields)


def test_dropping_a_field_leaves_the_stored_coordinates_exact(survey, tmp_path):
    (tmp_path / "a.vpc").write_bytes(pccodec.encode(survey, drop=["intensity"], fast=True))
    assert cli.run(["decode", str(tmp_path / "a.vpc"), "-o", str(tmp_path / "out.e57")]) == 0
    for scan, original in zip(contents(tmp_path / "out.e57")[2], contents(survey)[2], strict=True):
        np.testing.assert_equal(scan, {name: values for name, values in original.items() if name != "intensity"})


def test_scans_that_are_merged_keep_the_rest_of_their_file(survey, tmp_path):
    pccodec.verify(coded := pccodec.encode(survey, geometry_only=True), against=survey)
    assert io.write(tmp_path / "out.e57", pccodec.decode(coded)) == ["the scans were merged into one"]
    assert contents(tmp_path / "out.e57")[1] == [b"JFIF"]


def scan_file(path, prototype, columns, nodes=None, blobs=()):
    table = ["table", prototype, 0, None]
    with pye57.E57(str(path), "w") as file:
        e57_tree.fill(file.image_file, file.data3d, [["structure", {"points": table, **(nodes or {})}]], blobs)
        e57_tree.write_rows(file.image_file, file.data3d[0]["points"], prototype, iter([columns]))
    return path


def edit_xml(path, pattern, replacement):
    def crc32c(data):
        crc = 0xFFFFFFFF
        for byte in data:
            crc ^= byte
            for _ in range(8):
                crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
        return (crc ^ 0xFFFFFFFF).to_bytes(4)

    raw = path.read_bytes()
    text = b"".join(raw[at : at + 1020] for at in range(0, len(raw), 1024))
    text, found = re.subn(pattern, lambda match: match.expand(replacement).ljust(len(match[0])), text, flags=re.S)
    assert found
    path.write_bytes(b"".join((page := text[at : at + 1020]) + crc32c(page) for at in range(0, len(text), 1020)))


def tree_of(path):
    metadata = io.read(path).metadata
    return json.loads(metadata.e57[0])[1]["data3D"][2][0][1], metadata.e57[1:]


@pytest.fixture
def dome(tmp_path):
    """Ten lines of points 10 m from a scanner, a third of them invalid, and beyond their columns' limits."""
    rng = np.random.default_rng(0)
    xyz, state = rng.normal(size=(3, 600)), 2 * (np.arange(600) % 3 == 0)
    xyz *= 10 / np.linalg.norm(xyz, axis=0) * (state == 0)
    prototype = {f"cartesian{axis}": ["float", 1.0, 1.0, 9.0, True] for axis in "XYZ"}
    prototype |= {"columnIndex": ["integer", 0, 0, 9], "cartesianInvalidState": ["integer", 0, 0, 2]}
    record = dict.fromkeys(["idElementValue", "startPointIndex", "pointCount"], ("integer", 0, 0, 600))
    record["cartesianBounds/xMinimum"] = ["float", 0.0, -10.0, 10.0, False]
    groups = np.arange(10), np.arange(10) * 60, np.full(10, 60), xyz[0].reshape(10, 60).min(1)
    by_line = {"idElementName": ["string", "columnIndex"], "groups": ["table", record, 10, [0, 1, 2, 3]]}
    bounds = {f"x{name}imum": ["float", end(xyz[0]), -10.0, 10.0, False] for name, end in (("Min", min), ("Max", max))}
    nodes = {"cartesianBounds": ["structure", bounds]}
    nodes["pointGroupingSchemes"] = ["structure", {"groupingByLine": ["structure", by_line]}]
    columns = dict(zip(prototype, [*xyz, np.arange(600) // 60, state]))
    return scan_file(tmp_path / "in.e57", prototype, columns, nodes, tuple(x.tobytes() for x in groups))


def test_a_resolution_gives_no_invalid_point(dome):
    coarse = pccodec.decode(pccodec.encode(dome, fast=True), resolution=2)
    assert len(coarse) > 99 and not coarse.fields["cartesianInvalidState"].any()


def test_verify_tries_the_writer_without_the_original(dome):
    cloud = io.read(dome)
    assert pccodec.verify(pccodec.encode(cloud, fast=True)) is None
    cloud.metadata = replace(cloud.metadata, e57=cloud.metadata.e57[:1])  # without its groups' columns
    with pytest.raises(pccodec.MismatchError, match="cannot be decoded to the original's format"):
        pccodec.verify(pccodec.encode(cloud, fast=True))


def test_bounds_and_nested_groups_stay_while_they_are_true(dome, tmp_path):
    out, cloud = tmp_path / "out.e57", io.read(dome)
    io.write(out, cloud)
    assert tree_of(out) == tree_of(dome)
    moved = PointCloud(cloud.xyz * 1.5, cloud.fields, cloud.metadata.for_changed_points())
    assert io.write(out, moved) == []
    (scan, blobs), (original, original_blobs) = tree_of(out), tree_of(dome)
    assert (scan["pointGroupingSchemes"], blobs) == (original["pointGroupingSchemes"], original_blobs)
    assert scan["cartesianBounds"][1]["xMaximum"][1] == moved.xyz[:, 0].max()
    assert "groups" in io.write(out, moved[::-1])[0] and "pointGroupingSchemes" not in tree_of(out)[0]


@pytest.mark.parametrize(
    "options",
    [
        {"geometry_only": True},
        {"drop": ["cart*"], "max_error": 0.01, "any_order": True},
        {"tolerance": {"*": 2}},
        {"bpp": 20},
        {"bpp": 20, "geometry_only": True},
    ],
    ids=str,
)
def test_invalid_points_never_become_surface(dome, tmp_path, options):
    coded = pccodec.encode(dome, **options)
    pccodec.verify(coded, against=dome)
    io.write(tmp_path / "out.e57", pccodec.decode(coded))
    ranges = np.linalg.norm(registered(tmp_path / "out.e57"), axis=1)
    assert len(ranges) == 400 and ranges.min() > 9


@pytest.mark.parametrize("wanted", [{"bpp": 1}, {"fields": []}, {"fields": [], "resolution": 0.01}])
def test_nor_do_they_when_decoded_without_their_flag(dome, wanted):
    ranges = np.linalg.norm(pccodec.decode(pccodec.encode(dome), **wanted).xyz, axis=1)
    assert np.isfinite(ranges).sum() == 400 and np.nanmin(ranges) > 9


def test_invalid_points_reach_neither_las_nor_a_truncated_file(dome, tmp_path):
    assert "200 invalid points left out" in io.write(tmp_path / "out.las", io.read(dome))
    truncated = pccodec.decode(pccodec.truncate(pccodec.encode(dome), 200, geometry_only=True))
    assert len(truncated) == len(io.read(tmp_path / "out.las")) == 400


def test_a_prototype_needs_no_values_but_must_be_there(dome, tmp_path):
    edit_xml(dome, rb'(<cartesian[XYZ] type="Float"[^>]*)>[^<]*</cartesian[XYZ]>', rb"\1/>")
    io.write(tmp_path / "out.e57", io.read(dome))
    assert np.array_equal(io.read(tmp_path / "out.e57").xyz, io.read(dome).xyz)
    edit_xml(dome, rb"<prototype.*?</prototype>", b"")
    with pytest.raises(pccodec.InputError, match="no prototype"):
        io.read(dome)


def test_spherical_points_need_no_maths_library(monkeypatch):
    stored = np.random.default_rng(0).uniform((1, -np.pi, -1.57), (90, np.pi, 1.57), (1000, 3))
    distance, azimuth, elevation = stored.T
    directions = np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)
    for name in ("sin", "cos", "arctan2", "hypot"):
        monkeypatch.setattr(np, name, None)
    xyz = scans.to_common_frame(stored, Scan(is_spherical=True))
    np.testing.assert_allclose(xyz.T, distance * directions, rtol=0, atol=1e-13)
    np.testing.assert_allclose(scans.to_scanner_frame(xyz, Scan(is_spherical=True)), stored, rtol=0, atol=1e-13)
