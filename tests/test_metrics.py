import numpy as np
import pytest

import pccodec

SHEET = np.column_stack([*np.mgrid[:41, :41].reshape(2, -1), np.zeros(41 * 41)])


def test_a_shifted_sheet_has_the_errors_that_geometry_says():
    facts = pccodec.compare(SHEET, SHEET + np.array([0.4, 0, 0.3]))
    assert facts["chamfer"] == pytest.approx(2 * 0.25)
    assert facts["hausdorff"] == pytest.approx(0.5)
    assert facts["d1_psnr"] == pytest.approx(10 * np.log10(3 * 40**2 / 0.25))
    assert facts["d2_psnr"] == pytest.approx(10 * np.log10(3 * 40**2 / 0.09))
    assert facts["f_score"] == 1 and facts["bpp"] is None


def test_d1_takes_the_worse_direction():
    facts = pccodec.compare(SHEET, np.vstack([SHEET, SHEET + np.array([0, 0, 10])]), peak=100)
    assert facts["d1_psnr"] == pytest.approx(10 * np.log10(3 * 100**2 / 50))
    assert facts["f_score"] == pytest.approx(2 / 3)


def test_a_heap_of_equal_points_is_no_obstacle():
    heap = np.vstack([np.zeros((50_000, 3)), SHEET])
    assert pccodec.compare(heap, heap + np.array([0, 0, 2]))["hausdorff"] == 2


def test_nothing_cannot_be_compared():
    with pytest.raises(pccodec.InputError, match="no finite points"):
        pccodec.compare(SHEET, np.full((2, 3), np.nan))
