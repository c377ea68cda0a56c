"""A part of a large tile tells whether the octree is worth trying on all of it."""

import numpy as np

from pccodec import PointCloud
from pccodec.codecs.scan.model import Options
from pccodec.encoder.octree import pilot
from pccodec.models import Networks


def test_the_octree_goes_on_for_a_surface_and_not_for_scan_lines(monkeypatch):
    monkeypatch.setattr(pilot, "_FEWEST_POINTS", 0)
    row, column = np.indices((200, 200)).reshape(2, -1)
    lines = np.c_[row * 37, column * 41 + row * 3, row + column]
    surface = np.c_[row, column, 20 * np.sin(row / 30) * np.cos(column / 40)].astype(int)
    surface = np.random.default_rng(0).permutation(surface)
    verdicts = [pilot.loses_pilot(PointCloud(xyz), Options(keep_order=False), Networks()) for xyz in (lines, surface)]
    assert verdicts == [True, False]
