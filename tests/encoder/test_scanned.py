"""At a rate, a sensor's frame is coded as a scan where that is nearer, and exactly where that fits."""

import numpy as np
import pytest
from support.clouds import blob, chamfer, rows
from support.scanners import depth_image, spinning
from support.surveys import survey

import pccodec
from pccodec import PointCloud
from pccodec.codecs.scan.codec import decode_scan
from pccodec.codecs.scan.model import Options
from pccodec.encoder.scan.encoding import encode_frame, encode_scan
from pccodec.encoder.scan.frames import rounding
from pccodec.format.file import open_vpc


def mode(data):
    return open_vpc(data).header.tiles[0].mode


@pytest.mark.parametrize("bpp", [0.6, 2, 4])
def test_a_lidar_frame_fits_and_is_never_worse_than_the_same_points_shuffled(bpp):
    xyz = spinning(columns=1024, fields=False).xyz
    data, shuffled = (pccodec.encode(each, bpp) for each in (xyz, np.random.default_rng(0).permutation(xyz)))
    assert 0.85 * bpp < 8 * len(data) / len(xyz) <= bpp
    gain = chamfer(xyz, pccodec.decode(shuffled)) / chamfer(xyz, decoded := pccodec.decode(data))
    assert len(decoded) == len(xyz) and gain > (2 if bpp == 4 else 0.9)


def test_a_scan_takes_lossy_fields_and_can_be_truncated():
    xyz = spinning(columns=1024, fields=False).xyz
    cloud = PointCloud(xyz, {"intensity": np.random.default_rng(0).normal(100 + 3 * xyz[:, 0], 20).astype("f4")})
    data = pccodec.encode(cloud, 8)
    decoded = pccodec.decode(data)
    assert mode(data) == "scan" and len(data) <= len(xyz)
    assert np.corrcoef(decoded.xyz[:, 0], decoded.fields["intensity"])[0, 1] > 0.5
    assert len(pccodec.truncate(data, 1)) <= len(xyz) / 8


def test_a_depth_frame_is_exact_as_soon_as_that_fits():
    xyz = depth_image(width=160, height=120, blanks=None)
    bpp = 8.1 * len(pccodec.encode(xyz, any_order=True)) / len(xyz)
    assert bpp < 5 and sorted(rows(pccodec.decode(pccodec.encode(xyz, bpp)))) == sorted(rows(PointCloud(xyz)))


def test_wide_fields_that_cost_little_are_exact_as_soon_as_that_fits():
    xyz = (blob(40_000) * 40).round().astype("f4")
    cloud = PointCloud(xyz, {name: np.float64(xyz[:, 0] > 0) for name in "abcdefghijklmnop"})
    bpp = 8.1 * len(pccodec.encode(cloud, any_order=True)) / len(xyz)
    data = pccodec.encode(cloud, bpp)
    assert open_vpc(data).header.holds_everything and sorted(rows(pccodec.decode(data))) == sorted(rows(cloud))


def test_smoothing_brings_coarse_ranges_nearer_than_rounding_left_them():
    xyz = spinning(columns=1024, fields=False).xyz
    smoothed, rounded = encode_frame(xyz, 0.1), encode_scan(xyz, {}, Options(max_error=0.1))
    assert smoothed.size < rounded.size + 40 and chamfer(xyz, smoothed.xyz) < 0.7 * chamfer(xyz, rounded.xyz)
    np.testing.assert_array_equal(decode_scan(smoothed.geometry, [], len(xyz), xyz.dtype, {})[0], smoothed.xyz)


def test_ranges_are_rounded_towards_their_neighbours_where_that_saves_bits(monkeypatch):
    xyz = spinning(columns=1024, fields=False).xyz
    cheap = encode_frame(xyz, 0.03)
    monkeypatch.setattr(rounding, "LAMBDA", 0)
    assert cheap.size < 0.98 * encode_frame(xyz, 0.03).size


@pytest.mark.parametrize("tile", [1 << 20, 25_000], ids=["one tile", "two"])
def test_a_survey_in_its_lines_is_nearer_at_a_high_rate_than_shuffled(tile, tile_points):
    tile_points(tile)
    xyz = survey(40_000).xyz
    data, shuffled = (pccodec.encode(each, 7) for each in (xyz, np.random.default_rng(0).permutation(xyz)))
    assert mode(data) == "scan" and 0.95 * 7 < 8 * len(data) / len(xyz) <= 7
    assert chamfer(xyz, pccodec.decode(data)) < 0.8 * chamfer(xyz, pccodec.decode(shuffled))
