"""`verify` judges the file that `decode` would write, and does not take pccodec's own readers at their word."""

from dataclasses import replace

import laspy
import numpy as np
import pye57
import pytest

import pccodec
from pccodec import InputError, MismatchError, PointCloud
from pccodec.cloud.metadata import Element, Metadata, Property, Verbatim
from pccodec.verification import cloud as verifying
from pccodec.verification.contents import check_contents

XYZ = np.random.default_rng(0).random((200, 3)).round(3)


@pytest.mark.parametrize("options", [{}, {"max_error": 0.01}, {"any_order": True}], ids=str)
@pytest.mark.parametrize("suffix", [".ply", ".laz", ".e57", ".csv", ".npz"])
def test_a_writer_that_refuses_or_moves_points_fails_it(suffix, options, tmp_path, monkeypatch):
    pccodec.write(path := tmp_path / f"a{suffix}", XYZ)
    data, write = pccodec.encode(path, **options), verifying.write_cloud
    assert pccodec.verify(data, against=path)

    def moving(file, name, source, ascii):
        def chunks(size):
            return (PointCloud(own.xyz + 0.1, own.fields, own.metadata) for own in source.chunks(size))

        return write(file, name, replace(source, chunks=chunks), ascii)

    def refusing(*_):
        raise InputError("it will not")

    for writer in (moving, refusing):
        monkeypatch.setattr(verifying, "write_cloud", writer)
        with pytest.raises(MismatchError):
            pccodec.verify(data, against=path)


def las(path, has_more):
    file = laspy.create(point_format=6, file_version="1.4")
    file.xyz = XYZ
    file.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("survey", 7, "notes", b"kept")] * has_more)
    file.write(path)


def e57(path, has_more):
    with pye57.E57(str(path), mode="w") as file:
        if has_more:
            file.root.set("notes", pye57.libe57.StringNode(file.image_file, "kept"))


WRITERS = {
    ".laz": las,
    ".npz": lambda path, has_more: np.savez(path, xyz=XYZ, **({"notes": [1]} if has_more else {})),
    ".xyz": lambda path, has_more: path.write_text("1 2 540.973524\n" if has_more else "1.0  2 540.9735\n"),
    ".ply": lambda path, has_more: path.write_bytes(b"ply" + b"\0" * has_more),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_what_a_restored_file_lacks_is_found_without_our_readers(suffix, tmp_path):
    original, restored = tmp_path / f"a{suffix}", tmp_path / f"b{suffix}"
    WRITERS[suffix](original, True)
    WRITERS[suffix](restored, False)
    with pytest.raises(MismatchError, match="decoding would"):
        check_contents(original, restored, is_ascii=False, is_whole=True)


def test_an_e57_file_must_keep_its_whole_tree(tmp_path):
    e57(tmp_path / "a.e57", True)
    e57(tmp_path / "b.e57", False)
    with pytest.raises(MismatchError, match="/notes"):
        check_contents(tmp_path / "a.e57", tmp_path / "b.e57", is_ascii=False, is_whole=False)


def test_a_number_may_be_spelled_otherwise(tmp_path):
    (tmp_path / "a.csv").write_text("\ufeffx;y;z\r\n+1,50;2;NA\n\n", "utf-8")
    (tmp_path / "b.csv").write_text("x;y;z\n1,5;2;\n")
    check_contents(tmp_path / "a.csv", tmp_path / "b.csv", is_ascii=False, is_whole=True)
    (tmp_path / "b.csv").write_text("x;y;z\n1,05;2;\n")
    with pytest.raises(MismatchError):
        check_contents(tmp_path / "a.csv", tmp_path / "b.csv", is_ascii=False, is_whole=True)


def with_trailer(path):
    pccodec.write(path, PointCloud(XYZ.astype("f4"), {"intensity": np.arange(200, dtype="u1")}))
    path.write_bytes(path.read_bytes() + b"signed by the surveyor\n")
    return b"signed by the surveyor\n"


def with_long_times(path):
    header = {
        ".ply": "ply\nformat ascii 1.0\nelement vertex 200\n"
        + "".join(f"property double {name}\n" for name in ("x", "y", "z", "intensity", "time"))
        + "end_header\n",
        ".pcd": "FIELDS x y z intensity time\nSIZE 8 8 8 8 8\nTYPE F F F F F\n"
        "WIDTH 200\nHEIGHT 1\nPOINTS 200\nDATA ascii\n",
    }
    rows = (f"{x} {y} {z} {row} 1600000000.{row:03}456789\n" for row, (x, y, z) in enumerate(XYZ))
    path.write_text(header[path.suffix] + "".join(rows))
    return b" 1600000000.123456789\n"


def with_times(path):
    rows = np.zeros(200, [*((name, "f4") for name in ("x", "y", "z", "intensity")), ("t", "M8[us]"), ("tag", "S3")])
    rows["x"], rows["y"], rows["z"] = XYZ.T
    np.save(path, rows)
    return b"('t', '<M8[us]'), ('tag', '|S3')"


def with_units(path):
    path.write_text("x,y,z,intensity\nft,ft,ft,dB\n" + "".join(f"{x},{y},{z},7\n" for x, y, z in XYZ))
    return b"ft,ft,ft,dB\n"


def with_scanner_place(path):
    pose = "1 0 0\n0 1 0\n0 0 1\n1 0 0 0\n0 1 0 0\n0 0 1 0\n5 6 7 1\n"
    path.write_text(f"20\n10\n1.5 2.5 3.5\n{pose}" + "".join(f"{x} {y} {z} 0.5\n" for x, y, z in XYZ))
    return b"\n1.5 2.5 3.5\n"


@pytest.mark.parametrize(
    "options",
    [{"max_error": 0.01}, {"any_order": True}, {"drop": ["intensity"]}, {"tolerance": {"intensity": 2}}],
    ids=str,
)
@pytest.mark.parametrize(
    ("suffix", "make"),
    [
        *((suffix, with_trailer) for suffix in (".ply", ".pcd", ".npy")),
        *((suffix, with_long_times) for suffix in (".ply", ".pcd")),
        (".npy", with_times),
        (".csv", with_units),
        (".ptx", with_scanner_place),
    ],
)
def test_a_looser_promise_keeps_what_it_did_not_give_up(suffix, make, options, tmp_path):
    telling = make(path := tmp_path / f"a{suffix}")
    options = options | {"any_order": False} if suffix == ".ptx" else options
    data = pccodec.encode(path, fast=True, **options)
    assert pccodec.verify(data, against=path)
    pccodec.write(restored := tmp_path / f"b{suffix}", pccodec.decode(data), ascii=make is with_long_times)
    assert telling in restored.read_bytes()
    cloud = pccodec.read(path)
    cloud.metadata = replace(
        cloud.metadata, trailer=Verbatim(), verbatim=Verbatim(), long_numbers=(), npy_types=(), comments=(), values={}
    )
    with pytest.raises(MismatchError, match="does not have the original's"):
        pccodec.verify(pccodec.encode(cloud, fast=True, **options), against=path)


def test_a_point_that_is_not_finite_excuses_no_lost_faces():
    faces = Element("face", 1, (Property("vertex_indices", np.int32([0, 1, 2]), np.uint8([3])),))
    mesh = PointCloud(np.r_[XYZ, [[np.nan] * 3]], metadata=Metadata(elements=(faces,)))
    with pytest.raises(MismatchError, match="faces"):
        pccodec.verify(pccodec.encode(XYZ, max_error=0.01, fast=True), against=mesh)


def test_a_wildcard_tolerance_moves_no_length_or_index(tmp_path):
    axes = "".join(f"property float {axis}\n" for axis in "xyz")
    header = f"ply\nformat ascii 1.0\nelement vertex 200\n{axes}property uchar scan\nproperty list uchar int views\n"
    rows = (f"{x} {y} {z} {row // 50} {row % 3}{' 70' * (row % 3)}\n" for row, (x, y, z) in enumerate(XYZ))
    (path := tmp_path / "a.ply").write_text(f"{header}end_header\n{''.join(rows)}")
    data = pccodec.encode(path, tolerance={"*": 3}, fast=True)
    assert pccodec.verify(data, against=path)
    for name in ("scan", "views.length"):
        assert np.array_equal(pccodec.decode(data).fields[name], pccodec.read(path).fields[name])


def test_colour_printed_as_a_float_keeps_its_digits(tmp_path):
    colours = np.random.default_rng(0).integers(1 << 24, size=200, dtype="u4").view("f4")
    header = "FIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F F\nWIDTH 200\nHEIGHT 1\nPOINTS 200\nDATA ascii\n"
    (path := tmp_path / "a.pcd").write_text(header + "".join(f"1.5 2.5 3.5 {colour:.8g}\n" for colour in colours))
    assert pccodec.verify(pccodec.encode(path, fast=True), against=path) == "byte for byte"
