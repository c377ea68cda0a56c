"""The lanes mode: every kind of cloud is recognised, and comes back."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from support import conformance, scanners
from support.clouds import along_a_path, shaded, walk, with_every_method
from support.recordings import standing
from support.scanners import depth_image, solid_state, spinning
from support.surveys import survey

import pccodec
from pccodec import CorruptStreamError, PointCloud
from pccodec.codecs.lanes.fields import DealtColumns
from pccodec.codecs.lanes.layout import as_they_come
from pccodec.codecs.lanes.quantities import code_quantities
from pccodec.codecs.scan.memory import FrameMemory
from pccodec.encoder.scan.frames import sources
from pccodec.entropy.lanes.streams import LanesCoder


def with_odd_fields():
    random, count = np.random.default_rng(0), 900
    cloud = with_every_method((walk(count) / 100).astype("f4"), random)
    cloud.fields |= {
        "nothing": np.zeros((count, 2), "i2"),
        "wide": walk(count, 1, 1)[:, 0] * 3_000_000_001 + random.integers(0, 9, count),
        "marked": np.where(random.random(count) < 0.5, 0, walk(count, 2, 1)[:, 0] + 5000).astype("u2"),
        "copy": cloud.fields["noise"],
        "flag": random.random(count) < 0.2,
    }
    return cloud


def with_holes():
    cloud = PointCloud((walk(9000) / 8).astype("f2"), {"shade": walk(9000, 1, 1)[:, 0].astype("i2")})
    cloud.xyz[np.random.default_rng(0).random(9000) < 0.1] = np.nan
    return cloud


def interleaved():
    beams = walk(150, columns=192).reshape(-1, 64, 3) // 4 + np.arange(150)[:, None, None] * walk(64, 1) * 9
    return beams.reshape(-1, 3).astype("i4")


def merged_sensors():
    ahead = spinning("summed", beams=8, fields=False).xyz[:, [1, 2, 0]]
    others = np.random.default_rng(0).normal(size=(100, 3)).astype("f4")
    return shaded(np.r_[scanners.mounted(depth_image(width=64, height=56)), ahead, others])


def noisy(xyz):
    """As if a driver that is not known had rounded it."""
    return xyz + np.spacing(xyz) * np.rint(np.sin(xyz * 1e4) * 2).astype(xyz.dtype)


# What makes each cloud, how it is coded, and what should be recognised in it.
CLOUDS = {
    "survey": (lambda: survey(1500, channels=2, dropouts=0.2, strays=0.01), {}, "scan lines"),
    "survey, shuffled": (lambda: survey(1500)[np.random.default_rng(0).permutation(1500)], {}, "scan lines"),
    "survey with no times": (lambda: survey(900, timed=False), {"max_error": 0.05}, "scan lines"),
    "odd fields": (with_odd_fields, {}, ""),
    "holes": (with_holes, {}, ""),
    "interleaved": (interleaved, {}, "smooth order"),
    "scattered": (lambda: np.random.default_rng(0).normal(size=(900, 3)), {"any_order": True}, "no structure"),
    "rays": (lambda: solid_state(2400), {}, "rays"),
    "rings": (lambda: spinning(beams=40, columns=220, blanks="zeros"), {}, "spinning"),
    "firings": (lambda: spinning("polar", beams=8, columns=256, by_ring=False, dual=True), {}, "spinning"),
    "unknown driver": (lambda: noisy(spinning(beams=8, columns=256, fields=False).xyz), {}, "spinning"),
    "in motion": (lambda: scanners.corrected_for_motion(spinning("summed", fields=False).xyz), {}, "spinning"),
    "swept": (lambda: scanners.swept(12, 400), {}, "moved"),
    "within a bound": (lambda: spinning(beams=8, columns=256, strays=200).xyz, {"max_error": 0.003}, "spinning"),
    "depth": (lambda: shaded(depth_image(width=64, height=48)), {}, "depth"),
    "packed depth": (lambda: shaded(depth_image(width=64, height=48, blanks=None)), {}, "depth"),
    "sources": (merged_sensors, {}, "3 sources"),
}


@pytest.mark.parametrize("name", CLOUDS)
def test_each_kind_of_cloud_comes_back(name, monkeypatch):
    make, options, recognised = CLOUDS[name]
    if name == "swept":  # the format holds a sensor's path, though `fast` does not look for one
        search = sources.fit
        monkeypatch.setattr(sources, "fit", lambda points, options: search(points, replace(options, fast=False)))
    cloud = cloud if isinstance(cloud := make(), PointCloud) else PointCloud(cloud)
    data = pccodec.encode(cloud, fast=True, **options)
    info, back = pccodec.info(data), pccodec.decode(data)
    assert info["mode"] == "lanes" and recognised in info["recognised"][0]
    if "max_error" in options:
        assert np.linalg.norm(back.xyz - cloud.xyz, axis=1).max() <= options["max_error"]
    elif options:
        assert sorted(back.xyz.tolist()) == sorted(cloud.xyz.tolist())
    else:
        conformance.assert_same_arrays([back.xyz, *back.fields.values()], cloud)


@pytest.mark.parametrize(
    "make",
    [
        lambda: standing("polar", beams=8, by_ring=False, dual=True),
        lambda: [shaded(depth_image(width=64, height=48))] * 2,
        lambda: [along_a_path(features=walk(70, seed, 34)) for seed in range(2)],
    ],
    ids=["spinning", "depth", "many columns"],
)
def test_later_frames_come_back(make):
    sender, receiver = pccodec.StreamEncoder(fast=True), pccodec.StreamDecoder()
    for cloud in make():
        conformance.assert_same_arrays([cloud.xyz, *cloud.fields.values()], receiver.decode(sender.encode(cloud)))


def test_a_field_is_decoded_without_those_that_it_does_not_need(monkeypatch):
    cloud, decoded, code_field = with_odd_fields(), Counter(), DealtColumns.code_field
    data = pccodec.encode(cloud, fast=True)

    def counting(self, coder, *others):
        decoded[name] += coder is not None
        return code_field(self, coder, *others)

    monkeypatch.setattr(DealtColumns, "code_field", counting)
    for name, values in cloud.fields.items():
        assert pccodec.decode(data, fields=[name]).fields[name].tobytes() == values.tobytes()
    assert decoded["flag"] == 1 < decoded["copy"]


def coded(values):
    lanes, encoder = as_they_come(len(values)), LanesCoder.encoder()
    code_quantities(encoder, FrameMemory(), "", lanes, values)
    return encoder.finish()


def decoded(data, count):
    values = code_quantities(decoder := LanesCoder.decoder(data), FrameMemory(), "", as_they_come(count), None)[0]
    decoder.finish()
    return values


@pytest.mark.parametrize("sigma", [0.3, 4, 3e5])
def test_a_random_walk_costs_little_over_its_entropy(sigma):
    steps = np.rint(np.random.default_rng(0).normal(0, sigma, 100_000)).astype("i8")
    shares = np.unique(steps, return_counts=True)[1] / len(steps)
    entropy = -shares @ np.log2(shares) if sigma < 10 else np.log2(sigma * np.sqrt(2 * np.pi * np.e))
    assert 8 * len(coded(steps.cumsum())) / len(steps) < entropy + 0.12


@pytest.mark.parametrize("count", [1, 33, 257, 8193])
def test_any_integers_come_back(count):
    random = np.random.default_rng(count)
    values = random.integers(-(2**63), 2**63, count) >> random.choice([0, 20, 32, 33, 40, 60], count)
    values[::7] = random.choice([-(2**63), 2**63 - 1, -(2**31), 2**31], len(values[::7]))
    assert np.array_equal(decoded(coded(values), count), values)


@pytest.mark.parametrize("count", [100, 9000, 200_000])
def test_a_stream_with_other_values_than_it_claims_is_refused(count):
    with pytest.raises(CorruptStreamError):
        decoded(coded(walk(10_000, columns=1)[:, 0]), count)
