"""Reading a survey in place, at a small scale: tiles of 1,280 points, in groups of about 16,000."""

from dataclasses import replace
from io import BytesIO

import laspy
import numpy as np
import pytest
from scipy.spatial import cKDTree
from support import conformance, plain_decoder
from support.clouds import rows
from support.patching import small_tiles
from support.surveys import as_las, survey

import pccodec
from pccodec import PointCloud
from pccodec.cloud.points import concatenate
from pccodec.codecs.placement import Runs
from pccodec.format.file import open_vpc

BOX = np.array([636_990, 4_851_040, 637_005, 4_851_055])


class CountedFile(BytesIO):
    fetched = 0

    def read(self, size=-1):
        self.fetched += len(data := super().read(size))
        return data


def encode(cloud, **options):
    with small_tiles(8192):
        return pccodec.encode(cloud, **options)


def inside(cloud, box=BOX):
    return cloud[((cloud.xyz[:, :2] >= box[:2]) & (cloud.xyz[:, :2] <= box[2:])).all(1)]


@pytest.fixture(scope="module")
def flights():
    """Two lines over the same ground."""
    lines = [survey(12_000, seed=seed) for seed in range(2)]
    lines[1].fields["gps_time"] += 600
    return concatenate(lines)


@pytest.fixture(scope="module")
def data(flights):
    return encode(flights)


@pytest.mark.parametrize("order", ["flown", "shuffled", "any"])
def test_a_box_fetches_little_and_the_order_is_restored(flights, data, order):
    if order != "flown":
        flights = flights[np.random.default_rng(0).permutation(len(flights))]
        data = encode(flights, any_order=order == "any")
    arrange, file = sorted if order == "any" else list, CountedFile(data)
    assert arrange(rows(pccodec.decode(data))) == arrange(rows(flights))
    assert arrange(rows(pccodec.decode(file, box=BOX))) == arrange(rows(inside(flights))) != []
    assert 0 < file.fetched < len(data) / 3


@pytest.mark.parametrize("options", [{}, {"max_error": 0.5}, {"fast": True}])
def test_footprints_hide_no_point_of_a_diagonal_flight(options):
    flight = survey(10_000)
    x, y, z = (flight.xyz - flight.xyz[0]).T
    data = encode(PointCloud(np.c_[x + y, x - y, z].round(2), flight.fields), **options)
    assert any(tile.placement.footprint for tile in open_vpc(data).header.tiles)
    whole = pccodec.decode(data)
    for point in whole.xyz[::173, :2]:
        assert rows(pccodec.decode(data, box=[*point, *point])) == rows(inside(whole, np.r_[point, point]))


def test_points_that_are_not_finite_or_not_apart_come_back():
    for xyz in (
        np.ones((9000, 3)),
        np.full((9000, 3), np.nan),
        np.where(np.arange(9000)[:, None] % 9, survey(9000).xyz[:9000], 1e308),
    ):
        cloud = PointCloud(xyz, {"gps_time": np.arange(9000.0)})
        assert rows(pccodec.decode(data := encode(cloud))) == rows(cloud)
        assert len(pccodec.decode(data, resolution=1e3)) <= 9


def test_some_fields_fetch_less(flights, data):
    decoded = pccodec.decode(file := CountedFile(data), fields=["return_*", "z", "intensity"])
    assert list(decoded.fields) == ["intensity", "return_number"]
    assert rows(decoded) == rows(PointCloud(flights.xyz, {name: flights.fields[name] for name in decoded.fields}))
    assert file.fetched < 0.95 * len(data)


@pytest.mark.parametrize(
    "name", ["v1/survey-in-order", "v1/exact-octree-duplicates", "v2/octree", "v2/fields", "v2/splats"]
)
def test_released_files_give_each_field_alone(name):
    whole = pccodec.decode(path := conformance.CONFORMANCE / f"{name.replace('/', '/valid/')}.vpc")
    assert whole.fields and rows(pccodec.decode(path, fields=[])) == rows(PointCloud(whole.xyz))
    for field, values in whole.fields.items():
        assert rows(pccodec.decode(path, fields=field)) == rows(PointCloud(whole.xyz, {field: values}))


@pytest.mark.parametrize(("resolution", "share"), [(3, 1.1), (14, 0.1), (60, 0.05)])
def test_a_resolution_gives_real_points_at_about_that_spacing(flights, data, resolution, share):
    coarse = pccodec.decode(file := CountedFile(data), resolution=resolution)
    assert set(rows(coarse)) < set(rows(flights))
    assert len(np.unique(coarse.xyz // resolution, axis=0)) == len(coarse)
    assert cKDTree(coarse.xyz).query(flights.xyz)[0].max() < 2.5 * resolution
    assert file.fetched < share * len(data)


def test_a_resolution_is_in_metres_for_degrees(tmp_path):
    metres = survey(3000).xyz - [637_000, 4_851_000, 0]
    las = laspy.create(point_format=0)
    las.header.scales = [1e-8, 1e-8, 0.01]
    las.x, las.y, las.z = (metres / 111_000 * [1, 1, 111_000] + [1, 1, 0]).T
    las.write(tmp_path / "a.las")
    counts = [len(pccodec.decode(pccodec.encode(x), resolution=4)) for x in (tmp_path / "a.las", metres)]
    assert counts[0] == pytest.approx(counts[1], rel=0.25)


def test_a_preview_comes_from_the_overview(flights, data):
    preview = pccodec.decode(file := CountedFile(data), bpp=0.5)
    assert not preview.fields and set(rows(preview)) < set(rows(PointCloud(flights.xyz)))
    assert len(flights) / 400 < len(preview) and file.fetched < len(data) / 10


@pytest.mark.parametrize("wanted", [{}, {"box": BOX, "fields": ["gps_time"]}, {"resolution": 2}])
def test_chunks_are_what_decode_gives(data, wanted):
    whole, chunks = pccodec.decode(data, **wanted), list(pccodec.chunks(data, 111, **wanted))
    assert rows(concatenate(chunks)) == rows(whole)
    assert {len(chunk) for chunk in chunks[:-1]} == {111}


def test_an_archive_of_surveys_is_read_in_chunks_or_as_one_copc_file(flights, cli, tmp_path):
    (tmp_path / "in").mkdir()
    for name, part in {"a": flights[:10_000], "b": flights[10_000:12_000]}.items():
        as_las(tmp_path / f"in/{name}.las", part)
    with small_tiles(8192):
        assert cli("encode in -o set.vpc")[0] == 0
    assert [len(chunk) for chunk in pccodec.chunks("set.vpc", 6000, fields=[])] == [6000, 4000, 2000]
    assert (
        cli("decode set.vpc -o all.copc.laz")[0] == cli("decode set.vpc -o few.ply --resolution 9 --fields red")[0] == 0
    )
    with laspy.CopcReader.open("all.copc.laz") as reader:
        assert sorted(reader.query().gps_time) == sorted(flights.fields["gps_time"][:12_000])
    assert 9 < len(few := pccodec.read("few.ply")) < 1000 and "intensity" not in few.fields


@pytest.mark.parametrize(
    ("wanted", "words"),
    [
        ({"box": [0, 0, 1]}, "not 3 numbers"),
        ({"box": "a,b,c,d"}, "must be the numbers"),
        ({"box": [0, 5, 1, 4]}, "its y runs from 5.0 to 4.0"),
        ({"box": [np.nan, 0, 1, 1]}, "its x runs from nan"),
        ({"fields": ["colour"]}, "no field 'colour'; the fields are: intensity"),
        ({"fields": 3}, "must be names"),
        ({"resolution": 0}, "`resolution` must be a finite number above 0"),
    ],
)
def test_bad_requests_name_their_cause_at_once(data, wanted, words):
    for read in (pccodec.decode, pccodec.chunks):
        with pytest.raises(pccodec.InputError, match=words):
            read(data, **wanted)


def test_damage_to_a_tile_or_the_overview_spares_the_rest(flights, data):
    file, damaged = open_vpc(data), bytearray(data)
    damaged[file.opened.spans[file.part_numbers(0)[2]].start + 40] ^= 255
    assert rows(pccodec.decode(damaged)) == rows(flights)
    with pytest.raises(pccodec.CorruptStreamError):
        pccodec.decode(damaged, resolution=20)
    damaged[file.opened.spans[file.part_numbers(3)[0]].start] ^= 255
    with pytest.warns(UserWarning, match="1 of .* tiles are lost"):
        saved = rows(pccodec.decode(damaged, salvage=True))
    kept = set(saved)
    assert len(saved) == len(flights) - file.header.tiles[3].points
    assert saved == [row for row in rows(flights) if row in kept]


def test_salvaged_zeros_are_not_called_the_original_records(flights, tmp_path):
    as_las(tmp_path / "a.laz", flights)
    file = open_vpc(damaged := bytearray(encode(tmp_path / "a.laz", fast=True)))
    damaged[file.opened.spans[file.part_numbers(9)[3]].start] ^= 255
    with pytest.warns(UserWarning, match="zeros for fields"):
        assert pccodec.write(tmp_path / "b.laz", pccodec.decode(damaged, salvage=True)) == []


def test_verify_decodes_the_overview(data):
    file = open_vpc(data).read_whole()
    first, *others = file.tiles
    level = open_vpc(first.overview).read_whole()
    spoilt = [coded._replace(geometry=coded.geometry[: len(coded.geometry) // 2]) for coded in level.tiles]
    forged = replace(file, tiles=[first._replace(overview=replace(level, tiles=spoilt).to_bytes()), *others]).to_bytes()
    pccodec.verify(forged, quick=True)
    with pytest.raises(pccodec.CorruptStreamError):
        pccodec.verify(forged)


@pytest.mark.parametrize("runs", [b"junk", Runs(np.arange(2), np.array([1, 2])).to_bytes()])
def test_false_runs_are_refused(runs):
    file = open_vpc(pccodec.encode(np.zeros((9, 3)))).read_whole()
    (coded,) = file.tiles
    tile = replace(coded.tile, placement=coded.tile.placement._replace(run_bytes=len(runs)))
    with pytest.raises(pccodec.CorruptStreamError, match="runs"):
        pccodec.decode(replace(file, tiles=[coded._replace(tile=tile, geometry=runs + coded.geometry)]).to_bytes())


def test_the_plain_decoder_reads_groups_and_the_overview():
    flight = survey(600)
    cloud = PointCloud(flight.xyz, {"gps_time": flight.fields["gps_time"]})[np.arange(600) * 7 % 600]
    with small_tiles(512):
        data = pccodec.encode(cloud)
    plain = plain_decoder.read_file(data)
    assert any(tile.joins for tile in plain.tiles)
    conformance.assert_same_arrays(plain_decoder.cloud_arrays(plain), cloud)
    xyz, times = plain_decoder.cloud_arrays(plain_decoder.read_file(plain.tiles[0].parts[2]))
    assert set() < set(rows(PointCloud(xyz, {"gps_time": times}))) < set(rows(cloud))
