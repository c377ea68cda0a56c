import laspy
import numpy as np
import pytest
from support.scan_fuzzer import coding
from support.surveys import survey

import pccodec
from pccodec import PointCloud
from pccodec.codecs.scan.codec import decode_scan
from pccodec.codecs.scan.model import Options
from pccodec.encoder.scan.encoding import encode_scan


def coded(cloud, **options):
    """Checks that every bit comes back."""
    scan = encode_scan(cloud.xyz, dict(cloud.fields), Options(**options))
    xyz, fields = decode_scan(
        scan.geometry, scan.parts, len(cloud), cloud.xyz.dtype, dict(cloud[:0].fields), None, coding(**options)
    )
    expected = cloud if scan.order is None else cloud[scan.order]
    assert xyz.tobytes() == expected.xyz.tobytes()
    assert all(fields[name].tobytes() == values.tobytes() for name, values in expected.fields.items())
    return scan


def bits(cloud, **options):
    return 8 * coded(cloud, **options).size / len(cloud)


def field_bits(cloud, values, **options):
    return 8 * len(coded(PointCloud(cloud.xyz, {**cloud.fields, "it": values}), **options).parts[-1]) / len(cloud)


def write_laz(path, cloud, scale=0.01):
    header = laspy.LasHeader(point_format=3)
    header.scales, header.offsets = np.full(3, scale), np.array([637_000, 4_851_000, 0])
    las = laspy.LasData(header)
    las.x, las.y, las.z = cloud.xyz.T
    for name in set(cloud.fields) & set(header.point_format.dimension_names):
        las[name] = cloud.fields[name]
    las.write(path)
    return path


@pytest.mark.parametrize("seed", range(24))
def test_any_survey_comes_back(seed):
    random = np.random.default_rng(seed)
    cloud = survey(
        int(random.choice([40, 700, 3000])),
        seed=seed,
        timed=random.random() < 0.7,
        channels=int(random.integers(1, 4)),
        dropouts=random.choice([0, 0.05, 0.9]),
        strays=random.choice([0, 0.02]),
        trees=random.choice([0, 0.5]),
    )
    if random.random() < 0.3:
        cloud.fields["return_number"][::7] = random.integers(0, 256, len(cloud))[::7]
    if "gps_time" in cloud.fields and random.random() < 0.5:
        cloud.fields["gps_time"][::11] = random.choice([np.nan, 0, -1e300, 1e-310])
    order = [slice(None), slice(None, None, -1), random.permutation(len(cloud))][seed % 3]
    coded(cloud[order], fast=seed % 4 == 0, keep_order=seed % 5 > 0)


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("flight", [{}, {"timed": False}, {"channels": 2}])
def test_x_and_y_follow_from_the_ray(flight, fast):
    cloud = survey(**flight)
    scan = coded(cloud, fast=fast)
    assert scan.model == "survey"
    assert 8 * len(scan.geometry) / len(cloud) < (15 if fast else 13)  # z alone takes 7


def test_fields_that_the_geometry_holds_are_free():
    cloud = survey()
    sizes = dict(zip(cloud.fields, map(len, coded(cloud).parts)))
    assert max(sizes[name] for name in ("gps_time", "return_number", "number_of_returns")) <= 4
    assert 8 * sizes["green"] / len(cloud) < 1.5  # it has one bit that red lacks


def test_a_shuffled_survey_costs_only_its_permutation():
    cloud = survey()
    shuffled = cloud[np.random.default_rng(0).permutation(len(cloud))]
    assert bits(shuffled) < bits(cloud) + np.log2(len(cloud) / np.e) + 0.2
    assert bits(shuffled, keep_order=False) < bits(cloud) + 0.1


def test_a_survey_sorted_by_x_costs_little_more():
    cloud = survey()
    assert bits(cloud[np.lexsort(cloud.xyz.T[::-1])]) < bits(cloud) + 0.2


@pytest.mark.parametrize("fast", [False, True])
def test_a_common_value_among_scattered_ones_costs_a_flag(fast):
    cloud, random = survey(), np.random.default_rng(0)
    values = np.where(random.random(len(cloud)) < 0.75, 500_000, random.integers(0, 1 << 20, len(cloud)))
    assert field_bits(cloud, values, fast=fast) < 0.81 + 20 / 4 + 0.9


def test_a_flag_that_seldom_changes_is_not_taken_for_noise():
    cloud = survey()
    assert field_bits(cloud, (np.arange(len(cloud)) // 150 % 2).astype(np.uint8)) < 0.15


@pytest.mark.parametrize("error", [0.005, 0.03, 0.5])
def test_max_error_beats_laz_at_that_error(tmp_path, error):
    cloud = survey()
    data = pccodec.encode(write_laz(tmp_path / "fine.laz", cloud), max_error=error)
    assert np.linalg.norm(pccodec.decode(data).xyz - cloud.xyz, axis=1).max() <= error
    rescaled = write_laz(tmp_path / "coarse.laz", cloud, max(2 * error / np.sqrt(3), 0.01))
    assert len(data) < rescaled.stat().st_size


@pytest.mark.parametrize("as_las", [False, True])
def test_tiles_coded_apart_meet_without_cracks(tmp_path, as_las):
    cloud = survey()
    x = cloud.xyz[:, 0] - 637_000
    seam, moved = np.abs(x) < 10, []
    for name, tile in (("west", x < 10), ("east", x > -10)):
        source = write_laz(tmp_path / f"{name}.laz", cloud[tile]) if as_las else cloud[tile]
        moved.append(pccodec.decode(pccodec.encode(source, max_error=0.1)).xyz[seam[tile]])
    assert np.array_equal(*moved)
    assert not np.array_equal(moved[0], cloud.xyz[seam])


def test_a_bound_finer_than_the_points_grid_costs_no_more_than_lossless():
    x, y = np.indices((70, 70)).reshape(2, -1)
    sheet = np.random.default_rng(0).permutation(np.stack([x, y, np.rint(9 * np.sin(x / 11 + y / 17))], 1))
    exact, bounded = (pccodec.encode(sheet, any_order=True, max_error=bound) for bound in (None, 0.25))
    assert len(bounded) < len(exact) + 100


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_small_object_of_floats_needs_no_octree(dtype):
    directions = np.random.default_rng(0).normal(size=(2048, 3))
    sphere = (directions / np.linalg.norm(directions, axis=1, keepdims=True)).astype(dtype)
    assert pccodec.info(pccodec.encode(sphere))["mode"] == "scan"


def test_a_bound_too_small_for_all_three_axes_is_spent_on_two(tmp_path):
    cloud = pccodec.read(write_laz(tmp_path / "fine.laz", survey()))
    moves = np.abs(pccodec.decode(pccodec.encode(cloud, max_error=0.015)).xyz - cloud.xyz).max(0)
    assert np.allclose(moves, [0.01, 0.01, 0])
