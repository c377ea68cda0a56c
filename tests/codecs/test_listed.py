"""Tiles of a few points, whose columns are plain lists."""

import numpy as np
import pytest
from support import conformance

import pccodec
from pccodec import PointCloud
from pccodec.format.file import open_vpc

RANDOM = np.random.default_rng(0)
WALK = RANDOM.integers(-9, 10, (100, 3)).cumsum(0)


def assorted():
    odd = np.r_[np.nan, np.inf, -0.0, 1e-44, 3e38, WALK[5:, 0] / 100].astype("f4")
    fields = {"odd": odd, "half": (WALK / 7).astype("f2"), "is": WALK[:, 0] > 0, "wide": WALK[:, 1].astype("u8")}
    return PointCloud((WALK / 1000).astype("f4"), fields)


def test_every_type_comes_back():
    data = pccodec.encode(cloud := assorted())
    assert pccodec.info(data)["mode"] == "listed"
    arrays = [cloud.xyz, *cloud.fields.values()]
    conformance.assert_same_arrays(arrays, pccodec.decode(data))
    assert np.array_equal(pccodec.decode(data, fields=["is"]).fields["is"], cloud.fields["is"])


@pytest.mark.parametrize("xyz", [WALK / 100, WALK * 0.01 + 500_000.004, (WALK * 0.001).astype("f4"), WALK / 255])
def test_grids_are_found(xyz):
    data = pccodec.encode(xyz)
    assert np.array_equal(pccodec.decode(data).xyz, xyz) and len(data) < 1.3 * len(pccodec.encode(WALK)) + 40


def test_a_looser_promise_holds_and_is_no_larger():
    xyz = RANDOM.normal(size=(100, 3)).astype("f4")
    sizes = []
    for options in {}, {"max_error": 1e-9}, {"max_error": 0.01}, {"max_error": 0.01, "any_order": True}:
        data = pccodec.encode(xyz, **options)
        assert pccodec.verify(data, against=xyz)
        sizes.append(len(open_vpc(data).tile(0).geometry))
    assert sizes == sorted(sizes, reverse=True) and sizes[2] < sizes[0] / 2
