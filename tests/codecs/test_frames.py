"""The frame models, on generated sensors: what they find, what that saves, and that it never costs correctness."""

from dataclasses import replace

import numpy as np
import pytest
from support.clouds import blob
from support.scan_fuzzer import coding
from support.scanners import (
    BLANKS,
    DRIVERS,
    corrected_for_motion,
    depth_image,
    driving,
    in_millimetres,
    mounted,
    solid_state,
    spinning,
    swept,
)

import pccodec
from pccodec.cloud.metadata import Metadata
from pccodec.codecs.scan.codec import decode_scan
from pccodec.codecs.scan.frames.calibration import Formula
from pccodec.codecs.scan.memory import FrameMemory
from pccodec.codecs.scan.model import Options, Points
from pccodec.encoder.scan.encoding import encode_scan
from pccodec.encoder.scan.frames import frame as spinning_model
from pccodec.encoder.scan.frames import picture as depth_model
from pccodec.errors import PccodecError
from pccodec.format.findings import Found


def round_trip(xyz, fields=None, bound=0.0, receiver=None, **options):
    """The coded scan, once its promise has been checked."""
    fields, steps = fields or {}, (1.15 * bound,) * 3 if bound else None
    coded = encode_scan(xyz, fields, Options(max_error=bound, steps=steps, **options))
    templates = {name: values[:0] for name, values in fields.items()}
    back, back_fields = decode_scan(
        coded.geometry, coded.parts, len(xyz), xyz.dtype, templates, receiver, coding(**options)
    )
    assert all(back_fields[name].tobytes() == values.tobytes() for name, values in fields.items())
    if bound:
        finite = np.isfinite(xyz).all(1)
        assert np.linalg.norm(back[finite].astype(float) - xyz[finite], axis=1).max() <= bound
        assert back[~finite].tobytes() == xyz[~finite].tobytes()
    else:
        assert back.tobytes() == xyz.tobytes()
    return coded


def bits(coded):
    return 8 * len(coded.geometry) / len(coded.xyz)


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize("by_ring", [True, False])
@pytest.mark.parametrize("blanks", [None, *BLANKS])
def test_a_frame_costs_about_one_range_a_point_without_a_ring_field(driver, by_ring, blanks):
    coded = round_trip(spinning(driver, by_ring=by_ring, blanks=blanks).xyz)
    assert coded.model == "spinning" and bits(coded) < 9  # the ranges' noise alone is 3.4 bits


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize("by_ring", [True, False])
def test_dual_returns(driver, by_ring):
    cloud = spinning(driver, by_ring=by_ring, dual=True)
    coded = round_trip(cloud.xyz, cloud.fields)
    assert coded.model == "spinning" and bits(coded) < 10


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize(("driver", "by_ring", "blanks"), [("lookup", True, "zeros"), ("polar", False, None)])
def test_fields_that_repeat_the_geometry_cost_almost_nothing(driver, by_ring, blanks, fast):
    cloud = spinning(driver, beams=32, by_ring=by_ring, blanks=blanks)
    coded = round_trip(cloud.xyz, cloud.fields, fast=fast)
    assert 8 * sum(map(len, coded.parts)) / len(cloud) < 0.5


@pytest.mark.parametrize("change", [in_millimetres, corrected_for_motion, mounted])
def test_a_frame_is_found_after_software_has_changed_it(change):
    coded = round_trip(change(spinning("exact", dtype=np.float64).xyz).astype(np.float32))
    assert coded.model == "spinning" and bits(coded) < 14


def kinds(coded):
    return [Found(each.kind).name for each in coded.fit.findings]


@pytest.mark.parametrize(("driver", "by_ring", "axes"), [("polar", False, [2, 0, 1]), ("lookup", True, [0, 2, 1])])
def test_another_order_and_sign_of_axes_costs_nothing(driver, by_ring, axes):
    xyz = spinning(driver, by_ring=by_ring).xyz
    assert bits(round_trip(xyz[:, axes] * np.float32([1, -1, -1]))) < bits(round_trip(xyz)) + 0.3


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize("by_ring", [True, False])
def test_a_pose_is_found_from_the_points_alone(driver, by_ring):
    xyz = spinning(driver, by_ring=by_ring, dual=not by_ring, columns=1024).xyz
    coded = round_trip(mounted(xyz, (2, -1, 0.5)))
    assert kinds(coded) == ["SPINNING", "MOVED"] and bits(coded) < bits(round_trip(xyz)) + 9


def test_a_sensor_that_is_only_raised_is_found():
    assert bits(round_trip(spinning("polar", by_ring=False).xyz + np.float32([0, 0, 1.7]))) < 16


@pytest.mark.parametrize("change", [in_millimetres, corrected_for_motion])
def test_a_grid_is_found_under_a_pose(change):
    xyz = change(spinning("exact", dtype=np.float64, columns=1024).xyz).astype(np.float32)
    assert bits(round_trip(mounted(xyz))) < bits(round_trip(xyz)) + 9


@pytest.mark.parametrize("xyz", [spinning("summed").xyz, depth_image(blanks=None)], ids=["spinning", "depth"])
def test_under_a_bound_a_place_on_the_map_costs_almost_nothing(xyz):
    on_the_map = mounted(xyz.astype(np.float64), translation=(5e5, 5.4e6, 300))
    assert bits(round_trip(on_the_map, bound=0.001)) < bits(round_trip(xyz, bound=0.001)) + 0.4


@pytest.mark.parametrize("place", [(1, 2, 3), (5e5, 5.4e6, 300)])
@pytest.mark.parametrize("fast", [False, True])
def test_doubles_that_were_posed_are_coded_as_the_drivers_floats(place, fast):
    for xyz in (spinning("summed", blanks="zeros").xyz, depth_image(), depth_image(blanks=None)):
        posed = round_trip(mounted(xyz.astype(np.float64), translation=place), fast=fast)
        assert bits(posed) < bits(round_trip(xyz, fast=fast)) + 9


@pytest.mark.parametrize("packet", [384, 1 << 20])
def test_each_of_several_sensors_keeps_its_own_calibration_and_fields(packet):
    one, other = spinning("polar", by_ring=False), spinning("summed", by_ring=False, place=1)
    order = np.argsort(np.r_[np.arange(len(one)), np.arange(len(other))] // packet, kind="stable")
    ring = np.r_[one.fields["ring"], other.fields["ring"]][order]
    coded = round_trip(np.r_[one.xyz, mounted(other.xyz)][order], {"ring": ring})
    assert kinds(coded).count("SPINNING") == 2 and 8 * coded.size / len(order) < 14


def test_rows_that_no_sensor_explains_are_a_source_of_their_own():
    coded = round_trip(np.r_[mounted(depth_image()), spinning().xyz, blob(500).astype(np.float32)])
    assert coded.fit.findings[0] == (Found.SOURCES, 3) and {"DEPTH", "SPINNING"} < set(kinds(coded))


@pytest.mark.parametrize("blanks", [None, "nan"])
@pytest.mark.parametrize("stray", [(1e4, 1e4, 1e4), (3e38, 3e38, 3e38), (1, 1, 1e-3), (1, 1, 0), (0.5, -2, -1)])
def test_one_stray_does_not_spoil_a_depth_frame(blanks, stray):
    xyz = depth_image(blanks=blanks)
    clean, xyz[3400] = round_trip(xyz, bound=0.005), stray
    assert round_trip(xyz, bound=0.005).size < clean.size + 250


@pytest.mark.parametrize("idles", [True, False])
def test_a_frame_that_was_corrected_for_motion_in_a_map_is_followed_along_its_path(idles):
    exact, bounded = round_trip(xyz := swept(idles=idles)), round_trip(xyz, bound=0.001)
    assert "IN_MOTION" in kinds(exact) and bits(exact) < 16 and bits(bounded) < 9


def test_a_slight_motion_is_found_in_rows_that_keep_no_firings():
    cloud, random = spinning("summed", by_ring=False, dtype=np.float64), np.random.default_rng(0)
    time = cloud.fields["t"][:, None] / cloud.fields["t"].max()
    xyz = (cloud.xyz + time * (np.cross((1e-5, -1e-5, 2e-5), cloud.xyz) + np.array([2e-4, 1e-4, 0]))).astype("f4")
    order = np.argsort(np.arange(len(xyz)) + random.uniform(0, 200, len(xyz)))
    assert "IN_MOTION" in kinds(round_trip(xyz[order], {"ring": cloud.fields["ring"][order]}))


def test_a_ring_field_shows_the_pose_of_thinned_and_shuffled_rows():
    cloud = spinning("summed", columns=1024)[np.random.default_rng(0).permutation(12000)[:5000]]
    coded = encode_scan(mounted(cloud.xyz), {"ring": cloud.fields["ring"]}, Options(keep_order=False))
    assert kinds(coded) == ["SPINNING", "MOVED"]


def test_shuffled_rows_come_back_in_their_order():
    coded = round_trip(np.random.default_rng(0).permutation(spinning("summed").xyz))
    assert coded.model == "spinning"


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_few_strays_do_not_spoil_a_bound(driver):
    clean, strayed = (round_trip(spinning(driver, strays=each).xyz, bound=0.02) for each in (0, 60))
    assert bits(clean) < 3 and bits(strayed) < bits(clean) + 1.5


@pytest.mark.parametrize("blanks", BLANKS)
def test_an_organised_cloud_keeps_its_rows_and_empty_pixels_under_a_bound(blanks):
    image = spinning(blanks=blanks, fields=False).xyz
    cloud = pccodec.PointCloud(image, metadata=Metadata(image_size=(512, 16)))
    back = pccodec.decode(pccodec.encode(cloud, max_error=0.02))
    empty = np.isnan(image).all(1) | (image == np.float32(BLANKS[blanks])).all(1)
    assert back.metadata.image_size == (512, 16) and back.xyz[empty].tobytes() == image[empty].tobytes()
    assert 0.01 < np.linalg.norm(back.xyz[~empty] - image[~empty], axis=1).max() <= 0.02


@pytest.mark.parametrize("driver", ["pcl", "ros", "realsense"])
@pytest.mark.parametrize("blanks", [None, "nan", "zeros"])
def test_a_depth_frame_costs_about_one_depth_a_point(driver, blanks):
    xyz = depth_image(driver, blanks=blanks)
    exact, bounded = round_trip(xyz), round_trip(xyz, bound=0.005)
    assert exact.model == bounded.model == "depth" and bits(bounded) < bits(exact) < 5


def test_a_distorted_lens_and_unknown_arithmetic():
    assert round_trip(depth_image("realsense", distortion=0.05)).model == "depth"
    printed = np.char.mod("%.5g", depth_image()).astype(np.float32)
    assert bits(round_trip(printed)) < 6


@pytest.mark.parametrize("fast", [False, True])
def test_a_sensor_with_no_calibration_is_coded_along_its_rays(fast):
    xyz = solid_state()
    exact, bounded, elsewhere = (
        round_trip(each, bound=bound, fast=fast) for each, bound in ((xyz, 0), (xyz, 0.005), (xyz + 500, 0.005))
    )
    assert exact.model == bounded.model == "rays" and bits(bounded) < 0.8 * bits(elsewhere)


@pytest.mark.parametrize("model", [spinning_model, depth_model])
def test_other_clouds_are_turned_down(model):
    random = np.random.default_rng(0)
    for xyz in (
        blob(5000),
        random.normal(size=(5000, 3)),
        np.indices((20, 20, 20)).reshape(3, -1).T,
        np.ones((900, 3)),
    ):
        fit = model.fit(Points(np.ascontiguousarray(xyz, np.float32), {}), Options())
        assert fit is None or fit.doubtful


@pytest.mark.parametrize("change", [np.asarray, mounted])
def test_a_following_frame_needs_no_search_and_is_smaller(change, monkeypatch):
    first, second = (spinning(seed=seed) for seed in range(2))
    alone, sender, receiver = round_trip(change(second.xyz), second.fields), FrameMemory(), FrameMemory()
    round_trip(change(first.xyz), first.fields, receiver=receiver, memory=sender)
    monkeypatch.setattr("pccodec.encoder.scan.frames.frame.find_sweep", None)
    monkeypatch.setattr("pccodec.encoder.scan.frames.sources.find_viewpoint", None)
    following = round_trip(
        change(second.xyz), second.fields, receiver=receiver.next_frame(), memory=sender.next_frame()
    )
    assert following.size < 0.95 * alone.size
    with pytest.raises(pccodec.CorruptStreamError, match="needs the frame before"):
        decode_scan(following.geometry, [], len(second), second.xyz.dtype, {})


def test_a_moving_sensor_is_predicted_from_its_new_pose(monkeypatch):
    sender, receiver = FrameMemory(), FrameMemory()
    round_trip(driving(0, 16, 256), receiver=receiver, memory=sender)
    moved = round_trip(driving(0.4, 16, 256), receiver=receiver.next_frame(), memory=sender.next_frame())
    monkeypatch.setattr("pccodec.encoder.scan.frames.guides.find_travel", lambda *_: None)
    unmoved = round_trip(driving(0.4, 16, 256), receiver=receiver.next_frame(), memory=sender.next_frame())
    assert moved.size < unmoved.size


def any_frame(random):
    """Any sensor, with dropouts and strays, after any software."""
    pick = lambda *choices: choices[random.integers(len(choices))]  # noqa: E731
    seed, blanks = int(random.integers(1 << 30)), pick(None, *BLANKS)
    cloud = spinning(
        pick(*DRIVERS), beams=pick(4, 8, 16), columns=pick(200, 360, 512), step=pick(0.001, 0.002, 0.008),
        by_ring=pick(True, False), blanks=blanks, dual=pick(True, False), fields=pick(True, False),
        dropouts=pick(0, 0.05, 0.5), strays=pick(0, 3, 200), seed=seed, dtype=pick(np.float32, np.float64),
    )  # fmt: skip
    if random.random() < 0.35:
        image = depth_image(pick("pcl", "ros", "realsense"), blanks=blanks, distortion=pick(0, 0.1), seed=seed)
        cloud = pccodec.PointCloud(pick(image, image, solid_state(3000, seed=seed)))
    changes = [in_millimetres, mounted, np.negative, lambda xyz: xyz * 1000, *[corrected_for_motion] * (blanks is None)]
    if random.random() < 0.15:
        cloud = pccodec.PointCloud(pick(swept(12, 400), np.r_[cloud.xyz, mounted(depth_image())]))
    xyz = np.ascontiguousarray(pick(*changes, *[np.copy] * 4)(cloud.xyz))
    for odd in pick((), (), (np.inf, -0.0, 1e-42, 3e38)):
        xyz[random.integers(len(xyz)), random.integers(3)] = odd
    return xyz, cloud.fields, {"bound": pick(0, 0, 1e-4, 0.003, 0.2), "fast": pick(True, False)}


@pytest.mark.parametrize("seed", range(60))
def test_any_frame_keeps_its_promise(seed):
    xyz, fields, options = any_frame(np.random.default_rng(seed))
    round_trip(xyz, fields, **options)


@pytest.mark.parametrize("seed", range(12))
def test_a_wrong_calibration_costs_only_bits(seed, monkeypatch):
    random, search = np.random.default_rng(seed), spinning_model.fit

    def misled(points, options):
        frame = search(points, options)
        rays = frame.sensor.rays + random.normal(0, 10.0 ** -random.integers(1, 7), frame.sensor.rays.shape)
        formula = Formula(*(int(each) for each in random.integers([3, 4, 4, 4])))
        sensor = replace(frame.sensor, rays=rays, formula=formula, mirrored=bool(seed % 5))
        return replace(frame, sensor=sensor, count=frame.count + seed % 2, doubtful=False)

    monkeypatch.setattr(spinning_model, "fit", misled)
    cloud = spinning([*DRIVERS][seed % 4], by_ring=seed % 3 == 0, columns=256)
    assert round_trip(cloud.xyz, cloud.fields, bound=0.01 * (seed > 7)).model == "spinning"


@pytest.mark.parametrize("seed", range(30))
def test_a_hostile_stream_gives_points_or_an_error(seed):
    """Run with NUMBA_BOUNDSCHECK=1 to see any index that it steers."""
    random = np.random.default_rng(seed)
    xyz, fields, options = any_frame(random)
    coded, templates = round_trip(xyz, fields, **options), {name: values[:0] for name, values in fields.items()}
    for _ in range(20):
        stream = np.frombuffer(coded.geometry, np.uint8).copy()
        place = int(len(stream) ** random.random()) - 1  # the parameters come first
        stream[place] ^= random.integers(1, 256)
        try:
            back, _ = decode_scan(
                stream.tobytes(), coded.parts, len(xyz), xyz.dtype, templates, None, coding(**options)
            )
        except PccodecError:
            continue
        assert back.shape == xyz.shape
