import numpy as np
import pytest
from support.files import rewritten

import pccodec
from pccodec import PointCloud, io

TURNED = "2\n2\n5 6 7\n0 1 0\n-1 0 0\n0 0 1\n0 1 0 0\n-1 0 0 0\n0 0 1 0\n5 6 7 1\n"
ROUNDED = "1\n4\n0 0 0\n1 0 0\n0 1 0\n0 0 1\n0.866025 0.5 0 0\n-0.5 0.866025 0 0\n0 0 1 0\n512345.6 7027198.3 0 1\n"
ROWS = "1.250 0.000 -0.500 0.310 1 2 3\n0 0 0 0.5 0 0 0\n"
ROWS += "1.250 0.125 -0.500 0.500 4 5 6\n1.375 0.125 0.250 0.720 7 8 9\n"
STATIONS = (TURNED + ROWS + ROUNDED + ROWS).replace("\n", "\r\n").encode()


@pytest.fixture
def stations(tmp_path):
    (tmp_path / "in.ptx").write_bytes(STATIONS)
    return tmp_path / "in.ptx"


def test_scans_are_placed_and_missing_points_have_no_position(stations):
    cloud = io.read(stations)
    np.testing.assert_allclose(cloud.xyz[[0, 4]], [[5, 7.25, 6.5], [512346.68253125, 7027198.925, -0.5]], rtol=1e-15)
    assert np.isnan(cloud.xyz).all(1).tolist() == [False, True, False, False] * 2
    assert cloud.fields["scan"].tolist() == [0] * 4 + [1] * 4 and cloud.fields["blue"].tolist() == [3, 0, 6, 9] * 2


def test_the_same_bytes_come_back(stations):
    assert rewritten(stations) == STATIONS
    assert pccodec.verify(pccodec.encode(stations), against=stations) == "byte for byte"


@pytest.mark.parametrize("options", [{"max_error": 0.001}, {"drop": ["rgb"]}, {"geometry_only": True}], ids=str)
def test_changed_points_keep_their_places(stations, tmp_path, options):
    pccodec.verify(coded := pccodec.encode(stations, **options), against=stations)
    io.write(tmp_path / "out.ptx", pccodec.decode(coded))
    back, original = io.read(tmp_path / "out.ptx"), io.read(stations)
    np.testing.assert_allclose(back.xyz, original.xyz, rtol=0, atol=options.get("max_error", 0))
    assert back.metadata.scan_grids == (((8, 1),) if "geometry_only" in options else ((2, 2), (1, 4)))


def test_points_moved_in_place_are_not_taken_for_those_read(stations):
    cloud = io.read(stations)
    cloud.xyz[0] += 1
    np.testing.assert_array_equal(pccodec.decode(pccodec.encode(cloud)).xyz, cloud.xyz)


def test_a_point_at_the_origin_stays_a_point_and_other_fields_are_refused(tmp_path):
    io.write(tmp_path / "out.ptx", np.zeros((1, 3)))
    assert np.abs(io.read(tmp_path / "out.ptx").xyz).max() < 1e-20
    with pytest.raises(pccodec.InputError, match="label"):
        io.write(tmp_path / "out.ptx", PointCloud([[1, 2, 3]], {"label": [1]}))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TURNED + ROWS[:31], "promises 4 points"),
        (TURNED + ROWS + ROWS, "line 15 does not start"),
        (TURNED.replace("0 1 0 0", "0 1 0 5") + ROWS, "translation in the last row"),
        (TURNED + ROWS.replace("0.720", "high"), "line 14"),
    ],
    ids=range(4),
)
def test_faults_are_named(tmp_path, text, message):
    (tmp_path / "in.ptx").write_text(text)
    with pytest.raises(pccodec.InputError, match=message):
        io.read(tmp_path / "in.ptx")
