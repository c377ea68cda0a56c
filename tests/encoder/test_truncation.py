from itertools import pairwise

import numpy as np
import pytest
from support.clouds import blob, chamfer, coloured

import pccodec
from pccodec.format.file import open_vpc

ROUGH = blob(6000) + np.random.default_rng(1).normal(0, 0.02, (6000, 3))


@pytest.fixture(scope="module")
def data():
    return pccodec.encode(ROUGH, bpp=0.8)


def test_smaller_files_have_every_point_and_more_error(data):
    errors = []
    for bpp in (0.8, 0.3, 0.1, 0.03):
        smaller = pccodec.truncate(data, bpp)
        assert len(smaller) <= bpp * 6000 / 8
        assert pccodec.decode(smaller).xyz.shape == ROUGH.shape
        errors.append(chamfer(ROUGH, pccodec.decode(smaller)))
    # The noise is most of the error at the middle rates, so two of them may come out level.
    assert all(better < 1.05 * worse for better, worse in pairwise(errors)) and errors[0] < 0.8 * errors[-1]
    assert errors[2] < 1.5 * chamfer(ROUGH, pccodec.decode(pccodec.encode(ROUGH, bpp=0.1)))


def test_a_small_cut_drops_latents_and_keeps_the_scaffold(data):
    before = open_vpc(data).tile(0)
    after = open_vpc(pccodec.truncate(data, 8 * (len(data) - len(before.latents) // 2) / 6000)).tile(0)
    assert after.geometry == before.geometry
    assert 0 < len(after.latents) < len(before.latents)


def test_a_file_within_the_budget_is_unchanged(data):
    assert pccodec.truncate(data, 5) == data


def test_a_lossless_file_becomes_a_lossy_one_with_its_fields():
    cloud = coloured(3000)
    exact = pccodec.encode(cloud)
    assert list(pccodec.decode(pccodec.truncate(exact, 2)).fields) == list(cloud.fields)
    bare = pccodec.truncate(exact, 2, geometry_only=True)
    assert len(bare) <= 750
    assert not pccodec.decode(bare).fields
    assert chamfer(cloud, pccodec.decode(bare)) < 0.003


def test_dropping_lossy_fields_gives_what_encoding_the_decoded_points_does():
    data = pccodec.encode(coloured(3000), bpp=6)
    assert pccodec.truncate(data, 0.1, geometry_only=True) == pccodec.encode(pccodec.decode(data).xyz, bpp=0.1)


def test_too_low_a_rate_names_the_lowest(data):
    with pytest.raises(pccodec.BudgetError) as refusal:
        pccodec.truncate(data, 0.001)
    assert len(pccodec.decode(pccodec.truncate(data, refusal.value.lowest_bpp))) == 6000
