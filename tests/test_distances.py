import numpy as np
import pytest
from scipy.spatial.distance import cdist

from pccodec.spatial.distances import Searchable

RNG = np.random.default_rng(0)
SCATTERED = RNG.normal(size=(900, 3))
CLOUDS = {
    "scattered": SCATTERED,
    "one point": SCATTERED[:1],
    "whole numbers, with ties": RNG.integers(0, 6, (900, 3)),
    "a pile": np.vstack([SCATTERED, np.zeros((500, 3))]),
    "a far stray": np.vstack([SCATTERED, [[1e100, 0, 0]]]),
    "a tree as deep as it has points": np.outer(0.5 ** np.arange(1070), [1, 1, 1]),
    "neighbouring doubles": np.nextafter(1, RNG.choice([1, 2], (200, 3))),
    "float32 columns": np.asfortranarray(SCATTERED, np.float32),
}


@pytest.mark.parametrize("xyz", CLOUDS.values(), ids=CLOUDS)
@pytest.mark.parametrize("k", [1, 5])
def test_the_search_finds_what_trying_every_point_does(xyz, k):
    queries = np.vstack([3 * SCATTERED[:100], xyz[::20]])
    apart, found = (x.reshape(len(queries), -1) for x in Searchable(xyz).nearest(queries, k))
    every = cdist(queries, xyz)
    np.testing.assert_allclose(apart, np.sort(every)[:, :k], 1e-12)
    np.testing.assert_allclose(apart, np.take_along_axis(every, found, 1), 1e-12)
    assert all(len(set(row)) == len(row) for row in found)


@pytest.mark.parametrize("xyz", [np.zeros((0, 3)), np.array([[0, np.nan, 0]])])
def test_only_finite_points_are_searched(xyz):
    with pytest.raises(ValueError, match="finite"):
        Searchable(xyz)


def test_normals_are_the_directions_of_least_variance():
    xyz = SCATTERED * [1, 1, 0.1] + 1e6
    around = xyz[np.argsort(cdist(xyz, xyz))[:, :12]]
    around -= around.mean(1, keepdims=True)
    expected = np.linalg.eigh(around.mT @ around)[1][..., 0]
    assert np.abs((Searchable(xyz).normals(np.arange(len(xyz))) * expected).sum(1)).min() > 0.9999


def test_points_in_a_line_or_a_pile_still_have_normals():
    line = np.outer(np.arange(30.0), [1, 2, 3])
    assert np.abs(Searchable(line).normals(np.arange(30)) @ [1, 2, 3]).max() < 1e-6
    np.testing.assert_allclose(np.linalg.norm(Searchable(0 * line).normals(np.arange(30)), axis=1), 1)
