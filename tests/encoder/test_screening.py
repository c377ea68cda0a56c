"""A small cloud's setting is foretold, and only checked by trials."""

from unittest.mock import Mock

import numpy as np
import pytest
from support.clouds import blob, chamfer, ellipsoids

import pccodec
from pccodec.codecs.frame import Box, columns_of
from pccodec.encoder import budgeted
from pccodec.encoder.cells.binning import bin_points
from pccodec.encoder.rate import trials, tuning
from pccodec.encoder.rate.grid_features import grid_features
from pccodec.encoder.rate.screening import grid_at
from pccodec.encoder.rate.setting import Setting
from pccodec.format.file import open_vpc

OBJECTS = ellipsoids(6) + 0.3  # off centre, so that none is mirrored


def test_the_features_are_those_of_the_cells_that_would_be_coded():
    columns = columns_of(blob(900) * 40 - 7000)
    settings = [grid_at(Setting(1, (3.3, -1, 0)), 4 + number / 10, number) for number in range(64)]
    cells = [len(bin_points(columns, each.tile(Box.around(columns), 1).frame).leaves) for each in settings]
    assert np.exp(grid_features(columns, settings)[:, 0]) == pytest.approx(cells)
    assert len({each.place for each in settings}) == 64


def test_few_trials_fill_the_budget_about_as_well_as_a_search(monkeypatch):
    def error(files):
        return np.mean([np.log(chamfer(xyz, pccodec.decode(file))) for xyz, file in zip(OBJECTS, files)])

    monkeypatch.setattr(trials, "encode_scaffold", tried := Mock(wraps=trials.encode_scaffold))
    monkeypatch.setattr(budgeted, "encode_geometry", coded := Mock(wraps=budgeted.encode_geometry))
    files = [pccodec.encode(xyz, bpp=0.4) for xyz in OBJECTS]
    assert tried.call_count < 5 * len(OBJECTS) and coded.call_count < 2 * len(OBJECTS)
    assert all(100 <= len(file) <= 102 for file in files)
    monkeypatch.setattr(tuning, "SCREENED_POINTS", ())
    assert error(files) < error([pccodec.encode(xyz, bpp=0.4) for xyz in OBJECTS]) + 0.06


def test_a_mirrored_object_of_many_cells_fills_its_budget():
    plates = np.random.default_rng(0).uniform(-1, 1, (4, 2048, 3)) * [1, 0.7, 0]
    plates[..., 2] = np.random.default_rng(1).integers(0, 3, (4, 2048)) * 0.3
    files = [pccodec.encode(np.add(xyz, [0, 0.3, 0]), bpp=0.35) for xyz in plates]
    assert all(open_vpc(file).header.tiles[0].mirrors and 87 <= len(file) <= 89 for file in files)


@pytest.mark.parametrize("bpp", [0.1, 0.13, 0.15])
def test_a_shape_is_not_missed_where_it_is_far_better(bpp):
    xyz = ellipsoids(1)[0]
    assert chamfer(xyz, pccodec.decode(pccodec.encode(xyz, bpp=bpp))) < 0.0023
