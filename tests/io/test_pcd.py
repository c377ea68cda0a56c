import struct

import lzf
import numpy as np
import pypcd4
import pytest
from support.files import rewritten

from pccodec import io
from pccodec.cloud.points import PointCloud
from pccodec.errors import InputError
from pccodec.io.pcd.lzf_variants import compressions

HEADER = (
    "# .PCD v0.7 - Point Cloud Data file format\n# from a Kinect\nVERSION 0.7\nFIELDS x y z _ rgb hist\n"
    "SIZE 4 4 4 1 4 8\nTYPE F F F U U F\nCOUNT 1 1 1 4 1 2\nWIDTH 2\nHEIGHT 2\nVIEWPOINT 1 2 3 1 0 0 0\nPOINTS 4\n"
)
ROWS = np.array(
    [((i, 1e-12, np.nan), 0, 0xFF800000 + i, (i, 0.1)) for i in range(4)],
    [("xyz", "<f4", 3), ("padding", "u1", 4), ("rgb", "<u4"), ("hist", "<f8", 2)],
)


def body(encoding):
    if encoding == "ascii":
        return "".join(f"{i} 1e-12  nan 0 0 0 0 {0xFF800000 + i} {i} 0.1 \r\n" for i in range(4)).encode()
    if encoding == "binary":
        return ROWS.tobytes()
    plain = b"".join(column.tobytes() for column in [*ROWS["xyz"].T, ROWS["padding"], ROWS["rgb"], ROWS["hist"]])
    packed = lzf.compress(plain)
    return struct.pack("<II", len(packed), len(plain)) + packed


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
@pytest.mark.parametrize("ascii", [False, True])
def test_every_encoding_is_read_and_survives(tmp_path, encoding, ascii):
    (tmp_path / "in.pcd").write_bytes(f"{HEADER}DATA {encoding}\n".encode() + body(encoding))
    cloud = io.read(tmp_path / "in.pcd")
    assert cloud.metadata.indexing_elements == ("image layout",)
    io.write(tmp_path / "out.pcd", cloud, ascii=ascii)
    back = io.read(tmp_path / "out.pcd")
    assert back.metadata.for_changed_points() == cloud.metadata.for_changed_points()
    assert (back.metadata.comments, back.metadata.viewpoint[:3]) == (("comment # from a Kinect",), (1, 2, 3))
    assert back.xyz.tobytes() == ROWS["xyz"].tobytes()
    expected = {"red": [128] * 4, "green": [0] * 4, "blue": [0, 1, 2, 3], "alpha": [255] * 4, "hist": ROWS["hist"]}
    np.testing.assert_equal(back.fields, expected)


def test_colour_is_packed_as_pcl_expects(tmp_path):
    colour = {"red": np.uint8([1]), "green": np.uint8([2]), "blue": np.uint8([3])}
    io.write(tmp_path / "out.pcd", PointCloud(np.float32([[4, 5, 6]]), colour))
    theirs = pypcd4.PointCloud.from_path(tmp_path / "out.pcd")
    assert theirs.fields == ("x", "y", "z", "rgb")
    assert theirs.decode_rgb(theirs.pc_data["rgb"]).tolist() == [[1, 2, 3]]


def test_old_headers_are_read(tmp_path):
    (tmp_path / "in.pcd").write_text("VERSION .5\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nPOINTS 1\nDATA ascii\n1 2 3\n")
    assert io.read(tmp_path / "in.pcd").xyz.tolist() == [[1, 2, 3]]


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_a_count_larger_than_the_file_is_refused(tmp_path, encoding):
    header = HEADER.replace("POINTS 4", "POINTS 4000000000")
    (tmp_path / "in.pcd").write_bytes(f"{header}DATA {encoding}\n".encode() + body(encoding))
    with pytest.raises(InputError, match="4,000,000,000"):
        io.read(tmp_path / "in.pcd")


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_rows_beyond_the_count_are_refused(tmp_path, encoding):
    header = HEADER.replace("POINTS 4", "POINTS 2")
    (tmp_path / "in.pcd").write_bytes(f"{header}DATA {encoding}\n".encode() + body(encoding))
    with pytest.raises(InputError, match="header"):
        io.read(tmp_path / "in.pcd")


@pytest.mark.parametrize("padding", [0, [0, 0, 128, 63], np.arange(16).reshape(4, 4)])
def test_a_binary_file_comes_back_with_its_padding(tmp_path, padding):
    rows = ROWS.copy()
    rows["padding"] = padding
    data = f"{HEADER}DATA binary\n".encode() + rows.tobytes() + bytes(3900)
    assert rewritten(tmp_path / "in.pcd", data) == data


@pytest.mark.parametrize("compressor", range(3))
def test_compressed_files_come_back_from_each_known_compressor(tmp_path, compressor):
    plain = np.random.default_rng(0).integers(0, 40, 6000).repeat(3).astype("<f8").tobytes()
    packed = list(compressions(plain))[compressor]
    header = b"FIELDS x y z\nSIZE 8 8 8\nTYPE F F F\nPOINTS 6000\nDATA binary_compressed\n"
    data = header + struct.pack("<II", len(packed), len(plain)) + packed + bytes(7)
    assert lzf.decompress(packed, len(plain)) == plain
    assert rewritten(tmp_path / "in.pcd", data) == data


def test_an_unknown_compressor_is_reported(tmp_path):
    header = b"FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nPOINTS 2\nDATA binary_compressed\n"
    (tmp_path / "in.pcd").write_bytes(header + struct.pack("<IIB", 25, 24, 23) + bytes(24))
    assert "not the original's" in io.write(tmp_path / "out.pcd", io.read(tmp_path / "in.pcd"))[0]
    assert io.read(tmp_path / "out.pcd").xyz.tolist() == [[0, 0, 0]] * 2


@pytest.mark.parametrize(
    "row",
    ["289814.15 4320978.61 170.76 1e-39", "0.5 0.0 1.0 4278255360", "540.973524 0.1 0.30000000000000000001 4278255360"],
)
def test_ascii_keeps_its_declared_types_and_its_digits(tmp_path, row):
    data = f"FIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F F\nPOINTS 1\nDATA ascii\n{row}\n".encode()
    assert rewritten(tmp_path / "in.pcd", data) == data
    assert io.read(tmp_path / "in.pcd").fields["red"].tolist() == [0 if row.endswith("0") else 10]


@pytest.mark.parametrize(
    ("encoding", "rows"), [("binary", np.float32([1, 2, 3, 4]).tobytes()), ("ascii", b"1 2 3 4\n")]
)
def test_a_column_may_have_no_values(tmp_path, encoding, rows):
    header = f"FIELDS x y z n q _\nSIZE 4 4 4 4 4 1\nTYPE F F F F F U\nCOUNT 1 1 1 0 1 0\nPOINTS 1\nDATA {encoding}\n"
    (tmp_path / "in.pcd").write_bytes(header.encode() + rows)
    np.testing.assert_equal((cloud := io.read(tmp_path / "in.pcd")).fields, {"q": [4]})
    io.write(tmp_path / "out.pcd", cloud, ascii=encoding == "ascii")
    assert (tmp_path / "out.pcd").read_bytes() == header.encode() + rows
