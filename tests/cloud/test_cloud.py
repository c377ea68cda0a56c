import lzma
import pickle

import numpy as np
import pytest

from pccodec.cloud.metadata import Axis, Element, LasRecord, Metadata, Property, Verbatim
from pccodec.cloud.metadata_bytes import pack_metadata, unpack_metadata
from pccodec.cloud.metadata_outline import summarise_metadata
from pccodec.cloud.points import PointCloud, concatenate
from pccodec.errors import CorruptStreamError, InputError

XYZ = np.arange(12, dtype=np.float32).reshape(4, 3)


def faces(count):
    indices = (np.arange(count)[:, None] + [2, 0, 1]).astype(np.int32).ravel()
    return Element("face", count, (Property("vertex_indices", indices, np.full(count, 3, np.uint8)),))


CAMERA = Element("camera", 1, (Property("focal", np.float32([1.5])), Property("viewportx", np.int32([640]))))
RICH = Metadata(
    comments=("comment caf\udce9 点", "obj_info scanner"),
    axes=(Axis("X", 1, "f4"), Axis("Y", 2, "f8"), Axis("Z", 0, "i2")),
    elements=(faces(500), CAMERA),
    elements_before_points=2,
    las_header=bytes(131) + np.array([0.01, 0.01, 0.001, 5, 6, 7], "<f8").tobytes() + bytes(48),
    las_records=(LasRecord("LASF_Projection", 2112, "", True, b"WKT"), LasRecord("vendor", 1, "notes", False, b"\n")),
    image_size=(2, 2),
    viewpoint=(1.0, 2.0, 3.0, 1.0, 0.0, 0.0, 0.0),
    packed_colour=("rgb", "f4"),
)


def test_arrays_keep_their_type_in_native_byte_order():
    cloud = PointCloud(XYZ.astype(">i2"), {"t": np.ones(4, ">f8")})
    assert (cloud.xyz.dtype, cloud.fields["t"].dtype) == (np.int16, np.float64)
    assert np.array_equal(cloud, XYZ)
    assert np.asarray(PointCloud(XYZ)) is XYZ
    assert PointCloud([]).xyz.shape == (0, 3)


def test_tensors_are_accepted():
    import torch

    cloud = PointCloud(torch.tensor(XYZ, requires_grad=True).bfloat16(), {"label": torch.arange(4)})
    assert cloud.xyz.dtype == np.float32
    assert np.array_equal(cloud.xyz, XYZ)
    assert cloud.fields["label"].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("xyz", "fields", "message"),
    [
        (np.zeros((5, 4)), {}, "fields="),
        (np.zeros((3, 9)), {}, "transpose"),
        (np.zeros(3), {}, r"\(N, 3\)"),
        ([[1, 2, 3], [4]], {}, "rectangular"),
        (XYZ.astype(complex), {}, "complex"),
        (XYZ, {"a": [1, 2]}, "shape"),
        (XYZ, {"a": np.zeros((4, 2, 2))}, "shape"),
        (XYZ, {"a": [None] * 4}, "object"),
        (XYZ, {"z": np.zeros(4)}, "coordinate"),
        (XYZ, {"a\nb": np.zeros(4)}, "control"),
        (XYZ, {7: np.zeros(4)}, "name"),
        (XYZ, np.zeros(4), "map names"),
    ],
)
def test_bad_input_is_explained(xyz, fields, message):
    with pytest.raises(InputError, match=message):
        PointCloud(xyz, fields)


@pytest.mark.parametrize("which", [slice(1, 3), [1, 2], np.array([False, True, True, False])])
def test_selection_takes_fields_and_metadata(which):
    part = PointCloud(XYZ, {"name": list("abcd")}, RICH)[which]
    assert np.array_equal(part, XYZ[1:3])
    assert part.fields["name"].tolist() == ["b", "c"]
    assert (part.metadata.comments, part.metadata.image_size) == (RICH.comments, ())


def test_selection_renumbers_faces_and_edges_and_drops_other_indices():
    corners = Property("vertex_indices", np.int32([0, 1, 2, 3, 1, 2, 3, 3, 2, 9]), np.uint8([4, 3, 3]))
    polygons = Element("face", 3, (corners, Property("quality", np.float32([1, 2, 3]))))
    edges = Element("edge", 2, (Property("vertex1", np.int32([0, 1])), Property("vertex2", np.int32([1, 3]))))
    strips = Element("tristrips", 1, (Property("vertex_indices", np.int32([0, 1, 2]), np.uint8([3])),))
    mesh = PointCloud(XYZ, metadata=Metadata(elements=(strips, polygons, edges), verbatim=Verbatim("ply", (b"",))))
    part = mesh[[3, 1, 2]].metadata
    found = [[column.values.tolist() for column in element.properties] for element in part.elements]
    assert found == [[[1, 2, 0], [2]], [[1], [0]]]
    assert part.verbatim == Verbatim()
    assert mesh[np.ones(4, bool)].metadata is mesh[:0].metadata is mesh.metadata


def test_structured_arrays_and_images_are_clouds():
    records = np.zeros((2, 5), [("t", "u4"), ("x", "f4"), ("y", "f4"), ("z", "f4")])
    records["t"] = records["y"] = np.arange(10).reshape(2, 5)
    image = np.stack([records[axis] for axis in "xyz"], -1)
    for cloud in (PointCloud(records), PointCloud(image, {"t": records["t"]})):
        assert cloud.xyz[:, 1].tolist() == cloud.fields["t"].tolist() == list(range(10))
        assert cloud.metadata.image_size == (5, 2)
    assert PointCloud(records[0]).metadata.image_size == ()


VALUES = {
    "label": 3,
    "time": 1700000000123456789,
    "name": "Größe",
    "pose": np.eye(4, dtype=np.float32)[::-1],
    "gain": np.float16(0.1),
    "more": {"dict": [None, True, (-0.0, b"\xff"), np.zeros((0, 2), "u1"), np.array(2.5)]},
}


def test_values_for_the_whole_cloud_are_kept_exactly():
    metadata = PointCloud(XYZ, metadata=VALUES).metadata.for_moved_points().essential()
    back = unpack_metadata(pack_metadata(metadata))
    assert repr(back.values) == repr(VALUES)
    assert back == metadata != Metadata(values={**VALUES, "label": 3.0})
    assert back["label"] == 3
    assert summarise_metadata(pack_metadata(metadata))["values"]["pose"] == "4 x 4 f4"


@pytest.mark.parametrize(
    ("metadata", "message"), [("text", "map names"), ({1: 2}, "must be text"), ({"a": [{2}]}, r"\['a'\]\[0\].* set")]
)
def test_metadata_that_cannot_be_stored_is_explained(metadata, message):
    with pytest.raises(InputError, match=message):
        PointCloud(XYZ, metadata=metadata)


def test_concatenate_needs_the_same_fields():
    cloud = PointCloud(XYZ, {"n": XYZ})
    assert np.array_equal(concatenate([cloud[:1], cloud[[]], cloud[1:]]).fields["n"], XYZ)
    with pytest.raises(InputError, match="same fields"):
        concatenate([cloud, PointCloud(XYZ)])


def test_plain_metadata_takes_no_bytes():
    assert pack_metadata(Metadata()) == b""
    assert unpack_metadata(b"") == Metadata()


def test_metadata_survives_bytes_and_worker_processes():
    assert unpack_metadata(pack_metadata(RICH)) == RICH
    assert pickle.loads(pickle.dumps(PointCloud(XYZ, metadata=RICH))).metadata == RICH


def test_regular_faces_take_almost_nothing():
    assert len(pack_metadata(Metadata(elements=(faces(10_000),)))) < 300


def test_moved_points_lose_only_what_indexes_them():
    assert RICH.indexing_elements == ("face", "image layout")
    moved = RICH.for_moved_points()
    assert not moved.indexes_points
    assert (moved.elements, moved.elements_before_points, moved.comments) == ((CAMERA,), 1, RICH.comments)
    assert [axis.type for axis in moved.axes] == ["", "", ""]
    assert not Metadata(elements=(faces(0),)).indexes_points


def test_essential_metadata_is_the_grid_and_coordinate_system():
    assert RICH.essential() == Metadata(las_header=RICH.las_header, las_records=RICH.las_records[:1])
    assert np.array_equal(RICH.essential().grid, [[0.01, 0.01, 0.001], [5, 6, 7]])
    assert Metadata().grid is None


def test_cut_or_oversized_metadata_is_refused():
    data = pack_metadata(RICH)
    for size in range(1, len(data), 7):
        with pytest.raises(CorruptStreamError):
            unpack_metadata(data[:size])
    with pytest.raises(CorruptStreamError, match="more than 100 bytes"):
        unpack_metadata(data, limit=100)


@pytest.mark.parametrize(
    "plain",
    [
        rb'{"comments":["comment a\nelement b 1"]}' + b"\n",
        b'{"elements":[["face",4000000000,[["i",["i4",4000000000,0],null]]]]}\n',
        b'{"elements":[["face",1,[["i",["u1",1,0],["u1",1,0]]]]]}\n\x00\x09',
        b'{"elements":[["face",1,[["i",["O",1,0],null]]]]}\n12345678',
        b'{"las_header":3}\nLAS',
        b'{"axes":[1,2,3]}\n',
        b'{"unknown":[]}\n',
        b"{}\nmore",
        b"[]\n",
        pytest.param(b"[" * 100_000 + b"\n", id="deep"),
    ],
)
def test_well_compressed_nonsense_is_refused(plain):
    with pytest.raises(CorruptStreamError):
        unpack_metadata(lzma.compress(plain, lzma.FORMAT_RAW, filters=[{"id": lzma.FILTER_LZMA2, "preset": 1}]))


def test_photographs_among_the_metadata_are_stored_as_they_are():
    photograph = np.random.default_rng(0).bytes(300_001)
    metadata = Metadata(e57=(b"tree", photograph, bytes(300_000), photograph[::-1]))
    packed = pack_metadata(metadata)
    assert photograph[: 1 << 16] in packed
    assert len(packed) < 601_000
    assert unpack_metadata(packed) == metadata


def test_masked_values_become_nan_or_are_refused():
    masked = np.ma.masked_equal(np.eye(3), 1)
    assert np.array_equal(np.isnan(PointCloud(masked).xyz), np.eye(3, dtype=bool))
    with pytest.raises(InputError, match="masked"):
        PointCloud(np.eye(3), {"label": masked[0].astype(int)})


@pytest.mark.parametrize("dtype", [object, np.dtypes.StringDType()])
def test_text_may_come_as_pandas_holds_it(dtype):
    kinds = PointCloud(np.eye(3), {"kind": np.array(["oak", "", "007"], dtype)}).fields["kind"]
    assert kinds.dtype == "U3" and kinds.tolist() == ["oak", "", "007"]


def test_an_open_file_is_no_array(tmp_path):
    with (tmp_path / "a.ply").open("w+b") as file, pytest.raises(InputError, match="give its path"):
        PointCloud(file)
