"""`best` lowers the error within the same budget."""

import numpy as np
import pytest
from support.clouds import blob, coloured, ellipsoids, voxels

import pccodec
from pccodec.encoder.best import annealing, cells
from pccodec.spatial.distances import nearest


def error(xyz, data):
    decoded = pccodec.decode(data).xyz
    return max(np.mean(nearest(*pair)[0] ** 2) for pair in ((xyz, decoded), (decoded, xyz)))


@pytest.fixture(autouse=True)
def few_steps(monkeypatch):
    monkeypatch.setattr(annealing, "_STEPS", 30)


@pytest.mark.parametrize(
    ("xyz", "bpp", "region"),
    [(blob(6000) + 2, 0.3, 3500), (voxels(24) + 50, 0.25, 1 << 17), (ellipsoids(1)[0], 0.1, 1 << 17)],
    ids=["cells in two regions", "voxels", "shape"],
)
def test_it_is_nearer_in_the_same_budget(xyz, bpp, region, monkeypatch):
    monkeypatch.setattr(cells, "_REGION_POINTS", region)
    data = pccodec.encode(xyz, bpp=bpp, best=True)
    assert 8 * len(data) <= bpp * len(xyz)
    assert error(xyz, data) < error(xyz, pccodec.encode(xyz, bpp=bpp))


def test_fields_follow_the_optimised_points(cli):
    pccodec.write("a.ply", coloured(5000))
    assert cli("encode a.ply --bpp 1 --best")[0] == cli("verify a.vpc --against a.ply --bpp 1")[0] == 0


def test_it_needs_a_rate():
    with pytest.raises(pccodec.InputError, match="`best` is for `bpp`"):
        pccodec.encode(blob(10), best=True)
