from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import pccodec
from pccodec import io

HALVES = np.random.default_rng(0).normal(size=(3, 4)).astype(np.float16) * 30
COLUMNS = {
    "id": pa.array([2**63 - 1, None, 0, -5]),
    **dict(zip("xyz", map(pa.array, HALVES))),
    "range": pa.array([1.5, None, np.nan, -0.0], pa.float32()),
    "time": pa.array([1000, 2000, None, 4000], pa.timestamp("ns", "UTC")),
    "seen": pa.array([True, None, False, True]),
    "name": pa.array(["é", "", None, "=1+1"], pa.large_string()),
    "kind": pa.DictionaryArray.from_arrays(
        pa.array([2, None, 0, 2], pa.int8()), ["car", "unused", "bus"], ordered=True
    ),
    "normal": pa.array([[0.0, 1.0]] * 4, pa.list_(pa.float32())),
    "pixel": pa.array([{"u": 1, "v": None}, None, {"u": 3, "v": 4}, {"u": 5, "v": 6}]),
}
NO_FIELDS = {"views": pa.array([[1], [], None, [2, 3]]), "price": pa.array([Decimal("1.10")] * 4), "raw": [b"\0"] * 4}


def saved(path, columns):
    table = pa.table(columns)
    schema = table.schema.set(1, table.field(1).with_nullable(False).with_metadata({"unit": "m"}))
    table = pa.table(table.columns, schema=schema.with_metadata({"log": "0a1e6f0a"}))
    if path.suffix == ".parquet":
        parquet.write_table(table, path, row_group_size=3)
    else:
        with pa.ipc.new_file(path, table.schema) as writer:
            writer.write_table(table, 3)
    return path


def loaded(path):
    table = parquet.read_table(path) if path.suffix == ".parquet" else pa.ipc.open_file(path.read_bytes()).read_all()
    return table.schema.to_string(truncate_metadata=False), repr(table.to_pydict())


@pytest.mark.parametrize("suffix", [".parquet", ".feather"])
def test_schema_nulls_and_metadata_come_back(tmp_path, suffix):
    path = saved(tmp_path / f"in{suffix}", COLUMNS | NO_FIELDS)
    cloud = pccodec.decode(coded := pccodec.encode(path))
    assert cloud.xyz.tobytes() == HALVES.T.tobytes() and cloud.fields["kind"].tolist() == ["bus", "", "car", "bus"]
    io.write(tmp_path / f"out{suffix}", cloud)
    assert loaded(tmp_path / f"out{suffix}") == loaded(path)
    pccodec.verify(coded, against=path)
    with pytest.raises(pccodec.MismatchError, match="column range"):
        other = saved(tmp_path / f"other{suffix}", COLUMNS | NO_FIELDS | {"range": COLUMNS["range"].cast("double")})
        pccodec.verify(coded, against=other)


def test_changed_points_keep_their_schema_and_nulls(tmp_path):
    path = saved(tmp_path / "in.feather", COLUMNS)
    io.write(tmp_path / "out.parquet", pccodec.decode(pccodec.encode(path, max_error=0.01, keep=["id", "time"])))
    table = parquet.read_table(tmp_path / "out.parquet")
    assert table.column_names == ["id", "x", "y", "z", "time"] and table.schema.metadata == {b"log": b"0a1e6f0a"}
    assert all(table[name].combine_chunks() == COLUMNS[name] for name in ("id", "time"))
    assert np.linalg.norm(np.array([table[axis] for axis in "xyz"], float) - HALVES, axis=0).max() <= 0.01


def test_a_column_that_is_no_field_is_never_scrambled_or_lost_unsaid(tmp_path):
    path = saved(tmp_path / "in.parquet", COLUMNS | NO_FIELDS)
    with pytest.raises(pccodec.InputError, match="views, price, raw"):
        pccodec.encode(path, any_order=True)
    assert any("views, price, raw" in note for note in io.write(tmp_path / "out.npy", io.read(path)))


@pytest.mark.parametrize(
    "columns",
    [
        {"position": [[1, 2, 3]], "speed.x": [0], "speed.y": [0], "speed.z": [0]},
        {"speed": [dict.fromkeys("xyz", 0)], "point": [{"x": 1, "y": 2, "z": 3}]},
        {"[LiDAR].z": [3], "[LiDAR].y": [2], "[LiDAR].x": [1]},
        {"X": [1, None], "Y": [2, 2], "Z": [3, 3]},
    ],
    ids=range(4),
)
def test_coordinates_are_found_in_their_usual_shapes(tmp_path, columns):
    cloud = io.read(saved(tmp_path / "in.feather", columns))
    np.testing.assert_array_equal(cloud.xyz, [[1, 2, 3], [np.nan, 2, 3]][: len(cloud)])
    io.write(tmp_path / "out.feather", cloud)
    assert loaded(tmp_path / "out.feather") == loaded(tmp_path / "in.feather")
