"""Scan tiles of the gridded model, their orders, and octree tiles."""

from math import inf
from unittest.mock import patch

import numpy as np
from support.clouds import blob, coloured, depth_camera, voxels
from support.conformance_makers import both_speeds, scan
from support.scanners import solid_state
from support.surveys import survey

import pccodec
from pccodec import PointCloud
from pccodec.codecs.scan.gridded.layout import Way
from pccodec.encoder import exact_tile as one_for_one
from pccodec.encoder.octree.encoding import Limits
from pccodec.encoder.scan import order_search
from pccodec.encoder.scan.frames import bundles
from pccodec.encoder.scan.gridded.trials import LayoutTrial
from pccodec.format.file import open_vpc


def by_way(way):
    """Every other way loses its trial."""
    cell_bits = LayoutTrial.cell_bits

    def rigged(self, networks=False):
        return cell_bits(self, networks) + 1000 * (self.layout.way != way)

    return patch.object(LayoutTrial, "cell_bits", rigged)


def octree(cloud, **options):
    with (
        patch.object(one_for_one.ExactEncoder, "_octree_may_win", lambda *_: True),
        patch.object(one_for_one, "encode_listed", lambda *_: None),
        patch.object(one_for_one, "Limits", lambda *_: Limits(inf, inf, False)),
    ):
        return pccodec.encode(cloud, **options)


def shaded(xyz):
    """With a quantity and a label, which are decoded rightly only from the right surroundings."""
    seen, random = np.nan_to_num(np.asarray(xyz, float)), np.random.default_rng(0)
    wave = np.sin(seen @ (2 / (seen.reshape(-1, 3).std(0) + 1e-9)))
    light = (200 + 150 * wave + random.normal(0, 3, wave.shape)).astype("u2")
    return PointCloud(xyz, {"intensity": light, "label": (2 * wave + 2).astype("u1")})


def _surveys():
    random, timed = np.random.default_rng(0), survey(500, channels=2, dropouts=0.3, strays=0.01)
    yield from both_speeds("survey", timed)
    yield "survey-shuffled", scan(timed[random.permutation(len(timed))[:300]], fast=True)
    yield from both_speeds("survey-no-times", survey(500, timed=False, dropouts=0.15, trees=0.05), keep=["*return*"])
    few, rows = survey(300), np.arange(300)
    pulses = {name: values[:300] for name, values in few.fields.items() if "return" in name}
    returns = random.integers(1, 9, 300).astype("u1")
    echoes = {"return_number": (1 + random.random(300) * returns).astype("u1"), "number_of_returns": returns}
    times = {
        "uneven": 4e8 + (1000 * random.choice(np.arange(1, 40), 300) + random.integers(0, 2, 300)).cumsum() / 2**20,
        "gaps": 4e8 + np.rint((random.geometric(0.7, 300) + 900 * (rows % 20 == 0) * rows).cumsum() * 1000.37) / 2**20,
        "integers": random.integers(0, 1 << 20, 300).cumsum().astype("u8"),
        "coarse": (rows // 40).astype("f4"),
    }
    with by_way(Way.SURVEY):
        for name, time in times.items():
            fields = (echoes if name == "uneven" else pulses) | {"gps_time": time}
            yield from both_speeds(f"survey-times-{name}", PointCloud(few.xyz[:300, [1, 0, 2]], fields))
    yield "large-survey", scan(survey(5000), keep=["*return*", "*time", "intensity"])


def _lines():
    random = np.random.default_rng(0)
    beams = random.integers(-8, 9, (80, 4, 3)).cumsum(0) + np.arange(80)[:, None, None] * random.integers(
        -90, 90, (4, 3)
    )
    xyz = (beams / 100).astype("f4")
    with by_way(Way.LINES):
        yield from both_speeds("lines", shaded(xyz.reshape(-1, 3)))
        yield "lines-flat", scan(shaded(xyz[:, 0] * np.float32([1, 0, 1])))
        timed = shaded(xyz.reshape(-1, 3)).fields | {"gps_time": np.arange(320) / 64}
        yield "lines-with-times", scan(PointCloud(xyz.reshape(-1, 3), timed))
        xyz[random.random((80, 4)) < 0.1], xyz[0] = np.nan, np.nan
        yield from both_speeds("lines-image-with-blanks", shaded(xyz))
        yield "lines-max-error", scan(shaded(xyz), max_error=0.05, tolerance={"intensity": 4})


def _scattered_and_rays():
    twice = blob(300).astype("f4")[np.random.default_rng(0).integers(0, 300, 350)]
    with by_way(Way.SCATTERED):
        yield from both_speeds("scattered", shaded(voxels(5)[::-1]), any_order=True)
        yield "scattered-repeats", scan(shaded(twice), any_order=True)
        yield "large-scattered", scan(shaded(voxels(21)), any_order=True)
        yield "scattered-slab", scan((blob(400) * [40, 30, 2]).astype("i2"), any_order=True)
    with by_way(Way.RAYS), patch.multiple(bundles, FEWEST_POINTS=0, LONGEST_PERIOD=8):
        xyz = solid_state(500).round(3)
        yield from both_speeds("rays", shaded(xyz))
        echoed = np.insert(xyz, np.arange(1, 400, 7), xyz[:399:7] * np.float32(1.3), 0)
        yield "rays-echoes", scan(echoed, max_error=0.002)
        yield "rays-one-beam", scan(solid_state(300, beams=1), max_error=0.002, fast=True)


def _orders():
    random, xyz = np.random.default_rng(0), np.unique((blob(90) * 30).round(), axis=0).astype("f4")
    with by_way(Way.SCATTERED):
        files = []
        for line in range(16):
            with patch.object(order_search, "choose_line", lambda *_, line=line: (line, 0)):
                files.append(scan(random.permutation(xyz)))
                files += [scan(np.roll(xyz, 3, 0))] if line == 2 else []
        yield from zip([f"order-{name}" for name in (0, 1, 2, "2-few-steps", *range(3, 16))], files, strict=True)
        yield "order-sorted", scan(xyz)


def _octrees():
    random = np.random.default_rng(0)
    yield "octree", octree(shaded(voxels(7)))
    yield "octree-any-order", octree(coloured(300), any_order=True)
    yield "octree-max-error", octree(shaded(blob(500)), max_error=0.02, any_order=True)
    yield "octree-repeats", octree(voxels(3).astype("i1")[random.geometric(0.05, 900) % 90])
    yield "octree-few-points", octree(shaded(blob(20).astype("f2")))
    yield "octree-equal-points", octree(np.ones((40, 3)))
    yield "octree-wide", octree(random.integers(-(2**63), 2**63, (60, 3)), any_order=True)
    yield "large-octree", octree(depth_camera().astype("i4"), any_order=True)


def _stored():
    yield "stored", scan(PointCloud(blob(2), {"name": np.array(["Zoë", "\U0001f600"]), "pair": np.eye(2, dtype="i2")}))
    for most in range(64, 256):  # until a coded stream happens to have the length that marks a stored one
        xyz = np.random.default_rng(most).integers(0, most, (40, 3)).astype("u1")
        data = scan(PointCloud(xyz, {"zeros": np.zeros(40)}))
        if open_vpc(data).tile(0).geometry[xyz.nbytes :] == b"\0":
            yield "stored-size-avoided", data
            return


def valid():
    for group in (_surveys, _lines, _scattered_and_rays, _orders, _octrees, _stored):
        yield from group()
