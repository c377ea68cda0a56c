from dataclasses import replace

import numpy as np
import pytest
from support.clouds import blob, ellipsoids

import pccodec
from pccodec import FieldsLeftOutWarning, InputError, PointCloud, cli
from pccodec.encoder import lossy_fields, tiles
from pccodec.format.file import open_vpc
from pccodec.spatial.distances import nearest

RECORD = ("return_number", "number_of_returns", "point_source_id", "scan_angle_rank")


def survey(count=6000):
    """Two flight lines, an hour apart, that overlap in the middle; a wood in one corner."""
    rng = np.random.default_rng(0)
    x, y = rng.uniform(0, 80, (2, count))
    line = y + rng.uniform(-2, 2, count) > 40
    returns = np.where((x > 60) & (y > 60), 3, 1)
    number = rng.integers(1, returns + 1)
    fields = {
        "intensity": (900 + 400 * np.sin(x / 9) + rng.normal(0, 30, count)).astype(np.uint16),
        "return_number": number.astype(np.uint8),
        "number_of_returns": returns.astype(np.uint8),
        "classification": np.where(number < returns, 5, np.where(x < 20, 9, 2)).astype(np.uint8),
        "withheld": np.zeros(count, np.uint8),
        "scan_angle_rank": np.rint((y - 20 - 40 * line) / 10).astype(np.int8),
        "user_data": rng.integers(200, size=count).astype(np.uint8),
        "point_source_id": (7 + line).astype(np.uint16),
        "gps_time": 3e8 + 3600 * line + x / 50,
    }
    return PointCloud(np.c_[x + 5e5, y + 4e6, np.sin(x / 20) + 6 * (returns - number)].round(2), fields)


def wrong(cloud, decoded, name):
    return np.mean(cloud.fields[name][nearest(decoded.xyz, cloud.xyz)[1]] != decoded.fields[name])


def combinations(cloud, names):
    return set(zip(*(cloud.fields[name].tolist() for name in names)))


@pytest.mark.parametrize("tile", [1 << 20, 2500])
def test_a_survey_keeps_what_is_true_and_names_the_rest(tile, tile_points, tmp_path):
    tile_points(tile)
    cloud = survey()
    with pytest.warns(FieldsLeftOutWarning, match="user_data, gps_time left out"):
        data = pccodec.encode(cloud, bpp=8)
    decoded = pccodec.decode(data)
    assert 0.97 * 6000 <= len(data) <= 6000
    assert set(cloud.fields) - set(decoded.fields) == {"user_data", "gps_time"}
    assert combinations(decoded, RECORD) <= combinations(cloud, RECORD)
    assert max(wrong(cloud, decoded, name) for name in RECORD) <= 0.1
    assert wrong(cloud, decoded, "classification") == 0
    pccodec.write(tmp_path / "out.las", decoded)
    assert combinations(pccodec.read(tmp_path / "out.las"), RECORD) == combinations(decoded, RECORD)


def test_what_the_sample_misses_is_caught_in_the_file(monkeypatch):
    monkeypatch.setattr(lossy_fields, "unaffordable", lambda *_: [])
    with pytest.warns(FieldsLeftOutWarning, match="user_data.*gps_time"):
        data = pccodec.encode(survey(3000), bpp=3)
    assert len(data) >= 0.97 * 3 * 3000 / 8


def test_the_times_of_one_flight_line_are_carried():
    cloud = survey()
    cloud = cloud[cloud.fields["point_source_id"] == 7]
    decoded = pccodec.decode(pccodec.encode(cloud, bpp=2, keep=["gps_time"]))
    assert np.abs(decoded.fields["gps_time"] - 3e8 - (decoded.xyz[:, 0] - 5e5) / 50).max() < 0.1


def test_a_field_that_keep_names_is_true_or_refused():
    cloud = survey(3000)
    with pytest.raises(InputError, match="cannot carry user_data truthfully"):
        pccodec.encode(cloud, bpp=2, keep=["intensity", "user_data"])
    decoded = pccodec.decode(pccodec.encode(cloud, bpp=20, keep=["intensity", "user_data"]))
    assert wrong(cloud, decoded, "user_data") <= 0.1


def test_a_rare_flag_is_not_passed_off_as_unset():
    flag = np.random.default_rng(0).random(4000) < 0.05
    with pytest.warns(FieldsLeftOutWarning, match="withheld"):
        data = pccodec.encode(PointCloud(blob(4000), {"withheld": flag}), bpp=0.2)
    assert pccodec.info(data)["parts"]["fields"] == 0
    assert len(data) >= 97


def test_every_front_end_names_what_it_left_out(tmp_path, capsys):
    cloud = PointCloud(blob(600), {"noise": np.random.default_rng(0).random(600)})
    for encode in (pccodec.encode_batch, pccodec.encode_archive):
        with pytest.warns(FieldsLeftOutWarning, match="noise"):
            encode([cloud], bpp=2)
    with pytest.warns(FieldsLeftOutWarning, match="noise"):
        pccodec.truncate(pccodec.encode(cloud, fast=True), 2)
    pccodec.write(tmp_path / "in.ply", cloud)
    assert cli.run(["encode", str(tmp_path / "in.ply"), "--bpp", "2"]) == 0
    assert "noise left out" in "".join(capsys.readouterr())


def test_a_constant_field_costs_its_name_and_value_and_no_work(monkeypatch):
    monkeypatch.setattr(tiles, "RahtTree", None)
    data = pccodec.encode(PointCloud(blob(2000), {"cls": np.full(2000, 3)}), bpp=1.5)
    parts = pccodec.info(data)["parts"]
    assert parts["fields"] == 2
    assert parts["geometry"] + parts["latents"] > 330
    for each in (data, pccodec.truncate(data, 1.4)):
        assert set(pccodec.decode(each).fields["cls"]) == {3}


def test_objects_with_constant_fields_are_still_shapes():
    xyz = ellipsoids(1)[0]
    clouds = [PointCloud(xyz * size, {"cls": np.full(2048, cls)}) for size, cls in [(1, 3), (1, 3), (1, 0), (9, 700)]]
    data, plain = (pccodec.encode_archive(each, bpp=0.12) for each in (clouds, [cloud.xyz for cloud in clouds]))
    assert [set(cloud.fields["cls"]) for cloud in pccodec.Archive(data)] == [{3}, {3}, {0}, {700}]
    with_field, without = (pccodec.compare(xyz, pccodec.Archive(each)[0])["chamfer"] for each in (data, plain))
    assert with_field < 1.1 * without
    for file in (pccodec.encode(clouds[0], 0.1), *pccodec.encode_batch(clouds[:1], 0.1)):
        assert pccodec.info(file)["mode"] == "shape" and set(pccodec.decode(file).fields["cls"]) == {3}


def test_a_shape_with_a_field_that_varies_is_refused():
    file = open_vpc(pccodec.encode_batch([PointCloud(blob(500), {"cls": np.ones(500, "u1")})], 0.4)[0]).read_whole()
    forged = replace(file, tiles=[file.tiles[0]._replace(fields=(b"\1" + bytes(range(250)) * 2,))])
    with pytest.raises(pccodec.CorruptStreamError, match="a shape has a field that varies"):
        pccodec.decode(forged.to_bytes())
