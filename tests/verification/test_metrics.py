import numpy as np
import pytest
from support.clouds import blob
from support.splats import scene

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


@pytest.mark.parametrize("options", [{}, {"any_order": True}])
def test_points_are_paired_where_the_file_kept_them_all(options):
    """The error is larger than the points' spacing, so that a point's nearest neighbour is seldom its own."""
    cloud = pccodec.PointCloud(np.repeat(SHEET[:400], 2, 0), {"time": np.arange(800.0)})
    facts = pccodec.compare(cloud, pccodec.encode(cloud, max_error=3, **options))
    assert facts["paired"] and facts["hausdorff"] <= facts["greatest_move"] <= 3
    assert facts["fields"] == {"time": {"rmse": 0}}


def test_two_plain_clouds_are_paired_only_if_their_orders_match():
    cloud = pccodec.PointCloud(np.repeat(SHEET, 2, 0), {"time": np.arange(2.0 * len(SHEET))})
    near = pccodec.PointCloud(cloud.xyz + 0.1, cloud.fields)
    assert pccodec.compare(cloud, near)["fields"] == {"time": {"rmse": 0}}
    assert not pccodec.compare(cloud, near[np.arange(len(near))[::-1]])["paired"]


def test_d2_of_a_large_cloud_is_estimated_closely(monkeypatch):
    xyz = blob(20_000)
    other = xyz + np.random.default_rng(1).normal(0, 0.003, xyz.shape)
    whole = pccodec.compare(xyz, other)
    monkeypatch.setattr("pccodec.verification.metrics._SAMPLED_FROM", 5000)
    monkeypatch.setattr("pccodec.verification.metrics._PLANE_SAMPLE", 5000)
    sampled = pccodec.compare(xyz, other)
    assert 0 < abs(sampled.pop("d2_psnr") - whole.pop("d2_psnr")) < 0.3 and sampled == whole


def test_splats_rotations_are_judged_by_their_angle_whatever_their_sign_and_length():
    splats = scene(200)

    def turned(*quaternion):
        rotation = {f"rot_{at}": np.full(len(splats), part, np.float32) for at, part in enumerate(quaternion)}
        return pccodec.PointCloud(splats.xyz, splats.fields | rotation)

    half = np.radians(10) / 2
    errors = pccodec.compare(turned(1, 0, 0, 0), turned(-3 * np.cos(half), 0, 3 * np.sin(half), 0))["fields"]
    assert errors["rot_2"] == {"degrees": pytest.approx(10, 1e-5)}


@pytest.mark.parametrize(("type", "start"), [("i8", -(2**62)), ("u8", 2**63)])
def test_the_last_digits_of_wide_integers_count(type, start):
    original = np.array(start, type) + 100 * np.arange(30, dtype=type).reshape(-1, 3)
    assert pccodec.compare(original, original + np.array([0, 3, 4], type))["hausdorff"] == 5
