"""Lanes tiles: every model, way and method."""

from unittest.mock import patch

import numpy as np
from support.clouds import blob, shaded, voxels, walk, with_every_method
from support.conformance_makers import by_model, by_way, scan
from support.conformance_makers.scans import sources_files
from support.scanners import DRIVERS, corrected_for_motion, depth_image, in_millimetres, solid_state, spinning
from support.surveys import survey

from pccodec import PointCloud
from pccodec.codecs.lanes import last_places
from pccodec.codecs.scan.codec import ScanModel
from pccodec.codecs.scan.gridded.layout import Way
from pccodec.encoder.scan.frames import bundles


def lanes(cloud, **options):
    return scan(cloud, fast=True, **options)


def _surveys():
    random, timed = np.random.default_rng(0), survey(700, channels=2, dropouts=0.3, strays=0.01)
    few, rows = survey(300), np.arange(300)
    pulses = {name: values[:300] for name, values in few.fields.items() if "return" in name}
    returns = random.integers(2, 9, 300).astype("u1")
    late_echoes = {"return_number": returns, "number_of_returns": returns}
    times = {
        "uneven": 4e8 + (1000 * random.choice(np.arange(1, 40), 300) + random.integers(0, 2, 300)).cumsum() / 2**20,
        "gaps": 4e8 + np.rint((random.geometric(0.7, 300) + 900 * (rows % 20 == 0) * rows).cumsum() * 1000.37) / 2**20,
        "integers": random.integers(0, 1 << 34, 300).cumsum().astype("u8"),
        "coarse": (rows // 40).astype("f4"),
    }
    with by_way(Way.SURVEY):
        yield "survey", lanes(timed), {"fields": ["green"]}
        yield "survey-shuffled", lanes(timed[random.permutation(len(timed))[:300]], keep=["*return*", "*time"])
        yield "survey-no-times", lanes(survey(500, timed=False, dropouts=0.15), max_error=0.05, keep=["*return*"])
        for name, time in times.items():
            fields = (late_echoes if name == "uneven" else pulses) | {"gps_time": time}
            yield f"survey-times-{name}", lanes(PointCloud(few.xyz[:300, [1, 0, 2]], fields))
        far = few.xyz[:300] + (rows > 150)[:, None] * 1e8
        yield "survey-wide", lanes(PointCloud(far, pulses))


def _other_ways():
    random = np.random.default_rng(0)
    beams = walk(80, columns=12).reshape(80, 4, 3) + np.arange(80)[:, None, None] * random.integers(-90, 90, (4, 3))
    xyz = (beams / 100).astype("f4")
    with by_way(Way.LINES):
        interleaved = walk(40, columns=96).reshape(-1, 32, 3) // 4 + np.arange(40)[:, None, None] * walk(32, 1) * 9
        yield "lines-interleaved", lanes(shaded(interleaved.reshape(-1, 3).astype("i4")))
        yield "lines-flat", lanes(shaded((walk(300) * [1, 0, 1] / 8).astype("f2")))
        yield "lines-few-rows", lanes(shaded(xyz[:, 0] * np.float32([1, 0, 1])))
        yield "lines-image", lanes(shaded(xyz))
        yield "lines-with-times", lanes(PointCloud(xyz.reshape(-1, 3), {"gps_time": np.arange(320) / 64}))
        xyz[random.random((80, 4)) < 0.1], xyz[0] = np.nan, np.nan
        yield "lines-image-with-blanks", lanes(shaded(xyz))
        yield "lines-with-blanks", lanes(shaded(xyz.reshape(-1, 3)))
    with by_way(Way.SCATTERED):
        yield "scattered", lanes(shaded(voxels(5)[::-1]), any_order=True)
        yield "scattered-in-order", lanes(shaded(blob(300).astype("f4")))
    with by_way(Way.RAYS), patch.multiple(bundles, FEWEST_POINTS=0, LONGEST_PERIOD=8):
        xyz = solid_state(600).round(3)
        yield "rays", lanes(shaded(xyz))
        echoed = np.insert(xyz, np.arange(1, 400, 7), xyz[:399:7] * np.float32(1.3), 0)
        yield "rays-echoes", lanes(shaded(echoed * np.float32([-1, 1, 1])), max_error=0.002)


def sweep(driver, **options):
    return spinning(driver, **{"beams": 6, "columns": 150} | options)


def noisy(xyz):
    """As if a driver that is not known had rounded it."""
    return xyz + np.spacing(xyz) * np.rint(np.sin(xyz * 1e4) * 2).astype(xyz.dtype)


def printed(xyz):
    return np.char.mod("%.5g", xyz).astype(xyz.dtype)


def _spinning():
    with by_model(ScanModel.SPINNING):
        for number, driver in enumerate(DRIVERS):
            blanks = ["zeros", None, "nan", None][number % 4]
            cloud = sweep(driver, by_ring=number % 2 == 0, blanks=blanks, dual=number in (1, 2))
            yield f"spinning-{driver}", lanes(PointCloud(cloud.xyz, cloud.fields | shaded(cloud.xyz).fields))
        doubles = sweep("exact", dtype=np.float64, beams=8, columns=200).xyz
        grid = in_millimetres(doubles).astype("f4")
        grid[[5, 9], 1] = 0.0, -0.0
        changed = {"doubles": doubles, "millimetres": grid, "digits": printed(doubles)}
        changed["unknown-driver"] = noisy(sweep("lookup", by_ring=False, blanks="nan").xyz)
        changed["motion"] = corrected_for_motion(spinning("exact", dtype=np.float64).xyz)
        changed["shuffled"] = np.random.default_rng(0).permutation(sweep("summed").xyz)
        for name, xyz in changed.items():
            yield f"spinning-{name}", lanes(xyz)
        with patch.object(last_places, "_drifts", lambda *_: True):
            yield "spinning-drifting", lanes(changed["unknown-driver"])
        yield "spinning-few-corrections", lanes(sweep("lookup", strays=6, blanks="nan").xyz, max_error=0.003)
        yield "spinning-many-corrections", lanes(sweep("lookup", strays=100).xyz, max_error=0.003)


def _depth():
    def image(driver="pcl", **options):
        return depth_image(driver, width=36, height=28, **options)

    with by_model(ScanModel.DEPTH):
        yield "depth", lanes(shaded(image().reshape(28, 36, 3)))
        yield "depth-packed", lanes(shaded(image("ros", blanks=None)))
        yield "depth-lens", lanes(depth_image("realsense", width=48, height=40, distortion=0.05))
        yield "depth-digits", lanes(printed(image()))
        yield "depth-max-error", lanes(image(blanks="zeros"), max_error=0.002)


def _fields():
    random, count = np.random.default_rng(0), 400
    cloud = with_every_method((walk(count) / 100).astype("f4"), random)
    light, extremes = walk(count, 3, 4), random.integers(-(2**31), 2**31, count) >> random.integers(0, 32, count)
    cloud.fields |= {
        "nothing": np.zeros((count, 2), "i2"),
        "runs": (np.arange(count) // 70).astype("f4"),
        "colour": (light[:, :3] + 2 * light[:, :1] + light[:, 1:2] + 900).astype("u2"),
        "wide": walk(count, 1, 1)[:, 0] * 3_000_000_001 + random.integers(0, 9, count),
        "extremes": np.where(np.arange(count) % 9, light[:, 3], extremes),
        "marked": np.where(random.random(count) < 0.5, 0, walk(count, 2, 1)[:, 0] + 5000).astype("u2"),
        "instance": np.where(random.random(count) < 0.9, np.arange(count) // 5, 0).astype("u1"),
        "copy": cloud.fields["noise"],
        "flag": random.random(count) < 0.2,
    }
    yield "fields", lanes(cloud), {"fields": ["flag"]}, {"fields": ["copy", "colour"]}
    yield "fields-tolerances", lanes(cloud, tolerance={"colour": 2, "normal": 0.01}, keep=["colour", "normal"])
    yield "stored", lanes(PointCloud(blob(2), {"name": np.array(["Zoë", "\U0001f600"])}))


def _all_lanes():
    """Only with 8,192 rows does every lane have some."""
    with by_way(Way.SURVEY):
        yield "survey", lanes(survey(7000, channels=2), keep=["*return*", "*time", "*channel", "class*", "intensity"])
    with by_way(Way.RAYS):
        yield "rays", lanes(solid_state(8400), max_error=0.02)
    with by_model(ScanModel.SPINNING):
        yield "rings", lanes(noisy(spinning(beams=40, columns=220, blanks="zeros").xyz))
    with by_model(ScanModel.DEPTH):
        yield "depth-packed", lanes(shaded(depth_image(width=112, height=80, blanks=None)), keep=["label"])
    rows = np.arange(384 * 32)  # so many steps are padded
    label = (rows // 37 % 3).astype("u1")
    with by_way(Way.LINES):
        yield "padded", lanes(PointCloud((rows[:, None] // [2, 7, 90]).astype("i2"), {"label": label}))


def valid(_):
    for group in (_surveys, _other_ways, _spinning, _depth, _fields):
        yield from ((f"lanes-{name}", *rest) for name, *rest in group())
    yield from sources_files("large-lanes-sources", fast=True)
    yield from ((f"large-lanes-{name}", data) for name, data in _all_lanes())
