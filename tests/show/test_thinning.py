import numpy as np
import pytest
from support.pictures import ball

from pccodec.show.thinning import thinned_together
from pccodec.spatial.distances import nearest
from pccodec.verification.metrics import Matching

BALL = ball(5000)
LATTICE = np.indices((70, 70, 1)).reshape(3, -1).T.astype(float)
PAIRS = {
    "shuffled": (BALL, np.random.default_rng(1).permutation(BALL) + 1e-4),
    "resampled": (BALL, ball(5000, 1)),
    "sparser": (BALL, ball(200, 1)),
    "denser": (ball(200, 1), BALL),
    "with a hole": (BALL, BALL[BALL[:, 0] < 0.5]),
    "with duplicates": (BALL, BALL.round(1)),
    "with ties": (LATTICE, LATTICE + np.array([0.5, 0, 0])),
}


@pytest.mark.parametrize("name", PAIRS)
def test_thinning_changes_no_distance_and_keeps_the_worst(name):
    first, second = PAIRS[name]
    there, back = nearest(first, second)[0], nearest(second, first)[0]
    rows, others = thinned_together(Matching(first, second), 500)
    assert 490 <= max(len(rows), len(others)) <= 500
    np.testing.assert_array_equal(nearest(first[rows], second[others])[0], there[rows])
    np.testing.assert_array_equal(nearest(second[others], first[rows])[0], back[others])
    assert max(there[rows].max(), back[others].max()) == max(there.max(), back.max())
    assert np.abs(first[rows].mean(0) - first.mean(0)).max() < 0.1 * np.ptp(first), "thinned unevenly"


@pytest.mark.parametrize(("most", "counts"), [(5000, [5000, 5000]), (1, [1, 1])])
def test_the_limit_at_its_extremes(most, counts):
    assert [len(rows) for rows in thinned_together(Matching(*PAIRS["shuffled"]), most)] == counts
