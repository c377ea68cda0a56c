import numpy as np
import pytest
from scipy.spatial import cKDTree
from support.clouds import blob

import pccodec


def median_gap(queries, cloud):
    return np.median(cKDTree(cloud).query(queries)[0])


@pytest.mark.parametrize("spread", [5, 300])
def test_strays_do_not_take_a_low_rate(spread):
    body = blob(20_000)
    cloud = np.vstack([body, np.random.default_rng(0).normal(0, spread, (60, 3)).astype(body.dtype)])
    decoded = pccodec.decode(pccodec.encode(cloud, 0.08)).xyz
    assert len(decoded) == len(cloud)
    assert median_gap(decoded, body) < 1.5 * median_gap(pccodec.decode(pccodec.encode(body, 0.08)).xyz, body)


def test_strays_stay_where_the_rate_can_pay_for_them():
    strays = np.random.default_rng(0).normal(0, 20, (20, 3))
    decoded = pccodec.decode(pccodec.encode(np.vstack([blob(8000), strays]), 1.5)).xyz
    assert cKDTree(decoded).query(strays)[0].max() < 0.3


@pytest.mark.parametrize("options", [{"bpp": 0.1}, {"bpp": 2}, {"max_error": 0.01, "any_order": True}])
def test_the_first_points_of_an_object_cover_it(options):
    decoded = pccodec.decode(pccodec.encode(blob(2048), **options)).xyz
    first, at_random = decoded[:256], np.random.default_rng(0).permutation(decoded)[:256]
    assert cKDTree(first).query(decoded)[0].mean() < 1.05 * cKDTree(at_random).query(decoded)[0].mean()


def test_far_structures_are_not_taken_for_strays():
    rng = np.random.default_rng(0)
    poles = np.repeat(rng.normal(0, 6, (30, 3)), 8, 0) + rng.normal(0, 0.02, (240, 3))
    decoded = pccodec.decode(pccodec.encode(np.vstack([blob(20_000), poles]), 0.08)).xyz
    assert cKDTree(decoded).query(poles)[0].max() < 1
