import subprocess
import sys

import numpy as np
import pye57
import pytest
from pye57 import libe57

import pccodec
from pccodec import PointCloud, cli, io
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
