"""Large clouds, at a small scale: tiles of 2,000 points, spilled to disk."""

from unittest.mock import Mock

import numpy as np
import pytest
from scipy.spatial import cKDTree
from support.clouds import chamfer, rows

import pccodec
from pccodec import PointCloud
from pccodec.encoder import budgeted
from pccodec.encoder.tiling import regions
from pccodec.format import envelope
from pccodec.format.file import VpcFile, open_vpc
from pccodec.io import Source

COUNT = 20_000


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch, tile_points):
    tile_points(2000)
    monkeypatch.setattr(envelope, "SEGMENTED_FROM", 100)


@pytest.fixture(scope="module")
def ground():
    x, y = np.random.default_rng(0).uniform(0, 100, (2, COUNT))
    return PointCloud(np.column_stack([x, y, 4 * np.sin(x / 9) * np.cos(y / 7)]), {"intensity": x.astype(np.uint8)})


def test_tiles_are_coded_about_once_and_meet_without_cracks(ground, monkeypatch):
    monkeypatch.setattr(budgeted, "encode_geometry", coded := Mock(wraps=budgeted.encode_geometry))
    data = pccodec.encode(ground, bpp=1, geometry_only=True)
    tiles = open_vpc(data).header.tiles
    assert len(tiles) >= 10
    assert coded.call_count < 1.6 * len(tiles)
    assert np.ptp(np.log([tile.frame.side for tile in tiles])) < 0.3
    assert 0.97 * COUNT / 8 <= len(data) <= COUNT / 8
    pieces = regions(Source.of(ground), keep_non_finite=False)
    xyz = np.vstack([piece.load().xyz for piece in pieces])
    owner = np.repeat(np.arange(len(pieces)), [piece.points for piece in pieces])
    on_a_border = np.ptp(owner[cKDTree(xyz).query(xyz, 8)[1]], axis=1) > 0
    gaps = cKDTree(pccodec.decode(data).xyz).query(xyz)[0]
    assert gaps[on_a_border].mean() < 1.3 * gaps.mean()
    assert gaps[on_a_border].max() < 1.5 * gaps[~on_a_border].max()


def test_fields_fit_the_budget_across_tiles(ground):
    data = pccodec.encode(ground, bpp=2)
    decoded = pccodec.decode(data)
    assert 0.97 * COUNT / 4 <= len(data) <= COUNT / 4
    assert np.abs(decoded.fields["intensity"] - decoded.xyz[:, 0]).mean() < 1.5


@pytest.mark.parametrize("any_order", [False, True])
def test_lossless_across_tiles(ground, any_order):
    ground = PointCloud(np.where(np.arange(COUNT)[:, None] % 999, ground.xyz.round(1), np.nan), ground.fields)
    arrange = sorted if any_order else list
    assert arrange(rows(pccodec.decode(pccodec.encode(ground, any_order=any_order)))) == arrange(rows(ground))


def test_equal_points_cannot_be_split_but_still_fit_in_tiles():
    assert np.array_equal(pccodec.decode(pccodec.encode(np.ones((7000, 3)), any_order=True)).xyz, np.ones((7000, 3)))


@pytest.mark.parametrize("options", [{"bpp": 1}, {"max_error": 0.5, "any_order": True}])
def test_a_box_reads_only_the_tiles_that_it_touches(ground, options, monkeypatch):
    data = pccodec.encode(ground, geometry_only=True, **options)
    everything, read, tile = pccodec.decode(data), [], VpcFile.tile
    monkeypatch.setattr(VpcFile, "tile", lambda file, index, **how: read.append(index) or tile(file, index, **how))
    inside = everything[(everything.xyz[:, :2] <= 20).all(1) & (everything.xyz[:, :2] >= 5).all(1)]
    assert rows(pccodec.decode(data, box=(5, 5, -99, 20, 20, 99))) == rows(inside) != []
    assert 0 < len(read) <= 4
    assert len(pccodec.decode(data, box=(500, 500, 500, 501, 501, 501))) == 0


def test_a_preview_is_coarser_but_in_the_same_place(ground):
    data = pccodec.encode(ground, bpp=3, geometry_only=True)
    full, preview = pccodec.decode(data), pccodec.decode(data, bpp=0.2)
    assert 0 < len(preview) < COUNT / 2
    assert chamfer(ground, full) < chamfer(ground, preview) < 6


@pytest.mark.parametrize("options", [{}, {"max_error": 0.01}, {"max_error": 0.01, "any_order": True}, {"bpp": 20}])
def test_exact_tiles_are_previewed_from_their_overviews_alone(ground, options, monkeypatch):
    ground = ground[ground.xyz[:, 0].argsort()]
    data = pccodec.encode(ground, geometry_only=True, **options)
    assert len(pccodec.decode(data, bpp=999)) == COUNT
    monkeypatch.setattr("pccodec.decoder.preview.decode_tile", None)
    preview = pccodec.decode(data, bpp=0.1)
    assert 0 < len(preview) <= COUNT / 32
    assert chamfer(ground, preview) < 300
    assert 0 < pccodec.info(data)["parts"]["overviews"] < 0.03 * len(data)


@pytest.mark.parametrize("stray", [np.nan, np.inf, 3e38, -1.7e308])
def test_an_overview_passes_over_points_that_mean_no_data(ground, stray):
    xyz = np.where(np.arange(COUNT)[:, None] % 999, ground.xyz, stray)
    xyz[:2000] = np.nan  # a whole tile, which then has no overview
    preview = pccodec.decode(pccodec.encode(xyz), bpp=0.1).xyz[2000:]
    assert len(preview) and np.abs(preview).max() < 150


def test_a_preview_of_integers_is_floats(ground):
    preview = pccodec.decode(pccodec.encode(ground.xyz.astype(np.int8)), bpp=0.1)
    assert preview.xyz.dtype == np.float32 and np.ptp(preview.xyz[:, 0]) > 40


def test_salvage_loses_nothing_but_a_damaged_overview(ground):
    data = bytearray(pccodec.encode(ground))
    file = open_vpc(data)
    data[file.opened.spans[file.part_numbers(3)[1]].start] ^= 1
    with pytest.raises(pccodec.CorruptStreamError):
        pccodec.decode(data)
    with pytest.warns(UserWarning, match="1 of 10 tiles have lost their overview"):
        assert rows(pccodec.decode(data, salvage=True)) == rows(ground)
