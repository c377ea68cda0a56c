import re

import numpy as np
import pytest
from support.clouds import voxels
from support.recasts import path, posed
from support.scanners import spinning
from support.surveys import survey

import pccodec
from pccodec import PointCloud
from pccodec.encoder import exact_tile


def never_grows(sizes):
    return (np.array(sizes) <= 1.01 * np.minimum.accumulate(sizes)).all()


def with_a_range_field():
    return spinning(beams=16)


def with_copies_of_its_axes():
    xyz = path(3000).round(3)
    return PointCloud(xyz, {"copy": xyz.copy()})


def in_float16():
    return PointCloud(path(3000).astype("f2"))


def on_a_turned_lattice():
    return PointCloud(posed(np.rint(path(5000) * 50) / 50).astype("f4"))


@pytest.mark.parametrize("make", [with_a_range_field, with_copies_of_its_axes, in_float16, on_a_turned_lattice])
def test_a_wider_bound_never_gives_a_larger_file(make):
    cloud, sizes = make(), []
    for bound in (None, 0.0003, 0.004, 0.03):
        sizes.append(len(data := pccodec.encode(cloud, max_error=bound)))
        assert np.linalg.norm(pccodec.decode(data).xyz.astype(float) - cloud.xyz, axis=1).max() <= (bound or 0)
    assert never_grows(sizes)


def test_any_order_keeps_an_order_that_suits_the_fields():
    random = np.random.default_rng(0)
    xyz = (random.random((6000, 3)) * [60, 60, 4]).astype("i2")
    xyz = xyz[np.argsort(xyz[:, 0] // 8 + random.random(6000))]
    cloud = PointCloud(xyz, {name: random.integers(0, 3, 6000).cumsum().astype("u2") for name in "ab"})
    assert never_grows([len(pccodec.encode(cloud, any_order=any_order)) for any_order in (False, True)])


def test_levels_of_detail_are_put_back_in_the_order_of_time():
    cloud = survey()
    levels = cloud[np.argsort(np.random.default_rng(0).integers(0, 3, len(cloud)), kind="stable")]
    assert never_grows([len(pccodec.encode(each, any_order=True)) for each in (cloud, levels)])


def test_dense_voxels_go_straight_to_the_octree(monkeypatch):
    ordered = pccodec.encode(xyz := voxels(80))
    monkeypatch.setattr(exact_tile, "encode_scan", None)
    assert never_grows([len(ordered), len(pccodec.encode(xyz, any_order=True))])


def test_the_summary_says_what_a_bound_would_save_on_noise(cli, tmp_path):
    np.save(tmp_path / "noisy.npy", xyz := path(20_000))
    np.save(tmp_path / "rounded.npy", xyz.round(3))
    bound, size = re.search(r"--max-error (\S+) would give about (\S+) bytes", cli("encode noisy.npy")[1]).groups()
    assert 0.8 < len(pccodec.encode(xyz, max_error=float(bound))) / int(size.replace(",", "")) < 1.25
    assert "noise" not in cli("encode rounded.npy")[1]
