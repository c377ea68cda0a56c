"""Scanners that measure a range along a direction, but have no fixed beams that spin."""

from unittest.mock import patch

import numpy as np
import pytest
from support import polar_scanners as made
from support.clouds import blob
from support.scanners import mounted, solid_state

import pccodec
from pccodec.codecs.scan.codec import ScanModel, decode_scan
from pccodec.codecs.scan.memory import FrameMemory
from pccodec.codecs.scan.model import Options, Points
from pccodec.encoder.scan import encoding
from pccodec.encoder.scan.encoding import encode_scan
from pccodec.encoder.scan.polar import fitting
from pccodec.errors import CorruptStreamError


def tilted(xyz):
    """About x, so that no other model finds the scanner."""
    return np.ascontiguousarray(xyz[:, [2, 0, 1]] * np.array([1, -1, 1], xyz.dtype))


# With the most bits a point that each may take. Their ranges' noise alone takes 2 to 5.
CLOUDS = {
    "unit vectors": (lambda: made.solid_state(), 10),
    "unit vectors, axes swapped": (lambda: tilted(made.solid_state(length=2**14)), 10),
    "mirror": (lambda: made.mirrored(), 8),
    "mirror, two echoes": (lambda: made.mirrored(dual=True), 8),
    "uneven lines": (lambda: tilted(made.tripod(jitter=0.05)).astype("f4"), 9),
    "printed": (lambda: made.printed(tilted(made.tripod(jitter=0.05, missing=0.1))), 9),
    "blank rows": (lambda: tilted(made.tripod(jitter=0.05, missing=0.1, blank=0)).round(6), 9),
    "odd step": (lambda: tilted(made.tripod(step=0.00187, jitter=0.05)).astype("f4"), 9),
    "no step": (lambda: tilted(made.tripod(step=0, jitter=0.05)).astype("f4"), 23),
    "printed twice": (lambda: made.printed_and_tilted(60), 7),
    "doubles": (lambda: tilted(made.tripod(jitter=0.05)), 14),
}


@pytest.mark.parametrize("name", CLOUDS)
def test_a_point_costs_little_more_than_its_range(name):
    xyz, most = CLOUDS[name][0](), CLOUDS[name][1]
    data = pccodec.encode(xyz)
    assert pccodec.decode(data).xyz.tobytes() == xyz.tobytes()
    assert 8 * len(data) / len(xyz) < most


@pytest.mark.parametrize("name", ["unit vectors", "mirror, two echoes", "blank rows", "no step"])
def test_a_bound_is_kept_and_spent_along_the_rays(name):
    xyz = CLOUDS[name][0]()
    data = pccodec.encode(xyz, max_error=0.01)
    assert 0.005 < np.linalg.norm(pccodec.decode(data).xyz - xyz.astype(float), axis=1).max() <= 0.01
    assert len(data) < 0.9 * len(pccodec.encode(xyz))


@pytest.mark.parametrize(
    ("make", "rotation", "extra"),
    [
        (lambda: made.tripod(100, 120, jitter=0.05), (0.3, -0.2, 1), 2),
        (lambda: made.tripod(100, 120, step=0), (0.3, -0.2, 1), 6),
        (lambda: made.solid_state(100, 120), (0, 0, 0), 6),
    ],
)
def test_a_scanner_that_was_moved_is_found(make, rotation, extra):
    moved = mounted(xyz := make(), rotation).astype("f4")
    data = pccodec.encode(moved)
    assert pccodec.decode(data).xyz.tobytes() == moved.tobytes() and "moved" in str(pccodec.info(data))
    assert 8 * (len(data) - len(pccodec.encode(xyz.astype("f4")))) / len(xyz) < extra


@pytest.mark.parametrize("points", [3000, 14000])
def test_rays_in_millimetres_are_followed_from_wherever_the_sensor_was(points):
    """A small cloud shows the place only by its empty rows."""
    xyz = solid_state(points).astype(float)
    xyz[: 400 * (points < 10000) : 3] = 0
    home, moved = (pccodec.encode(each.round(3)) for each in (xyz, xyz + np.array([30.2, -8.1, 2.3])))
    assert "rays from one origin" in str(pccodec.info(moved)) and len(moved) < 1.1 * len(home)


def test_within_a_bound_a_scan_that_keeps_to_no_steps_is_followed_too():
    random = np.random.default_rng(0)
    xyz = made.tripod(100, 120, step=0) * (1 + random.normal(0, 1e-5, (12000, 3))) + np.array([500, 20, 3])
    scan = encode_scan(xyz, {}, Options(max_error=0.01, steps=(0.0115,) * 3))
    assert scan.model == "polar" and np.linalg.norm(scan.xyz - xyz, axis=1).max() <= 0.01


def test_a_few_far_points_do_not_coarsen_the_prediction_of_float16():
    xyz = solid_state().astype("f2")
    near, xyz[::500] = len(pccodec.encode(xyz)), xyz[::500] * 16
    data = pccodec.encode(xyz)
    assert pccodec.decode(data).xyz.tobytes() == xyz.tobytes() and len(data) < 1.2 * near


def test_info_names_the_scanner():
    assert "grid of angles" in str(pccodec.info(pccodec.encode(made.mirrored())))
    assert "rays from one origin" in str(pccodec.info(pccodec.encode(made.solid_state())))


def test_directions_that_recur_are_taken_from_the_frame_before():
    first, second = (encode_scan(made.solid_state(seed=k), {}, Options(memory=m)) for k, m in enumerate(_memories()))
    assert second.size < 0.6 * first.size
    with pytest.raises(CorruptStreamError, match="needs the frame before"):
        decode_scan(second.geometry, [], len(second.xyz), second.xyz.dtype, {})


def _memories():
    yield (memory := FrameMemory())
    yield memory.next_frame()


@pytest.mark.parametrize("xyz", [blob(5000), blob(5000).round(2), np.ones((5000, 3)), np.full((5000, 3), np.nan)])
def test_other_clouds_are_turned_down(xyz):
    assert fitting.fit(Points(xyz, {}), Options()) is None


def small_tripod(**options):
    return made.tripod(12, 40, jitter=0.05, **options)


# Between them, every branch of the format: each is some frames of a stream, and a bound.
STREAMS = {
    "vectors": (lambda: [made.solid_state(14, 30, seed=seed) for seed in range(2)], 0),
    "echoes and tables": (lambda: [made.mirrored(60, dual=True, seed=seed) for seed in range(2)], 0),
    "rounded tables": (lambda: [made.mirrored(90)], 0),
    "holes": (lambda: [small_tripod(missing=0.2, step=0).astype("f4")], 0),
    "doubles": (lambda: [tilted(small_tripod(missing=0.2, blank=np.nan))] * 2, 0),
    "printed twice": (lambda: [made.printed_and_tilted()], 0),
    "moved": (lambda: [mounted(made.tripod(32, 70)).astype("f4")], 0),
    "bounded": (lambda: [small_tripod().astype("f4")], 0.01),
}


@pytest.mark.parametrize("name", STREAMS)
@patch.multiple(fitting, FEWEST_POINTS=100, FEWEST_IF_MOVED=2000)
@patch.dict(encoding.SEARCHES, {ScanModel.POLAR: fitting}, clear=True)
@patch.dict(encoding._AFTER, clear=True)
def test_each_branch_comes_back_frame_after_frame(name):
    (frames, bound), written, read = STREAMS[name], FrameMemory(), FrameMemory()
    for xyz in frames():
        shade = (np.nan_to_num(xyz[:, 2]) * 20).astype("i2")
        scan = encode_scan(xyz, {"shade": shade}, Options(max_error=bound, memory=written))
        decoded, fields = decode_scan(scan.geometry, scan.parts, len(xyz), xyz.dtype, {"shade": shade[:0]}, read)
        assert scan.model == "polar" and np.array_equal(fields["shade"], shade)
        assert decoded.tobytes() == (scan.xyz if bound else xyz).tobytes()
        written, read = written.next_frame(), read.next_frame()
