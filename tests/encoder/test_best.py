"""`best` lowers the error within the same budget."""

import json
import re

import numpy as np
import pytest
from support.clouds import blob, chamfer, coloured, ellipsoids, voxels
from support.pretend_gpu import pretend_gpu

import pccodec
from pccodec.encoder.best import annealing, cells, search
from pccodec.spatial.distances import nearest


def error(xyz, data):
    decoded = pccodec.decode(data).xyz
    return max(np.mean(nearest(*pair)[0] ** 2) for pair in ((xyz, decoded), (decoded, xyz)))


@pytest.fixture(autouse=True)
def few_steps(monkeypatch):
    monkeypatch.setattr(annealing, "STEPS", 20)
    monkeypatch.setattr(search, "_MOST_RIVALS", 3)


@pytest.mark.parametrize(
    ("xyz", "bpp", "region"),
    [(blob(6000) + 2, 0.3, 3500), (voxels(24) + 50, 0.25, 1 << 17), (blob(2048), 0.08, 1 << 17)],
    ids=["cells in two regions", "voxels", "shape"],
)
def test_it_is_nearer_in_the_same_budget(xyz, bpp, region, monkeypatch):
    monkeypatch.setattr(cells, "_REGION_POINTS", region)
    data = pccodec.encode(xyz, bpp=bpp, best=True)
    assert 8 * len(data) <= bpp * len(xyz)
    assert error(xyz, data) < error(xyz, pccodec.encode(xyz, bpp=bpp))


@pytest.mark.parametrize(
    ("xyz", "bpp"), [(blob(6000) + 2, 0.3), (voxels(24), 0.25), (blob(2048), 0.08)], ids=["cells", "voxels", "shape"]
)
def test_it_runs_on_a_gpu(xyz, bpp):
    with pretend_gpu():
        data = pccodec.encode(xyz, bpp=bpp, best=True, device="cuda")
    assert error(xyz, data) < error(xyz, pccodec.encode(xyz, bpp=bpp))


def test_a_terminal_sees_the_steps_counted(cli, terminal):
    np.save("a.npy", blob(5000))
    screen = terminal()
    assert cli("encode a.npy --bpp 0.3 --best")[0] == 0 and re.search(r"optimising.* [1-9]\d?/20", screen.getvalue())


def test_fields_follow_the_optimised_points(cli):
    pccodec.write("a.ply", coloured(5000))
    assert cli("encode a.ply --bpp 1 --best")[0] == cli("verify a.vpc --against a.ply --bpp 1")[0] == 0


def test_it_excludes_fast(cli):
    pccodec.write("a.ply", coloured(10))
    assert cli("encode a.ply --best --fast") == (1, "pccodec: choose one of --best and --fast\n")


def test_objects_that_share_an_archives_budget_are_optimised():
    objects = list(ellipsoids(3))
    plain, best = (pccodec.encode_archive(objects, 0.1, best=best) for best in (False, True))
    errors = [[chamfer(xyz, x.xyz) for xyz, x in zip(objects, pccodec.Archive(data))] for data in (plain, best)]
    assert 8 * len(best) <= 0.1 * 3 * 2048 and sum(errors[1]) < sum(errors[0])


def test_a_sweep_takes_it(cli):
    np.save("a.npy", blob(2048))
    plain, best = (json.loads(cli(f"sweep a.npy --bpp 0.08 --json {flag}")[1])["results"][0] for flag in ("", "--best"))
    assert best["d1_psnr"] > plain["d1_psnr"]
