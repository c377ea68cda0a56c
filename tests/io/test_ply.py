import io as memory
import os
import struct
from decimal import Decimal

import numpy as np
import plyfile
import pytest
from support.files import rewritten

from pccodec import io
from pccodec.cloud.metadata_bytes import pack_metadata
from pccodec.cloud.points import PointCloud
from pccodec.errors import InputError

XYZ = "property float x\nproperty float y\nproperty float z\n"
FACES = "property list uchar int vertex_indices\n"


def ply(declarations, body, format="ascii"):
    return f"ply\nformat {format} 1.0\n{declarations}end_header\n".encode() + body


@pytest.fixture(params=["path", "stream"])
def read(request, tmp_path):
    def from_path(data):
        (tmp_path / "in.ply").write_bytes(data)
        return io.read(tmp_path / "in.ply")

    return from_path if request.param == "path" else lambda data: io.open_stream(memory.BytesIO(data)).read()


def written(cloud, ascii=False):
    file = memory.BytesIO()
    io.write_chunks(file, ".ply", cloud[:0], len(cloud), io.Source.of(cloud).chunks(2), ascii=ascii)
    return file.getvalue()


MESH = (
    "ply\nformat ascii 1.0\ncomment Größe 点\nobj_info by hand\n"
    f"element camera 1\nproperty float focal\nelement face 2\n{FACES}"
    "property list ushort float uv\nproperty char kind\n"
    "element vertex 3\nproperty uchar red\nproperty short Z\nproperty float X\nproperty int64 id\nproperty double Y\n"
    "property bool seen\nproperty list uchar uint views\nproperty list uchar float normal\n"
    "element edge 0\nproperty int vertex1\nend_header\n"
    "1.5\n3 0 1 2 0 -1\n4 2 1 0 1 2 0.25 0.1 7\n"
    "255 -3 0.1 9007199254740993 0.1 1 2 7 8 2 0.0 1.0\n"
    "0 4 nan -1 7027198.37 0 0 2 1.0 0.0\n1 5 -0.0 0 inf 1 1 9 2 0.5 0.5\n"
).encode()


def test_a_file_with_everything_comes_back_byte_for_byte(read):
    cloud = read(MESH)
    assert cloud.fields["views"].tolist() == [[7, 8], [0, 0], [9, 0]]
    assert list(cloud.fields) == ["red", "id", "seen", "views", "views.length", "normal"]
    assert cloud.metadata.indexing_elements == ("face",)
    assert written(cloud, ascii=True) == MESH
    assert written(read(written(cloud)), ascii=True) == MESH


def test_moved_points_with_fewer_fields_can_be_written(read):
    cloud = read(MESH)
    moved = PointCloud(cloud.xyz[:1] + 0.5, {"id": cloud.fields["id"][:1]}, cloud.metadata.for_moved_points())
    back = read(written(moved))
    assert np.array_equal(back.xyz, moved.xyz)
    assert [element.name for element in back.metadata.elements] == ["camera", "edge"]
    with pytest.raises(InputError, match="'Z' has values that int16 cannot hold"):
        written(PointCloud(moved.xyz, metadata=cloud.metadata))


@pytest.mark.parametrize(("text", "byte_order"), [(True, "="), (False, "<"), (False, ">")])
@pytest.mark.parametrize("polygons", [[[0, 1, 2], [2, 1, 3]], [[0, 1, 2], [3, 2, 1, 0], []]])
def test_plyfile_agrees_both_ways(read, text, byte_order, polygons):
    vertices = np.array([(i, 0.1, -i, 9) for i in range(4)], [("x", "f4"), ("y", "f4"), ("z", "f4"), ("n", "u2")])
    faces = np.array([(np.int32(polygon), 0.5) for polygon in polygons], [("vertex_indices", "O"), ("q", "f8")])
    elements = [plyfile.PlyElement.describe(vertices, "vertex"), plyfile.PlyElement.describe(faces, "face")]
    file = memory.BytesIO()
    plyfile.PlyData(elements, text, byte_order).write(file)
    if byte_order == ">":  # plyfile leaves scalars beside lists in native order
        file = memory.BytesIO(file.getvalue().replace(struct.pack("<d", 0.5), struct.pack(">d", 0.5)))
    back = plyfile.PlyData.read(memory.BytesIO(written(read(file.getvalue()))))
    assert np.array_equal(back["vertex"].data, vertices)
    assert [polygon.tolist() for polygon in back["face"]["vertex_indices"]] == polygons
    assert back["face"]["q"].tolist() == [0.5] * len(polygons)


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("format", ["ascii", "binary_little_endian"])
def test_a_bom_odd_spacing_and_any_line_ending_are_read(read, newline, format):
    header = ply(f"\ncomment end_header\n  element\tvertex  1 \n{XYZ.replace('float', 'uint8')}", b"", format)
    body = b"\n10 13.0\t10 \n\n".replace(b"\n", newline) if format == "ascii" else b"\n\r\n"
    assert read(b"\xef\xbb\xbf" + header.replace(b"\n", newline) + body).xyz.tolist() == [[10, 13, 10]]


def test_comments_keep_their_bytes_in_any_encoding(read):
    data = ply(f"comment ?\nelement vertex 0\n{XYZ}", b"").replace(b"?", "Größe".encode("latin-1"))
    assert written(read(data), ascii=True) == data


def test_a_plain_file_has_no_metadata(read):
    assert pack_metadata(read(ply(f"element vertex 1\n{XYZ}property uchar red\n", b"1.0 2.5 3.0 4\n")).metadata) == b""


@pytest.mark.parametrize(
    "rows",
    [
        [[512345.67, 7027198.37, 12.1], [0, 0, 0]],
        [[8.5417123, 47.3768871, 408.1], [8.5417234, 47.3768912, 408.2]],
        [[16777217, 0.1, 0], [1e39, 0, 0]],
    ],
)
def test_ascii_floats_keep_digits_that_float32_would_change(read, rows):
    cloud = read(ply(f"element vertex 2\n{XYZ}", "\n".join(" ".join(map(str, row)) for row in rows).encode()))
    assert cloud.xyz.tolist() == read(written(cloud)).xyz.tolist() == rows


@pytest.mark.parametrize("style", ["%g", "%f", "%.2f", "%.9g", "%.17g", "%e"])
@pytest.mark.parametrize("size", [1e-6, 1, 1e4, 1e7, 1e30])
def test_ascii_that_was_printed_from_float32_stays_float32(read, style, size):
    body = memory.BytesIO()
    np.savetxt(body, (np.random.default_rng(0).normal(size=(200, 3)) * size).astype(np.float32), style)
    assert read(ply(f"element vertex 200\n{XYZ}", body.getvalue())).xyz.dtype == np.float32


def test_ascii_integers_that_overflow_their_type_are_kept(read):
    assert read(ply(f"element vertex 1\n{XYZ}property char c\n", b"1 2 3 200\n")).fields["c"].tolist() == [200]


BINARY = "binary_little_endian"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (ply(f"element vertex 4000000000\n{XYZ}", bytes(12), BINARY), "4,000,000,000 vertex rows"),
        (ply(f"element vertex 4000000000\n{XYZ}", b"1 2 3\n"), "4,000,000,000 vertex rows"),
        (ply(f"element vertex 0\n{XYZ}element face 4000000000\n{FACES}", bytes(9), BINARY), "face rows"),
        (ply(f"element vertex 0\n{XYZ}element face 1\nproperty list uint int i\n", b"\xff" * 9, BINARY), "face rows"),
        (ply(f"element vertex 0\n{XYZ}element face 1\nproperty list char int i\n", b"\xff" * 9, BINARY), "face rows"),
        (ply(f"element vertex 0\n{XYZ}element face 1\n{FACES}", b"4000000000 1 2\n"), "face row 1"),
        (ply(f"element vertex 1\n{XYZ}", b"\1" * 24, BINARY), "12 bytes follow"),
        (ply(f"element vertex 1\n{XYZ}", b"1 2 3\n4 5 6\n"), "2 lines follow"),
        (ply(f"element vertex 2\n{XYZ}", b"1 2 3\n4 5\n"), "row 2 has 2 values"),
        (ply(f"element vertex 1\n{XYZ}", b"1 2 3 4\n"), "row 1"),
        (ply(f"element vertex 1\n{XYZ}", b"1,5 2 3\n"), "'1,5' where a number belongs"),
        (ply(f"element vertex -1\n{XYZ}", b""), "line 3"),
        (ply(f"element vertex 0\n{XYZ}property float x\n", b""), "two columns"),
        (ply("element vertex 0\nproperty float x\nproperty float y\n", b""), "no z"),
        (ply(f"element point 0\n{XYZ}", b""), "no vertex"),
        (b"solid cube\n", "format is unknown"),
        (b"ASTM-E57" + bytes(300), r"as a \.e57 file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faults_are_named(read, data, message):
    with pytest.raises(InputError, match=message):
        read(data)


def test_pipes_work_both_ways():
    cloud = PointCloud([[1.5, 2, 3]], {"GPS time": [4.0]})
    reader, writer = os.pipe()
    with os.fdopen(writer, "wb") as file:
        assert io.write_chunks(file, "", cloud[:0], 1, [cloud]) == ["'GPS time' written as GPS_time"]
    with os.fdopen(reader, "rb") as file:
        assert io.open_stream(file).read().fields["GPS_time"].tolist() == [4.0]


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("sides", [(3, 3), (3, 4)])
@pytest.mark.parametrize("trailer", [b"", b"\n", b"written by a scanner\n", b"\xff\x01"])
def test_a_binary_file_comes_back_however_it_is_spelled(tmp_path, order, sides, trailer):
    declarations = (
        "element vertex 2\nproperty uint16 red\nproperty uint16 green\nproperty uint16 blue\nproperty uint64 id\n"
        f"comment late\nproperty float32 normal_x\n{XYZ}element face 2\nproperty list int64 int32 i\nproperty float q\n"
    )
    header = ply(declarations, b"", BINARY if order == "<" else "binary_big_endian").replace(b"\n", b"\r\n")
    faces = b"".join(struct.pack(f"{order}q{count}if", count, *range(count), 0.1) for count in sides)
    data = header + struct.pack(order + "3HQ4f" * 2, *range(300, 316)) + faces + trailer
    assert rewritten(tmp_path / "in.ply", data) == data


def test_a_kept_header_is_not_used_for_other_points(read):
    cloud = read(ply(f"element vertex 2\n{XYZ}", struct.pack(">6f", *range(6)), "binary_big_endian"))
    assert read(written(PointCloud(cloud.xyz[:1], metadata=cloud.metadata))).xyz.tolist() == [[0, 1, 2]]
    assert read(written(PointCloud(cloud.xyz, {"n": [0.5, 1]}, cloud.metadata))).fields["n"].tolist() == [0.5, 1]


def test_no_faces_are_written_without_their_points(read):
    assert not read(written(read(MESH)[:0])).metadata.indexes_points


@pytest.mark.parametrize("printf", ["%g", "%f", "%.10g", "%e"])
def test_ascii_is_printed_as_it_was(read, printf):
    body = memory.BytesIO()
    np.savetxt(body, np.random.default_rng(0).normal(size=(50, 3)).astype(np.float32) * 9, printf, newline=" \r\n")
    data = ply(f"element vertex 50\n{XYZ.replace('float', 'float32')}", body.getvalue())
    cloud = read(data)
    assert written(cloud, ascii=True) == data
    cloud.xyz[:] /= 7
    assert np.array_equal(read(written(cloud, ascii=True)).xyz, cloud.xyz)


@pytest.mark.parametrize(
    "number", ["540.973524", "0.123456789", "1e-50", "0.50000000000000000001", "12345678901234567890123.5"]
)
@pytest.mark.parametrize("printf", ["%g", "%f", "%.9g"])
def test_one_ascii_number_among_many_keeps_every_digit(read, number, printf):
    rows = [[printf % x for x in row] for row in np.random.default_rng(0).normal(size=(600, 4)).astype(np.float32)]
    rows[301][1] = rows[502][3] = number
    cloud = read(ply(f"element vertex 600\n{XYZ}property float q\n", "\n".join(map(" ".join, rows)).encode()))
    back = written(cloud, ascii=True).decode().partition("end_header")[2].split()
    assert list(map(Decimal, back)) == [Decimal(word) for row in rows for word in row]
    cloud.xyz[301] = 2
    assert read(written(cloud, ascii=True)).xyz[301].tolist() == [2, 2, 2]


def test_a_vertex_may_run_over_several_lines(read):
    declarations = f"element vertex 3\n{XYZ}property float nx\nproperty uchar red\nelement face 1\n{FACES}"
    data = ply(declarations, "".join(f"{k}.25 -1.5 0 \n0.5 \n{k} \n" for k in range(3)).encode() + b"3 0 1 2 \n")
    assert read(data).fields["red"].tolist() == [0, 1, 2]
    assert written(read(data)) == data
    with pytest.raises(InputError, match="row 3 has 8 values"):
        read(data.replace(b"0.5 \n2", b"2"))
